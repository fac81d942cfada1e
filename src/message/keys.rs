//! JSON-RPC's keys and ids, as both directions read them.

use toolgate_json::{Document, Kind, Node, differs_only_by_case, fold_case, printable};

pub(crate) const ENVELOPE_KEYS: [&str; 6] =
    ["jsonrpc", "id", "method", "params", "result", "error"];

const MAX_ID_BYTES: usize = 256;

pub(crate) const ALIAS_PREFIX: &str = "toolgate-";
/// An alias holds the client's id, and grows at each Toolgate on the way.
const MAX_ALIAS_BYTES: usize = 1024;

pub(crate) fn is_id(id: Node<'_>) -> bool {
    id.kind() == Kind::String || id.is_written_as_integer()
}

/// Whether a request may have this id.
pub(crate) fn is_valid_id(id: Node<'_>) -> bool {
    let is_alias = || id.as_str().is_some_and(|text| text.starts_with(ALIAS_PREFIX));
    let length = id.span().len();
    is_id(id) && (length <= MAX_ID_BYTES || (length <= MAX_ALIAS_BYTES && is_alias()))
}

/// An id without what a server's JSON library may change in it: escapes, and the sign of zero.
pub(crate) fn plain_id(written: &str) -> String {
    let document = Document::parse(written, 0).ok();
    match document.as_ref().and_then(|document| document.root().as_str()) {
        Some(text) => format!("\"{text}\""),
        None if written == "-0" => "0".into(),
        None => written.into(),
    }
}

/// A key of `object` that a server which ignores case would take for one of `names`, and that name.
pub(crate) fn case_variant(
    object: Node<'_>,
    names: &[&'static str],
) -> Option<(String, &'static str)> {
    object.members().filter(|member| !names.contains(&member.name)).find_map(|member| {
        // Folding is slow beyond ASCII, and a body can have half a million keys.
        let initial = fold_case(member.name).next()?;
        let is_initial = |first: char| first.eq_ignore_ascii_case(&initial);
        let mut candidates = names.iter().filter(|name| name.starts_with(is_initial));
        let name = candidates.find(|name| differs_only_by_case(member.name, name))?;
        Some((printable(member.name, 64), *name))
    })
}
