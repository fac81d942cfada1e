//! `toolgate run`: Envoy and the service, side by side, until interrupted.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use crate::admin::operator_token;
use crate::deployment::{Deployment, Envoy, SERVICE_ADMIN_LISTEN, SERVICE_LISTEN};
use crate::flags::{ConfigArg, Listeners, PinArg};
use crate::render::{self, Plan, routes};
use crate::text::counted;
use crate::{files, module};

const STOP_GRACE: Duration = Duration::from_secs(5);

const GETTING_ENVOY: &str = "Toolgate needs Envoy 1.36 or later, built with Wasm (V8). Get it from
  https://github.com/envoyproxy/envoy/releases  (Linux binaries), or
  brew install envoy                            (macOS)
and put it on the PATH, or name it with --envoy or ENVOY.";

#[derive(clap::Args)]
#[group(id = "run")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    pin: PinArg,
    #[command(flatten)]
    listeners: Listeners,
    /// The service's admin port [default: 127.0.0.1:9192]
    #[arg(long, value_name = "IP:PORT")]
    service_admin_listen: Option<SocketAddr>,
    /// Envoy's program
    #[arg(long, env = "ENVOY", default_value = "envoy", value_name = "FILE")]
    envoy: PathBuf,
    /// Envoy's worker threads
    #[arg(long, default_value_t = 2)]
    workers: u16,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let config =
        args.config.path().context("there is no toolgate.yaml; run `toolgate init URL`")?;
    let mut deployment = args.config.load()?;
    args.pin.apply(&mut deployment);
    args.listeners.apply(&mut deployment);
    deployment.service.admin_listen = args.service_admin_listen.or(deployment.service.admin_listen);
    choose_ports(&mut deployment)?;
    let scratch = tempfile::Builder::new().prefix("toolgate-").tempdir()?;
    if deployment.envoy.module.is_none() {
        let path = deployment.envoy.module.insert(scratch.path().join("toolgate.wasm"));
        files::write(path, &module::bytes()?)?;
    }
    let plan = Plan::new(deployment)?;
    let rendered = render::envoy::render(&plan)?;
    render::warn(&rendered.notes);
    let bootstrap = scratch.path().join("envoy.yaml");
    files::write(&bootstrap, rendered.text(&plan)?.as_bytes())?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        // Before any child exists, so that no signal can end us and leave one behind.
        let interrupted = interruption()?;
        let mut children = Vec::new();
        let outcome = tokio::select! {
            // A terminal interrupts the children too, and then their end is no failure.
            biased;
            () = interrupted => Ok(Outcome::Fine),
            error = supervise(args, &plan, config, &bootstrap, &mut children) => Err(error),
        };
        for (_, child) in children {
            stop(child).await;
        }
        outcome
    })
}

/// A default port that is taken gives way to a free one. One that was chosen must be free.
fn choose_ports(deployment: &mut Deployment) -> Result<()> {
    let listen = deployment.envoy.listen;
    let mut held = vec![
        TcpListener::bind(listen)
            .with_context(|| format!("cannot listen on {listen}; give another --listen"))?,
    ];
    deployment.envoy.listen = held.first().map_or(Ok(listen), TcpListener::local_addr)?;
    let mut choose = |wanted: SocketAddr, movable: Option<SocketAddr>| -> Result<SocketAddr> {
        let mut listener = TcpListener::bind(wanted);
        if listener.is_err() && Some(wanted) == movable {
            listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        }
        let listener = listener.with_context(|| format!("cannot listen on {wanted}"))?;
        let address = listener.local_addr()?;
        held.push(listener);
        Ok(address)
    };
    let Deployment { envoy, service, policies, authz, .. } = deployment;
    envoy.admin_listen = choose(envoy.admin_listen, Some(Envoy::default().admin_listen))?;
    if policies.is_some() {
        let admin = service.admin_listen.unwrap_or(SERVICE_ADMIN_LISTEN);
        // If it moved, `session list` would send the token to whatever holds the default port.
        let movable = operator_token().is_none().then_some(SERVICE_ADMIN_LISTEN);
        service.admin_listen = Some(choose(admin, movable).context(
            "the service needs its admin port; set another `service.admin_listen` in toolgate.yaml",
        )?);
        service.listen =
            Some(choose(service.listen.unwrap_or(SERVICE_LISTEN), Some(SERVICE_LISTEN))?);
        // Envoy calls the service that we start, by a name that its certificate has if it has one.
        if let Some(authz) = authz.as_mut().filter(|authz| authz.tls.is_none()) {
            authz.address = None;
        }
    }
    Ok(())
}

