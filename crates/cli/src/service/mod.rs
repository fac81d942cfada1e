//! The authorization service, and the commands that operate it.

mod admin;
mod audit;
mod bundle;
mod exception;
mod policy;
mod serve;
mod session;
mod settings;
mod sources;

use anyhow::Result;

pub use self::admin::operator_token;
pub use self::settings::Settings;
pub use self::sources::sources;
use crate::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the authorization service
    Serve(Box<serve::Args>),
    /// Parse a policy bundle, validate it against the catalog and print its hash
    ValidateBundle(bundle::Args),
    /// Print the Cedar schema, or test policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Admit a tool for a while, in an emergency
    Exception(exception::Args),
    /// List, reset and close sessions
    Session(session::Args),
    /// Read, export and verify the audit chain
    Audit(audit::Args),
}

pub fn run(command: Command) -> Result<Outcome> {
    match command {
        Command::Serve(args) => serve::run(*args),
        Command::ValidateBundle(args) => bundle::run(&args),
        Command::Policy(command) => policy::run(&command),
        Command::Exception(args) => exception::run(args),
        Command::Session(args) => session::run(args),
        Command::Audit(args) => audit::run(args),
    }
}
