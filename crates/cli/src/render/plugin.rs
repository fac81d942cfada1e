//! The filter's own configuration.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use toolgate_filter::config::{
    Additions, Authz, CatalogSource, Config, IdentitySource, WholeConfig,
};

use super::routes::Routing;
use super::upstream::Upstream;
use super::{BRIDGE_CALLER_HEADER, Plan, exempt, sign_in};
use crate::deployment::Address;
use crate::json::Json;
use crate::text::escape_non_ascii;

/// How the filter learns which server a request is for.
pub enum Binding {
    One(String),
    /// From a route's or cluster's name to a server.
    Many(BTreeMap<String, String>),
}

impl Binding {
    pub fn by_cluster(servers: &[Upstream], cluster: impl Fn(&Upstream) -> String) -> Self {
        Self::Many(servers.iter().map(|server| (cluster(server), server.id.clone())).collect())
    }
}

pub struct Plugin {
    config: WholeConfig,
    catalog: Json,
}

impl Plan {
    /// `authority` is needed where the cluster's name would not do as one.
    pub fn plugin(
        &self,
        binding: Binding,
        authz_cluster: Option<&str>,
        authority: Option<&Address>,
    ) -> Result<Plugin> {
        self.plugin_with(Routing::Rendered, binding, authz_cluster, authority)
    }

    pub fn plugin_for_operators_routes(
        &self,
        binding: Binding,
        authz_cluster: Option<&str>,
        authority: Option<&Address>,
    ) -> Result<Plugin> {
        self.plugin_with(Routing::Operators, binding, authz_cluster, authority)
    }

    fn plugin_with(
        &self,
        routing: Routing,
        binding: Binding,
        authz_cluster: Option<&str>,
        authority: Option<&Address>,
    ) -> Result<Plugin> {
        let deployment = self.deployment.clone();
        let authz = deployment.authz.unwrap_or_default();
        let (server, servers) = match binding {
            Binding::One(server) => (Some(server), BTreeMap::new()),
            Binding::Many(servers) => (None, servers),
        };
        let config = Config {
            catalog: serde_json::from_str(&self.catalog.text)?,
            catalog_hash: Some(self.catalog.catalog.hash().to_owned()),
            authz: authz_cluster.map(|cluster| Authz {
                cluster: cluster.to_owned(),
                authority: authority.map(Address::to_string),
                timeout_ms: authz.timeout_ms.unwrap_or_else(Authz::default_timeout_ms),
                forward_headers: authz.forward_headers,
            }),
            server,
            servers,
            identity: self.identity.clone(),
            tool_names: deployment.tool_names,
            sensitivity: deployment.sensitivity,
            enforcement: deployment.enforcement,
            refusals: deployment.refusals,
            drift: deployment.drift,
            exempt_paths: exempt::all(self, routing),
            methods: deployment.methods,
            limits: deployment.limits,
            log_decisions: deployment.log_decisions,
        };
        let mut additions = Additions::default();
        let for_bridges = self.names_caller_to_bridges().then(|| BRIDGE_CALLER_HEADER.to_owned());
        additions.forward_caller = deployment.forward_caller.or(for_bridges);
        additions.repair = deployment.repair;
        additions.detectors = deployment.detectors;
        additions.check_resources = deployment.resources.is_some();
        additions.check_prompts = deployment.prompts.is_some();
        additions.sign_in = sign_in::config(self, routing)?;
        additions.live = self.is_live;
        additions.guarded_paths = exempt::guarded_paths(self, routing);
        let config = WholeConfig { config, additions };
        // What the filter would refuse must not get as far as a proxy.
        toolgate_filter::validate(&serde_json::to_vec(&config)?, None)?;
        Ok(Plugin { config, catalog: self.catalog.json()? })
    }
}

impl Plugin {
    /// An ambient client's certificate ends at its tunnel, where only Istio's source finds it.
    pub fn with_mesh_identity(mut self) -> Self {
        if let Some(identity) = &mut self.config.config.identity
            && identity.source == IdentitySource::Spiffe
        {
            identity.source = IdentitySource::Istio;
        }
        self
    }

    /// Only the Kubernetes manifests have filters that read them.
    pub fn without_marks(mut self) -> Self {
        self.config.additions.mark_requests = Some(false);
        self
    }

    pub fn exempting_only(mut self, patterns: Vec<String>) -> Self {
        self.config.config.exempt_paths = patterns;
        self
    }

    /// Guards all that the other deployment does, too.
    pub fn exempting_no_more_than(mut self, other: &Plan) -> Self {
        let patterns = exempt::all(other, Routing::Rendered);
        self.config.config.exempt_paths.retain(|pattern| patterns.contains(pattern));
        self.config.additions.guarded_paths.extend(exempt::guarded_paths(other, Routing::Rendered));
        self
    }

    /// JSON with the catalog as an array, for a host that passes text on unchanged.
    pub fn text(&self) -> Result<String> {
        let mut json = Json::parse(&serde_json::to_string(&self.config)?)?;
        if let Json::Object(members) = &mut json {
            members.sort_by_key(|(key, _)| key == "catalog");
        }
        Ok(escape_non_ascii(&json.pretty()?))
    }

    pub fn with_catalog_as_text(&self) -> Result<Value> {
        self.with(CatalogSource::from_text(&escape_non_ascii(&self.catalog.pretty()?))?)
    }

    pub fn with_catalog_compressed(&self) -> Result<Value> {
        self.with(CatalogSource::compressed(&self.catalog.compact()?)?)
    }

    fn with(&self, catalog: CatalogSource) -> Result<Value> {
        let mut whole = self.config.clone();
        whole.config.catalog = catalog;
        Ok(serde_json::to_value(whole)?)
    }
}
