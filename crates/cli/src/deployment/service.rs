//! The service's settings that rendering depends on.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub state: Option<String>,
    pub listen: Option<SocketAddr>,
    pub admin_listen: Option<SocketAddr>,
    pub extra_catalogs: Vec<PathBuf>,
    pub claims: BTreeMap<String, String>,
    pub key_file: Option<PathBuf>,
    pub tls: Option<Value>,
    pub admin_tls: Option<Value>,
}

impl Settings {
    pub fn resolve_paths(&mut self, base: &Path) {
        for path in self.extra_catalogs.iter_mut().chain(&mut self.key_file) {
            *path = base.join(&*path);
        }
    }
}
