//! Who the caller is, by what Envoy verified.

mod header;
mod token;

use serde_json::Value;
use toolgate_wire::{Caller, ErrorCode, is_scope_claim};

pub(crate) use self::header::CallerHeader;
pub(crate) use self::token::Token;
use crate::config::{ConfigError, Identity, IdentitySource, key_error};
use crate::host::Host;
use crate::message::{Headers, Refusal};

const MAX_ID_BYTES: usize = 1024;
/// RFC 9068's name, then OpenID Connect's, Okta's and Microsoft's.
const CLIENT_CLAIMS: [&str; 4] = ["client_id", "azp", "cid", "appid"];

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

    pub fn reads_tokens(&self) -> bool {
        self.0.source == IdentitySource::Jwt
    }

    pub fn payload_key(&self) -> Option<&str> {
        self.0.payload_key.as_deref()
    }

    pub fn identify(
        &self,
        host: &dyn Host,
        headers: &Headers,
        token: &Token,
    ) -> Result<Caller, Refusal> {
        self.caller(host, headers, token).map_err(|missing| {
            let message = format!("the request lacks {missing}");
            let refusal = Refusal::new(ErrorCode::IdentityRequired, message);
            if self.reads_tokens() { refusal.with_status(401) } else { refusal }
        })
    }

    fn caller(
        &self,
        host: &dyn Host,
        headers: &Headers,
        token: &Token,
    ) -> Result<Caller, &'static str> {
        let peer = |path: &[&str]| {
            let id = String::from_utf8(host.property(path)?).ok();
            id.filter(|id| id.starts_with("spiffe://") && is_usable(id)).map(Caller::named)
        };
        let certificate = || peer(&["connection", "uri_san_peer_certificate"]);
        let header = |name: &String| headers.text(name).filter(|value| is_usable(value));
        let mut caller = match self.0.source {
            IdentitySource::Jwt => self.token_holder(token)?,
            IdentitySource::Spiffe => {
                certificate().ok_or("a client certificate with a SPIFFE id")?
            }
            // Istio sets its key only for a request that came through a tunnel.
            IdentitySource::Istio => peer(&["filter_state", "io.istio.peer_principal"])
                .or_else(certificate)
                .ok_or("a mesh identity")?,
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

    fn token_holder(&self, token: &Token) -> Result<Caller, &'static str> {
        if !token.is_verified() {
            return Err("a verified token");
        }
        let text = |name: &str| match token.claim(name)? {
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
        let groups_claim = self.0.groups_claim.as_deref();
        let groups = match groups_claim.and_then(|name| token.claim(name)) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::String(scopes)) if groups_claim.is_some_and(is_scope_claim) => {
                scopes.split_ascii_whitespace().map(str::to_owned).collect()
            }
            Some(Value::String(group)) => vec![group],
            Some(groups) => {
                serde_json::from_value(groups).map_err(|_| "a token whose groups are strings")?
            }
        };
        let claims =
            self.0.claims.iter().filter_map(|name| Some((name.clone(), token.claim(name)?)));
        Ok(Caller {
            id: format!("{issuer}#{subject}"),
            session: session.transpose()?,
            groups,
            claims: claims.collect(),
        })
    }
}

/// The OAuth client that a verified token was issued to.
pub(crate) fn client_id(token: &Token) -> Option<String> {
    CLIENT_CLAIMS.iter().find_map(|name| match token.claim(name)? {
        Value::String(id) if is_usable(&id) => Some(id),
        _ => None,
    })
}

fn is_usable(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control)
}
