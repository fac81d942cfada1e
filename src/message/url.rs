//! Where a request was sent, and where a reference in its response leads.

use super::Headers;

/// As the client wrote it, except that Envoy may have taken the port off the authority.
#[derive(Debug)]
pub(crate) struct RequestUrl {
    pub scheme: String,
    pub authority: String,
    path_and_query: String,
}

impl RequestUrl {
    pub fn of(headers: &Headers) -> Self {
        Self {
            scheme: headers.text(":scheme").unwrap_or("http").to_ascii_lowercase(),
            authority: headers.text(":authority").unwrap_or_default().to_owned(),
            path_and_query: headers.text(":path").unwrap_or_default().to_owned(),
        }
    }

    pub fn path_and_query(&self) -> &str {
        &self.path_and_query
    }

    pub fn path(&self) -> &str {
        without_query(&self.path_and_query)
    }

    pub fn query(&self) -> Option<&str> {
        self.path_and_query.split_once('?').map(|(_, query)| query)
    }

    /// The authority's host, and its port as written if it has one.
    pub fn host_and_port(&self) -> (&str, Option<&str>) {
        match self.authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
            _ => (&self.authority, None),
        }
    }

    pub fn default_port(&self) -> &'static str {
        if self.scheme == "https" { "443" } else { "80" }
    }

    /// `None` for a reference that clients, or Envoy, could resolve in different ways.
    pub fn resolve(&self, reference: &str) -> Option<Self> {
        let reference = reference.split('#').next()?;
        let (start, query) = reference.split_at_checked(without_query(reference).len())?;
        if !start.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\%".contains(&byte)) {
            return None;
        }
        let mut scheme = self.scheme.as_str();
        let mut authority = self.authority.as_str();
        let path = match start.split_once("//") {
            Some((named @ ("" | "http:" | "https:"), rest)) => {
                scheme = named.strip_suffix(':').unwrap_or(scheme);
                let (named, path) = rest.split_once('/').unwrap_or((rest, ""));
                if named.is_empty() {
                    return None;
                }
                authority = named;
                format!("/{path}")
            }
            _ if start.is_empty() => self.path().to_owned(),
            _ if start.starts_with('/') => start.to_owned(),
            _ if start.contains(':') => return None,
            _ => format!("{}/{start}", self.path().rsplit_once('/')?.0),
        };
        // Envoy drops dots and merges slashes before this filter compares a path.
        if path.contains("//") || path.split('/').any(|segment| matches!(segment, "." | "..")) {
            return None;
        }
        Some(Self {
            scheme: scheme.to_owned(),
            authority: authority.to_owned(),
            path_and_query: path + query,
        })
    }
}

pub(super) fn without_query(path_and_query: &str) -> &str {
    path_and_query.split('?').next().unwrap_or_default()
}
