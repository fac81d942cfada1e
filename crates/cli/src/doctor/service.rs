//! Does the service answer, and hold the proxy's catalog?

use toolgate_wire::ErrorCode;

use super::{Agent, Expected, Verdict, Visit};
use crate::mcp::Failure;

pub fn check(agent: &Agent, visit: &Visit, expected: &Expected<'_>) -> Verdict {
    // A list needs the service. A call of an unknown tool is refused whether or not that is down.
    let mut failures = [visit.list.as_ref().err(), visit.call.as_ref().err()].into_iter().flatten();
    if let Some(failure) = failures.find(|it| it.code() == Some(ErrorCode::AuthzUnavailable)) {
        return unavailable(agent, failure, expected.catalog.hash());
    }
    if !visit.is_filtered() {
        return Verdict::unknown("No enforcing filter answered, and only a filter can ask it.");
    }
    match visit.asks_service {
        None => Verdict::unknown("The filter's answers do not show whether it asks a service."),
        Some(false) if !visit.list.as_ref().is_ok_and(|tools| !tools.is_empty()) => {
            Verdict::unknown(
                "The filter asks no service here. Most often the URL's host or path, or the \
                 route's destination, leads to no server of the catalog.",
            )
        }
        Some(false) if expected.deployment.uses_service() => Verdict::finding(
            "toolgate.yaml has `policies` or `authz`, but the filter asks no service about calls \
             on this route.",
        ),
        Some(false) => Verdict::skipped("The filter asks no service on this route."),
        Some(true) if visit.list.is_err() => Verdict::unknown("No list came back to show it."),
        Some(true) => Verdict::ok("The service allowed a list, so it holds the proxy's catalog."),
    }
}

fn unavailable(agent: &Agent, failure: &Failure, our_hash: &str) -> Verdict {
    let message = failure.refusal().map_or("", |refusal| &refusal.message);
    let meaning = match message.split(' ').find(|word| word.starts_with("sha256:")) {
        Some(hash) if hash == our_hash => "The proxy has your catalog, and the service lacks it",
        Some(_) => "The proxy has another catalog than yours, and the service lacks the proxy's",
        None => "The service or its store does not answer",
    };
    Verdict::finding(format!("{meaning}: {}.", agent.quote(failure)))
}
