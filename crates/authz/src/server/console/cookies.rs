//! The console's cookies.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use cookie::{Cookie, SameSite};

use super::links::HOME;

/// The page's script sets it, so that the server can write local times.
const ZONE: &str = "toolgate-zone";

pub(super) type SetCookie = [(HeaderName, String); 1];

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    SignIn,
    /// A sign-in, while the browser is at the identity provider.
    Attempt,
}

pub(super) struct Cookies<'h> {
    headers: &'h HeaderMap,
    prefix: String,
    is_https: bool,
}

impl<'h> Cookies<'h> {
    /// Cookies know no ports, so `deployment` keeps apart the consoles of one host.
    pub fn new(headers: &'h HeaderMap, deployment: &str, is_https: bool) -> Self {
        // A browser takes such a cookie only from this very host, and not from a sibling domain.
        let host_only = if is_https { "__Host-" } else { "" };
        Self { headers, prefix: format!("{host_only}toolgate-{deployment:.8}"), is_https }
    }

    pub fn get(&self, purpose: Purpose) -> Option<String> {
        self.named(&self.name(purpose))
    }

    pub fn zone(&self) -> Option<String> {
        self.named(ZONE)
    }

    pub fn set(&self, purpose: Purpose, value: &str, life: Duration) -> SetCookie {
        let cookie = Cookie::build((self.name(purpose), value))
            .path(if self.is_https { "/" } else { HOME })
            .secure(self.is_https)
            .http_only(true)
            // With `Strict`, a link in a chat would open the sign-in page.
            .same_site(SameSite::Lax)
            .max_age(life.try_into().unwrap_or_default());
        [(header::SET_COOKIE, cookie.to_string())]
    }

    pub fn remove(&self, purpose: Purpose) -> SetCookie {
        self.set(purpose, "", Duration::ZERO)
    }

    fn name(&self, purpose: Purpose) -> String {
        match purpose {
            Purpose::SignIn => self.prefix.clone(),
            Purpose::Attempt => format!("{}-attempt", self.prefix),
        }
    }

    fn named(&self, name: &str) -> Option<String> {
        let lines = self.headers.get_all(header::COOKIE).iter();
        let cookies =
            lines.flat_map(|it| Cookie::split_parse(String::from_utf8_lossy(it.as_ref())));
        cookies.flatten().find(|it| it.name() == name).map(|it| it.value().to_owned())
    }
}
