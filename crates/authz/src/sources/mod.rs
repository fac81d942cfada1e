//! The files that the rules are loaded from, at start and on each reload.

mod bundle;
mod rules;

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use toolgate_catalog::{Catalog, Options};
use toolgate_policy::{PolicyOptions, PolicySettings};

pub use bundle::{Bundle, check_without_catalog};
pub use rules::Rules;

/// Each file, with its time and size.
pub(crate) type Stamp = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

#[derive(Clone, Debug)]
pub struct Sources {
    /// Files, or directories of `*.json` and `*.json.gz` files.
    pub catalogs: Vec<PathBuf>,
    pub read_catalog: fn(&Path) -> Result<String>,
    pub catalog_options: Options,
    /// One of the catalogs must have it.
    pub catalog_hash: Option<String>,
    pub policies: PathBuf,
    pub policy_options: PolicyOptions,
    pub bundle_hash: Option<String>,
}

impl Sources {
    pub fn load(&self) -> Result<Rules> {
        self.load_with(&PolicySettings::default())
    }

    pub fn load_with(&self, settings: &PolicySettings) -> Result<Rules> {
        let catalogs = self.load_catalogs()?;
        let bundle = Bundle::read(&self.policies)?;
        if let Some(pin) = &self.bundle_hash {
            bundle.check_pin(pin)?;
        }
        Ok(Rules::with_settings(catalogs, &bundle, &self.policy_options, settings)?)
    }

    /// Some files of one bundle and some of the next may permit more than either.
    pub(crate) fn load_unchanged(
        &self,
        settings: &PolicySettings,
    ) -> Result<toolgate_policy::Rules> {
        let before = self.stamp();
        let Rules(rules) = self.load_with(settings)?;
        ensure!(self.stamp() == before, "the files changed while they were read; reload again");
        Ok(rules)
    }

    pub fn load_catalogs(&self) -> Result<Vec<Catalog>> {
        let mut catalogs: Vec<Catalog> = Vec::new();
        for path in &self.catalogs {
            let files = catalog_files(path).with_context(|| path.display().to_string())?;
            ensure!(!files.is_empty(), "{} holds no `*.json` catalog", path.display());
            for file in files {
                let catalog = Catalog::load(&(self.read_catalog)(&file)?, &self.catalog_options)
                    .with_context(|| file.display().to_string())?;
                if catalogs.iter().all(|other| other.hash() != catalog.hash()) {
                    catalogs.push(catalog);
                }
            }
        }
        if let Some(pin) = &self.catalog_hash {
            let is_held = catalogs.iter().any(|catalog| catalog.hash() == pin);
            ensure!(is_held, "no catalog has the approved `catalog_hash` {pin}");
        }
        Ok(catalogs)
    }

    /// The files that a load would read now.
    pub fn files(&self) -> Vec<PathBuf> {
        let catalogs = self.catalogs.iter().flat_map(|path| catalog_files(path)).flatten();
        // A store or a log beside the policies changes all the time.
        let is_policy = |path: &PathBuf| {
            let name = path.strip_prefix(&self.policies).unwrap_or(path);
            toolgate_policy::Bundle::includes(&name.to_string_lossy())
        };
        let policies = Bundle::files(&self.policies).into_iter().flatten().filter(is_policy);
        catalogs.chain(policies).collect()
    }

    /// Changes whenever one of the files does.
    pub(crate) fn stamp(&self) -> Stamp {
        let stamp = |path: PathBuf| {
            let stamp = path.metadata().and_then(|file| Ok((file.modified()?, file.len())));
            (path.canonicalize().unwrap_or(path), stamp.ok())
        };
        self.files().into_iter().map(stamp).collect()
    }
}

fn catalog_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Bundle::files(path)?;
    let is_catalog = |name: &str| name.ends_with(".json") || name.ends_with(".json.gz");
    files.retain(|file| file.parent() == Some(path) && is_catalog(&file.to_string_lossy()));
    Ok(files)
}
