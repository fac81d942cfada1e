//! `toolgate validate-bundle`

use anyhow::Result;
use serde::Serialize;
use toolgate_authz::{Bundle, Problem, Problems, Rules, check_without_catalog};

use super::Outcome;
use crate::deployment::sources::{policies, policy_options, policy_settings, sources};
use crate::files;
use crate::flags::SourceArgs;
use crate::text::counted;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: SourceArgs,
    /// Fail unless the bundle has this hash
    #[arg(long, value_name = "HASH")]
    expected_hash: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct BundleCheck {
    bundle_hash: Option<String>,
    /// Without a catalog, tool names and types go unchecked.
    checked_against_catalog: bool,
    faults: Vec<Problem>,
    warnings: Vec<Problem>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let deployment = args.sources.deployment()?;
    let catalogs = match deployment.catalog {
        Some(_) => Some(sources(&deployment)?.load_catalogs()?),
        None => None,
    };
    let mut check =
        BundleCheck { checked_against_catalog: catalogs.is_some(), ..BundleCheck::default() };
    let loaded = Bundle::read(&policies(&deployment)?).and_then(|bundle| {
        check.bundle_hash = Some(bundle.hash().to_owned());
        let pin = args.expected_hash.as_ref().or(deployment.service.bundle_hash.as_ref());
        if let Some(Err(Problems(faults))) = pin.map(|pin| bundle.check_pin(pin)) {
            check.faults = faults;
        }
        match catalogs {
            Some(catalogs) => Rules::with_settings(
                catalogs,
                &bundle,
                &policy_options(&deployment),
                &policy_settings(&deployment),
            )
            .map(|rules| rules.warnings().to_vec()),
            None => check_without_catalog(&bundle, deployment.tool_names),
        }
    });
    match loaded {
        Ok(warnings) => check.warnings = warnings,
        Err(Problems(faults)) => check.faults.extend(faults),
    }
    if args.json {
        files::print_json(&check)?;
    } else {
        files::print(&check.text())?;
    }
    Ok(Outcome::fine_if(check.faults.is_empty()))
}

impl BundleCheck {
    fn text(&self) -> String {
        let mut lines = Vec::from_iter(self.bundle_hash.clone());
        lines.extend(self.faults.iter().map(|fault| format!("fault: {fault}")));
        lines.extend(self.warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.push(match (self.faults.len(), self.checked_against_catalog) {
            (0, true) => "The bundle is valid.".into(),
            (0, false) => "The bundle parses. Give --catalog to check its tools and types.".into(),
            (faults, _) => format!("The bundle does not load: {}.", counted(faults, "fault")),
        });
        lines.join("\n")
    }
}
