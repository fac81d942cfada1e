//! Turns a deployment into ready configuration for a target: Envoy, Istio or Envoy Gateway.

mod browsers;
mod cel;
mod cluster;
mod credential;
pub mod envoy;
pub mod envoy_gateway;
pub mod exempt;
mod interlock;
pub mod istio;
mod jwt;
mod kubernetes;
mod listener;
pub mod live;
mod lua;
mod plan;
mod plugin;
pub mod routes;
pub mod sign_in;
mod tls;
pub mod upstream;
mod virtual_hosts;
pub mod xds;
mod yaml;

use anyhow::Result;
use serde_json::Value;

pub use self::plan::{BRIDGE_CALLER_HEADER, Plan};
pub use self::plugin::Binding;
pub use self::xds::AUTHZ_CLUSTER;

pub struct Rendered {
    documents: Vec<Value>,
    pub notes: Vec<String>,
}

impl Rendered {
    /// The notes head the text too, where a later reader finds them.
    pub fn text(&self, plan: &Plan) -> Result<String> {
        let mut text = yaml::comment("Written by `toolgate render`. Edit toolgate.yaml, not this.");
        text += &yaml::comment(&format!("Catalog {}", plan.catalog.catalog.hash()));
        text.extend(self.notes.iter().map(|note| yaml::comment(&format!("Warning: {note}"))));
        let documents = self.documents.iter().map(yaml::document).collect::<Result<Vec<_>>>()?;
        Ok(text + &documents.join("---\n"))
    }
}

pub fn warn(notes: &[String]) {
    notes.iter().for_each(|note| crate::files::report(&format!("warning: {note}")));
}
