//! `toolgate audit`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use toolgate_admin::{EntryList, EntryQuery, ExportQuery, FoundEntry};
use toolgate_authz::{Verified, verify_export};
use toolgate_filter::call_id_in_alias;

use super::Outcome;
use crate::admin::Admin;
use crate::deployment::service::Period;
use crate::files;
use crate::flags::AdminArgs;
use crate::table::{cell, list_cell};
use crate::text::{escape_invisible, shown};

const PAGE: u16 = 10_000;
/// What a line shows of an entry, which has no type here because it is hashed as JSON.
const FIELDS: [&str; 7] = [
    "/timestamp_utc",
    "/entry_type",
    "/policy_decision",
    "/detail/caller",
    "/tool_name",
    "/detail/error_code",
    "/call_id",
];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the newest entries
    Tail {
        #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=10_000))]
        lines: u16,
        /// Go on printing new entries
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        filter: Filter,
    },
    /// Print every entry that matches, oldest first
    Query(Filter),
    /// Print a session's entries, signed, with its claim if it is closed
    Export { session_id: String },
    /// Check an export's hashes, links and signatures, offline
    Verify {
        export: PathBuf,
        /// The claim, if the export does not hold it
        #[arg(long = "claim", value_name = "FILE")]
        trace_claim: Option<PathBuf>,
        /// The key that must have signed it, as `audit public-key` prints it
        #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
        public_key: Option<String>,
    },
    /// Print the key that checks the service's signatures
    PublicKey,
}

#[derive(clap::Args)]
struct Filter {
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    #[arg(long, value_parser = ["allow", "deny", "advisory_deny", "redact"])]
    decision: Option<String>,
    /// A call id, or the request id `toolgate-...` that the MCP server received
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    /// A time such as 2026-03-01T00:00:00Z, or a period before now such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// As --since
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    match command {
        Command::Verify { export, trace_claim, public_key } => {
            return verify(&export, trace_claim.as_deref(), public_key.as_deref(), &admin);
        }
        Command::Export { session_id } => {
            files::print_json(&admin.connect()?.export(&ExportQuery { session_id })?)?;
        }
        Command::PublicKey => {
            let answer = admin.connect()?.public_key()?;
            admin.print(&answer.json, || cell(&answer.typed.public_key))?;
        }
        Command::Query(filter) => {
            Reader::new(&admin, filter)?.print_after(0)?;
        }
        Command::Tail { lines, follow, filter } => {
            Reader::new(&admin, filter)?.tail(lines, follow)?
        }
    }
    Ok(Outcome::Fine)
}

struct Reader {
    service: Admin,
    filter: Filter,
    json: bool,
    /// The positions of entries that may be fetched again.
    printed: BTreeSet<i64>,
    following: bool,
}

impl Reader {
    fn new(admin: &AdminArgs, filter: Filter) -> Result<Self> {
        Ok(Self {
            service: admin.connect()?,
            filter,
            json: admin.json,
            printed: BTreeSet::new(),
            following: false,
        })
    }

    fn tail(mut self, lines: u16, follow: bool) -> Result<()> {
        self.following = follow;
        let mut settled = self.print_page(None, lines)?.next;
        let mut latest = settled;
        // Replicas can commit out of order, so each stretch is read twice.
        while self.following {
            std::thread::sleep(Duration::from_secs(1));
            let newest = self.print_after(settled)?;
            settled = latest;
            latest = newest.max(latest);
            self.printed = self.printed.split_off(&settled);
        }
        Ok(())
    }

    /// Returns the position to go on from.
    fn print_after(&mut self, mut position: i64) -> Result<i64> {
        loop {
            let page = self.print_page(Some(position), PAGE)?;
            position = page.next;
            if page.entries.len() < usize::from(PAGE) {
                return Ok(position);
            }
        }
    }

    fn print_page(&mut self, after: Option<i64>, limit: u16) -> Result<EntryList> {
        let filter = &self.filter;
        let call_id = filter.call_id.as_deref().map(|id| call_id_in_alias(id).unwrap_or(id));
        let page = self.service.entries(&EntryQuery {
            session_id: filter.session.clone(),
            caller: filter.caller.clone(),
            tool: filter.tool.clone(),
            decision: filter.decision.clone(),
            call_id: call_id.map(str::to_owned),
            since: filter.since,
            until: filter.until,
            after,
            limit: Some(limit.into()),
        })?;
        for FoundEntry { position, entry } in &page.entries {
            if !self.following || self.printed.insert(*position) {
                files::print(&self.line(entry))?;
            }
        }
        Ok(page)
    }

    fn line(&self, entry: &Value) -> String {
        if self.json {
            return escape_invisible(&entry.to_string());
        }
        FIELDS.map(|pointer| field(entry, pointer)).join("  ")
    }
}

fn field(entry: &Value, pointer: &str) -> String {
    match entry.pointer(pointer) {
        None | Some(Value::Null) => cell(""),
        Some(Value::String(text)) => cell(text),
        Some(other) => cell(other),
    }
}

fn verify(
    export: &Path,
    trace_claim: Option<&Path>,
    key: Option<&str>,
    output: &AdminArgs,
) -> Result<Outcome> {
    let trace_claim = trace_claim.map(files::read_text).transpose()?;
    let verified = match verify_export(&files::read_text(export)?, trace_claim.as_deref(), key) {
        Ok(verified) => verified,
        Err(fault) => {
            let verification = json!({"verified": false, "fault": fault});
            output.print(&verification, || format!("Not verified: {}", shown(&fault)))?;
            return Ok(Outcome::Finding);
        }
    };
    let verification = json!({"verified": true, "key_pinned": key.is_some(), "export": verified});
    output.print(&verification, || describe_verified(&verified, key.is_some()))?;
    Ok(Outcome::Fine)
}

fn describe_verified(verified: &Verified, key_pinned: bool) -> String {
    let hashes = match &verified.catalog_hash {
        Some(catalog) => {
            format!("Catalog: {}\nBundle:  {}", cell(catalog), list_cell(&verified.bundle_hash))
        }
        None => "It has no claim, so later entries may exist.".into(),
    };
    let trust = if key_pinned { "" } else { " (its own word; give --public-key to check)" };
    format!(
        "Verified {} entries of session {}.\n{hashes}\nKey:     {}{trust}",
        verified.entries,
        cell(&verified.session_id),
        cell(&verified.public_key),
    )
}

fn time(text: &str) -> Result<Timestamp> {
    match text.parse::<Period>() {
        Ok(Period(ago)) => Ok(Timestamp::now().checked_sub(ago)?),
        Err(_) => Ok(text.parse()?),
    }
}
