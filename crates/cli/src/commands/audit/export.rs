//! `toolgate audit export`

use anyhow::Result;
use toolgate_admin::routes::{ExportSession, ListSessions};
use toolgate_admin::{ExportQuery, SessionQuery};

use super::filter::Times;
use crate::admin::{Admin, Refused};
use crate::files;
use crate::flags::{AdminArgs, explain_unknown_caller};
use crate::text::{counted, escape_invisible};

const PAGE: u16 = 1000;

#[derive(clap::Args)]
#[command(after_help = "A period's export has one whole session on each line, newest first.")]
pub struct Args {
    #[arg(required_unless_present_any = ["since", "until"], conflicts_with_all = ["since", "until", "caller"])]
    session_id: Option<String>,
    #[command(flatten)]
    times: Times,
    /// Only this caller's sessions
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
}

pub fn run(Args { session_id, times, caller }: Args, admin: &AdminArgs) -> Result<()> {
    let service = admin.connect()?;
    if let Some(session_id) = session_id {
        return files::print_json(&service.ask(ExportSession, &ExportQuery { session_id })?.json);
    }
    let Times { since, until } = times;
    let limit = Some(PAGE.into());
    let mut query = SessionQuery { caller, all: true, since, until, before: None, limit };
    let mut exported = 0;
    loop {
        let sessions = service.get(ListSessions, &query)?.sessions;
        let Some(oldest) = sessions.last() else { break };
        query.before = Some(oldest.number);
        for session in sessions {
            exported += usize::from(print_session(&service, session.session_id)?);
        }
    }
    files::report(&format!("Exported {}.", counted(exported, "session")));
    if exported == 0 {
        explain_unknown_caller(query.caller.as_deref());
    }
    Ok(())
}

/// Returns false if retention was quicker.
fn print_session(service: &Admin, session_id: String) -> Result<bool> {
    let is_gone = |error: &anyhow::Error| {
        error.downcast_ref::<Refused>().is_some_and(|refused| refused.code == "SESSION_NOT_FOUND")
    };
    match service.get(ExportSession, &ExportQuery { session_id }) {
        Ok(export) => files::print(&escape_invisible(export.get())).map(|()| true),
        Err(error) if is_gone(&error) => Ok(false),
        Err(error) => Err(error),
    }
}
