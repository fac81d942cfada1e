//! Is the filter in force?

use reqwest::StatusCode;
use toolgate_wire::ErrorCode;

use super::{Agent, Verdict, Visit};
use crate::mcp::Failure;

pub fn check(agent: &Agent, visit: &Visit) -> Verdict {
    if visit.is_filtered() {
        return Verdict::ok("The filter refused a tool that is not in the catalog.");
    }
    let Err(failure) = &visit.call else { return unfiltered("a result") };
    let answer = agent.quote(failure);
    if failure.code() == Some(ErrorCode::IdentityRequired) {
        return Verdict::finding(format!(
            "The proxy does not admit this caller: {answer}. Give an agent's credentials, with \
             --header or --cert-file."
        ));
    }
    if visit.protocol.is_some() && is_a_servers(failure) {
        return unfiltered(&answer);
    }
    Verdict::finding(match failure {
        Failure::Disconnected(_) | Failure::Late(_) => format!("The URL gave no answer: {answer}."),
        Failure::Refused(_) | Failure::Unreadable(_) => format!(
            "A call of an unknown tool got {answer}, where an enforcing filter would answer \
             TOOL_NOT_IN_CATALOG."
        ),
    })
}

fn is_a_servers(failure: &Failure) -> bool {
    failure.refusal().is_some_and(|refusal| {
        let is_rpc = refusal.rpc_code.is_some() || refusal.status.is_none();
        is_rpc && refusal.code.is_none() && refusal.status != Some(StatusCode::UNAUTHORIZED)
    })
}

fn unfiltered(answer: &str) -> Verdict {
    Verdict::finding(format!(
        "The server itself answered a call of an unknown tool, with {answer}. No filter is on \
         this route, or its `enforcement` is advisory."
    ))
}
