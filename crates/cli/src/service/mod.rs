//! The authorization service, and the commands that operate it.

use crate::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {}
}
