//! How an HTTP+SSE server names the endpoint of a stream, and how leniently it reads one.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endpoints {
    InPath,
    InQuery,
}

impl Endpoints {
    pub fn announce(self, name: &str) -> String {
        match self {
            Self::InPath => format!("/messages/{name}"),
            Self::InQuery => format!("/messages/?session_id={name}"),
        }
    }

    /// Ignores the rest of the target. Of repeated parameters the last counts, as in Starlette.
    pub fn name_in(self, target: &str) -> Option<&str> {
        match self {
            Self::InPath => target.strip_prefix("/messages/")?.split(['/', '?']).next(),
            Self::InQuery => {
                target.rsplit(['?', '&']).find_map(|pair| pair.strip_prefix("session_id="))
            }
        }
    }

    /// Targets that the server reads as `real`, and that a proxy could take for `decoy`.
    pub fn mixtures(self, real: &str, decoy: &str) -> Vec<String> {
        let real = self.name_in(real).unwrap();
        let decoy = self.name_in(decoy).unwrap();
        match self {
            Self::InPath => vec![
                format!("/messages/{real}?{decoy}"),
                format!("/messages/{real}?/messages/{decoy}"),
                format!("/messages/{real}/{decoy}"),
                format!("/messages/{real}/messages/{decoy}"),
            ],
            Self::InQuery => vec![
                format!("/messages/?session_id={decoy}&session_id={real}"),
                format!("/messages/{decoy}?session_id={real}"),
            ],
        }
    }
}
