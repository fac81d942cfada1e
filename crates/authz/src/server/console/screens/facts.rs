//! What an entry says, as a list that a person can read.

use super::entry::Entry;
use crate::server::console::clock::Clock;
use crate::server::console::links;

pub(super) struct Fact {
    pub label: &'static str,
    pub text: String,
    pub link: Option<String>,
}

#[derive(Default)]
pub(super) struct Facts(pub Vec<Fact>);

impl Facts {
    /// Who called what, which is the same in all the entries of a call.
    pub fn of_call(entry: &Entry, clock: &Clock) -> Self {
        let mut facts = Self::default();
        let detail = &entry.detail;
        facts.link("Caller", entry.caller(), links::caller);
        facts.list("Groups", &detail.groups);
        facts.add("Client", &detail.client_id);
        facts.link("Tool", entry.tool(), links::tool);
        facts.add("Resource", &detail.uri);
        facts.add("Prompt", &detail.prompt);
        facts.add("Server", &entry.server_identity);
        facts.add("Tool approved by", detail.approved_by.iter().filter(|it| !it.is_empty()));
        let day = |text: &String| text.parse().map_or(text.clone(), |time| clock.in_full(&time));
        facts.add("Approved on", detail.added_at.iter().filter(|it| !it.is_empty()).map(day));
        facts.add("Label", &entry.effective_data_class);
        facts.add("Domain", &detail.compliance_domain);
        facts.add("Trace id", &detail.trace_id);
        facts
    }

    /// What was decided or done in this entry.
    pub fn of_step(entry: &Entry, clock: &Clock) -> Self {
        let mut facts = Self::default();
        let detail = &entry.detail;
        let operator = entry.operator().map(|name| match detail.authorized_by_verified {
            Some(false) if detail.authorized_by.is_some() => {
                format!("{name} (stated, with the shared token)")
            }
            _ => name.to_owned(),
        });
        facts.add("By", operator);
        facts.add("On behalf of", &detail.on_behalf_of);
        facts.add(if entry.operator().is_some() { "Note" } else { "Reason" }, &detail.reason);
        facts.add("Call id", entry.call_id.iter().filter(|_| entry.begins_a_call()));
        facts.add("Code", &detail.error_code);
        facts.add("Logged", &detail.logged);
        facts.link("Rule", entry.rules(), links::rule);
        facts.link(
            "Shadow rule that would refuse",
            detail.shadow.iter().map(String::as_str),
            links::rule,
        );
        facts.add(
            "Approved by",
            detail.approvers.iter().map(|it| {
                format!(
                    "{}, {}, for the rule {}",
                    it.approved_by,
                    clock.in_full(&it.approved_at),
                    it.policy
                )
            }),
        );
        facts.link("Request for approval", detail.approval_id.as_deref(), links::approval);
        let exceptions = detail.exceptions.iter().filter(|_| entry.tool_name.is_some());
        facts.add(
            "Break-glass",
            exceptions.map(|it| {
                let until =
                    it.expires_at.parse().map(|time| clock.in_full(&time)).unwrap_or_default();
                let only =
                    it.caller.as_ref().map(|id| format!(", only for {id}")).unwrap_or_default();
                format!("{}. Granted by {} until {until}{only}", it.reason, it.authorized_by)
            }),
        );
        facts.add(
            "Recorded argument",
            detail.arguments.iter().map(|(name, it)| format!("{name}: {it}")),
        );
        facts.list("Removed", &detail.redacted_fields);
        facts.list("Mended", &detail.repaired_fields);
        let detected = detail.detected.iter();
        facts.add(
            "Detected",
            detected.map(|it| format!("{} in {} ({})", it.detector, it.field, it.action)),
        );
        facts.add("Differs in", &detail.member);
        facts.add("Count", detail.count);
        facts.list("Labels", &detail.labels);
        let (before, after) = (&entry.session_sensitivity_before, &entry.session_sensitivity_after);
        if before != after {
            facts.add("Caller's highest label", [format!("{after}, from {before}")]);
        }
        facts.add("Catalog", &detail.catalog_hash);
        facts.add("Policies", &detail.bundle_hash);
        facts
    }

    /// What an auditor can check. `start` is the first entry of the session.
    pub fn of_evidence(entry: &Entry, start: Option<&Entry>) -> Self {
        let mut facts = Self::default();
        facts.add("Session", [&entry.session_id]);
        facts.add("Catalog in force", start.and_then(|start| start.detail.catalog_hash.as_ref()));
        facts.add("Policies in force", start.and_then(|start| start.detail.bundle_hash.as_ref()));
        facts.add("Hash of the arguments", &entry.request_payload_hash);
        facts
    }

    fn add(&mut self, label: &'static str, texts: impl IntoIterator<Item = impl ToString>) {
        self.0.extend(texts.into_iter().map(|text| Fact {
            label,
            text: text.to_string(),
            link: None,
        }));
    }

    fn list(&mut self, label: &'static str, items: &[String]) {
        if !items.is_empty() {
            self.add(label, [items.join(", ")]);
        }
    }

    fn link<'t>(
        &mut self,
        label: &'static str,
        names: impl IntoIterator<Item = &'t str>,
        link: fn(&str) -> String,
    ) {
        let fact = |name: &str| Fact { label, text: name.to_owned(), link: Some(link(name)) };
        self.0.extend(names.into_iter().map(fact));
    }
}
