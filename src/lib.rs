//! Toolgate's proxy-wasm filter.
//!
//! An [`Exchange`] follows one HTTP request and its response: bytes go in, and steps for the proxy
//! come out. Only `proxy` calls Envoy, so all the rest runs natively, against any [`Host`].

mod authz;
mod budget;
pub mod config;
mod drift;
mod exchange;
mod gate;
mod headers;
mod host;
mod identity;
mod ledger;
mod observe;
mod pending;
#[cfg(target_arch = "wasm32")]
mod proxy;
mod refusal;
mod reports;
mod request;
mod response;
mod scope;
mod settings;
mod target;
mod tracking;

pub use authz::GrpcCall;
pub use exchange::{BodyStep, Exchange, HeadStep};
pub use gate::Gate;
pub use headers::{HeaderEdit, Headers};
pub use host::{Host, MemoryHost};
pub use refusal::LocalReply;
pub use response::Release;

/// The environment variable that may hold the catalog's pin.
pub const PIN_VARIABLE: &str = "CMCP_CATALOG_HASH";

/// Loads a plugin configuration as the filter would, and returns the warnings that it would log.
pub fn validate(config: &[u8], env_pin: Option<&str>) -> Result<Vec<String>, config::ConfigError> {
    Ok(settings::Settings::load(config, env_pin)?.warnings())
}
