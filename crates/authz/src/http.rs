//! The service's own requests: to an identity provider, and to a webhook.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use reqwest::{Certificate, Client, redirect};
use url::{Host, Url};

use crate::tls::{certificates, provider};

const PATIENCE: Duration = Duration::from_secs(5);

/// `None` for a URL whose traffic others could read or change.
pub(crate) fn secure_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    (url.scheme() == "https" || url.scheme() == "http" && is_loopback).then_some(url)
}

pub(crate) fn client_for(url: &str, ca_file: Option<&Path>) -> Result<Client> {
    // The program may have installed one already.
    let _ = provider().as_ref().clone().install_default();
    let mut http = Client::builder().redirect(redirect::Policy::none());
    if let Some(path) = ca_file {
        let roots = certificates(path)?;
        let roots = roots.iter().map(|root| Certificate::from_der(root));
        http = http.tls_certs_only(roots.collect::<Result<Vec<_>, _>>()?);
    } else if url.starts_with("http:") {
        // A container may have no system roots to load.
        http = http.tls_certs_only([]).no_proxy();
    }
    Ok(http.timeout(PATIENCE).build()?)
}
