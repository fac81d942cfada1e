//! The `service.console` key.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_authz::{ConsoleOptions, console_url};

use super::Period;

const MAX_SIGN_IN_EXPIRY: Duration = Duration::from_hours(30 * 24);

/// For the web pages at `/console/` on the admin port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    /// Where people open the console, such as `https://toolgate.example/console/`.
    pub url: Option<String>,
    /// How long a sign-in lasts. Default `8h`.
    pub sign_in_expiry: Option<Period>,
    /// Whether `toolgate run` prints a link that signs one person in with every role, if the admin
    /// port is on loopback. Default true.
    pub link: Option<bool>,
}

impl Console {
    pub fn options(&self) -> Result<ConsoleOptions> {
        let mut options = ConsoleOptions::default();
        options.url = self.url.as_deref().map(console_url).transpose()?;
        options.sign_in_expiry = self.sign_in_expiry.map_or(options.sign_in_expiry, |it| it.0);
        ensure!(
            options.sign_in_expiry <= MAX_SIGN_IN_EXPIRY,
            "`service.console.sign_in_expiry` must be at most 30d"
        );
        Ok(options)
    }
}
