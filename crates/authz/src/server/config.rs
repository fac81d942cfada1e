//! How the service is to run.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use toolgate_policy::PolicySettings;
use url::Url;

use super::TlsFiles;
use crate::operators::{NamedOperator, Oidc};
use crate::sources::Sources;

const DEFAULT_REFUSALS_PER_MINUTE: u32 = 600;

/// Not `Debug`, as it holds secrets.
pub struct ServeConfig {
    pub sources: Sources,
    /// Reload when the sources' files change.
    pub watch: bool,
    /// A SQLite file's path, or a PostgreSQL URL.
    pub state: String,
    pub fsync: bool,
    pub key_file: Option<PathBuf>,
    pub idle_expiry: Duration,
    pub retention: Option<Duration>,
    pub hash_arguments: bool,
    pub listen: SocketAddr,
    pub tls: Option<TlsFiles>,
    pub admin_listen: SocketAddr,
    pub admin_tls: Option<TlsFiles>,
    /// How long to go on answering, while not ready, after the signal to stop.
    pub shutdown_delay: Duration,
    /// An admin's token that names nobody.
    pub operator_token: Option<String>,
}

/// The settings that have a default. Unlike [`ServeConfig`], it can grow without breaking a
/// program that builds one.
#[non_exhaustive]
pub struct ServeOptions {
    pub operators: Vec<NamedOperator>,
    pub oidc: Option<Oidc>,
    /// For each caller. Further refusals are entered as a count.
    pub refusals_per_minute: u32,
    pub policy_settings: PolicySettings,
    pub approvals: ApprovalOptions,
    pub console: ConsoleOptions,
    /// How many lines the program's logger has dropped so far, for the metrics.
    pub dropped_log_lines: Arc<dyn Fn() -> u64 + Send + Sync>,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            operators: Vec::new(),
            oidc: None,
            refusals_per_minute: DEFAULT_REFUSALS_PER_MINUTE,
            policy_settings: PolicySettings::default(),
            approvals: ApprovalOptions::default(),
            console: ConsoleOptions::default(),
            dropped_log_lines: Arc::new(|| 0),
        }
    }
}

/// Not `Debug`, as a webhook's URL is a secret.
#[non_exhaustive]
pub struct ApprovalOptions {
    /// How long a request stays open, and how long its approval then stays good.
    pub expiry: Duration,
    /// How long a repeated call waits for a decision.
    pub wait: Duration,
    pub open_per_caller: usize,
    pub webhook: Option<String>,
}

impl Default for ApprovalOptions {
    fn default() -> Self {
        Self {
            expiry: Duration::from_mins(30),
            wait: Duration::from_secs(20),
            open_per_caller: 10,
            webhook: None,
        }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConsoleOptions {
    /// Where people open the console, as [`console_url`](super::console_url) returns it.
    pub url: Option<Url>,
    pub sign_in_expiry: Duration,
}

impl Default for ConsoleOptions {
    fn default() -> Self {
        Self { url: None, sign_in_expiry: Duration::from_hours(8) }
    }
}
