//! A client of the service's admin routes.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Certificate, Client, Identity, RequestBuilder, Url, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use toolgate_admin::{
    EntryList, EntryQuery, ExceptionList, ExceptionRequest, ExceptionRevoked, ExceptionsAdded,
    ExportQuery, Failure, PublicKey, SessionList, SessionQuery, SessionReset, Who,
};

use crate::deployment::TlsFiles;
use crate::files;
use crate::text::shown;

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

/// What a route answered.
pub struct Answer<T> {
    pub typed: T,
    /// For `--json`, with any members that a newer service has added.
    pub json: Value,
}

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

    pub fn add_exceptions(&self, request: &ExceptionRequest) -> Result<Answer<ExceptionsAdded>> {
        let url = self.url(&["catalog", "exception"])?;
        self.ask(self.client.post(url).json(request))
    }

    pub fn exceptions(&self) -> Result<Answer<ExceptionList>> {
        self.ask(self.client.get(self.url(&["catalog", "exception"])?))
    }

    pub fn revoke_exception(&self, id: &str, who: &Who) -> Result<Answer<ExceptionRevoked>> {
        let url = with_query(self.url(&["catalog", "exception", id])?, who)?;
        self.ask(self.client.delete(url))
    }

    pub fn sessions(&self, query: &SessionQuery) -> Result<Answer<SessionList>> {
        let url = with_query(self.url(&["sessions"])?, query)?;
        self.ask(self.client.get(url))
    }

    pub fn reset_session(&self, id: &str, who: &Who) -> Result<Answer<SessionReset>> {
        let url = with_query(self.url(&["sessions", id, "reset"])?, who)?;
        self.ask(self.client.post(url).body(""))
    }

    /// Returns the session's trace claim.
    pub fn close_session(&self, id: &str) -> Result<Value> {
        self.send(self.client.post(self.url(&["sessions", id, "close"])?).body(""))
    }

    pub fn trace_claim(&self, id: &str) -> Result<Value> {
        self.send(self.client.get(self.url(&["sessions", id, "trace-claim"])?))
    }

    pub fn export(&self, query: &ExportQuery) -> Result<Value> {
        let url = with_query(self.url(&["audit", "export"])?, query)?;
        self.send(self.client.get(url))
    }

    pub fn entries(&self, query: &EntryQuery) -> Result<EntryList> {
        let url = with_query(self.url(&["audit", "entries"])?, query)?;
        self.read(&self.send(self.client.get(url))?)
    }

    pub fn public_key(&self) -> Result<Answer<PublicKey>> {
        self.ask(self.client.get(self.url(&["audit", "public-key"])?))
    }

    fn url(&self, path: &[&str]) -> Result<Url> {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("the admin URL must start with http:// or https://"))?
            .pop_if_empty()
            .extend(path);
        Ok(url)
    }

    fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Answer<T>> {
        let json = self.send(request)?;
        Ok(Answer { typed: self.read(&json)?, json })
    }

    fn read<T: DeserializeOwned>(&self, json: &Value) -> Result<T> {
        T::deserialize(json).map_err(|error| {
            // The error may quote the answer.
            let error = shown(&error.to_string());
            anyhow!("{} did not answer as Toolgate's admin port does: {error}", self.base)
        })
    }

    fn send(&self, request: RequestBuilder) -> Result<Value> {
        self.runtime.block_on(async {
            let response = request.bearer_auth(&self.token).send().await;
            let response =
                response.with_context(|| format!("cannot reach the service at {}", self.base))?;
            let status = response.status();
            let foreign =
                || format!("{} answered {status}, not as Toolgate's admin port does", self.base);
            if status.is_success() {
                return response.json().await.with_context(foreign);
            }
            let failure: Failure = response.json().await.ok().with_context(foreign)?;
            bail!("{} ({})", shown(&failure.error), shown(&failure.error_code))
        })
    }
}

/// Members without a value are left out.
fn with_query(mut url: Url, query: &impl Serialize) -> Result<Url> {
    query.serialize(serde_urlencoded::Serializer::new(&mut url.query_pairs_mut()))?;
    Ok(url)
}
