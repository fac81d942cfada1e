//! Flags that several subcommands share.

mod admin;
mod deployment;
mod sources;
mod state;

pub use self::admin::{AdminArgs, explain_unknown_caller};
pub use self::deployment::{
    CatalogArgs, ConfigArg, DeploymentArgs, Listeners, PinArg, ToolNamesArg,
};
pub use self::sources::SourceArgs;
pub use self::state::StateArg;
