//! Which of the catalog's servers a request is for.

use std::collections::BTreeMap;
use std::sync::Arc;

use toolgate_catalog::{Catalog, Server};
use toolgate_json::printable;

use crate::config::{Config, ConfigError, key_error};
use crate::host::Host;

pub(crate) enum Binding {
    Fixed(Option<Arc<Server>>),
    ByRouteOrCluster(BTreeMap<Vec<u8>, Arc<Server>>),
}

impl Binding {
    pub fn new(config: &Config, catalog: &Catalog) -> Result<Self, ConfigError> {
        let has_routes = !config.servers.is_empty();
        if let Some(name) = &config.server {
            if has_routes {
                return Err(key_error("server", "and `servers` exclude each other"));
            }
            return Ok(Self::Fixed(Some(find(catalog, "server", name)?)));
        }
        if has_routes {
            let mut servers = BTreeMap::new();
            for (route, name) in &config.servers {
                servers.insert(route.clone().into_bytes(), find(catalog, "servers", name)?);
            }
            return Ok(Self::ByRouteOrCluster(servers));
        }
        if catalog.servers().len() > 1 {
            let urls = urls(catalog);
            let problem =
                format!("or `servers` is needed, as the catalog has several servers: {urls}");
            return Err(key_error("server", problem));
        }
        Ok(Self::Fixed(catalog.servers().first().cloned()))
    }

    /// The catalog server that the current request is routed to.
    pub fn server(&self, host: &dyn Host) -> Option<Arc<Server>> {
        match self {
            Self::Fixed(server) => server.clone(),
            Self::ByRouteOrCluster(servers) => ["route_name", "cluster_name"]
                .into_iter()
                .find_map(|name| servers.get(&host.property(&["xds", name])?))
                .cloned(),
        }
    }
}

fn find(catalog: &Catalog, key: &'static str, name: &str) -> Result<Arc<Server>, ConfigError> {
    catalog.server(name).cloned().ok_or_else(|| {
        let name = printable(name, 200);
        let urls = urls(catalog);
        key_error(
            key,
            format!("names `{name}`, which is not one server of the catalog. Use: {urls}"),
        )
    })
}

fn urls(catalog: &Catalog) -> String {
    let urls: Vec<_> = catalog.servers().iter().map(|server| server.url.as_str()).collect();
    printable(&urls.join(", "), 600)
}
