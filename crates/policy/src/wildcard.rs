//! Patterns in which `*` stands for any text.

/// Whether the text is these runs in order, with anything between one and the next.
pub(crate) fn matches_runs<S: AsRef<str>>(
    text: &str,
    mut runs: impl DoubleEndedIterator<Item = S>,
) -> bool {
    let rest = runs.next().and_then(|first| text.strip_prefix(first.as_ref()));
    let Some(rest) = rest else { return false };
    let Some(last) = runs.next_back() else { return rest.is_empty() };
    let rest = runs.try_fold(rest, |rest, run| Some(rest.split_once(run.as_ref())?.1));
    rest.is_some_and(|rest| rest.ends_with(last.as_ref()))
}
