//! Who is signed in. The store keeps each sign-in, so it holds and ends on every replica at once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_admin::{Operator, Role};
use toolgate_json::sha256_hex;

use crate::operators::{Operators, Person};
use crate::secrets::{Secrets, random_secret};
use crate::service::Service;
use crate::store::Store;

/// What the evidence calls the person who used the link that `toolgate run` printed.
const LINK_USER: &str = "(local user)";
/// Nobody's name is known yet, when a sign-in takes its turn at the store.
const LANE: &str = "(sign-in)";

/// How a person proved who they are. Their roles are looked up again at each request.
#[derive(Serialize, Deserialize)]
pub(super) enum Credential {
    Token { digest: [u8; 32] },
    Provider(Person),
    Link { digest: String },
}

#[derive(Serialize, Deserialize)]
struct SignIn {
    credential: Credential,
    expires_at: Timestamp,
}

pub(super) struct SignedIn {
    pub operator: Operator,
    pub nickname: Option<String>,
}

struct Link {
    digest: String,
    is_used: bool,
}

pub(crate) struct SignIns {
    service: Arc<Service>,
    operators: Arc<Operators>,
    secrets: Arc<Secrets>,
    pub(super) life: Duration,
    /// It lives and dies with this process, and so does the sign-in that it gave.
    link: Mutex<Option<Link>>,
}

impl SignIns {
    pub(super) fn new(
        service: Arc<Service>,
        operators: Arc<Operators>,
        secrets: Arc<Secrets>,
        life: Duration,
    ) -> Self {
        Self { service, operators, secrets, life, link: Mutex::default() }
    }

    pub fn offer_link(&self, code: &str) {
        *self.link() = Some(Link { digest: sha256_hex(code), is_used: false });
    }

    pub(super) fn use_link(&self, code: &str) -> Option<Credential> {
        let digest = sha256_hex(code);
        let mut link = self.link();
        link.as_mut().filter(|link| link.digest == digest && !link.is_used)?.is_used = true;
        Some(Credential::Link { digest })
    }

    pub(super) fn has_link(&self) -> bool {
        self.link().is_some()
    }

    /// `None` if the credential gives no role here.
    pub(super) fn operator(&self, credential: &Credential) -> Option<Operator> {
        let operator = match credential {
            Credential::Token { digest } => self.operators.with_token_digest(digest)?.clone(),
            Credential::Provider(person) => self.operators.id_tokens()?.operator(person)?,
            Credential::Link { digest } => {
                self.link().as_ref().filter(|link| link.digest == *digest)?;
                Operator {
                    name: Some(LINK_USER.into()),
                    roles: Role::ALL.into(),
                    groups: self.service.rules().approver_groups().map(str::to_owned).collect(),
                }
            }
        };
        Some(operator).filter(|operator| !operator.roles.is_empty())
    }

    /// Returns the cookie's value.
    pub(super) async fn start(&self, credential: Credential) -> Result<String> {
        let secret = hex::encode(random_secret()?);
        let cookie = format!("{secret}.{}", self.secrets.tag(&format!("sign-in {secret}")));
        let (id, expires_at) = (sha256_hex(&cookie), Timestamp::now().checked_add(self.life)?);
        // Sealed, so that whoever can only write to the store cannot sign anybody in.
        let text = serde_json::to_string(&SignIn { credential, expires_at })?;
        let sealed = self.secrets.seal(&id, &text).context("the sign-in cannot be sealed")?;
        self.in_store(move |it| it.add_sign_in(&id, expires_at.as_microsecond(), sealed)).await?;
        Ok(cookie)
    }

    pub(super) async fn find(&self, cookie: &str) -> Result<Option<SignedIn>> {
        // So a stranger's guesses cost the store nothing.
        let is_ours = |(secret, tag)| self.secrets.is_tag_of(tag, &format!("sign-in {secret}"));
        if !cookie.split_once('.').is_some_and(is_ours) {
            return Ok(None);
        }
        let id = sha256_hex(cookie);
        let sealed = self.in_store(move |store| store.sign_in(&id)).await?;
        Ok(sealed.and_then(|sealed| self.open(cookie, sealed)))
    }

    pub(super) async fn end(&self, cookie: &str) -> Result<()> {
        let id = sha256_hex(cookie);
        self.in_store(move |store| store.delete_sign_in(&id)).await
    }

    fn open(&self, cookie: &str, sealed: Vec<u8>) -> Option<SignedIn> {
        let text = self.secrets.open(&sha256_hex(cookie), sealed)?;
        let SignIn { credential, expires_at } = serde_json::from_str(&text).ok()?;
        if Timestamp::now() >= expires_at {
            return None;
        }
        let operator = self.operator(&credential)?;
        let nickname = match credential {
            Credential::Provider(person) => person.nickname,
            Credential::Token { .. } | Credential::Link { .. } => None,
        };
        Some(SignedIn { operator, nickname })
    }

    async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.service.archive.for_operator(LANE, move |reader| work(reader.store)).await
    }

    fn link(&self) -> MutexGuard<'_, Option<Link>> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
