//! The names of the schema's entity types, parsed once for all calls.

use cedar_policy::EntityTypeName;

pub(crate) struct EntityTypes {
    pub agent: EntityTypeName,
    pub group: EntityTypeName,
    pub action: EntityTypeName,
    pub tool: EntityTypeName,
    pub server: EntityTypeName,
}

impl EntityTypes {
    pub fn new() -> Result<Self, String> {
        let name = |name: &str| name.parse::<EntityTypeName>().map_err(|error| error.to_string());
        Ok(Self {
            agent: name("Agent")?,
            group: name("Group")?,
            action: name("Action")?,
            tool: name("Tool")?,
            server: name("Server")?,
        })
    }
}
