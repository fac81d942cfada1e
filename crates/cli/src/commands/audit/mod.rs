//! `toolgate audit`

mod export;
mod filter;
mod lines;
mod summary;
mod tail;
mod verify;

use anyhow::Result;
use toolgate_admin::routes::{GetPublicKey, SearchEntries};
use toolgate_admin::{EntryQuery, Nothing};

use super::Outcome;
use crate::flags::AdminArgs;
use crate::table::cell;
use filter::Filter;
use lines::{Lines, PAGE};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the newest entries, and follow new ones
    Tail(tail::Args),
    /// Print every entry that matches, oldest first
    Query(Filter),
    /// Count decisions by policy, tool and caller
    #[command(after_help = "Without --since, --until, --session or --call-id: the last 24 hours.")]
    Summary(Filter),
    /// Print a session's entries, signed, or those of all sessions of a period
    Export(export::Args),
    /// Check an export's hashes, links and signatures, offline
    Verify(verify::Args),
    /// Print the key that checks the service's signatures
    PublicKey,
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    match command {
        Command::Verify(args) => return verify::run(&args, &admin),
        Command::Export(args) => export::run(args, &admin)?,
        Command::Tail(args) => tail::run(&args, &admin)?,
        Command::Summary(filter) => summary::run(&filter, &admin)?,
        Command::Query(filter) => query(&filter, &admin)?,
        Command::PublicKey => {
            let answer = admin.connect()?.ask(GetPublicKey, &Nothing {})?;
            admin.print(&answer.json, || cell(&answer.typed.public_key))?;
        }
    }
    Ok(Outcome::Fine)
}

fn query(filter: &Filter, admin: &AdminArgs) -> Result<()> {
    let service = admin.connect()?;
    let mut lines = Lines::new(admin.json);
    let mut query =
        EntryQuery { after: Some(0), limit: Some(PAGE.into()), ..filter.query().into() };
    loop {
        let page = service.get(SearchEntries, &query)?;
        if !lines.print(&page.entries)? || page.entries.len() < PAGE.into() {
            break;
        }
        query.after = Some(page.next);
    }
    if lines.is_empty() {
        filter.explain_no_match();
    }
    Ok(())
}
