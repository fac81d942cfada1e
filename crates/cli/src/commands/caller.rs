//! `toolgate caller`

use anyhow::Result;
use toolgate_admin::routes::{ListSessions, ListSuspensions, ResumeCaller, SuspendCaller};
use toolgate_admin::{Nothing, SessionQuery, Suspension, SuspensionRequest, Who};

use super::Outcome;
use crate::admin::Admin;
use crate::files;
use crate::flags::AdminArgs;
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
    /// Refuse all of a caller's calls, on every proxy
    Suspend {
        /// The caller's whole id, such as https://login.example#alice
        id: String,
        /// Why, for the audit chain
        #[arg(long)]
        reason: Option<String>,
        /// Who suspends it, for the audit chain
        #[arg(long, value_name = "WHO")]
        authorized_by: Option<String>,
    },
    /// End a caller's suspension
    Resume {
        id: String,
        /// Who ends it, for the audit chain
        #[arg(long, value_name = "WHO")]
        authorized_by: Option<String>,
    },
    /// List the suspended callers
    Suspended,
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    let service = admin.connect()?;
    match command {
        Command::Suspend { id, reason, authorized_by } => {
            let request = SuspensionRequest { reason, authorized_by };
            let answer = service.ask_about(SuspendCaller, &id, &request)?;
            admin.print(&answer.json, || "Suspended.".into())?;
            warn_if_unknown(&service, id)?;
        }
        Command::Resume { id, authorized_by } => {
            let answer = service.ask_about(ResumeCaller, &id, &Who { authorized_by })?;
            admin.print(&answer.json, || "Resumed.".into())?;
        }
        Command::Suspended => {
            let answer = service.ask(ListSuspensions, &Nothing {})?;
            admin.print(&answer.json, || suspension_table(&answer.typed.suspensions))?;
        }
    }
    Ok(Outcome::Fine)
}

/// A mistyped id shuts nobody out.
fn warn_if_unknown(service: &Admin, id: String) -> Result<()> {
    let query =
        SessionQuery { caller: Some(id), all: true, limit: Some(1), ..SessionQuery::default() };
    if service.get(ListSessions, &query)?.sessions.is_empty() {
        files::report(
            "warning: no caller with this id has called yet; `toolgate session list` shows the ids",
        );
    }
    Ok(())
}

fn suspension_table(suspensions: &[Suspension]) -> String {
    let row = |it: &Suspension| {
        [
            cell(&it.caller),
            format!("{:.0}", it.suspended_at),
            list_cell(&it.suspended_by),
            list_cell(&it.reason),
        ]
    };
    table(["CALLER", "SINCE", "BY", "REASON"], suspensions.iter().map(row))
}
