//! The pipes over which `toolgate run` tells the service that it started what to do.
//!
//! Each order is a line of JSON on standard input, and gets one [`Answer`] on standard output.
//! The first answer comes unasked, once the service listens.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::console::Console;
use crate::service::Service;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    /// Only if the bundle on disk is still the one that `run` checked.
    Reload { bundle_hash: String },
    /// The files changed and were refused, which the service's metrics should show.
    NoteRefusal,
    /// The first person to bring this code to the console is signed in, with every role.
    OfferLink { code: String },
}

pub type Answer = Result<(), String>;

pub(super) fn obey(service: Arc<Service>, console: Arc<Console>, runtime: Handle) -> Result<()> {
    std::thread::Builder::new().name("supervisor".into()).spawn(move || {
        if let Err(error) = take_orders(&service, &console, &runtime) {
            tracing::error!(error = format!("{error:#}"), "cannot take orders to reload");
        }
    })?;
    Ok(())
}

fn take_orders(service: &Service, console: &Console, runtime: &Handle) -> Result<()> {
    answer(&Ok(()))?;
    for line in io::stdin().lines() {
        let outcome = match serde_json::from_str(&line?)? {
            Order::Reload { bundle_hash } => {
                runtime.block_on(service.reload(Some(bundle_hash), None)).map(drop)
            }
            Order::NoteRefusal => {
                service.metrics.last_reload_successful.set(0);
                Ok(())
            }
            Order::OfferLink { code } => {
                console.sign_ins.offer_link(&code);
                Ok(())
            }
        };
        answer(&outcome.map_err(|error| format!("{error:#}")))?;
    }
    Ok(())
}

fn answer(answer: &Answer) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(answer)?)?)
}
