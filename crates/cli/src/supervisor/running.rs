//! A deployment's processes, from their start, through each change, to their end.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::slice::from_ref;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::sleep;

use super::announce;
use super::bridges::Bridges;
use super::child::Child;
use super::continuity::{self, ClusterNames};
use super::envoy::{Admin, EnvoyProgram, POLL};
use super::feeds::Feeds;
use super::ports::Ports;
use super::service::Service;
use super::watch::{Source, Watch};
use crate::deployment::Deployment;
use crate::render::envoy::Parts;
use crate::render::live::{self, Feed};
use crate::render::{self, Plan};
use crate::{files, module, provider};

pub struct Running<'a> {
    source: &'a Source<'a>,
    envoy_program: &'a EnvoyProgram<'a>,
    /// As it was at the start, before any port was chosen.
    first: Deployment,
    ports: Ports,
    program: PathBuf,
    scratch: TempDir,
    /// What is in force.
    plan: Plan,
    parts: Parts,
    admin: Admin,
    feeds: Feeds,
    bridges: Bridges,
    envoy: Option<Child>,
    service: Option<Service>,
    cluster_names: ClusterNames,
    is_serving: bool,
    pub takes_changes: bool,
}

struct Change {
    plan: Plan,
    parts: Parts,
    filter_between: Value,
}

impl<'a> Running<'a> {
    /// Loads the deployment, and starts nothing.
    pub fn prepare(source: &'a Source<'a>, envoy: &'a EnvoyProgram<'a>) -> Result<Self> {
        let first = (source.read)()?;
        let ports = Ports::choose(&first)?;
        // The bridges' sockets are here, and whoever can reach one goes around the proxy.
        let private = Permissions::from_mode(0o700);
        let scratch =
            tempfile::Builder::new().prefix("toolgate-").permissions(private).tempdir()?;
        if first.envoy.module.is_none() {
            files::write(&module_path(scratch.path()), &module::bytes()?)?;
        }
        let plan = plan(first.clone(), &ports, scratch.path())?;
        envoy.check()?;
        let program = std::env::current_exe()?;
        let exposure = first.exposure();
        if let Some(exposure) = &exposure {
            files::report(&format!("warning: {exposure}. Until then, changes need a restart."));
        }
        Ok(Self {
            source,
            envoy_program: envoy,
            first,
            plan,
            parts: Parts::default(),
            admin: Admin::new(ports.envoy_admin)?,
            feeds: Feeds::new(scratch.path()),
            bridges: Bridges::new(&program, scratch.path()),
            ports,
            program,
            scratch,
            envoy: None,
            service: None,
            cluster_names: ClusterNames::default(),
            is_serving: false,
            takes_changes: source.is_watched && exposure.is_none(),
        })
    }

    pub async fn start(&mut self) -> Result<()> {
        self.bridges.provide(&mut self.plan).await?;
        self.cluster_names.assign(&[], &mut self.plan.servers);
        self.parts = render::envoy::parts(&self.plan)?;
        render::warn(&self.parts.notes);
        self.feeds.write_first(&self.parts)?;
        let scratch = self.scratch.path();
        let bootstrap = scratch.join("envoy.json");
        files::write(&bootstrap, live::bootstrap(&self.plan, scratch)?.as_bytes())?;
        self.envoy = Some(self.envoy_program.start(&bootstrap)?);
        if let Some(ports) = &self.ports.service {
            let (config, held) = (self.source.path, scratch.join("catalogs"));
            let service = Service::start(&self.program, config, ports, held, &self.plan.catalog)?;
            self.service.insert(service).until_ready().await?;
        }
        files::report("Envoy is compiling the module, which takes a few seconds.");
        self.ask_provider().await;
        while !self.admin.is_ready().await {
            self.tend()?;
            sleep(POLL).await;
        }
        self.feeds.check_start(&self.admin).await?;
        self.is_serving = true;
        let link_code = self.offer_link().await?;
        announce::start(&self.plan, link_code.as_deref(), self.takes_changes)
    }

    async fn offer_link(&mut self) -> Result<Option<String>> {
        let settings = &self.plan.deployment.service;
        let is_wanted = settings.console.as_ref().and_then(|console| console.link).unwrap_or(true);
        let is_local = settings.admin_listen.is_some_and(|address| address.ip().is_loopback());
        match &mut self.service {
            Some(service) if is_wanted && is_local => service.offer_link().await.map(Some),
            _ => Ok(None),
        }
    }

    /// Fails if Envoy or the service has ended.
    pub fn tend(&mut self) -> Result<()> {
        let service = self.service.as_mut().map(|service| &mut service.child);
        self.envoy.iter_mut().chain(service).try_for_each(Child::check_alive)?;
        self.bridges.tend();
        Ok(())
    }

