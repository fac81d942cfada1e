//! Who made a change, as the evidence says it.

use toolgate_evidence::Detail;

#[derive(Clone, Debug, Default)]
pub(crate) struct Actor {
    /// `None` for the shared token, if its holder stated no name.
    pub name: Option<String>,
    pub is_verified: bool,
    /// A name that a verified operator stated.
    pub on_behalf_of: Option<String>,
}

impl Actor {
    pub fn new(verified: Option<&str>, stated: Option<String>) -> Self {
        match verified {
            None => Self { name: stated, is_verified: false, on_behalf_of: None },
            Some(name) => Self {
                name: Some(name.to_owned()),
                is_verified: true,
                on_behalf_of: stated.filter(|stated| stated != name),
            },
        }
    }

    pub fn detail(&self) -> Detail<'_> {
        Detail {
            authorized_by: self.name.as_deref(),
            authorized_by_verified: Some(self.is_verified),
            on_behalf_of: self.on_behalf_of.as_deref(),
            ..Detail::default()
        }
    }
}
