//! `toolgate catalog hash`

use anyhow::Result;
use toolgate_catalog::Catalog;

use super::{FileArgs, authoring_options};
use crate::commands::Outcome;
use crate::deployment::catalog_file;
use crate::files;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let deployment = args.file.deployment()?;
    let path = deployment.catalog_path()?;
    match Catalog::load(&catalog_file::read(path)?, &authoring_options(&deployment)) {
        Ok(catalog) if args.json => {
            files::print_json(&serde_json::json!({"hash": catalog.hash()}))?
        }
        Ok(catalog) => files::print(catalog.hash())?,
        Err(error) => {
            error.faults.iter().for_each(|fault| eprintln!("{}: {fault}", path.display()));
            return Ok(Outcome::Finding);
        }
    }
    Ok(Outcome::Fine)
}
