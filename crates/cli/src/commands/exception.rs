//! `toolgate exception`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::value::RawValue;
use toolgate_admin::routes::{AddExceptions, ListExceptions, RevokeException};
use toolgate_admin::{Exception, ExceptionRequest, Nothing, ServerIdentity, Who};

use super::Outcome;
use crate::deployment::Period;
use crate::files;
use crate::flags::AdminArgs;
use crate::table::{cell, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Admit tools on a server, or lift their drift blocks
    Add(Add),
    /// List the exceptions in force
    List,
    /// End an exception now
    Revoke {
        /// Its id, as `list` shows it
        id: String,
        /// Who revokes it, for the audit chain
        #[arg(long, value_name = "WHO")]
        authorized_by: Option<String>,
    },
}

#[derive(clap::Args)]
struct Add {
    #[arg(required = true, value_name = "TOOL")]
    tools: Vec<String>,
    /// A catalog server's URL or display name
    #[arg(long)]
    server: String,
    /// Why, for the audit chain
    #[arg(long)]
    reason: String,
    /// Who allows it, for the audit chain. Needed only with the shared token
    #[arg(long, value_name = "WHO")]
    authorized_by: Option<String>,
    /// Admit the tools only for this caller: its whole id, such as https://login.example#alice
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    /// How long it lasts [default: 1h]
    #[arg(long, value_name = "PERIOD")]
    ttl: Option<Period>,
    /// A file with the `approved_definition` that the tool is held to
    #[arg(long, value_name = "FILE")]
    definition: Option<PathBuf>,
    /// For a tool outside the catalog [default: external]
    #[arg(long, value_name = "LABEL")]
    compliance_domain: Option<String>,
    /// For a tool outside the catalog [default: the catalog's highest]
    #[arg(long, value_name = "LABEL")]
    sensitivity_level: Option<String>,
    /// For a tool outside the catalog
    #[arg(long)]
    requires_baa: bool,
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    let service = admin.connect()?;
    match command {
        Command::Add(add) => {
            let answer = service.ask(AddExceptions, &add.request()?)?;
            admin.print(&answer.json, || exception_table(&answer.typed.exceptions))?;
        }
        Command::List => {
            let answer = service.ask(ListExceptions, &Nothing {})?;
            admin.print(&answer.json, || exception_table(&answer.typed.exceptions))?;
        }
        Command::Revoke { id, authorized_by } => {
            let answer = service.ask_about(RevokeException, &id, &Who { authorized_by })?;
            admin.print(&answer.json, || "Revoked.".into())?;
        }
    }
    Ok(Outcome::Fine)
}

impl Add {
    fn request(self) -> Result<ExceptionRequest> {
        let ttl_seconds = self.ttl.map(|period| i64::try_from(period.0.as_secs()));
        Ok(ExceptionRequest {
            reason: self.reason,
            authorized_by: self.authorized_by,
            tool_names: self.tools,
            caller: self.caller,
            server_identity: ServerIdentity { url: Some(self.server), display_name: None },
            ttl_seconds: ttl_seconds.transpose().context("--ttl is too long")?,
            approved_definition: self.definition.as_deref().map(read_definition).transpose()?,
            compliance_domain: self.compliance_domain,
            sensitivity_level: self.sensitivity_level,
            requires_baa: self.requires_baa,
        })
    }
}

fn read_definition(path: &Path) -> Result<Box<RawValue>> {
    RawValue::from_string(files::read_text(path)?).with_context(|| path.display().to_string())
}

fn exception_table(exceptions: &[Exception]) -> String {
    let row = |exception: &Exception| {
        [
            cell(&exception.id),
            cell(&exception.tool_name),
            cell(&exception.server),
            cell(exception.expires_at),
            cell(&exception.authorized_by),
            match &exception.caller {
                Some(caller) => format!("{} (only for {})", cell(&exception.reason), cell(caller)),
                None => cell(&exception.reason),
            },
        ]
    };
    table(["ID", "TOOL", "SERVER", "EXPIRES", "BY", "REASON"], exceptions.iter().map(row))
}
