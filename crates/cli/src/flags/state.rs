//! The flag that says where the store is.

use std::path::Path;

const DEFAULT_STATE: &str = "toolgate.db";

#[derive(clap::Args)]
pub struct StateArg {
    /// A SQLite file or a postgres:// URL [default: toolgate.db]
    #[arg(long, env = "TOOLGATE_STATE", hide_env_values = true, value_name = "PATH_OR_URL")]
    state: Option<String>,
}

impl StateArg {
    /// The flag, or else `service.state`, or else a file beside the deployment's file.
    pub fn or_default(self, setting: Option<String>, deployment_file: Option<&Path>) -> String {
        let directory = deployment_file.and_then(Path::parent).unwrap_or(Path::new(""));
        let beside_the_file = || directory.join(DEFAULT_STATE).to_string_lossy().into_owned();
        self.state.or(setting).unwrap_or_else(beside_the_file)
    }
}
