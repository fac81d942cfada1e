//! `toolgate exception`

use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Outcome;
use crate::deployment::service::Period;
use crate::files;
use crate::flags::AdminArgs;
use crate::table::{rows, table};

const PATH: [&str; 2] = ["catalog", "exception"];
const COLUMNS: [(&str, &str); 6] = [
    ("ID", "/id"),
    ("TOOL", "/tool_name"),
    ("SERVER", "/server"),
    ("EXPIRES", "/expires_at"),
    ("BY", "/authorized_by"),
    ("REASON", "/reason"),
];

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
    /// Who allows it, for the audit chain
    #[arg(long, value_name = "WHO")]
    authorized_by: String,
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
    let answer = match command {
        Command::Add(add) => service.send(Method::POST, &PATH, &[], Some(add.body()?))?,
        Command::List => service.get(&PATH, &[])?,
        Command::Revoke { id, authorized_by } => {
            let path = [&PATH[..], &[&id]].concat();
            let query = [("authorized_by", authorized_by)];
            let answer = service.send(Method::DELETE, &path, &query, None)?;
            admin.print(&answer, || "Revoked.".into())?;
            return Ok(Outcome::Fine);
        }
    };
    admin.print(&answer, || table(rows(&answer, "exceptions"), &COLUMNS))?;
    Ok(Outcome::Fine)
}

impl Add {
    fn body(self) -> Result<String> {
        #[derive(Serialize)]
        struct Body {
            #[serde(flatten)]
            rest: Value,
            /// As written, so that its numbers keep their spelling.
            approved_definition: Option<Box<RawValue>>,
        }
        let definition = self.definition.map(|path| {
            RawValue::from_string(files::read_text(&path)?)
                .with_context(|| path.display().to_string())
        });
        let rest = json!({
            "tool_names": self.tools,
            "server_identity": {"url": self.server},
            "reason": self.reason,
            "authorized_by": self.authorized_by,
            "ttl_seconds": self.ttl.map(|period| period.0.as_secs()),
            "compliance_domain": self.compliance_domain,
            "sensitivity_level": self.sensitivity_level,
            "requires_baa": self.requires_baa,
        });
        Ok(serde_json::to_string(&Body { rest, approved_definition: definition.transpose()? })?)
    }
}
