//! Starts the service, and stops it.

mod admin;
mod config;
mod console;
mod grpc;
mod intake;
mod listener;
mod retention;
mod supervisor;
mod upkeep;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use toolgate_policy::PolicySettings;

pub use self::webhook::webhook_url;
use crate::archive::{Archive, find_signer};
use crate::metrics::Metrics;
use crate::operators::Operators;
use crate::secrets::Secrets;
use crate::service::{ApprovalLimits, FindSources, Service, Setup};
use crate::sources::{Rules, Sources};
use crate::store::Location;
use crate::writer::{Limits, Writer};
pub use config::{ApprovalOptions, ConsoleOptions, ServeConfig, ServeOptions};
use console::Console;
pub use console::{console_link, console_url};
use listener::Listener;
pub use listener::TlsFiles;
pub use supervisor::{Answer, Order};
use webhook::Webhook;

const DRAIN_TIME: Duration = Duration::from_secs(10);
const UNANNOUNCED_REQUESTS: usize = 256;

/// Runs until SIGTERM or SIGINT.
pub fn serve(config: ServeConfig) -> Result<()> {
    serve_with(config, &ServeOptions::default())
}

/// As [`serve`].
pub fn serve_with(config: ServeConfig, options: &ServeOptions) -> Result<()> {
    let sources = (config.sources.clone(), options.policy_settings.clone());
    serve_from(config, options, Arc::new(move || Ok(sources.clone())), false)
}

/// As [`serve`], and takes [`Order`]s on standard input. Each reload asks `sources` what to load.
pub fn serve_supervised(
    config: ServeConfig,
    options: &ServeOptions,
    sources: impl Fn() -> Result<(Sources, PolicySettings)> + Send + Sync + 'static,
) -> Result<()> {
    serve_from(config, options, Arc::new(sources), true)
}

fn serve_from(
    config: ServeConfig,
    options: &ServeOptions,
    sources: FindSources,
    is_supervised: bool,
) -> Result<()> {
    let shared_token = config.operator_token.as_deref();
    let operators = Operators::new(shared_token, &options.operators, options.oidc.as_ref())?;
    let stamp = config.sources.stamp();
    // One thread takes all the calls, as more would add only wake-ups. It does nothing else.
    let calls = Builder::new_current_thread().enable_all().build()?;
    let office = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let service = Arc::new(open(&config, options, sources, calls.handle(), office.handle())?);
    service.announce_rules(None, None);
    if config.watch {
        office.spawn(upkeep::watch_sources(service.clone(), config.sources.clone(), stamp));
    }
    let location = Location::parse(&config.state, config.fsync)?;
    let has_tls = config.admin_tls.is_some();
    let console = Console::new(service.clone(), operators, options.console.clone(), has_tls)?;
    let result = calls.block_on(run(&service, config, console, office.handle(), is_supervised));
    office.shutdown_background();
    calls.shutdown_timeout(Duration::from_secs(1));
    // People copy the file of a stopped SQLite store, and leave its log behind.
    if location.file().is_some() {
        upkeep::warn_of(location.connect().and_then(|mut store| store.tidy()));
    }
    result
}

fn open(
    config: &ServeConfig,
    options: &ServeOptions,
    sources: FindSources,
    calls: &Handle,
    office: &Handle,
) -> Result<Service> {
    let Rules(rules) = config.sources.load_with(&options.policy_settings)?;
    let webhook = options.approvals.webhook.as_deref();
    let webhook = webhook.map(|url| Webhook::new(url, options.console.url.clone())).transpose()?;
    let location = Location::parse(&config.state, config.fsync)?;
    let mut store = location.set_up()?;
    let signer = find_signer(config.key_file.as_deref(), &location, &mut store)?;
    let metrics = Arc::new(Metrics::new(options.dropped_log_lines.clone()));
    metrics.store_up.set(1);
    if location.file().is_some() {
        upkeep::keep_tidy(location.connect()?)?;
    }
    let limits = Limits {
        idle_expiry: config.idle_expiry,
        refusals_per_minute: options.refusals_per_minute,
    };
    let transactions = location.connect()?.into_transactions();
    let writer = Writer::start(calls, transactions, limits, metrics.clone());
    let ApprovalOptions { expiry, wait, open_per_caller, .. } = options.approvals;
    let setup = Setup {
        sources,
        secrets: Secrets::of(&signer)?,
        hash_arguments: config.hash_arguments,
        approvals: ApprovalLimits { expiry, wait, open_per_caller },
        webhook: webhook.map(|webhook| {
            let (sender, requests) = mpsc::channel(UNANNOUNCED_REQUESTS);
            office.spawn(webhook.announce_all(requests, metrics.clone()));
            sender
        }),
    };
    let archive = Archive::new(location, store, signer, metrics.clone());
    Ok(Service::new(rules, writer, archive, metrics, setup))
}

/// `office` is for operators and upkeep.
async fn run(
    service: &Arc<Service>,
    config: ServeConfig,
    console: Arc<Console>,
    office: &Handle,
    is_supervised: bool,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let reloader = service.clone();
    office.spawn(async move {
        while hangup.recv().await.is_some() {
            // A failure is logged and counted.
            let _ = reloader.reload(None, None).await;
        }
    });

    let checks = Listener::bind(config.listen, config.tls, "h2").await?;
    let admin = Listener::bind(config.admin_listen, config.admin_tls, "http/1.1");
    let admin = office.spawn(admin).await??;
    // So that the rules come before the calls in the chain, unless another replica holds it.
    let loader = service.clone();
    let entered = tokio::spawn(async move { loader.enter_loads().await });
    let _ = tokio::time::timeout(Duration::from_secs(1), entered).await;
    announce(service, &checks, &admin, &console.operators);
    if is_supervised {
        supervisor::obey(service.clone(), console.clone(), office.clone())?;
    }

    let (stop, stopped) = watch::channel(());
    let stopped = || {
        let mut stopped = stopped.clone();
        async move { drop(stopped.changed().await) }
    };
    office.spawn(upkeep::keep_current(service.clone()));
    office.spawn(upkeep::keep_evidence(service.clone()));
    office.spawn(upkeep::keep_tallies(service.clone()));
    office.spawn(upkeep::expire_approvals(service.clone()));
    office.spawn(upkeep::sweep(service.clone(), config.idle_expiry, config.retention));
    let routes = admin::router(service.clone(), console.operators.clone());
    let admin = axum::serve(admin, routes.merge(console::router(console)));
    let admin = office.spawn(admin.with_graceful_shutdown(stopped()).into_future());
    let admin = async { admin.await?.context("the admin listener failed") };
    let grpc = grpc::serve(service.clone(), checks, stopped());
    let signalled = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        service.stopping.store(true, Ordering::Relaxed);
        tokio::time::sleep(config.shutdown_delay).await;
        drop(stop);
        tokio::time::sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        result = async { tokio::try_join!(grpc, admin) } => result.map(drop),
        () = signalled => Ok(()),
    }
}

fn announce(service: &Service, checks: &Listener, admin: &Listener, operators: &Operators) {
    if !checks.address().ip().is_loopback() && !checks.verifies_clients() {
        tracing::warn!(
            "whoever reaches --listen can speak for any caller; let only proxies reach it"
        );
    }
    if operators.is_empty() {
        tracing::info!(
            "TOOLGATE_OPERATOR_TOKEN is not set and no operator is named, so the admin routes are off"
        );
    }
    let (listen, admin_listen) = (checks.address().to_string(), admin.address().to_string());
    tracing::info!(listen, admin_listen, public_key = service.archive.public_key(), "serving");
}
