//! A client of the service's admin routes.

use std::env;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Certificate, Client, Identity, Method, Url, redirect};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::deployment::{ConfigArg, SERVICE_ADMIN_LISTEN};
use crate::files;
use crate::text::shown;

const TOKEN_VARIABLE: &str = "TOOLGATE_OPERATOR_TOKEN";

pub fn operator_token() -> Option<String> {
    let token = env::var(TOKEN_VARIABLE).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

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

pub struct Admin {
    client: Client,
    base: Url,
    token: String,
    runtime: Runtime,
}

/// Parameters without a value are left out.
pub type Query<'a> = &'a [(&'a str, Option<String>)];

impl AdminArgs {
    pub fn connect(&self) -> Result<Admin> {
        let token = operator_token()
            .with_context(|| format!("set {TOKEN_VARIABLE} to the service's token"))?;
        let base = self.admin_url.clone().map_or_else(|| self.configured_url(), Ok)?;
        // The token goes to the admin port and nowhere else.
        let client = Client::builder().redirect(redirect::Policy::none()).no_proxy();
        let mut client = client.connect_timeout(Duration::from_secs(10));
        if let Some(path) = &self.ca_file {
            client = client.tls_certs_only(Certificate::from_pem_bundle(&files::read(path)?)?);
        } else if base.scheme() == "http" {
            // A container may have no system roots to load.
            client = client.tls_certs_only([]);
        }
        if let Some((cert, key)) = self.cert_file.as_ref().zip(self.cert_key_file.as_ref()) {
            let pem = [files::read(cert)?, files::read(key)?].join(&b'\n');
            client = client.identity(Identity::from_pem(&pem)?);
        }
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Admin { client: client.build()?, base, token, runtime })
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

impl Admin {
    pub fn get(&self, path: &[&str], query: Query<'_>) -> Result<Value> {
        self.send(Method::GET, path, query, None)
    }

    pub fn send(
        &self,
        method: Method,
        path: &[&str],
        query: Query<'_>,
        body: Option<String>,
    ) -> Result<Value> {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("the admin URL must start with http:// or https://"))?
            .pop_if_empty()
            .extend(path);
        for (name, value) in query {
            if let Some(value) = value {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        let request = self.client.request(method, url).bearer_auth(&self.token);
        let request =
            request.header("content-type", "application/json").body(body.unwrap_or_default());
        self.runtime.block_on(async {
            let response = request.send().await;
            let response =
                response.with_context(|| format!("cannot reach the service at {}", self.base))?;
            let status = response.status();
            let answer: Value = response.json().await.with_context(|| {
                format!("{} answered {status}, not as Toolgate's admin port does", self.base)
            })?;
            if !status.is_success() {
                bail!("{} ({})", field(&answer, "/error"), field(&answer, "/error_code"));
            }
            Ok(answer)
        })
    }
}

/// A part of an answer, safe for a terminal.
pub fn field(answer: &Value, pointer: &str) -> String {
    fn text(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => shown(text),
            Value::Array(elements) => Vec::from_iter(elements.iter().map(text)).join(","),
            other => shown(&other.to_string()),
        }
    }
    answer.pointer(pointer).map(text).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

pub fn rows<'a>(answer: &'a Value, name: &str) -> &'a [Value] {
    answer.get(name).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// `columns` are headings, each with the pointer to its field.
pub fn table(rows: &[Value], columns: &[(&str, &str)]) -> String {
    let mut lines = vec![String::new(); rows.len() + 1];
    for (heading, pointer) in columns {
        let fields = rows.iter().map(|row| field(row, pointer));
        let cells: Vec<_> = [(*heading).to_owned()].into_iter().chain(fields).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &format!("{cell:width$}  ");
        }
    }
    Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n")
}
