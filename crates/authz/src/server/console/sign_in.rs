//! The three ways in: an operator's token, the identity provider, and `toolgate run`'s link.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use askama::Template;
use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use toolgate_json::printable;

use super::cookies::Purpose;
use super::links;
use super::page::{Page, fields, render};
use super::sign_ins::Credential;
use super::state::Console;
use super::text::sentence;
use super::visit::Visit;
use crate::operators::{Attempt, digest};
use crate::server::admin::{Answer, Failure};

const ATTEMPT_LIFE: Duration = Duration::from_mins(15);
/// The cookie outlives its sign-in, so that the person can be told why they must sign in again.
const COOKIE_GRACE: Duration = Duration::from_hours(24);

type Shared = State<Arc<Console>>;

/// Of any step of a sign-in, since each can end on the sign-in page.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    /// Where the person was going.
    next: String,
    /// Why they are asked to sign in.
    why: String,
    token: String,
    /// From the link, or from the provider.
    code: String,
    state: String,
    error: String,
}

#[derive(Serialize, Deserialize)]
struct Away {
    attempt: Attempt,
    next: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    next: &'a str,
    notice: Option<&'static str>,
    error: Option<String>,
    provider: Option<String>,
    has_tokens: bool,
    has_link: bool,
}

#[derive(Template)]
#[template(path = "link.html")]
struct LinkPage {
    code: String,
}

pub(super) async fn show(State(console): Shared, RawQuery(query): RawQuery) -> Page {
    Ok(page(&console, &fields(query.unwrap_or_default())?, None)?)
}

pub(super) async fn by_token(State(console): Shared, headers: HeaderMap, body: Bytes) -> Page {
    console.origins.check(&headers)?;
    let form: Fields = fields(body)?;
    let credential = Credential::Token { digest: digest(form.token.trim()) };
    let admitted = match console.sign_ins.operator(&credential) {
        Some(_) => admit(&console, &headers, credential, &form.next).await,
        None => Err(refused("this is no operator's token")),
    };
    Ok(admitted.or_else(|failure| page(&console, &form, Some(failure)))?)
}

/// A preview of the link must not use it up, so this page only posts the code.
pub(super) async fn show_link(RawQuery(query): RawQuery) -> Page {
    let Fields { code, .. } = fields(query.unwrap_or_default())?;
    Ok(render(&LinkPage { code })?)
}

pub(super) async fn by_link(State(console): Shared, headers: HeaderMap, body: Bytes) -> Page {
    console.origins.check(&headers)?;
    let form: Fields = fields(body)?;
    if let Some(credential) = console.sign_ins.use_link(&form.code) {
        return Ok(admit(&console, &headers, credential, links::ACTIVITY).await?);
    }
    if Visit::of(&console, &headers, String::new()).await?.is_some() {
        return Ok(Redirect::to(links::ACTIVITY).into_response());
    }
    let why = "this link has been used, or is from an earlier start";
    Ok(page(&console, &form, Some(refused(why)))?)
}

pub(super) async fn to_provider(
    State(console): Shared,
    headers: HeaderMap,
    RawQuery(query): RawQuery,
) -> Page {
    let form: Fields = fields(query.unwrap_or_default())?;
    let left = leave(&console, &headers, &form).await;
    Ok(left.or_else(|failure| page(&console, &form, Some(failure)))?)
}

pub(super) async fn from_provider(
    State(console): Shared,
    headers: HeaderMap,
    RawQuery(query): RawQuery,
) -> Page {
    let form: Fields = fields(query.unwrap_or_default())?;
    let admitted = come_back(&console, &headers, &form).await;
    Ok(admitted.or_else(|failure| page(&console, &form, Some(failure)))?)
}

pub(super) async fn sign_out(visit: Visit, headers: HeaderMap) -> Answer<Response> {
    visit.console.sign_ins.end(&visit.cookie).await?;
    tracing::info!(operator = visit.operator.name, "an operator signed out of the console");
    let removal = visit.console.cookies(&headers).remove(Purpose::SignIn);
    Ok((removal, Redirect::to(&links::sign_in("", "out"))).into_response())
}

