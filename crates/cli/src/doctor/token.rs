//! Is a request without a valid token refused?

use anyhow::Result;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use toolgate_filter::config::IdentitySource;
use toolgate_wire::ErrorCode;

use super::{Agent, Check, Expected, Verdict, Visit};
use crate::mcp::Failure;

const GARBAGE: HeaderValue = HeaderValue::from_static("Bearer toolgate-doctor-not-a-token");

pub async fn check(agent: &Agent, visit: &Visit, expected: &Expected<'_>) -> Result<Vec<Check>> {
    let is_needed = agent.headers.contains_key(AUTHORIZATION) || asks_for_tokens(expected);
    let mut checks = Vec::new();
    for (name, token, what) in [
        ("no-token", None, "without a token"),
        ("bad-token", Some(GARBAGE), "with a made-up token"),
    ] {
        let verdict = if is_needed {
            let mut headers = agent.headers.clone();
            headers.remove(AUTHORIZATION);
            headers.extend(token.map(|token| (AUTHORIZATION, token)));
            try_with(agent, visit, headers, &format!("A request {what}")).await?
        } else {
            Verdict::skipped("No Authorization header was given, and no `jwt` asks for one.")
        };
        checks.push(Check::new(name, verdict));
    }
    Ok(checks)
}

fn asks_for_tokens(Expected { deployment, catalog, server }: &Expected<'_>) -> bool {
    deployment.jwt.is_some()
        || deployment.identity.as_ref().is_some_and(|it| it.source == IdentitySource::Jwt)
        || deployment.route(catalog, server).is_some_and(|route| route.own_oauth)
}

async fn try_with(
    agent: &Agent,
    visit: &Visit,
    headers: HeaderMap,
    request: &str,
) -> Result<Verdict> {
    let proxy = agent.proxy_with(headers)?;
    let opened = match visit.protocol {
        Some(protocol) => proxy.open(protocol).await,
        None => proxy.open_any().await,
    };
    let failure = match opened {
        Err(failure) => failure,
        // A server with its own OAuth may let anybody shake hands.
        Ok(mut session) => {
            let list = session.list_tools().await;
            session.close().await;
            match list {
                Err(failure) if turns_away(&failure) => failure,
                _ => return Ok(Verdict::finding(format!("{request} was accepted."))),
            }
        }
    };
    let answer = agent.quote(&failure);
    let is_a_challenge = failure.status() == Some(StatusCode::UNAUTHORIZED)
        && failure.code() == Some(ErrorCode::IdentityRequired);
    Ok(if !turns_away(&failure) {
        Verdict::unknown(format!("{request} failed for another reason: {answer}."))
    } else if is_a_challenge || is_admitted(visit) {
        Verdict::ok(format!("{request} was refused: {answer}."))
    } else {
        Verdict::unknown(format!("{request} got {answer}, but the agent does not get in either."))
    })
}

fn is_admitted(visit: &Visit) -> bool {
    visit.protocol.is_some() && !visit.list.as_ref().is_err_and(turns_away)
}

/// A refusal by the filter for anything but identity shows that the caller got past sign-in.
fn turns_away(failure: &Failure) -> bool {
    match failure.code() {
        Some(code) => code == ErrorCode::IdentityRequired,
        None => matches!(failure.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)),
    }
}
