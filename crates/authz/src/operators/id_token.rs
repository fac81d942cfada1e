//! Admits a person by an ID token of the configured provider.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use openidconnect::core::{
    CoreGenderClaim, CoreIdTokenVerifier, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, ClaimsVerificationError, ClientId, IssuerUrl, Nonce,
    SignatureVerificationError,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolgate_admin::{Operator, SignInSettings};
use toolgate_json::printable;
use url::Url;

use super::keys::Keys;
use super::provider::{Attempt, Provider};
use super::{Oidc, Rejection};

const MAX_NICKNAME_CHARS: usize = 100;

type IdToken = openidconnect::IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

/// Whom an ID token names.
#[derive(Serialize, Deserialize)]
pub(crate) struct Person {
    issuer: String,
    subject: String,
    groups: BTreeSet<String>,
    /// What they would call themselves. The evidence does not use it.
    pub nickname: Option<String>,
}

pub(crate) struct IdTokens {
    settings: Oidc,
    issuer: IssuerUrl,
    keys: Arc<Keys>,
}

impl IdTokens {
    pub(super) fn new(settings: Oidc) -> Result<Self> {
        Ok(Self {
            issuer: IssuerUrl::new(settings.issuer.clone())?,
            keys: Keys::of(Provider::new(&settings.issuer, settings.ca_file.as_deref())?),
            settings,
        })
    }

    pub fn sign_in_settings(&self) -> SignInSettings {
        let Oidc { issuer, client_id, scopes, .. } = self.settings.clone();
        SignInSettings { issuer, client_id, scopes }
    }

    /// With the roles that their groups have now. `None` if the provider is no longer this one.
    pub fn operator(&self, person: &Person) -> Option<Operator> {
        let Person { issuer, subject, groups, .. } = person;
        let roles = self.settings.roles.iter().filter(|(_, having)| !having.is_disjoint(groups));
        (*issuer == self.settings.issuer).then(|| Operator {
            name: Some(format!("{issuer}#{subject}")),
            roles: roles.map(|(role, _)| *role).collect(),
            groups: groups.clone(),
        })
    }

    pub(super) async fn admit(&self, token: &str) -> Result<Operator, Rejection> {
        // A nonce ties a token to one sign-in, which the service had no part in.
        self.operator(&self.person(token, None).await?).ok_or(Rejection::Unknown)
    }

    pub async fn begin_sign_in(&self, redirect: Url) -> Result<(Attempt, Url), Rejection> {
        Ok(Attempt::begin(self.metadata().await?, &self.sign_in_settings(), redirect))
    }

    pub async fn finish_sign_in(
        &self,
        attempt: Attempt,
        code: String,
    ) -> Result<Person, Rejection> {
        let nonce = attempt.nonce.clone();
        let token = attempt.finish(&self.keys.provider, self.metadata().await?, code).await;
        let token =
            token.map_err(|error| Rejection::NoToken(printable(&format!("{error:#}"), 300)))?;
        self.person(&token, Some(&nonce)).await
    }

    async fn metadata(&self) -> Result<CoreProviderMetadata, Rejection> {
        self.keys.current().await.ok_or(Rejection::ProviderUnavailable)
    }

    async fn person(&self, token: &str, nonce: Option<&Nonce>) -> Result<Person, Rejection> {
        use ClaimsVerificationError::SignatureVerification;
        let token: IdToken = token.parse().map_err(|_| Rejection::Unknown)?;
        let verified = match self.verify(&token, nonce, &self.metadata().await?) {
            Err(SignatureVerification(SignatureVerificationError::NoMatchingKey)) => {
                let fresh = self.keys.fresh().await.ok_or(Rejection::ProviderUnavailable)?;
                self.verify(&token, nonce, &fresh)
            }
            verified => verified,
        };
        verified.map_err(|error| Rejection::IdToken(printable(&error.to_string(), 300)))
    }

    fn verify(
        &self,
        token: &IdToken,
        nonce: Option<&Nonce>,
        metadata: &CoreProviderMetadata,
    ) -> Result<Person, ClaimsVerificationError> {
        let client_id = ClientId::new(self.settings.client_id.clone());
        let keys = metadata.jwks().clone();
        // A verifier without a secret takes only signatures by the provider's public keys.
        let verifier = CoreIdTokenVerifier::new_public_client(client_id, self.issuer.clone(), keys)
            .allow_any_alg();
        let claims = match nonce {
            Some(nonce) => token.claims(&verifier, nonce)?,
            None => token.claims(&verifier, |_: Option<&Nonce>| Ok(()))?,
        };
        let groups_claim = self.settings.groups_claim.as_deref().unwrap_or("groups");
        let name = claims.name().and_then(|name| name.get(None)).map(|name| name.as_str());
        let nickname = name.or(claims.email().map(|email| email.as_str()));
        Ok(Person {
            issuer: self.settings.issuer.clone(),
            subject: printable(claims.subject(), 255),
            groups: groups(&claims.additional_claims().all, groups_claim),
            nickname: nickname.map(|name| name.chars().take(MAX_NICKNAME_CHARS).collect()),
        })
    }
}

/// From the claim of this name, or else the one at this dotted path.
fn groups(claims: &Map<String, Value>, name: &str) -> BTreeSet<String> {
    match claims.get(name) {
        Some(Value::String(group)) => [group.clone()].into(),
        Some(Value::Array(all)) => {
            all.iter().filter_map(Value::as_str).map(str::to_owned).collect()
        }
        _ => {
            let inner = name.split_once('.');
            let inner =
                inner.and_then(|(outer, rest)| Some((claims.get(outer)?.as_object()?, rest)));
            inner.map(|(claims, rest)| groups(claims, rest)).unwrap_or_default()
        }
    }
}
