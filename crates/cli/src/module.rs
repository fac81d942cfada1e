//! The filter's module, which the command carries.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use crate::files;

static CARRIED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/toolgate.wasm"));

/// The carried module, unless `TOOLGATE_WASM` names another.
pub fn bytes() -> Result<Cow<'static, [u8]>> {
    match std::env::var_os("TOOLGATE_WASM") {
        Some(path) => Ok(files::read(path.as_ref()).context("TOOLGATE_WASM")?.into()),
        None if CARRIED.is_empty() => {
            bail!("this command was built with TOOLGATE_NO_MODULE; set TOOLGATE_WASM to a module")
        }
        None => Ok(CARRIED.into()),
    }
}
