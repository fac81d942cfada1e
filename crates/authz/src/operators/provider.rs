//! Talks to an OpenID provider: finds its keys, and signs a person in there.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AuthorizationCode, ClientId, CsrfToken, HttpRequest, HttpResponse, IssuerUrl, Nonce,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use serde::{Deserialize, Serialize};
use toolgate_admin::SignInSettings;
use url::Url;

use crate::http::{client_for, secure_url};

const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct Provider {
    issuer: IssuerUrl,
    http: reqwest::Client,
}

impl Provider {
    pub fn new(issuer: &str, ca_file: Option<&Path>) -> Result<Self> {
        Ok(Self { issuer: IssuerUrl::new(issuer.to_owned())?, http: client_for(issuer, ca_file)? })
    }

    /// With the provider's keys.
    pub async fn discover(&self) -> Result<CoreProviderMetadata> {
        let http = |request| send(self.http.clone(), request);
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &http).await;
        metadata.with_context(|| format!("cannot ask the identity provider {}", *self.issuer))
    }
}

async fn send(http: reqwest::Client, request: HttpRequest) -> io::Result<HttpResponse> {
    let url = request.uri().to_string();
    // Whoever could change the provider's keys on their way could be any operator.
    secure_url(&url).ok_or_else(|| io::Error::other(format!("{url} is not https")))?;
    let request = request.try_into().map_err(io::Error::other)?;
    let mut answer = http.execute(request).await.map_err(io::Error::other)?;
    let mut response = HttpResponse::default();
    *response.status_mut() = answer.status();
    *response.headers_mut() = answer.headers().clone();
    while let Some(chunk) = answer.chunk().await.map_err(io::Error::other)? {
        response.body_mut().extend(chunk);
        if response.body().len() > MAX_ANSWER_BYTES {
            return Err(io::Error::other("its answer is over 1 MiB"));
        }
    }
    Ok(response)
}

/// One sign-in by authorization code with PKCE, while the browser is at the provider.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    client_id: ClientId,
    redirect: RedirectUrl,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
    pub(super) nonce: Nonce,
}

impl Attempt {
    /// With the URL to which the person's browser must go.
    pub(super) fn begin(
        metadata: CoreProviderMetadata,
        settings: &SignInSettings,
        redirect: Url,
    ) -> (Self, Url) {
        let client_id = ClientId::new(settings.client_id.clone());
        let redirect = RedirectUrl::from_url(redirect);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let (url, state, nonce) =
            CoreClient::from_provider_metadata(metadata, client_id.clone(), None)
                .set_redirect_uri(redirect.clone())
                .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
                .add_scopes(settings.scopes.iter().cloned().map(Scope::new))
                .set_pkce_challenge(challenge)
                .url();
        (Self { client_id, redirect, state, verifier, nonce }, url)
    }

    /// Whether a redirect with this `state` answers this attempt.
    pub fn is_answered_by(&self, state: &str) -> bool {
        self.state.secret() == state
    }

    /// Returns the ID token, which has not been verified.
    pub(super) async fn finish(
        self,
        provider: &Provider,
        metadata: CoreProviderMetadata,
        code: String,
    ) -> Result<String> {
        let client = CoreClient::from_provider_metadata(metadata, self.client_id, None)
            .set_redirect_uri(self.redirect);
        let exchange = client.exchange_code(AuthorizationCode::new(code))?;
        let http = |request| send(provider.http.clone(), request);
        let tokens = exchange.set_pkce_verifier(self.verifier).request_async(&http).await;
        let tokens = tokens.context("the identity provider gave no token")?;
        Ok(tokens.id_token().context("the identity provider gave no ID token")?.to_string())
    }
}

/// A sign-in by a program other than the service.
pub struct SignIn {
    /// Where the person's browser must go.
    pub url: Url,
    provider: Provider,
    metadata: CoreProviderMetadata,
    attempt: Attempt,
}

impl SignIn {
    pub async fn begin(
        settings: &SignInSettings,
        redirect: Url,
        ca_file: Option<&Path>,
    ) -> Result<Self> {
        let provider = Provider::new(&settings.issuer, ca_file)?;
        let metadata = provider.discover().await?;
        let (attempt, url) = Attempt::begin(metadata.clone(), settings, redirect);
        Ok(Self { url, provider, metadata, attempt })
    }

    /// Whether a redirect with this `state` answers this sign-in.
    pub fn is_answered_by(&self, state: &str) -> bool {
        self.attempt.is_answered_by(state)
    }

    /// Returns the ID token, which the service verifies at each use.
    pub async fn finish(self, code: String) -> Result<String> {
        self.attempt.finish(&self.provider, self.metadata, code).await
    }
}
