//! The `toolgate` command.
//!
//! Imports run one way: from `commands` to `flags` and `supervisor`, then to `doctor` and
//! `provider`, then to `bridge`, `catalog`, `render` and `admin`, then to `deployment` and `mcp`,
//! and last to the small files beside this one.

mod admin;
mod bridge;
mod catalog;
mod commands;
mod deployment;
mod doctor;
mod files;
mod flags;
mod json;
mod mcp;
mod module;
mod pin;
mod provider;
mod render;
mod supervisor;
mod table;
mod tether;
mod text;

use std::process::ExitCode;

use clap::Parser;

use self::commands::{Cli, Outcome};

fn main() -> ExitCode {
    // An error means only that a provider is already installed.
    let _ = mcp::tls::provider().install_default();
    match commands::run(Cli::parse()) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Finding) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
