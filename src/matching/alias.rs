//! The ids under which requests are forwarded: `"toolgate-<call id>-<client's id in base64>"`.
//!
//! The call id makes an alias unique. The client's id rides along, so that any proxy can put it
//! back, even in the error for an answer that it cannot match. All ids here are JSON texts.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use toolgate_json::{Document, Node};

use crate::gate::Context;
use crate::message::{is_valid_id, plain_id};

const PREFIX: &str = "toolgate-";
const CALL_ID_BYTES: usize = uuid::fmt::Hyphenated::LENGTH;

/// `None` if the request keeps the client's id, as no other request can draw its answer.
///
/// An id that looks like an alias gets one too, wherever it is sent. So no client can name another
/// request to the server, and one Toolgate can stand behind another.
pub(crate) fn for_request(context: &Context, client_id: &str) -> Option<String> {
    if !context.settings().aliases_ids {
        return None;
    }
    let shares_ids = context.mcp_session.is_some() || context.is_http_sse();
    if !shares_ids && !is_lookalike(client_id) {
        return None;
    }
    Some(compose(&context.call_id, client_id))
}

pub(super) fn is_lookalike(id: &str) -> bool {
    id.starts_with('"') && plain_id(id).get(1..).is_some_and(|text| text.starts_with(PREFIX))
}

fn compose(call_id: &str, client_id: &str) -> String {
    format!("\"{PREFIX}{call_id}-{}\"", BASE64_URL_SAFE_NO_PAD.encode(client_id))
}

/// The client's id, as the client wrote it, if `value` is an alias.
pub(crate) fn client_id(value: Node<'_>) -> Option<String> {
    let text = value.as_str()?;
    let encoded = text.strip_prefix(PREFIX)?.get(CALL_ID_BYTES..)?.strip_prefix('-')?;
    let id = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?;
    // A server can make up an alias, and this text is about to be written into its message.
    let document = Document::parse(&id, 0).ok()?;
    is_valid_id(document.root()).then(|| document.root().raw().to_owned())
}

/// Each place where a server's message names a request by its alias, with the client's id.
pub(crate) fn restorations(message: Node<'_>) -> Vec<(Node<'_>, String)> {
    let mut places = Vec::new();
    // The id of a server's own request is the server's to choose.
    if message.get("method").is_none() {
        places.extend(message.get("id"));
    }
    if let Some(content) = message.get("params").or_else(|| message.get("result")) {
        places.extend(content.get("requestId"));
        // Such as `io.modelcontextprotocol/subscriptionId`.
        places.extend(content.get("_meta").into_iter().flat_map(Node::members).map(|m| m.value));
    }
    places.into_iter().filter_map(|place| Some((place, client_id(place)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL_ID: &str = "0b7f3a52-7c1e-4d0a-9f1b-2f6a1c9e8d44";

    fn restored(alias: &str) -> Option<String> {
        client_id(Document::parse(alias, 0).unwrap().root())
    }

    #[test]
    fn an_alias_gives_back_the_id_as_it_was_written() {
        let inner = compose(CALL_ID, "1");
        for id in ["1", "-0", r#""1""#, r#""\u0031""#, r#""é \"""#, r#""""#, &inner] {
            assert_eq!(restored(&compose(CALL_ID, id)).as_deref(), Some(id));
        }
    }

    #[test]
    fn a_made_up_alias_cannot_write_into_a_message() {
        for text in [r#"1,"result":{}"#, "{}", "null", "", r#""a"#] {
            assert_eq!(restored(&compose(CALL_ID, text)), None, "{text}");
        }
    }

    #[test]
    fn escapes_do_not_hide_a_lookalike() {
        assert!(is_lookalike(r#""\u0074oolgate\u002dx""#));
        assert!(!is_lookalike(r#""a-toolgate-x""#) && !is_lookalike("1"));
    }
}
