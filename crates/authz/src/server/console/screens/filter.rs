//! Which entries Activity shows, as its address says.

use jiff::tz::TimeZone;
use serde::Deserialize;
use toolgate_admin::EntryQuery;

use super::outcome;
use super::period::{DAY, Recent, Times};
use crate::server::admin::{Answer, Failure};
use crate::server::console::clock::Clock;
use crate::server::console::links;
use crate::server::console::text::given;
use crate::state::Owner;
use crate::store::Subject;

/// An empty field does not filter.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    pub caller: String,
    pub tool: String,
    pub rule: String,
    pub shadow: String,
    pub outcome: String,
    pub call: String,
    /// The key of a recent period, or `day`, `between` or `all`.
    period: String,
    pub day: String,
    since: String,
    until: String,
    /// Of the three fields above, so that an address means the same to everybody.
    zone: String,
    /// A position in the store.
    pub before: Option<i64>,
}

impl Filter {
    pub fn period(&self) -> &str {
        if self.period.is_empty() { DAY.key } else { &self.period }
    }

    pub fn times(&self, clock: &Clock) -> Answer<Times> {
        let zone = match self.zone.as_str() {
            "" => clock.zone().clone(),
            name => {
                TimeZone::get(name).map_err(|_| Failure::invalid("the time zone is unknown"))?
            }
        };
        match self.period() {
            // One call is found whenever it was.
            _ if given(&self.call).is_some() => Ok(Times::default()),
            "all" => Ok(Times::default()),
            "day" => Times::of_day(&self.day, &zone),
            "between" => Times::between(&self.since, &self.until, &zone),
            key => {
                let period =
                    Recent::named(key).ok_or_else(|| Failure::invalid("choose a period"))?;
                let since = period.start(clock.now.timestamp(), period.interval());
                Ok(Times { since: Some(since), until: None })
            }
        }
    }

    pub fn query(&self, Times { since, until }: Times) -> Answer<EntryQuery> {
        let decision = given(&self.outcome);
        if decision.as_deref().is_some_and(|it| outcome::of_decision(it).is_none()) {
            return Err(Failure::invalid("choose an outcome"));
        }
        Ok(EntryQuery {
            caller: given(&self.caller),
            tool: given(&self.tool),
            policy: given(&self.rule),
            shadow: given(&self.shadow),
            call_id: given(&self.call),
            decision,
            since,
            until,
            ..EntryQuery::default()
        })
    }

    /// The tallies that it names. A chart can show only one of them.
    pub fn subjects(&self) -> Vec<Subject> {
        let subjects = [
            given(&self.shadow).map(Subject::Shadow),
            given(&self.caller).map(Subject::Caller),
            given(&self.tool).map(Subject::Tool),
            given(&self.rule).map(Subject::Policy),
        ];
        subjects.into_iter().flatten().collect()
    }

    pub fn is_narrowed(&self) -> bool {
        !self.subjects().is_empty() || !self.outcome.is_empty() || !self.call.is_empty()
    }

    pub fn link(&self, path: &str) -> String {
        let before = self.before.map(|position| position.to_string()).unwrap_or_default();
        links::to(
            path,
            &[
                ("caller", &self.caller),
                ("tool", &self.tool),
                ("rule", &self.rule),
                ("shadow", &self.shadow),
                ("outcome", &self.outcome),
                ("call", &self.call),
                ("period", &self.period),
                ("day", &self.day),
                ("since", &self.since),
                ("until", &self.until),
                ("zone", &self.zone),
                ("before", &before),
            ],
        )
    }

    pub fn link_before(&self, before: Option<i64>) -> String {
        Self { before, ..self.clone() }.link(links::ACTIVITY)
    }

    pub fn link_with_caller(&self, caller: &str) -> String {
        Self { caller: caller.into(), ..self.clone() }.link_before(None)
    }

    pub fn link_to_operators_export(&self) -> String {
        Self { caller: Owner::toolgate().caller, ..self.clone() }.link(links::EXPORT)
    }

    /// Or without it, if it is chosen already.
    pub fn link_with_outcome(&self, decision: &str) -> String {
        let outcome = if self.outcome == decision { "" } else { decision };
        Self { outcome: outcome.into(), ..self.clone() }.link_before(None)
    }

    pub fn link_with_period(&self, period: &str, since: String, until: String) -> String {
        let (day, zone) = (String::new(), String::new());
        Self { period: period.into(), day, since, until, zone, ..self.clone() }.link_before(None)
    }

    pub fn link_to_any_time(&self) -> String {
        self.link_with_period("all", String::new(), String::new())
    }
}
