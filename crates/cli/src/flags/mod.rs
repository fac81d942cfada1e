//! Flags that several subcommands share.

mod admin;
mod deployment;
mod sources;

pub use self::admin::AdminArgs;
pub use self::deployment::{
    CatalogArgs, ConfigArg, DeploymentArgs, Listeners, PinArg, ToolNamesArg,
};
pub use self::sources::SourceArgs;
