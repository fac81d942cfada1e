//! A client of the service's admin routes.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Certificate, Client, Identity, Method, Url, redirect};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::deployment::TlsFiles;
use crate::files;
use crate::table::field;

const TOKEN_VARIABLE: &str = "TOOLGATE_OPERATOR_TOKEN";

pub fn operator_token() -> Option<String> {
    let token = env::var(TOKEN_VARIABLE).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub fn required_token() -> Result<String> {
    operator_token().with_context(|| format!("set {TOKEN_VARIABLE} to the service's token"))
}

pub struct Admin {
    client: Client,
    base: Url,
    token: String,
    runtime: Runtime,
}

/// Parameters without a value are left out.
pub type Query<'a> = &'a [(&'a str, Option<String>)];

impl Admin {
    pub fn new(base: Url, token: String, tls: &TlsFiles) -> Result<Self> {
        // The token goes to the admin port and nowhere else.
        let client = Client::builder().redirect(redirect::Policy::none()).no_proxy();
        let mut client = client.connect_timeout(Duration::from_secs(10));
        if let Some(path) = &tls.ca_file {
            client = client.tls_certs_only(Certificate::from_pem_bundle(&files::read(path)?)?);
        } else if base.scheme() == "http" {
            // A container may have no system roots to load.
            client = client.tls_certs_only([]);
        }
        if let Some((cert, key)) = tls.own()? {
            let pem = [files::read(cert)?, files::read(key)?].join(&b'\n');
            client = client.identity(Identity::from_pem(&pem)?);
        }
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { client: client.build()?, base, token, runtime })
    }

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
