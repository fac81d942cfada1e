//! `toolgate backup`

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use crate::files;
use crate::flags::{ConfigArg, StateArg};

#[derive(clap::Args)]
pub struct Args {
    /// The new file. The signing key goes beside it, with `.key` added
    #[arg(value_name = "FILE")]
    copy: PathBuf,
    #[command(flatten)]
    state: StateArg,
    #[command(flatten)]
    config: ConfigArg,
}

pub fn run(Args { copy, state, config }: Args) -> Result<Outcome> {
    let state = state.or_default(config.load()?.service.state, config.path());
    let key = toolgate_authz::backup(&state, &copy)?;
    files::print(&format!("Copied the store to {}.", copy.display()))?;
    match key {
        Some(key) => files::print(&format!("Copied the signing key to {}.", key.display()))?,
        None => {
            files::report("warning: no key lies beside the store; keep its `key_file` safe too")
        }
    }
    Ok(Outcome::Fine)
}
