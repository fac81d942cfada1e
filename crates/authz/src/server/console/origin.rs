//! Where the browser sees the console, and whether a request comes from there.

use axum::http::{HeaderMap, StatusCode, header};
use url::Url;

use super::links::HOME;
use crate::http::secure_url;
use crate::server::admin::{Answer, Failure};

pub(super) struct Origins {
    pub configured: Option<Url>,
    pub has_tls: bool,
}

impl Origins {
    /// Off loopback it is taken to be `https`, so that no cookie ever travels in the clear.
    pub fn url(&self, headers: &HeaderMap) -> Option<Url> {
        if self.configured.is_some() {
            return self.configured.clone();
        }
        let host = headers.get(header::HOST)?.to_str().ok()?;
        let plain = secure_url(&format!("http://{host}{HOME}")).filter(|_| !self.has_tls);
        plain.or_else(|| secure_url(&format!("https://{host}{HOME}")))
    }

    /// For a request that changes something. A browser sends at least one of the two headers.
    pub fn check(&self, headers: &HeaderMap) -> Answer<()> {
        let is_own = match (headers.get("sec-fetch-site"), headers.get(header::ORIGIN)) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => {
                self.url(headers).is_some_and(|url| *origin == url.origin().ascii_serialization())
            }
            (None, None) => true,
        };
        if is_own {
            return Ok(());
        }
        let message = "the request came from another site, or over plain HTTP, so nothing was \
                       changed. Off loopback, the console needs HTTPS";
        Err(Failure::new(StatusCode::FORBIDDEN, "OTHER_ORIGIN", message))
    }
}
