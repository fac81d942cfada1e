//! The annotations that make a `forbid` count, ask or rehearse.

use std::ops::RangeInclusive;
use std::time::Duration;

use cedar_policy::{Effect, Policy};
use jiff::{Span, SpanRelativeTo};
use toolgate_json::printable;

use crate::Amount;

const ALLOW_UP_TO: &str = "allow_up_to";
const SUM_OF: &str = "sum_of";
const UNLESS_APPROVED_BY: &str = "unless_approved_by";
const SHADOW_ONLY: &str = "shadow_only";
const ANNOTATIONS: [&str; 4] = [ALLOW_UP_TO, SUM_OF, UNLESS_APPROVED_BY, SHADOW_ONLY];

const WINDOWS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(366 * 24);

/// How a rule forbids less than its text says.
#[derive(Debug)]
pub struct Terms {
    pub id: String,
    pub reason: Option<String>,
    pub limit: Option<Limit>,
    /// The group whose approval lifts the rule for one call.
    pub approvers: Option<String>,
    pub is_shadow: bool,
}

#[derive(Debug)]
pub struct Limit {
    pub most: Amount,
    pub window: Duration,
    /// The way to the argument that is added up. Empty if calls are counted.
    pub sum_of: Vec<String>,
    /// As it was written, such as `20 per 1h`.
    pub text: String,
}

impl Terms {
    /// `None` for a policy without any.
    pub(crate) fn of(policy: &Policy) -> Result<Option<Self>, String> {
        let Some(first) = ANNOTATIONS.iter().find(|name| policy.annotation(name).is_some()) else {
            return Ok(None);
        };
        if policy.effect() != Effect::Forbid {
            return Err(format!("`@{first}` belongs on a `forbid`"));
        }
        // Without its `@sum_of`, a budget would allow as many calls.
        if let Some(misspelling) = misspellings(policy).next() {
            return Err(misspelling);
        }
        let sum_of = policy.annotation(SUM_OF);
        let limit = policy.annotation(ALLOW_UP_TO).map(|text| Limit::parse(text, sum_of));
        if limit.is_none() && sum_of.is_some() {
            return Err(format!("`@{SUM_OF}` needs `@{ALLOW_UP_TO}`"));
        }
        if limit.is_some() && policy.annotation("id").is_none() {
            return Err(format!(
                "`@{ALLOW_UP_TO}` needs an `@id`, under which its counts are kept"
            ));
        }
        let approvers = policy.annotation(UNLESS_APPROVED_BY);
        if approvers.is_some_and(|group| group.is_empty() || group.trim() != group) {
            return Err(format!("`@{UNLESS_APPROVED_BY}` needs the name of a group of operators"));
        }
        let shadow = policy.annotation(SHADOW_ONLY);
        if shadow.is_some_and(|value| !value.is_empty()) {
            return Err(format!("`@{SHADOW_ONLY}` takes no value; remove it to enforce the rule"));
        }
        Ok(Some(Self {
            id: AsRef::<str>::as_ref(policy.id()).to_owned(),
            reason: policy.annotation("reason").map(str::to_owned),
            limit: limit.transpose()?,
            approvers: approvers.map(str::to_owned),
            is_shadow: shadow.is_some(),
        }))
    }
}

impl Limit {
    fn parse(text: &str, sum_of: Option<&str>) -> Result<Self, String> {
        let fault =
            |problem: &str| format!("`@{ALLOW_UP_TO}(\"{}\")` {problem}", printable(text, 64));
        let form = || fault("must be written like \"20 per 1h\" or \"2000.50 per 30d\"");
        let (most, window) = text.split_once(" per ").ok_or_else(form)?;
        let is_plain = most.trim().bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let most = most.trim().parse::<Amount>().ok().filter(|_| is_plain).ok_or_else(form)?;
        let window = period(window.trim()).ok_or_else(form)?;
        if !WINDOWS.contains(&window) {
            return Err(fault("must have a window from 1s to 366d"));
        }
        if most == Amount::default() {
            return Err(fault("allows nothing; write a plain `forbid`"));
        }
        if sum_of.is_none() && !most.is_whole() {
            return Err(fault("counts calls, and so needs a whole number, or `@sum_of`"));
        }
        let sum_of = sum_of.into_iter().flat_map(|path| path.split('.')).map(str::to_owned);
        Ok(Self { most, window, sum_of: sum_of.collect(), text: text.to_owned() })
    }
}

/// `hour` is one hour.
fn period(text: &str) -> Option<Duration> {
    let span = text.parse::<Span>().or_else(|_| format!("1 {text}").parse()).ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Cedar ignores an annotation that it does not know.
pub(crate) fn misspellings(policy: &Policy) -> impl Iterator<Item = String> {
    policy.annotations().filter(|(name, _)| !ANNOTATIONS.contains(name)).filter_map(|(name, _)| {
        let written = name.to_lowercase();
        let meant = ANNOTATIONS.iter().find(|known| {
            let is_a_part =
                written.len() >= "sum".len() && known.split('_').any(|it| it == written);
            is_a_part || strsim::normalized_damerau_levenshtein(&written, known) > 0.6
        })?;
        Some(format!("`@{name}` has no effect; did you mean `@{meant}`?"))
    })
}
