//! What the service says beside its [`Reply`](crate::Reply), and how long the filter will wait.

use prost_types::value::Kind;
use serde::{Deserialize, Serialize};

use crate::proto::{CheckRequest, CheckResponse};
use crate::{Cause, UnusableReply};

const REMARKS: &str = "toolgate.remarks";
const WAIT: &str = "wait_ms";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Remarks {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
    /// The denial is not final: ask again, and allow this long for an approver's decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u32>,
    /// For [`Inquiry::List`](crate::Inquiry::List): the places of the names to hide, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<usize>,
}

impl From<Cause> for Remarks {
    fn from(cause: Cause) -> Self {
        Self { cause: Some(cause), ..Self::default() }
    }
}

impl CheckResponse {
    pub fn set_remarks(&mut self, remarks: &Remarks) {
        if *remarks != Remarks::default() {
            let json = serde_json::to_string(remarks).unwrap_or_default();
            self.dynamic_metadata
                .get_or_insert_default()
                .fields
                .insert(REMARKS.into(), json.into());
        }
    }

    pub fn remarks(&self) -> Result<Remarks, UnusableReply> {
        let value = self.dynamic_metadata.as_ref().and_then(|all| all.fields.get(REMARKS));
        let remarks = match value.map(|value| &value.kind) {
            None => Some(Remarks::default()),
            Some(Some(Kind::StringValue(json))) => serde_json::from_str(json).ok(),
            Some(_) => None,
        };
        remarks.ok_or(UnusableReply::Metadata(REMARKS))
    }
}

impl CheckRequest {
    /// With 0, the filter says that it would ask again if it were [told to](Remarks::wait_ms).
    pub fn set_wait_ms(&mut self, wait_ms: u32) {
        self.set_extension(WAIT, wait_ms.to_string());
    }

    pub fn wait_ms(&self) -> Option<u32> {
        self.extension(WAIT)?.parse().ok()
    }
}