    /// Fails only if Envoy is left with part of a change, which nobody has approved.
    pub async fn take_change(&mut self, watch: &Watch<'_>) -> Result<()> {
        let next = self.load();
        if !watch.is_still() {
            // What was read may be half of a change. The whole will be noticed.
            return Ok(());
        }
        match async { self.accept(next?).await }.await {
            Ok(change) => {
                self.switch(&change).await.context("stopping, since a change is half made")?;
                self.settle(change).await;
            }
            Err(error) => {
                self.bridges.keep_only(&self.plan);
                if let Some(service) = &mut self.service {
                    service.note_refusal().await?;
                }
                let refusal = "the change is refused, and the old deployment stays";
                files::report(&format!("error: {refusal}: {error:#}"));
            }
        }
        Ok(())
    }

    fn load(&self) -> Result<Plan> {
        let deployment = (self.source.read)()?;
        continuity::check_settings(&self.first, &deployment)?;
        let mut next = plan(deployment, &self.ports, self.scratch.path())?;
        continuity::carry_over(&self.plan, &mut next)?;
        Ok(next)
    }

    /// All that can refuse a change. Only the last step, the service's reload, has an effect.
    async fn accept(&mut self, mut plan: Plan) -> Result<Change> {
        self.bridges.provide(&mut plan).await?;
        self.cluster_names.assign(&self.plan.servers, &mut plan.servers);
        let parts = render::envoy::parts(&plan)?;
        let filter_between = live::filter_between(&self.plan, &plan)?;
        let trial = self.scratch.path().join("trial.json");
        files::write(&trial, live::trial(&plan, &parts)?.as_bytes())?;
        self.envoy_program.validate(&trial).await?;
        if let Some(service) = &mut self.service {
            service.reload(&self.plan, &plan).await?;
        }
        Ok(Change { plan, parts, filter_between })
    }

    /// Each step adds what the next one needs, so that a request between two steps still works.
    async fn switch(&mut self, change: &Change) -> Result<()> {
        let Change { plan, parts, filter_between } = change;
        // A server that has moved keeps its old cluster for the requests that are on their way.
        let is_left_behind = |cluster: &&Value| {
            let owner = self.plan.servers.iter().find(|it| cluster["name"] == it.cluster);
            owner.is_some_and(|it| plan.has_server(&it.id)) && !parts.clusters.contains(cluster)
        };
        let mut clusters = parts.clusters.clone();
        clusters.extend(self.parts.clusters.iter().filter(is_left_behind).cloned());
        for (feed, resources) in [
            (Feed::Clusters, clusters.as_slice()),
            (Feed::JwtFilter, from_ref(&parts.jwt_filter)),
            (Feed::WasmFilter, from_ref(filter_between)),
            (Feed::Routes, from_ref(&parts.route_config)),
            (Feed::WasmFilter, from_ref(&parts.wasm_filter)),
        ] {
            self.feeds.publish(&self.admin, feed, resources).await?;
        }
        Ok(())
    }

    async fn settle(&mut self, Change { plan, parts, .. }: Change) {
        let is_new = |note: &&String| !self.parts.notes.contains(note);
        render::warn(&Vec::from_iter(parts.notes.iter().filter(is_new).cloned()));
        let has_new_jwt = plan.deployment.jwt != self.plan.deployment.jwt;
        (self.plan, self.parts) = (plan, parts);
        self.bridges.keep_only(&self.plan);
        if has_new_jwt {
            self.ask_provider().await;
        }
        announce::change(&self.plan);
    }

    async fn ask_provider(&self) {
        if let Some(jwt) = &self.plan.deployment.jwt {
            render::warn(&provider::doubts(jwt).await);
        }
    }

    pub async fn drain(&self) {
        if self.is_serving {
            files::report(
                "Stopping when the calls in flight have finished. Ctrl-C again stops at once.",
            );
            if let Err(error) = self.admin.drain().await {
                files::report(&format!("warning: {error:#}"));
            }
        }
    }

    /// The service goes last, since Envoy sends it events to the end.
    pub async fn stop(&mut self) {
        if let Some(envoy) = &mut self.envoy {
            envoy.stop().await;
        }
        self.bridges.stop().await;
        if let Some(service) = &mut self.service {
            service.child.stop().await;
        }
    }
}

fn module_path(scratch: &Path) -> PathBuf {
    scratch.join("toolgate.wasm")
}

fn plan(mut deployment: Deployment, ports: &Ports, scratch: &Path) -> Result<Plan> {
    ports.apply(&mut deployment);
    deployment.envoy.module.get_or_insert_with(|| module_path(scratch));
    for credential in deployment.routes.iter().filter_map(|route| route.credential.as_ref()) {
        credential.read()?;
    }
    Ok(Plan { is_live: true, ..Plan::new(deployment)? })
}
