//! What all of the console's requests share.

use std::sync::Arc;

use anyhow::Result;
use axum::http::HeaderMap;

use super::cookies::Cookies;
use super::origin::Origins;
use super::sign_ins::SignIns;
use crate::operators::Operators;
use crate::secrets::Secrets;
use crate::server::config::ConsoleOptions;
use crate::service::Service;

pub(crate) struct Console {
    pub service: Arc<Service>,
    pub operators: Arc<Operators>,
    pub sign_ins: SignIns,
    pub(super) secrets: Arc<Secrets>,
    pub(super) origins: Origins,
}

impl Console {
    pub fn new(
        service: Arc<Service>,
        operators: Operators,
        options: ConsoleOptions,
        has_tls: bool,
    ) -> Result<Arc<Self>> {
        let secrets = Arc::new(Secrets::for_console(service.archive.signer())?);
        let operators = Arc::new(operators);
        let sign_ins = SignIns::new(
            service.clone(),
            operators.clone(),
            secrets.clone(),
            options.sign_in_expiry,
        );
        let origins = Origins { configured: options.url, has_tls };
        Ok(Arc::new(Self { service, operators, sign_ins, secrets, origins }))
    }

    pub(super) fn cookies<'h>(&self, headers: &'h HeaderMap) -> Cookies<'h> {
        let is_https = self.origins.url(headers).is_none_or(|url| url.scheme() == "https");
        Cookies::new(headers, &self.secrets.tag("cookie"), is_https)
    }
}
