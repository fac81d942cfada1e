//! Whose token this is.

mod id_token;
mod keys;
mod provider;
mod settings;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};
use toolgate_admin::{Operator, Role, SignInSettings};

use id_token::IdTokens;
pub(crate) use id_token::Person;
pub(crate) use provider::Attempt;
pub use provider::SignIn;
pub use settings::{NamedOperator, Oidc, check_operators};

const MIN_SHARED_TOKEN_CHARS: usize = 16;

pub(crate) struct Operators {
    /// Tokens are found by digest, so that timing tells nothing of a real one.
    by_digest: HashMap<[u8; 32], Operator>,
    id_tokens: Option<IdTokens>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("this is no operator's token")]
    Unknown,
    #[error("the ID token is not valid here: {0}")]
    IdToken(String),
    #[error("{0}")]
    NoToken(String),
    #[error("the service cannot get the identity provider's keys; its log says why")]
    ProviderUnavailable,
}

impl Operators {
    pub fn new(shared: Option<&str>, named: &[NamedOperator], oidc: Option<&Oidc>) -> Result<Self> {
        ensure!(
            shared.is_none_or(|token| token.len() >= MIN_SHARED_TOKEN_CHARS),
            "TOOLGATE_OPERATOR_TOKEN must have at least {MIN_SHARED_TOKEN_CHARS} characters"
        );
        check_operators(named, oidc)?;
        let mut by_digest = HashMap::new();
        let nobody = Operator { roles: [Role::Admin].into(), ..Operator::default() };
        by_digest.extend(shared.map(|token| (digest(token), nobody)));
        // A named token that is also in the service's environment keeps its name and its roles.
        for operator in named {
            let NamedOperator { name, roles, groups, .. } = operator.clone();
            let admitted = Operator { name: Some(name), roles, groups };
            by_digest.extend(operator.digest().map(|digest| (digest, admitted)));
        }
        Ok(Self { by_digest, id_tokens: oidc.cloned().map(IdTokens::new).transpose()? })
    }

    pub fn is_empty(&self) -> bool {
        self.by_digest.is_empty() && self.id_tokens.is_none()
    }

    pub fn sign_in_settings(&self) -> Option<SignInSettings> {
        self.id_tokens.as_ref().map(IdTokens::sign_in_settings)
    }

    pub fn has_tokens(&self) -> bool {
        !self.by_digest.is_empty()
    }

    pub fn with_token_digest(&self, digest: &[u8; 32]) -> Option<&Operator> {
        self.by_digest.get(digest)
    }

    pub fn id_tokens(&self) -> Option<&IdTokens> {
        self.id_tokens.as_ref()
    }

    pub async fn admit(&self, token: &str) -> Result<Operator, Rejection> {
        match (self.by_digest.get(&digest(token)), &self.id_tokens) {
            (Some(operator), _) => Ok(operator.clone()),
            (None, Some(id_tokens)) => id_tokens.admit(token).await,
            (None, None) => Err(Rejection::Unknown),
        }
    }
}

pub(crate) fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