fn interruption() -> Result<impl Future<Output = ()>> {
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ];
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|it| Box::pin(it.recv()))).await;
    })
}

/// Starts both, says when they are ready, and returns only when something has gone wrong.
async fn supervise(
    args: &Args,
    plan: &Plan,
    config: &Path,
    bootstrap: &Path,
    children: &mut Vec<(&'static str, Child)>,
) -> anyhow::Error {
    let result: Result<std::convert::Infallible> = async {
        children.push(("Envoy", start_envoy(args, bootstrap)?));
        let Deployment { envoy, service, policies, .. } = &plan.deployment;
        let mut checks = vec![format!("http://{}/ready", envoy.admin_listen)];
        if let (Some(_), Some(listen), Some(admin)) =
            (policies, service.listen, service.admin_listen)
        {
            children.push(("the service", start_service(config, listen, admin)?));
            checks.extend(service.admin_tls.is_none().then(|| format!("http://{admin}/readyz")));
        }
        eprintln!("Envoy is compiling the module, which takes a few seconds.");
        let ended = children
            .iter_mut()
            .map(|(name, child)| Box::pin(async { (*name, child.wait().await) }));
        let mut ended = futures_util::future::select_all(ended);
        let (name, status) = tokio::select! {
            (first, ..) = &mut ended => first,
            ready = wait_for(&checks) => {
                ready?;
                announce(plan)?;
                ended.await.0
            }
        };
        // Lets a signal that ended the child reach us too.
        tokio::time::sleep(Duration::from_millis(100)).await;
        bail!("{name} ended ({}); its log is above", status?)
    }
    .await;
    let Err(error) = result;
    error
}

fn start_envoy(args: &Args, bootstrap: &Path) -> Result<Child> {
    let workers = args.workers.to_string();
    let options = [
        ["--concurrency", &workers],
        ["--log-level", "warn"],
        ["--component-log-level", "wasm:info"],
        ["--file-flush-interval-msec", "200"],
    ];
    let mut command = Command::new(&args.envoy);
    command.arg("--config-path").arg(bootstrap).arg("--disable-hot-restart").args(options.concat());
    spawn(&mut command).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("cannot find `{}`.\n{GETTING_ENVOY}", args.envoy.display()),
        _ => anyhow!("cannot start {}: {error}", args.envoy.display()),
    })
}

fn start_service(config: &Path, listen: SocketAddr, admin: SocketAddr) -> Result<Child> {
    let addresses =
        ["--listen".into(), listen.to_string(), "--admin-listen".into(), admin.to_string()];
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["serve", "--describes-proxy", "--config"])
        .arg(config)
        .args(addresses.map(OsString::from));
    spawn(&mut command).context("cannot start the service")
}

fn spawn(command: &mut Command) -> std::io::Result<Child> {
    command.stdin(Stdio::null()).kill_on_drop(true).spawn()
}

async fn wait_for(urls: &[String]) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    for url in urls {
        while !client.get(url).send().await.is_ok_and(|answer| answer.status().is_success()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(())
}

fn announce(plan: &Plan) -> Result<()> {
    let Deployment { envoy, service, policies, .. } = &plan.deployment;
    let scheme = if envoy.tls.is_some() { "https" } else { "http" };
    let mut lines = vec![format!(
        "Guarding {}. Point agents at:",
        counted(plan.catalog.catalog.tools().len(), "tool")
    )];
    for server in &plan.servers {
        let routes::Entrance { host, path } = routes::entrance(server, &plan.servers);
        let own =
            |host: String| format!("{}:{}", host.replace('*', "localhost"), envoy.listen.port());
        let authority = host.map_or(envoy.listen.to_string(), own);
        let query = server.url.query().map(|query| format!("?{query}")).unwrap_or_default();
        lines.push(format!("  {scheme}://{authority}{path}{query}  for {server}"));
    }
    lines.push(format!("Envoy's admin interface: http://{}", envoy.admin_listen));
    if policies.is_some()
        && let Some(admin) = service.admin_listen
    {
        lines.push(format!("The service's admin port: {admin}"));
    }
    lines.push("Ready. Ctrl-C stops it all.".into());
    files::print(&lines.join("\n"))
}

async fn stop(mut child: Child) {
    if let Some(id) = child.id().and_then(|id| i32::try_from(id).ok()) {
        // Either fails only if the child has already ended.
        let _ = kill(Pid::from_raw(id), Signal::SIGTERM);
        if tokio::time::timeout(STOP_GRACE, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
    }
}
