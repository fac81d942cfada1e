//! `toolgate audit verify`

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use serde_json::value::RawValue;
use toolgate_authz::{Verified, verify_export};

use crate::commands::Outcome;
use crate::files;
use crate::flags::AdminArgs;
use crate::table::{cell, list_cell};
use crate::text::{counted, shown};

#[derive(clap::Args)]
pub struct Args {
    /// One session's export, or a period's
    export: PathBuf,
    /// The claim, if the export does not hold it
    #[arg(long = "claim", value_name = "FILE")]
    trace_claim: Option<PathBuf>,
    /// The key that must have signed it, as `audit public-key` prints it; repeat it for a period
    /// in which the key changed
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    public_key: Vec<String>,
}

pub fn run(args: &Args, output: &AdminArgs) -> Result<Outcome> {
    let trace_claim = args.trace_claim.as_deref().map(files::read_text).transpose()?;
    let key_pinned = !args.public_key.is_empty();
    let sessions = match verify_all(&args.export, trace_claim.as_deref(), &args.public_key)? {
        Ok(sessions) => sessions,
        Err(fault) => {
            let verification = json!({"verified": false, "fault": fault});
            output.print(&verification, || format!("Not verified: {}", shown(&fault)))?;
            return Ok(Outcome::Finding);
        }
    };
    let only = sessions.first().filter(|_| sessions.len() == 1);
    let verification =
        json!({"verified": true, "key_pinned": key_pinned, "export": only, "exports": sessions});
    output.print(&verification, || describe(&sessions, key_pinned))?;
    Ok(Outcome::Fine)
}

/// Holds one session's entries at a time. The inner error is the first fault.
fn verify_all(
    path: &Path,
    trace_claim: Option<&str>,
    keys: &[String],
) -> Result<Result<Vec<Verified>, String>> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut reader = BufReader::new(File::open(path).with_context(unreadable)?);
    if reader.fill_buf().with_context(unreadable)?.starts_with("\u{feff}".as_bytes()) {
        reader.consume("\u{feff}".len());
    }
    let mut sessions = Vec::new();
    let mut seen = HashSet::new();
    for export in serde_json::Deserializer::from_reader(reader).into_iter::<Box<RawValue>>() {
        let verified = match export {
            Ok(export) => verify_one(export.get(), trace_claim, keys),
            Err(error) if error.is_io() => return Err(error).with_context(unreadable),
            Err(error) => Err(format!("the export is not valid JSON in UTF-8: {error}")),
        };
        match verified {
            Ok(session) if seen.insert(session.session_id.clone()) => sessions.push(session),
            Ok(session) => {
                return Ok(Err(format!("session {} is there twice", session.session_id)));
            }
            Err(fault) if sessions.is_empty() => return Ok(Err(fault)),
            Err(fault) => {
                return Ok(Err(format!("session number {}: {fault}", sessions.len() + 1)));
            }
        }
    }
    Ok(if sessions.is_empty() { Err("the export has no session".into()) } else { Ok(sessions) })
}

fn verify_one(export: &str, claim: Option<&str>, keys: &[String]) -> Result<Verified, String> {
    let mut keys = keys.iter().map(String::as_str);
    let first = verify_export(export, claim, keys.next());
    first.or_else(|fault| {
        keys.find_map(|key| verify_export(export, claim, Some(key)).ok()).ok_or(fault)
    })
}

fn describe(sessions: &[Verified], key_pinned: bool) -> String {
    let entries: usize = sessions.iter().map(|session| session.entries).sum();
    let mut lines = vec![match sessions {
        [only] => format!("Verified {entries} entries of session {}.", cell(&only.session_id)),
        _ => format!("Verified {entries} entries of {}.", counted(sessions.len(), "session")),
    }];
    let distinct =
        |of: fn(&Verified) -> Option<&String>| BTreeSet::from_iter(sessions.iter().filter_map(of));
    let catalogs = distinct(|session| session.catalog_hash.as_ref());
    if !catalogs.is_empty() {
        lines.push(format!("Catalog: {}", list_cell(catalogs)));
        lines.push(format!("Bundle:  {}", list_cell(distinct(|it| it.bundle_hash.as_ref()))));
    }
    let open = sessions.iter().filter(|session| session.catalog_hash.is_none()).count();
    match (open, sessions.len()) {
        (0, _) => {}
        (_, 1) => lines.push("It has no claim, so later entries may exist.".into()),
        _ => {
            lines.push(format!("Without a claim, so that later entries may exist: {open} of them."))
        }
    }
    let trust = if key_pinned { "" } else { " (its own word; give --public-key to check)" };
    lines.push(format!("Key:     {}{trust}", list_cell(distinct(|it| Some(&it.public_key)))));
    lines.join("\n")
}
