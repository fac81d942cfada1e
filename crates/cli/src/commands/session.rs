//! `toolgate session`

use anyhow::Result;
use reqwest::Method;

use super::Outcome;
use crate::files;
use crate::flags::AdminArgs;
use crate::table::{field, rows, table};

const COLUMNS: [(&str, &str); 6] = [
    ("SESSION", "/session_id"),
    ("CALLER", "/caller"),
    ("SCOPE", "/scope"),
    ("LABELS", "/labels"),
    ("STARTED", "/started_at"),
    ("CLOSED", "/closed_at"),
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
    /// List open sessions, newest first
    List {
        /// Only this caller's
        #[arg(long, value_name = "ID")]
        caller: Option<String>,
        /// Closed sessions too
        #[arg(long)]
        all: bool,
        /// Only sessions with a lower `number`, to page on
        #[arg(long, value_name = "NUMBER")]
        before: Option<u64>,
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=10_000))]
        limit: u16,
    },
    /// Clear the labels of the session's caller, and close its sessions
    Reset {
        session_id: String,
        /// Who resets it, for the audit chain
        #[arg(long, value_name = "WHO")]
        authorized_by: Option<String>,
    },
    /// Close a session and print its signed claim; the caller keeps its labels
    Close { session_id: String },
    /// Print a closed session's signed claim
    #[command(name = "claim")]
    TraceClaim { session_id: String },
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    let service = admin.connect()?;
    match command {
        Command::List { caller, all, before, limit } => {
            let query = [
                ("caller", caller),
                ("all", Some(all.to_string())),
                ("before", before.map(|number| number.to_string())),
                ("limit", Some(limit.to_string())),
            ];
            let answer = service.get(&["sessions"], &query)?;
            let sessions = rows(&answer, "sessions");
            if sessions.len() == usize::from(limit) {
                eprintln!("Only the newest {limit} are shown; see --limit and --before.");
            }
            admin.print(&answer, || table(sessions, &COLUMNS))
        }
        Command::Reset { session_id, authorized_by } => {
            let path = ["sessions", &session_id, "reset"];
            let query = [("authorized_by", authorized_by)];
            let answer = service.send(Method::POST, &path, &query, None)?;
            admin.print(&answer, || {
                let labels = field(&answer, "/cleared_labels");
                let id = field(&answer, "/new_session_id");
                format!("Cleared labels: {labels}\nNew session: {id}")
            })
        }
        Command::Close { session_id } => files::print_json(&service.send(
            Method::POST,
            &["sessions", &session_id, "close"],
            &[],
            None,
        )?),
        Command::TraceClaim { session_id } => {
            files::print_json(&service.get(&["sessions", &session_id, "trace-claim"], &[])?)
        }
    }?;
    Ok(Outcome::Fine)
}
