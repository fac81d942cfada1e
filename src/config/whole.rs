//! The whole plugin configuration: one JSON object, with the keys of two structs.

use serde::{Deserialize, Serialize};
use toolgate_detect::Detector;
use toolgate_json::{Document, MAX_DEPTH, printable};

use super::{Config, ConfigError, Repair, SignIn, is_default};

#[derive(Clone, Debug, Serialize)]
pub struct WholeConfig {
    #[serde(flatten)]
    pub config: Config,
    #[serde(flatten)]
    pub additions: Additions,
}

/// The keys that [`Config`] cannot gain without breaking the programs that build one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Additions {
    /// A header that tells servers the verified caller, and that clients cannot set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forward_caller: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repair: Repair,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_in: Option<SignIn>,
    /// For `toolgate run`, which replaces its one configuration while streams are open, and drains.
    #[serde(default, skip_serializing_if = "is_default")]
    pub live: bool,
    /// Paths that lead to a server, so that `PATH/*` in `exempt_paths` must not exempt `PATH/`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guarded_paths: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub detectors: Vec<Detector>,
    /// Ask `authz` about resources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check_resources: bool,
    /// Ask `authz` about prompts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check_prompts: bool,
    /// `false` saves setting the filter state that the Kubernetes manifests' filters read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark_requests: Option<bool>,
}

const ADDED_KEYS: [&str; 9] = [
    "forward_caller",
    "repair",
    "sign_in",
    "live",
    "guarded_paths",
    "detectors",
    "check_resources",
    "check_prompts",
    "mark_requests",
];

impl WholeConfig {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, ConfigError> {
        let syntax =
            |error: &dyn std::fmt::Display| ConfigError::Syntax(printable(&error.to_string(), 600));
        let may_be_protobuf = json.first().is_none_or(|byte| *byte == b'\n');
        if may_be_protobuf && !json.trim_ascii_start().starts_with(b"{") {
            return Err(syntax(
                &"it is empty or not JSON. Give it as a google.protobuf.StringValue",
            ));
        }
        let text = std::str::from_utf8(json).map_err(|error| syntax(&error))?;
        let text = text.trim_start_matches('\u{feff}');
        // Serde would keep the last of two equal keys in `servers`.
        let document = Document::parse(text, MAX_DEPTH).map_err(|error| syntax(&error))?;
        // Serde's `flatten` can neither refuse an unknown key nor keep the catalog's text.
        for member in document.root().members() {
            member.set_hidden(ADDED_KEYS.contains(&member.name));
        }
        let rest = document.root().rewrite(&[]);
        Ok(Self {
            config: serde_json::from_str(&rest).map_err(|error| syntax(&error))?,
            additions: serde_json::from_str(text).map_err(|error| syntax(&error))?,
        })
    }
}
