//! Admits a person by an ID token of the configured provider.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use openidconnect::core::{
    CoreGenderClaim, CoreIdTokenVerifier, CoreJsonWebKeySet, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
};
use openidconnect::{
    AdditionalClaims, ClaimsVerificationError, ClientId, IssuerUrl, Nonce,
    SignatureVerificationError,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolgate_admin::{Operator, SignInSettings};
use toolgate_json::printable;

use super::keys::Keys;
use super::provider::Provider;
use super::{Oidc, Rejection};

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

pub(super) struct IdTokens {
    settings: Oidc,
    issuer: IssuerUrl,
    keys: Arc<Keys>,
}

impl IdTokens {
    pub fn new(settings: Oidc) -> Result<Self> {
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

    pub async fn admit(&self, token: &str) -> Result<Operator, Rejection> {
        use ClaimsVerificationError::SignatureVerification;
        let token: IdToken = token.parse().map_err(|_| Rejection::Unknown)?;
        let verified = match self
            .verify(&token, self.keys.current().await.ok_or(Rejection::ProviderUnavailable)?)
        {
            Err(SignatureVerification(SignatureVerificationError::NoMatchingKey)) => {
                self.verify(&token, self.keys.fresh().await.ok_or(Rejection::ProviderUnavailable)?)
            }
            verified => verified,
        };
        verified.map_err(|error| Rejection::IdToken(printable(&error.to_string(), 300)))
    }

    fn verify(
        &self,
        token: &IdToken,
        keys: CoreJsonWebKeySet,
    ) -> Result<Operator, ClaimsVerificationError> {
        let client_id = ClientId::new(self.settings.client_id.clone());
        // A verifier without a secret takes only signatures by the provider's public keys.
        let verifier = CoreIdTokenVerifier::new_public_client(client_id, self.issuer.clone(), keys)
            .allow_any_alg();
        // A nonce ties a token to one sign-in, which the service had no part in.
        let claims = token.claims(&verifier, |_: Option<&Nonce>| Ok(()))?;
        let groups_claim = self.settings.groups_claim.as_deref().unwrap_or("groups");
        let groups = groups(&claims.additional_claims().all, groups_claim);
        let roles = self.settings.roles.iter().filter(|(_, having)| !having.is_disjoint(&groups));
        Ok(Operator {
            name: Some(format!("{}#{}", self.settings.issuer, printable(claims.subject(), 255))),
            roles: roles.map(|(role, _)| *role).collect(),
            groups,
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
