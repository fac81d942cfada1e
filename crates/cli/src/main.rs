//! The `toolgate` command.

mod catalog;
mod deployment;
mod explain;
mod files;
mod init;
mod json;
mod mcp;
mod module;
mod pin;
mod render;
mod run;
mod service;
mod text;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Lets AI agents call only approved MCP tools, inside Envoy.
#[derive(Parser)]
#[command(name = "toolgate", version)]
#[command(after_help = "Exit status: 0 fine, 1 a finding, 2 could not run.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a starter deployment for a server's URL
    Init(init::Args),
    /// Run Envoy and the service for a deployment, until interrupted
    Run(run::Args),
    /// Write, check and maintain catalogs
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Decide one call offline, and show each step
    Explain(explain::Args),
    /// Load a deployment's file, catalog and policies, and list what is wrong
    ValidateConfig(validate::Args),
    /// Print ready configuration for a proxy
    #[command(subcommand)]
    Render(render::Command),
    /// Write the filter's Wasm module
    Module(module::Args),
    #[command(flatten)]
    Service(service::Command),
    /// Print the JSON Schema of toolgate.yaml
    ConfigSchema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// What a command that could run has to say. One that could not returns an error instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Fine,
    /// A fault, a difference or a refusal.
    Finding,
}

impl Outcome {
    fn fine_if(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Finding }
    }
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Finding) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    // An error means only that a provider is already installed.
    let _ = mcp::tls::provider().install_default();
    match command {
        Command::Init(args) => init::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Catalog(command) => catalog::run(command),
        Command::Explain(args) => explain::run(&args),
        Command::ValidateConfig(args) => validate::run(&args),
        Command::Render(command) => render::run(command),
        Command::Module(args) => module::run(&args),
        Command::ConfigSchema => {
            files::print_json(&schemars::schema_for!(deployment::Deployment))?;
            Ok(Outcome::Fine)
        }
        Command::Service(command) => service::run(command),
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
