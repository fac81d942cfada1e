//! Where a request was sent, and where its response tells the client to go next.

use super::Headers;

/// As the client wrote it: the router may rewrite both parts.
#[derive(Debug)]
pub(crate) struct RequestUrl {
    pub authority: String,
    pub path: String,
}

impl RequestUrl {
    pub fn of(headers: &Headers) -> Self {
        let authority = headers.text(":authority").unwrap_or_default().to_owned();
        Self { authority, path: headers.path_and_query().0.to_owned() }
    }

    /// `None` for a reference that clients could resolve in different ways.
    pub fn resolve(&self, reference: &str) -> Option<Self> {
        let reference = reference.split(['?', '#']).next()?;
        if !reference.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\%".contains(&byte)) {
            return None;
        }
        let absolute = ["http://", "https://", "//"].iter().find_map(|s| reference.strip_prefix(s));
        let (authority, path) = match absolute {
            Some(rest) => {
                let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
                (Some(authority).filter(|name| !name.is_empty())?, format!("/{path}"))
            }
            None if reference.is_empty() => (&*self.authority, self.path.clone()),
            None if reference.starts_with('/') => (&*self.authority, reference.to_owned()),
            None if reference.contains(':') => return None,
            None => (&*self.authority, format!("{}/{reference}", self.path.rsplit_once('/')?.0)),
        };
        let has_dots = path.split('/').any(|segment| matches!(segment, "." | ".."));
        (!has_dots).then(|| Self { authority: authority.to_owned(), path })
    }
}
