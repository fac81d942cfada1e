//! The paths on which the filter stands aside.

use toolgate_catalog::Catalog;
use toolgate_json::printable;

use crate::config::{ConfigError, key_error};

/// Exact paths, or prefixes that end in `/*`.
pub(crate) struct ExemptPaths(Vec<String>);

impl ExemptPaths {
    pub fn new(patterns: Vec<String>, catalog: &Catalog) -> Result<Self, ConfigError> {
        if let Some(pattern) = patterns.iter().find(|pattern| !is_path_pattern(pattern)) {
            let pattern = printable(pattern, 200);
            let rule = "must start with `/`, and have no query and no `*` but a final `/*`";
            return Err(key_error("exempt_paths", format!("has `{pattern}`, which {rule}")));
        }
        let exempt = Self(patterns);
        if let Some(server) = catalog.servers().iter().find(|s| exempt.covers(&path_of(&s.url))) {
            let url = printable(&server.url, 200);
            let problem = format!("covers the path of {url}, which would go unguarded");
            return Err(key_error("exempt_paths", problem));
        }
        Ok(exempt)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, path: &str) -> bool {
        // A server may resolve such a path to one outside the prefix.
        let stays_inside =
            |rest: &str| !rest.contains(['%', ';', '\\', '#']) && !rest.contains("..");
        self.0.iter().any(|exempt| match exempt.strip_suffix('*') {
            Some(prefix) => path.strip_prefix(prefix).is_some_and(stays_inside),
            None => exempt == path,
        })
    }
}

fn is_path_pattern(path: &str) -> bool {
    path.starts_with('/') && !path.strip_suffix("/*").unwrap_or(path).contains(['*', '?'])
}

fn path_of(url: &str) -> String {
    let path = url.splitn(4, '/').nth(3).and_then(|rest| rest.split(['?', '#']).next());
    ["/", path.unwrap_or_default()].concat()
}
