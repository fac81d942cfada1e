//! `toolgate operator`

mod login;

use anyhow::Result;
use serde_json::json;
use toolgate_admin::routes::GetOperator;
use toolgate_admin::{Nothing, Operator};
use toolgate_json::sha256_hex;

use super::Outcome;
use crate::admin::new_secret;
use crate::flags::AdminArgs;
use crate::table::{cell, list_cell};

/// Lets a scanner for secrets recognise a token.
const TOKEN_PREFIX: &str = "tgop_";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token, and its digest for `service.operators`
    Token,
    /// Sign in at the service's OpenID provider, and print a token
    Login(login::Args),
    /// Print whose token TOOLGATE_OPERATOR_TOKEN is, with its roles
    Whoami,
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    match command {
        Command::Token => {
            let token = format!("{TOKEN_PREFIX}{}", new_secret()?);
            let digest = sha256_hex(&token);
            let text = || format!("token:        {token}\ntoken_sha256: {digest}");
            admin.print(&json!({"token": token, "token_sha256": digest}), text)?;
        }
        Command::Login(args) => {
            let token = login::run(&args, &admin)?;
            admin.print(&json!({"token": token}), || token.clone())?;
        }
        Command::Whoami => {
            let answer = admin.connect()?.ask(GetOperator, &Nothing {})?;
            admin.print(&answer.json, || describe(&answer.typed))?;
        }
    }
    Ok(Outcome::Fine)
}

fn describe(Operator { name, roles, groups }: &Operator) -> String {
    let name = cell(name.as_deref().unwrap_or("nobody: this is the shared token"));
    format!("Name:   {name}\nRoles:  {}\nGroups: {}", list_cell(roles), list_cell(groups))
}
