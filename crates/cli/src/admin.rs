//! A client of the service's admin routes.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::{Certificate, Client, Identity, RequestBuilder, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use toolgate_admin::Failure;
use toolgate_admin::routes::{Action, Route};

use crate::deployment::TlsFiles;
use crate::files;
use crate::text::shown;

const TOKEN_VARIABLE: &str = "TOOLGATE_OPERATOR_TOKEN";

pub fn operator_token() -> Option<String> {
    let token = env::var(TOKEN_VARIABLE).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub fn new_secret() -> Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no randomness: {error}"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(secret))
}

pub fn required_token() -> Result<String> {
    operator_token().with_context(|| format!("set {TOKEN_VARIABLE} to an operator's token"))
}

pub struct Admin {
    client: Client,
    base: Url,
    token: Option<String>,
    runtime: Runtime,
}

/// What a route answered.
pub struct Answer<T> {
    pub typed: T,
    /// For `--json`, with any members that a newer service has added.
    pub json: Value,
}

/// The service cannot answer now, and may later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(String);

#[derive(Debug, thiserror::Error)]
#[error("{} ({})", shown(message), shown(code))]
pub struct Refused {
    message: String,
    pub code: String,
}

impl Admin {
    pub fn new(base: Url, token: Option<String>, tls: &TlsFiles) -> Result<Self> {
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

    pub fn get<R: Route>(&self, _: R, request: &R::Request) -> Result<R::Answer> {
        self.read(&self.send(self.request::<R>("", request)?)?)
    }

    /// As [`Self::get`], with the answer as it came.
    pub fn ask<R: Route>(&self, route: R, request: &R::Request) -> Result<Answer<R::Answer>> {
        self.ask_about(route, "", request)
    }

    /// For a route with an id in its path.
    pub fn ask_about<R: Route>(
        &self,
        _: R,
        id: &str,
        request: &R::Request,
    ) -> Result<Answer<R::Answer>> {
        let body = self.send(self.request::<R>(id, request)?)?;
        Ok(Answer { typed: self.read(&body)?, json: self.read(&body)? })
    }

    fn request<R: Route>(&self, id: &str, request: &R::Request) -> Result<RequestBuilder> {
        let action = R::ENDPOINT.action;
        let segments = R::ENDPOINT.path.split('/').skip(1);
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("the admin URL must start with http:// or https://"))?
            .pop_if_empty()
            .extend(segments.map(|segment| if segment == "{id}" { id } else { segment }));
        if action == Action::Create {
            return Ok(self.client.post(url).json(request));
        }
        // Members without a value are left out.
        url.set_query(
            Some(serde_urlencoded::to_string(request)?.as_str()).filter(|it| !it.is_empty()),
        );
        let request = self.client.request(action.method().parse()?, url);
        Ok(if action == Action::Post { request.body("") } else { request })
    }

    fn read<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| {
            // The error may quote the answer.
            let error = shown(&error.to_string());
            anyhow!("{} did not answer as Toolgate's admin port does: {error}", self.base)
        })
    }

    fn send(&self, mut request: RequestBuilder) -> Result<Vec<u8>> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let exchange = async {
            let response = request.send().await?;
            reqwest::Result::Ok((response.status(), response.bytes().await?))
        };
        let unreachable = || Outage(format!("cannot reach the service at {}", self.base));
        let (status, body) = self.runtime.block_on(exchange).with_context(unreachable)?;
        if status.is_success() {
            return Ok(body.into());
        }
        let error: anyhow::Error = match serde_json::from_slice(&body) {
            Ok(Failure { error, error_code }) => {
                Refused { message: error, code: error_code }.into()
            }
            Err(_) if [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST].contains(&status) => {
                anyhow!(
                    "{} answered {status}: it is not Toolgate's admin port, or the service is older \
                 than this command",
                    self.base
                )
            }
            Err(_) => anyhow!("{} answered {status}, not as Toolgate's admin port does", self.base),
        };
        let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        Err(if may_pass { Outage(error.to_string()).into() } else { error })
    }
}
