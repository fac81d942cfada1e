//! The ports that Envoy and the service listen on.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};

use crate::admin::operator_token;
use crate::deployment::{Deployment, Envoy, SERVICE_ADMIN_LISTEN, SERVICE_LISTEN};

pub struct Ports {
    agents: SocketAddr,
    pub envoy_admin: SocketAddr,
    /// `None` if `run` starts no service.
    pub service: Option<ServicePorts>,
}

pub struct ServicePorts {
    pub checks: SocketAddr,
    pub admin: SocketAddr,
}

impl Ports {
    /// A default port that is taken gives way to a free one. One that was chosen must be free.
    pub fn choose(deployment: &Deployment) -> Result<Self> {
        let Deployment { envoy, service, policies, .. } = deployment;
        let mut held = Held::default();
        let agents = held.take(envoy.listen, None).context("give another --listen")?;
        let envoy_admin = held.take(envoy.admin_listen, Some(Envoy::default().admin_listen))?;
        if policies.is_none() {
            return Ok(Self { agents, envoy_admin, service: None });
        }
        // If it moved, `session list` would send the token to whatever holds the default port.
        let has_operators = operator_token().is_some() || service.names_operators();
        let movable = (!has_operators).then_some(SERVICE_ADMIN_LISTEN);
        let admin = held.take(service.admin_listen.unwrap_or(SERVICE_ADMIN_LISTEN), movable).context(
            "the service needs its admin port; set another `service.admin_listen` in toolgate.yaml",
        )?;
        let checks = held.take(service.listen.unwrap_or(SERVICE_LISTEN), Some(SERVICE_LISTEN))?;
        Ok(Self { agents, envoy_admin, service: Some(ServicePorts { checks, admin }) })
    }

    pub fn apply(&self, deployment: &mut Deployment) {
        deployment.envoy.listen = self.agents;
        deployment.envoy.admin_listen = self.envoy_admin;
        let Some(service) = &self.service else { return };
        deployment.service.listen = Some(service.checks);
        deployment.service.admin_listen = Some(service.admin);
        // Envoy calls the service that we start, by a name that its certificate has if it has one.
        if let Some(authz) = deployment.authz.as_mut().filter(|authz| authz.tls.is_none()) {
            authz.address = None;
        }
    }
}

/// Keeps each port until all are chosen, so that none is chosen twice.
#[derive(Default)]
struct Held(Vec<TcpListener>);

impl Held {
    fn take(&mut self, wanted: SocketAddr, movable: Option<SocketAddr>) -> Result<SocketAddr> {
        let mut listener = TcpListener::bind(wanted);
        if listener.is_err() && Some(wanted) == movable {
            listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        }
        let listener = listener.with_context(|| format!("cannot listen on {wanted}"))?;
        let address = listener.local_addr()?;
        self.0.push(listener);
        Ok(address)
    }
}
