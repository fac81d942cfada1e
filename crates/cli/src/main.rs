//! The `toolgate` command.

mod service;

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
    #[command(flatten)]
    Service(service::Command),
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
        Ok(outcome) => ExitCode::from(u8::from(outcome != Outcome::fine_if(true))),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    // An error means only that a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
    match command {
        Command::Service(command) => service::run(command),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "toolgate", &mut std::io::stdout());
            Ok(Outcome::Fine)
        }
    }
}
