//! The ids under which requests are forwarded: `"toolgate-<call id>-<caller's tag><client's id>"`.
//!
//! The call id makes an alias unique. The client's id rides along in base64, so that any proxy can
//! put it back, even in the error for an answer that it cannot match. The tag keeps a proxy from
//! doing so for another caller, who may await an answer under the same id. All ids are JSON texts.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use toolgate_json::{Document, Node};

use crate::gate::Context;
use crate::message::{ALIAS_PREFIX, is_valid_id, plain_id};

const CALL_ID_BYTES: usize = uuid::fmt::Hyphenated::LENGTH;
const TAG_BYTES: usize = 6;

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
    Some(compose(&context.call_id, context.caller_id(), client_id))
}

pub(super) fn is_lookalike(id: &str) -> bool {
    id.starts_with('"') && plain_id(id).get(1..).is_some_and(|text| text.starts_with(ALIAS_PREFIX))
}

fn compose(call_id: &str, caller: &str, client_id: &str) -> String {
    let payload = [tag(call_id, caller).as_slice(), client_id.as_bytes()].concat();
    format!("\"{ALIAS_PREFIX}{call_id}-{}\"", BASE64_URL_SAFE_NO_PAD.encode(payload))
}

fn tag(call_id: &str, caller: &str) -> [u8; TAG_BYTES] {
    let digest = Sha256::new().chain_update(call_id).chain_update(caller).finalize();
    digest.first_chunk().copied().unwrap_or_default()
}

/// The call id in an alias, as a server's log shows it: without quotes.
pub fn call_id_in_alias(alias: &str) -> Option<&str> {
    split(alias).map(|(call_id, _)| call_id)
}

/// The call id and the encoded rest.
fn split(alias: &str) -> Option<(&str, &str)> {
    let (call_id, rest) = alias.strip_prefix(ALIAS_PREFIX)?.split_at_checked(CALL_ID_BYTES)?;
    Some((call_id, rest.strip_prefix('-')?))
}

/// The client's id, as the client wrote it, if `value` is an alias of one of this caller's requests.
pub(crate) fn client_id(caller: &str, value: Node<'_>) -> Option<String> {
    let text = value.as_str()?;
    let (call_id, encoded) = split(&text)?;
    let payload = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
    let id = std::str::from_utf8(payload.strip_prefix(&tag(call_id, caller))?).ok()?;
    // A server can make up an alias, and this text is about to be written into its message.
    let document = Document::parse(id, 0).ok()?;
    is_valid_id(document.root()).then(|| document.root().raw().to_owned())
}

/// Each place where a server's message names a request by its alias, with the client's id.
pub(crate) fn restorations<'a>(caller: &str, message: Node<'a>) -> Vec<(Node<'a>, String)> {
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
    places.into_iter().filter_map(|place| Some((place, client_id(caller, place)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL_ID: &str = "0b7f3a52-7c1e-4d0a-9f1b-2f6a1c9e8d44";

    fn restored(alias: &str) -> Option<String> {
        client_id("alice", Document::parse(alias, 0).unwrap().root())
    }

    #[test]
    fn an_alias_gives_back_the_id_as_it_was_written() {
        let inner = compose(CALL_ID, "alice", "1");
        for id in ["1", "-0", r#""1""#, r#""\u0031""#, r#""é \"""#, r#""""#, &inner] {
            assert_eq!(restored(&compose(CALL_ID, "alice", id)).as_deref(), Some(id));
        }
    }

    #[test]
    fn another_callers_alias_stays_an_alias() {
        assert_eq!(restored(&compose(CALL_ID, "mallory", "1")), None);
    }

    #[test]
    fn a_made_up_alias_cannot_write_into_a_message() {
        for text in [r#"1,"result":{}"#, "{}", "null", "", r#""a"#] {
            assert_eq!(restored(&compose(CALL_ID, "alice", text)), None, "{text}");
        }
    }

    #[test]
    fn escapes_do_not_hide_a_lookalike() {
        assert!(is_lookalike(r#""\u0074oolgate\u002dx""#));
        assert!(!is_lookalike(r#""a-toolgate-x""#) && !is_lookalike("1"));
    }
}
