//! `toolgate session`

use anyhow::{Context, Result};
use toolgate_admin::routes::{CloseSession, GetTraceClaim, ListSessions, ResetSession};
use toolgate_admin::{Nothing, SessionQuery, SessionReset, SessionSummary, Who};

use super::Outcome;
use crate::files;
use crate::flags::{AdminArgs, explain_unknown_caller};
use crate::table::{cell, list_cell, table};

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
    Close {
        session_id: String,
        /// Who closes it, for the audit chain
        #[arg(long, value_name = "WHO")]
        authorized_by: Option<String>,
    },
    /// Print a closed session's signed claim
    #[command(name = "claim")]
    TraceClaim { session_id: String },
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    let service = admin.connect()?;
    match command {
        Command::List { caller, all, before, limit } => {
            let before = before.map(i64::try_from).transpose().context("--before is too large")?;
            let query = SessionQuery {
                caller,
                all,
                before,
                limit: Some(limit.into()),
                ..SessionQuery::default()
            };
            let answer = service.ask(ListSessions, &query)?;
            let sessions = &answer.typed.sessions;
            if sessions.is_empty() {
                explain_unknown_caller(query.caller.as_deref());
            }
            if sessions.len() == usize::from(limit) {
                eprintln!("Only the newest {limit} are shown; see --limit and --before.");
            }
            admin.print(&answer.json, || session_table(sessions))?;
        }
        Command::Reset { session_id, authorized_by } => {
            let answer = service.ask_about(ResetSession, &session_id, &Who { authorized_by })?;
            admin.print(&answer.json, || describe_reset(&answer.typed))?;
        }
        Command::Close { session_id, authorized_by } => {
            let answer = service.ask_about(CloseSession, &session_id, &Who { authorized_by })?;
            files::print_json(&answer.json)?;
        }
        Command::TraceClaim { session_id } => {
            files::print_json(&service.ask_about(GetTraceClaim, &session_id, &Nothing {})?.json)?
        }
    }
    Ok(Outcome::Fine)
}

fn session_table(sessions: &[SessionSummary]) -> String {
    let row = |session: &SessionSummary| {
        [
            cell(&session.session_id),
            cell(&session.caller),
            list_cell(&session.partition),
            list_cell(session.labels.iter().flatten()),
            cell(session.started_at),
            list_cell(session.closed_at),
        ]
    };
    table(["SESSION", "CALLER", "SCOPE", "LABELS", "STARTED", "CLOSED"], sessions.iter().map(row))
}

fn describe_reset(reset: &SessionReset) -> String {
    let labels = list_cell(&reset.cleared_labels);
    let id = list_cell(&reset.new_session_id);
    format!("Cleared labels: {labels}\nNew session: {id}")
}
