//! `toolgate operator login`: the browser signs in, and is sent back to a port on loopback.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::mpsc;
use toolgate_admin::routes::GetSignIn;
use toolgate_admin::{Nothing, SignInSettings};
use toolgate_authz::SignIn;

use crate::files;
use crate::flags::AdminArgs;
use crate::text::shown;

const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
#[command(after_help = "Use it as: export TOOLGATE_OPERATOR_TOKEN=$(toolgate operator login)")]
pub struct Args {
    /// The provider sends the browser back to http://127.0.0.1:PORT/callback
    #[arg(long, default_value_t = 9193)]
    port: u16,
    /// Trust only these authorities for the provider's certificate
    #[arg(long, value_name = "FILE")]
    provider_ca_file: Option<PathBuf>,
}

pub fn run(args: &Args, admin: &AdminArgs) -> Result<String> {
    let settings = admin.connect_as(None)?.get(GetSignIn, &Nothing {})?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let token = tokio::time::timeout(PATIENCE, sign_in(args, &settings)).await;
        token.context("nobody signed in within 10 minutes")?
    })
}

async fn sign_in(args: &Args, settings: &SignInSettings) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {}", args.port))?;
    let redirect = format!("http://{}/callback", listener.local_addr()?).parse()?;
    let sign_in = SignIn::begin(settings, redirect, args.provider_ca_file.as_deref()).await?;
    files::report(&format!("Open this address in a browser on this machine:\n  {}", sign_in.url));

    let (arrived, mut redirects) = mpsc::channel(1);
    let callback = async move |Query(query): Query<HashMap<String, String>>| {
        let _ = arrived.send(query).await;
        "You can close this page, and return to the terminal.\n"
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/callback", get(callback))).into_future(),
    );
    while let Some(mut query) = redirects.recv().await {
        // Any page can send the browser here.
        if !query.get("state").is_some_and(|state| sign_in.is_answered_by(state)) {
            continue;
        }
        let Some(code) = query.remove("code") else {
            let why = query.get("error_description").or(query.get("error"));
            bail!("the identity provider refused: {}", shown(why.map_or("", String::as_str)));
        };
        return sign_in.finish(code).await;
    }
    bail!("the port for the browser has closed")
}
