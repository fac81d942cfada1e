//! Toolgate's proxy-wasm filter.
//!
//! An [`Exchange`] follows one HTTP request and its response: bytes go in, and steps for the proxy
//! come out. Only `proxy` calls Envoy, so all the rest runs natively, against any [`Host`].

mod authorizer;
mod budget;
pub mod config;
mod exchange;
mod gate;
mod host;
mod identity;
mod matching;
mod message;
mod offline;
#[cfg(target_arch = "wasm32")]
mod proxy;
mod request;
mod response;
mod settings;
mod sign_in;
mod telemetry;

pub use authorizer::GrpcCall;
pub use exchange::{BodyStep, Exchange, HeadStep, marks};
pub use gate::Gate;
pub use host::{Host, MemoryHost};
pub use matching::alias::call_id_in_alias;
pub use message::{HeaderEdit, HeaderRewrite, Headers, LocalReply};
pub use offline::{Screened, Screening, screen, screen_and_repair, screen_in_full};
pub use response::Release;
pub use sign_in::{FAILURE_KEY, METADATA_PATH};
pub use telemetry::UNFINISHED_GAUGE;

/// The environment variable that may hold the catalog's pin.
pub const PIN_VARIABLE: &str = config::PIN_VARIABLE;

/// Loads a plugin configuration as the filter would, and returns the warnings that it would log.
pub fn validate(config: &[u8], env_pin: Option<&str>) -> Result<Vec<String>, config::ConfigError> {
    Ok(settings::Settings::load(config, env_pin)?.warnings())
}
