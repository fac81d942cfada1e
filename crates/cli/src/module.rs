//! The filter's module, which the command carries.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{Outcome, files};

static CARRIED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/toolgate.wasm"));

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it
    #[arg(default_value = "toolgate.wasm")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<Outcome> {
    files::write(&args.output, &bytes()?)?;
    Ok(Outcome::Fine)
}

/// The carried module, unless `TOOLGATE_WASM` names another.
pub fn bytes() -> Result<Cow<'static, [u8]>> {
    match std::env::var_os("TOOLGATE_WASM") {
        Some(path) => Ok(files::read(path.as_ref()).context("TOOLGATE_WASM")?.into()),
        None => Ok(CARRIED.into()),
    }
}
