//! An operator's own regular expression.

use regex_syntax::hir::{Hir, HirKind, Repetition};

/// A search may read this far past each match, so an unbounded one could take quadratic time.
const MAX_MASKED_BYTES: usize = 4096;

pub(crate) fn parse(pattern: &str, masks: bool) -> Result<Hir, String> {
    let parsed = regex_syntax::parse(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.rsplit("error: ").next().unwrap_or_default();
        format!("`pattern` is no regular expression: {cause}")
    })?;
    let properties = parsed.properties();
    if properties.minimum_len().is_none_or(|shortest| shortest == 0) {
        return Err("`pattern` must match at least one character".into());
    }
    if masks && properties.maximum_len().is_none_or(|longest| longest > MAX_MASKED_BYTES) {
        return Err(format!(
            "to `mask`, a match must have at most {MAX_MASKED_BYTES} bytes; in `pattern`, \
             write a bound such as `{{1,64}}` in place of `+` or `*`"
        ));
    }
    Ok(parsed)
}

/// `None` if the pattern has neither `^` nor `$`.
pub(crate) fn without_anchors(pattern: &Hir) -> Option<String> {
    has_anchor(pattern).then(|| loosened(pattern).to_string())
}

fn has_anchor(pattern: &Hir) -> bool {
    pattern.properties().look_set().contains_anchor()
}

fn loosened(pattern: &Hir) -> Hir {
    match pattern.kind() {
        HirKind::Look(_) if has_anchor(pattern) => Hir::empty(),
        HirKind::Capture(group) => loosened(&group.sub),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(loosened).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.iter().map(loosened).collect()),
        HirKind::Repetition(repeated) => {
            Hir::repetition(Repetition { sub: Box::new(loosened(&repeated.sub)), ..*repeated })
        }
        _ => pattern.clone(),
    }
}
