//! The subcommands, one in each file: its flags, its steps and what it prints.

mod approval;
mod audit;
mod backup;
mod bridge;
mod caller;
mod catalog;
mod doctor;
mod exception;
mod explain;
mod init;
mod module;
mod operator;
mod policy;
mod render;
mod run;
mod serve;
mod session;
mod tethered;
mod validate_bundle;
mod validate_config;

use clap::{CommandFactory, Parser, Subcommand};

use crate::deployment::Deployment;
use crate::files;

/// Lets AI agents call only approved MCP tools, inside Envoy.
#[derive(Parser)]
#[command(name = "toolgate", version)]
#[command(after_help = "Exit status: 0 fine, 1 a finding, 2 could not run.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a starter deployment for a server's URL or command
    Init(init::Args),
    /// Run Envoy and the service for a deployment, until interrupted
    Run(run::Args),
    /// Serve a stdio MCP server over Streamable HTTP
    Bridge(bridge::Args),
    /// Write, check and maintain catalogs
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Decide one call offline, and show each step
    Explain(explain::Args),
    /// Load a deployment's file, catalog and policies, and list what is wrong
    ValidateConfig(validate_config::Args),
    /// Check a live deployment from an agent's place, without calling a tool
    Doctor(doctor::Args),
    /// Print ready configuration for a proxy
    #[command(subcommand)]
    Render(render::Command),
    /// Write the filter's Wasm module
    Module(module::Args),
    /// Run the authorization service
    Serve(Box<serve::Args>),
    /// Parse a policy bundle, validate it against the catalog and print its hash
    ValidateBundle(validate_bundle::Args),
    /// Print the Cedar schema, or test policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Admit a tool for a while, in an emergency
    Exception(exception::Args),
    /// List, show, approve and deny calls that need a person
    Approval(approval::Args),
    /// Suspend and resume callers
    Caller(caller::Args),
    /// List, reset and close sessions
    Session(session::Args),
    /// Read, export and verify the audit chain
    Audit(audit::Args),
    /// Make an operator's token, or sign in
    Operator(operator::Args),
    /// Copy a SQLite store and its signing key, even while the service runs
    Backup(backup::Args),
    /// Print the JSON Schema of toolgate.yaml
    ConfigSchema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Tethered(tethered::Args),
}

/// What a command that could run has to say. One that could not returns an error instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    /// A fault, a difference or a refusal.
    Finding,
}

impl Outcome {
    fn fine_if(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Finding }
    }
}

pub fn run(cli: Cli) -> anyhow::Result<Outcome> {
    match cli.command {
        Command::Init(args) => init::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Bridge(args) => bridge::run(args),
        Command::Catalog(command) => catalog::run(command),
        Command::Explain(args) => explain::run(&args),
        Command::ValidateConfig(args) => validate_config::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Render(command) => render::run(command),
        Command::Module(args) => module::run(&args),
        Command::ConfigSchema => {
            files::print_json(&schemars::schema_for!(Deployment))?;
            Ok(Outcome::Fine)
        }
        Command::Serve(args) => serve::run(*args),
        Command::ValidateBundle(args) => validate_bundle::run(&args),
        Command::Policy(command) => policy::run(&command),
        Command::Exception(args) => exception::run(args),
        Command::Approval(args) => approval::run(args),
        Command::Caller(args) => caller::run(args),
        Command::Session(args) => session::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Operator(args) => operator::run(args),
        Command::Backup(args) => backup::run(args),
        Command::Tethered(args) => tethered::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "toolgate", &mut script);
            files::print(&String::from_utf8(script)?)?;
            Ok(Outcome::Fine)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }
}