async fn leave(console: &Console, headers: &HeaderMap, form: &Fields) -> Answer<Response> {
    let provider = console.operators.id_tokens().ok_or_else(Failure::no_provider)?;
    let redirect = console.origins.url(headers).and_then(|url| url.join(links::CALLBACK).ok());
    let redirect = redirect.ok_or_else(|| Failure::invalid("the request names no host"))?;
    let (attempt, url) = provider.begin_sign_in(redirect).await?;
    let away = serde_json::to_string(&Away { attempt, next: links::within(&form.next).into() })?;
    let sealed = console.secrets.seal("attempt", &away).context("the attempt cannot be sealed")?;
    let cookie = console.cookies(headers).set(Purpose::Attempt, &hex::encode(sealed), ATTEMPT_LIFE);
    Ok((cookie, Redirect::to(url.as_str())).into_response())
}

async fn come_back(console: &Console, headers: &HeaderMap, form: &Fields) -> Answer<Response> {
    let provider = console.operators.id_tokens().ok_or_else(Failure::no_provider)?;
    let cookies = console.cookies(headers);
    let sealed = cookies.get(Purpose::Attempt).and_then(|cookie| hex::decode(cookie).ok());
    let away = sealed.and_then(|sealed| console.secrets.open("attempt", sealed));
    let away = away.and_then(|text| serde_json::from_str::<Away>(&text).ok());
    let Some(Away { attempt, next }) = away.filter(|it| it.attempt.is_answered_by(&form.state))
    else {
        return Err(refused(
            "this sign-in took too long, or began in another browser or at another address",
        ));
    };
    if form.code.is_empty() {
        let why = printable(&form.error, 100);
        return Err(refused(format!("the identity provider did not sign you in ({why})")));
    }
    let credential =
        Credential::Provider(provider.finish_sign_in(attempt, form.code.clone()).await?);
    let admitted = admit(console, headers, credential, &next).await?;
    Ok((AppendHeaders(cookies.remove(Purpose::Attempt)), admitted).into_response())
}

async fn admit(
    console: &Console,
    headers: &HeaderMap,
    credential: Credential,
    next: &str,
) -> Answer<Response> {
    let operator = console.sign_ins.operator(&credential).ok_or_else(|| {
        refused("none of your groups has a role in Toolgate. Ask whoever runs it to give you one")
    })?;
    let cookies = console.cookies(headers);
    if let Some(earlier) = cookies.get(Purpose::SignIn) {
        console.sign_ins.end(&earlier).await?;
    }
    let value = console.sign_ins.start(credential).await?;
    tracing::info!(operator = operator.name, "an operator signed in to the console");
    let cookie = cookies.set(Purpose::SignIn, &value, console.sign_ins.life + COOKIE_GRACE);
    Ok((cookie, Redirect::to(links::within(next))).into_response())
}

fn page(console: &Console, form: &Fields, failure: Option<Failure>) -> Answer<Response> {
    if let Some(failure) = &failure {
        tracing::warn!(reason = failure.message, "a sign-in to the console was refused");
    }
    let issuer = console.operators.sign_in_settings().map(|settings| settings.issuer);
    let page = SignInPage {
        next: links::within(&form.next),
        notice: match form.why.as_str() {
            "out" => Some("You are signed out."),
            "ended" => Some("Your sign-in has ended. Sign in again to go on."),
            "unsent" => {
                Some("Your sign-in had ended, so nothing was changed. Sign in, and try again.")
            }
            _ => None,
        },
        error: failure.as_ref().map(|failure| sentence(&failure.message)),
        provider: issuer.and_then(|it| url::Url::parse(&it).ok()?.host_str().map(str::to_owned)),
        has_tokens: console.operators.has_tokens(),
        has_link: console.sign_ins.has_link(),
    };
    let status = failure.map_or(StatusCode::OK, |failure| failure.status);
    Ok((status, render(&page)?).into_response())
}

fn refused(message: impl ToString) -> Failure {
    Failure::new(StatusCode::FORBIDDEN, "SIGN_IN_REFUSED", message)
}
