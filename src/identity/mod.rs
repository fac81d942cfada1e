//! Who the caller is, by what Envoy verified.

mod claims;
mod header;

use serde_json::Value;
use toolgate_wire::{Caller, ErrorCode};

use self::claims::{claim, verified_payload};
pub(crate) use self::header::CallerHeader;
use crate::config::{ConfigError, Identity, IdentitySource, key_error};
use crate::host::Host;
use crate::message::{Headers, Refusal};

const MAX_ID_BYTES: usize = 1024;

pub(crate) struct Identifier(Identity);

impl Identifier {
    pub fn new(mut config: Identity) -> Result<Self, ConfigError> {
        let Identity { payload_key, subject_claim, groups_claim, session_claim, .. } = &config;
        let reads_claims = !config.claims.is_empty()
            || [payload_key, subject_claim, groups_claim, session_claim]
                .iter()
                .any(|key| key.is_some());
        if reads_claims && config.source != IdentitySource::Jwt {
            return Err(key_error("identity", "names claims, which only `source: jwt` has"));
        }
        if config.trusted_header.is_some() != (config.source == IdentitySource::Header) {
            return Err(key_error(
                "identity.trusted_header",
                "and `source: header` need each other",
            ));
        }
        if session_claim.is_some() && config.trusted_session_header.is_some() {
            return Err(key_error(
                "identity.session_claim",
                "and `trusted_session_header` exclude each other",
            ));
        }
        for name in config.trusted_header.iter_mut().chain(&mut config.trusted_session_header) {
            name.make_ascii_lowercase();
        }
        Ok(Self(config))
    }

    pub fn identify(&self, host: &dyn Host, headers: &Headers) -> Result<Caller, Refusal> {
        self.caller(host, headers).map_err(|missing| {
            let message = format!("the request lacks {missing}");
            let refusal = Refusal::new(ErrorCode::IdentityRequired, message);
            if self.0.source == IdentitySource::Jwt { refusal.with_status(401) } else { refusal }
        })
    }

    fn caller(&self, host: &dyn Host, headers: &Headers) -> Result<Caller, &'static str> {
        let peer = |path: &[&str]| {
            let id = String::from_utf8(host.property(path)?).ok();
            id.filter(|id| id.starts_with("spiffe://") && is_usable(id)).map(Caller::named)
        };
        let header = |name: &String| headers.text(name).filter(|value| is_usable(value));
        let mut caller = match self.0.source {
            IdentitySource::Jwt => self.token_holder(host)?,
            IdentitySource::Spiffe => peer(&["connection", "uri_san_peer_certificate"])
                .ok_or("a client certificate with a SPIFFE id")?,
            IdentitySource::Istio => {
                peer(&["filter_state", "io.istio.peer_principal"]).ok_or("a mesh identity")?
            }
            IdentitySource::Header => Caller::named(
                self.0
                    .trusted_header
                    .as_ref()
                    .and_then(header)
                    .ok_or("a single identity header")?,
            ),
        };
        if let Some(name) = &self.0.trusted_session_header {
            caller.session = Some(header(name).ok_or("a single session header")?.to_owned());
        }
        Ok(caller)
    }

    fn token_holder(&self, host: &dyn Host) -> Result<Caller, &'static str> {
        let payload_key = self.0.payload_key.as_deref().unwrap_or("payload");
        let payload = verified_payload(host, payload_key).ok_or("a verified token")?;
        let text = |name: &str| match claim(&payload, name)? {
            Value::String(text) => Some(text).filter(|text| is_usable(text)),
            Value::Number(number) if number.is_i64() => Some(number.to_string()),
            _ => None,
        };
        // An issuer's URL has no fragment, so no two issuers can spell one id.
        let issuer =
            text("iss").filter(|issuer| !issuer.contains('#')).ok_or("a token with an issuer")?;
        let subject = text(self.0.subject_claim.as_deref().unwrap_or("sub"))
            .ok_or("a token with a subject")?;
        let session = self
            .0
            .session_claim
            .as_deref()
            .map(|name| text(name).ok_or("a token with the session claim"));
        // A `forbid` on a group must not be escaped by a claim that cannot be read.
        let groups = match self.0.groups_claim.as_deref().and_then(|name| claim(&payload, name)) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::String(group)) => vec![group],
            Some(groups) => {
                serde_json::from_value(groups).map_err(|_| "a token whose groups are strings")?
            }
        };
        let claims =
            self.0.claims.iter().filter_map(|name| Some((name.clone(), claim(&payload, name)?)));
        Ok(Caller {
            id: format!("{issuer}#{subject}"),
            session: session.transpose()?,
            groups,
            claims: claims.collect(),
        })
    }
}

fn is_usable(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control)
}
