//! The flags that say how to reach the service's admin port.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use reqwest::Url;
use serde_json::Value;

use super::ConfigArg;
use crate::admin::{self, Admin};
use crate::deployment::{SERVICE_ADMIN_LISTEN, TlsFiles};
use crate::files;
use crate::text::shown;

#[derive(clap::Args)]
pub struct AdminArgs {
    /// The deployment file [default: toolgate.yaml, if it exists]
    #[arg(long, short, global = true, env = "TOOLGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The service's admin port [default: http://127.0.0.1:9192]
    #[arg(long, global = true, env = "TOOLGATE_ADMIN_URL", value_name = "URL")]
    admin_url: Option<Url>,
    /// Trust only these authorities for an https admin URL
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate, for an admin port that asks for one
    #[arg(long, global = true, value_name = "FILE", requires = "cert_key_file")]
    cert_file: Option<PathBuf>,
    /// The key of --cert-file
    #[arg(long, global = true, value_name = "FILE", requires = "cert_file")]
    cert_key_file: Option<PathBuf>,
    /// Print the answer as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl AdminArgs {
    pub fn connect(&self) -> Result<Admin> {
        self.connect_as(Some(admin::required_token()?))
    }

    pub fn connect_as(&self, token: Option<String>) -> Result<Admin> {
        let base = match &self.admin_url {
            Some(url) => url.clone(),
            None => self.configured_url()?,
        };
        let tls = TlsFiles {
            ca_file: self.ca_file.clone(),
            cert_file: self.cert_file.clone(),
            key_file: self.cert_key_file.clone(),
        };
        Admin::new(base, token, &tls)
    }

    fn configured_url(&self) -> Result<Url> {
        let settings = ConfigArg { config: self.config.clone() }.load()?.service;
        let mut address = settings.admin_listen.unwrap_or(SERVICE_ADMIN_LISTEN);
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let scheme = if settings.admin_tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{address}").parse()?)
    }

    /// The answer as JSON if that was asked for, else as `text` has it.
    pub fn print(&self, answer: &Value, text: impl FnOnce() -> String) -> Result<()> {
        if self.json { files::print_json(answer) } else { files::print(&text()) }
    }
}

/// For a `--caller` that matched nothing.
pub fn explain_unknown_caller(caller: Option<&str>) {
    if let Some(caller) = caller.filter(|caller| !caller.contains(['#', ':', '('])) {
        files::report(&format!(
            "Nothing matches. A caller with a token has an id such as https://login.example#{}; \
             `toolgate session list` shows the ids.",
            shown(caller)
        ));
    }
}
