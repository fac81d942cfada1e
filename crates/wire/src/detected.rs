//! What the filter's detectors found, as it travels beside the [`Check`](crate::Check).

use toolgate_detect::Hit;

use crate::MalformedCheck;
use crate::proto::CheckRequest;

const KEY: &str = "detected";

impl CheckRequest {
    pub fn mark_detected(&mut self, hits: &[Hit]) {
        self.set_extension(KEY, serde_json::to_string(hits).unwrap_or_default());
    }

    pub fn detected(&self) -> Result<Vec<Hit>, MalformedCheck> {
        Ok(self.json_extension(KEY)?.unwrap_or_default())
    }
}
