//! `toolgate module`

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use crate::{files, module};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it
    #[arg(default_value = "toolgate.wasm")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<Outcome> {
    files::write(&args.output, &module::bytes()?)?;
    Ok(Outcome::Fine)
}
