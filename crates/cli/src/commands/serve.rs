//! `toolgate serve`

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use toolgate_authz::{ServeConfig, ServeOptions, TlsFiles};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

use super::Outcome;
use crate::admin::operator_token;
use crate::deployment::Period;
use crate::deployment::sources::{policy_settings, sources};
use crate::deployment::{SERVICE_ADMIN_LISTEN, SERVICE_LISTEN, WEBHOOK_VARIABLE};
use crate::flags::{SourceArgs, StateArg};

const WAITING_LOG_LINES: usize = 4096;
const DEFAULT_IDLE_EXPIRY: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
#[command(after_help = "The admin routes are on only if TOOLGATE_OPERATOR_TOKEN, \
    `service.operators` or `service.oidc` is set. TOOLGATE_LOG sets the log level. \
    SIGHUP reloads the catalogs and the bundle.")]
pub struct Args {
    #[command(flatten)]
    sources: SourceArgs,
    /// The deployment file is the proxy's too
    #[arg(long, hide = true)]
    describes_proxy: bool,
    /// For `run`: reload when it says so, and also hold the catalogs that it puts here
    #[arg(long, hide = true, value_name = "DIR")]
    supervised: Option<PathBuf>,
    /// Load no bundle but the one with this hash
    #[arg(long, value_name = "HASH")]
    bundle_hash: Option<String>,
    /// Reload when a catalog or a policy file changes
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    state: StateArg,
    /// SQLite: wait for the disk before each answer
    #[arg(long)]
    fsync: bool,
    /// Clear a caller's labels after this long without a request [default: 24h]
    #[arg(long, value_name = "PERIOD")]
    idle_expiry: Option<Period>,
    /// Delete closed sessions after this long [default: never]
    #[arg(long, value_name = "PERIOD")]
    retention: Option<Period>,
    /// The PEM Ed25519 key that signs claims, made if missing
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// After SIGTERM, go on answering for this long while not ready
    #[arg(long, value_name = "PERIOD")]
    shutdown_delay: Option<Period>,
    /// Where proxies reach the service [default: 127.0.0.1:9191]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Serve TLS on --listen, with this certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Accept only proxies with a certificate from these authorities
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Probes, metrics and the operator's routes [default: 127.0.0.1:9192]
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<SocketAddr>,
    /// Serve TLS on --admin-listen, with this certificate chain
    #[arg(long, value_name = "FILE", requires = "admin_tls_key")]
    admin_tls_cert: Option<PathBuf>,
    /// The key of --admin-tls-cert
    #[arg(long, value_name = "FILE", requires = "admin_tls_cert")]
    admin_tls_key: Option<PathBuf>,
    /// Accept only admin clients with a certificate from these authorities
    #[arg(long, value_name = "FILE", requires = "admin_tls_cert")]
    admin_tls_client_ca: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Outcome> {
    let file = args.sources.file().map(PathBuf::from);
    let is_supervised = args.supervised.is_some();
    let read_deployment = move || {
        let mut deployment = args.sources.deployment()?;
        let service = &mut deployment.service;
        service.bundle_hash = args.bundle_hash.clone().or(service.bundle_hash.take());
        service.extra_catalogs.extend(args.supervised.clone());
        deployment.describes_proxy = args.describes_proxy;
        anyhow::Ok(deployment)
    };
    let deployment = read_deployment()?;
    let first_sources = sources(&deployment)?;
    let first_settings = policy_settings(&deployment);
    let settings = deployment.service;
    let tls = |cert: Option<_>, key, client_ca| {
        cert.zip(key).map(|(cert, key)| TlsFiles { cert, key, client_ca })
    };
    let (_flushes_the_log, dropped) = start_logging()?;
    let mut options = ServeOptions::default();
    options.operators = settings.operators;
    options.oidc = settings.oidc;
    options.policy_settings = first_settings;
    options.approvals = settings.approvals.unwrap_or_default().options()?;
    let webhook = env::var(WEBHOOK_VARIABLE).ok().filter(|url| !url.trim().is_empty());
    options.approvals.webhook = webhook.or(options.approvals.webhook);
    options.console = settings.console.unwrap_or_default().options()?;
    options.refusals_per_minute =
        settings.refusals_per_minute.unwrap_or(options.refusals_per_minute);
    options.dropped_log_lines = Arc::new(move || dropped.dropped_lines() as u64);
    let config = ServeConfig {
        sources: first_sources,
        watch: (args.watch || settings.watch) && !is_supervised,
        state: args.state.or_default(settings.state, file.as_deref()),
        fsync: args.fsync || settings.fsync,
        key_file: args.key_file.or(settings.key_file),
        idle_expiry: args.idle_expiry.or(settings.idle_expiry).map_or(DEFAULT_IDLE_EXPIRY, |p| p.0),
        retention: args.retention.or(settings.retention).map(|period| period.0),
        hash_arguments: settings.hash_arguments.unwrap_or(true),
        listen: args.listen.or(settings.listen).unwrap_or(SERVICE_LISTEN),
        tls: tls(args.tls_cert, args.tls_key, args.tls_client_ca).or(settings.tls),
        admin_listen: args.admin_listen.or(settings.admin_listen).unwrap_or(SERVICE_ADMIN_LISTEN),
        admin_tls: tls(args.admin_tls_cert, args.admin_tls_key, args.admin_tls_client_ca)
            .or(settings.admin_tls),
        shutdown_delay: args
            .shutdown_delay
            .or(settings.shutdown_delay)
            .map_or(Duration::ZERO, |p| p.0),
        operator_token: operator_token(),
    };
    if is_supervised {
        toolgate_authz::serve_supervised(config, &options, move || {
            let deployment = read_deployment()?;
            Ok((sources(&deployment)?, policy_settings(&deployment)))
        })?;
    } else {
        toolgate_authz::serve_with(config, &options)?;
    }
    Ok(Outcome::Fine)
}

/// One JSON object a line, on standard error. Lines that nobody reads in time are dropped.
fn start_logging() -> Result<(WorkerGuard, ErrorCounter)> {
    let level = env::var("TOOLGATE_LOG").unwrap_or_else(|_| "info".into());
    let level: tracing::Level = level.parse().map_err(|error| anyhow!("TOOLGATE_LOG: {error}"))?;
    // Libraries stay at `warn`, since below it they log what passes through them.
    let filter = EnvFilter::try_new(format!("warn,toolgate={level}"))?;
    let logger = tracing_subscriber::fmt().json().flatten_event(true).with_target(false);
    let queue = NonBlockingBuilder::default().buffered_lines_limit(WAITING_LOG_LINES);
    let (writer, guard) = queue.finish(std::io::stderr());
    let dropped = writer.error_counter();
    logger
        .with_env_filter(filter)
        .with_writer(writer)
        .try_init()
        .map_err(|error| anyhow!(error))?;
    Ok((guard, dropped))
}
