//! `toolgate audit verify`

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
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
    #[arg(long, value_name = "KEY", allow_hyphen_values = true, value_parser = public_key)]
    public_key: Vec<String>,
}

#[derive(Serialize)]
struct Session {
    #[serde(flatten)]
    verified: Verified,
    /// From its first entry, which an open session has too.
    started_under: Hashes,
}

#[derive(Default, Serialize, Deserialize)]
struct Hashes {
    catalog_hash: Option<String>,
    bundle_hash: Option<String>,
}

/// A mistyped key must not look like a forgery.
fn public_key(text: &str) -> Result<String> {
    let is_key = BASE64_URL_SAFE_NO_PAD.decode(text.trim()).is_ok_and(|key| key.len() == 32);
    ensure!(is_key, "expected the key itself: the 43 characters that `audit public-key` prints");
    Ok(text.trim().to_owned())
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
) -> Result<Result<Vec<Session>, String>> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut reader = BufReader::new(File::open(path).with_context(unreadable)?);
    if reader.fill_buf().with_context(unreadable)?.starts_with("\u{feff}".as_bytes()) {
        reader.consume("\u{feff}".len());
    }
    let mut sessions = Vec::new();
    let mut seen = HashSet::new();
    for export in serde_json::Deserializer::from_reader(reader).into_iter::<Box<RawValue>>() {
        let export = match export {
            Ok(export) => export,
            Err(error) if error.is_io() => return Err(error).with_context(unreadable),
            Err(error) => {
                return Ok(Err(format!("the export is not valid JSON in UTF-8: {error}")));
            }
        };
        let outline: Outline<'_> = serde_json::from_str(export.get()).unwrap_or_default();
        let id = &outline.session_id;
        match verify_one(export.get(), trace_claim, keys) {
            Ok(verified) if seen.insert(id.clone()) => {
                sessions.push(Session { verified, started_under: outline.hashes() });
            }
            Ok(_) => return Ok(Err(format!("session {id} is there twice"))),
            Err(fault) if id.is_empty() => return Ok(Err(fault)),
            Err(fault) => return Ok(Err(format!("{fault}, in session {id}"))),
        }
    }
    Ok(if sessions.is_empty() { Err("the export has no session".into()) } else { Ok(sessions) })
}

#[derive(Default, Deserialize)]
struct Outline<'a> {
    session_id: String,
    #[serde(borrow)]
    entries: Vec<&'a RawValue>,
}

impl Outline<'_> {
    fn hashes(&self) -> Hashes {
        #[derive(Deserialize)]
        struct Start {
            detail: Hashes,
        }
        let start =
            self.entries.first().and_then(|it| serde_json::from_str::<Start>(it.get()).ok());
        start.map(|start| start.detail).unwrap_or_default()
    }
}

fn verify_one(export: &str, claim: Option<&str>, keys: &[String]) -> Result<Verified, String> {
    let mut keys = keys.iter().map(String::as_str);
    let first = verify_export(export, claim, keys.next());
    first.or_else(|fault| {
        keys.find_map(|key| verify_export(export, claim, Some(key)).ok()).ok_or(fault)
    })
}

fn describe(sessions: &[Session], key_pinned: bool) -> String {
    let entries: usize = sessions.iter().map(|session| session.verified.entries).sum();
    let mut lines = vec![match sessions {
        [only] => {
            format!("Verified {entries} entries of session {}.", cell(&only.verified.session_id))
        }
        _ => format!("Verified {entries} entries of {}.", counted(sessions.len(), "session")),
    }];
    let distinct = |of: fn(&Session) -> Option<&String>| {
        list_cell(BTreeSet::from_iter(sessions.iter().filter_map(of)))
    };
    let catalogs =
        distinct(|it| it.verified.catalog_hash.as_ref().or(it.started_under.catalog_hash.as_ref()));
    let bundles =
        distinct(|it| it.verified.bundle_hash.as_ref().or(it.started_under.bundle_hash.as_ref()));
    lines.extend([format!("Catalog: {catalogs}"), format!("Bundle:  {bundles}")]);
    let open = sessions.iter().filter(|session| session.verified.catalog_hash.is_none()).count();
    match (open, sessions.len()) {
        (0, _) => {}
        (_, 1) => lines.push("It has no claim, so later entries may exist.".into()),
        _ => {
            lines.push(format!("Without a claim, so that later entries may exist: {open} of them."))
        }
    }
    let trust = if key_pinned { "" } else { " (its own word; give --public-key to check)" };
    lines.push(format!("Key:     {}{trust}", distinct(|it| Some(&it.verified.public_key))));
    lines.join("\n")
}
