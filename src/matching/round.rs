//! Carries the service's ticket from one round of a call to the next.
//!
//! A client must echo a result's `requestState`, so the ticket goes in front of the server's own
//! state, and any enforcing proxy takes it off. The server gets its state exactly as it wrote it.

use toolgate_json::{Kind, Node};
use toolgate_wire::{TICKET_LENGTH, is_ticket};

const STATE: &str = "requestState";
const PREFIX: &str = "toolgate-round-";

/// The replacement that puts the ticket in an `input_required` result.
pub(crate) fn add_ticket<'a>(result: Node<'a>, ticket: &str) -> Option<(Node<'a>, String)> {
    let Some(state) = result.get(STATE) else {
        let result_type = result.get("resultType")?;
        let members = format!(r#"{},"{STATE}":"{PREFIX}{ticket}""#, result_type.raw());
        return Some((result_type, members));
    };
    match state.kind() {
        Kind::Null => Some((state, format!(r#""{PREFIX}{ticket}""#))),
        _ => {
            let after_quote = state.raw().strip_prefix('"')?;
            Some((state, format!(r#""{PREFIX}{ticket}:{after_quote}"#)))
        }
    }
}

/// Takes a ticket out of a call's `params`, by hiding a member or by adding a replacement.
pub(crate) fn take_ticket<'a>(
    params: Option<Node<'a>>,
    replacements: &mut Vec<(Node<'a>, String)>,
) -> Option<String> {
    let state = params?.member(STATE)?;
    let ours = state.value.raw().strip_prefix('"')?.strip_prefix(PREFIX)?;
    let (ticket, rest) = ours.split_at_checked(TICKET_LENGTH).filter(|(it, _)| is_ticket(it))?;
    if rest == "\"" {
        state.set_hidden(true);
    } else {
        replacements.push((state.value, format!("\"{}", rest.strip_prefix(':')?)));
    }
    Some(ticket.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use toolgate_json::Document;

    use super::*;

    const TICKET: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    fn rewritten(root: Node<'_>, replacements: &[(Node<'_>, String)]) -> Value {
        root.rewrite_owned(replacements).parse().unwrap()
    }

    fn take(state: &Value) -> (Option<String>, Value) {
        let text = json!({"name": "a", "requestState": state}).to_string();
        let params = Document::parse(&text, 4).unwrap();
        let mut replacements = Vec::new();
        let ticket = take_ticket(Some(params.root()), &mut replacements);
        (ticket, rewritten(params.root(), &replacements))
    }

    #[test]
    fn the_server_gets_back_the_state_that_it_gave_or_none() {
        let nested = format!("{PREFIX}{TICKET}");
        for state in [None, Some(""), Some(":"), Some("a\"\\é"), Some(&nested)] {
            let mut results = vec![json!({"resultType": "input_required", "requestState": state})];
            results.extend(state.is_none().then(|| json!({"resultType": "input_required"})));
            for result in results.iter().map(Value::to_string) {
                let result = Document::parse(&result, 4).unwrap();
                let added = add_ticket(result.root(), TICKET).unwrap();
                let (ticket, params) = take(&rewritten(result.root(), &[added])[STATE]);
                assert_eq!(ticket.as_deref(), Some(TICKET));
                assert_eq!(params.get(STATE), state.map(Value::from).as_ref());
            }
        }
    }

    #[test]
    fn a_state_that_only_resembles_a_ticket_stays() {
        for state in [PREFIX.to_owned(), format!("{PREFIX}{TICKET}x"), format!("{PREFIX}é{TICKET}")]
        {
            let (ticket, params) = take(&json!(state));
            assert_eq!((ticket, &params[STATE]), (None, &json!(state)));
        }
    }
}
