//! What a caller's token said beside its subject, for the audit chain.

use serde::{Deserialize, Serialize};
use toolgate_detect::Hit;

use crate::proto::CheckRequest;
use crate::{Cause, DriftChange, Event};

const CLIENT_ID: &str = "client_id";
const MAX_CLIENT_ID_CHARS: usize = 128;
const MAX_GROUPS_BYTES: usize = 512;

/// Bounded, so that no token makes an entry large.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Credentials {
    /// The OAuth client that the token was issued to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// How many groups there were, if `groups` has only the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups_count: Option<usize>,
}

impl Credentials {
    pub fn new(client_id: Option<&str>, groups: &[String]) -> Self {
        let mut bytes = 0;
        let fits = |group: &&String| {
            bytes += group.len() + r#""","#.len();
            bytes <= MAX_GROUPS_BYTES
        };
        let first: Vec<_> = groups.iter().take_while(fits).cloned().collect();
        Self {
            client_id: client_id.map(|id| id.chars().take(MAX_CLIENT_ID_CHARS).collect()),
            groups_count: (first.len() < groups.len()).then_some(groups.len()),
            groups: first,
        }
    }
}

/// An [`Event`] with further members, which a service that does not know them ignores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttributedEvent {
    #[serde(flatten)]
    pub event: Event,
    #[serde(flatten)]
    pub credentials: Credentials,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub detected: Vec<Hit>,
}

impl AttributedEvent {
    pub fn new(event: Event, credentials: Credentials) -> Self {
        Self { event, credentials, cause: None, detected: Vec::new() }
    }
}

/// A [`Report`](crate::Report) of such events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttributedReport {
    pub batch_id: String,
    pub catalog_hash: String,
    pub advisory: bool,
    pub dropped: u64,
    pub events: Vec<AttributedEvent>,
    pub drift: Vec<DriftChange>,
}

impl CheckRequest {
    pub fn set_client_id(&mut self, client_id: &str) {
        self.set_extension(CLIENT_ID, client_id.to_owned());
    }

    pub fn client_id(&self) -> Option<&str> {
        self.extension(CLIENT_ID)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Finding, Report, Stage};

    #[test]
    fn a_released_service_and_a_released_filter_understand_this_one() {
        let event = Event {
            call_id: "c".into(),
            unix_micros: 1,
            caller: Some("ada".into()),
            session: None,
            server: "crm".into(),
            tool: None,
            stage: Stage::Response,
            finding: Finding::Redacted { fields: vec!["/pin".into()], count: 1 },
        };
        let credentials = Credentials::new(Some("app"), &["staff".into()]);
        let report = AttributedReport {
            batch_id: "b".into(),
            catalog_hash: "h".into(),
            advisory: false,
            dropped: 0,
            events: vec![AttributedEvent::new(event.clone(), credentials)],
            drift: Vec::new(),
        };
        let released: Report = serde_json::from_value(serde_json::json!(report)).unwrap();
        assert_eq!(released.events, std::slice::from_ref(&event));
        let read: AttributedReport = serde_json::from_value(serde_json::json!(released)).unwrap();
        assert_eq!(read.events, [AttributedEvent::new(event, Credentials::default())]);
    }

    #[test]
    fn of_many_groups_the_first_are_kept_and_all_are_counted() {
        let groups: Vec<_> = (0..200).map(|number| format!("group-{number:07}")).collect();
        let credentials = Credentials::new(None, &groups);
        assert_eq!((&credentials.groups[..], credentials.groups_count), (&groups[..32], Some(200)));
    }
}
