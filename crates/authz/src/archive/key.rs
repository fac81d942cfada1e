//! Where the signing key is kept: in a file, or in the store.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{self, Path};

use anyhow::{Context, Result, ensure};
use toolgate_evidence::Signer;
use uuid::Uuid;

use crate::secrets::random_secret;
use crate::store::{Location, Store, key_beside};

/// In `key_file`, or else beside a SQLite store, or else in the store. A new store gets a new key.
pub(crate) fn find_signer(
    key_file: Option<&Path>,
    location: &Location,
    store: &mut Store,
) -> Result<Signer> {
    // Asked first, since a replica makes the key before its first session.
    let has_evidence = store.has_sessions()?;
    let note_new_key = || {
        if has_evidence {
            tracing::warn!("the store's evidence is signed with a new key from now on");
        }
    };
    if let Some(path) = key_file {
        if !path.exists() {
            note_new_key();
        }
        return signer_from_file(path);
    }
    if let Some(path) = location.file().map(key_beside) {
        ensure!(
            path.exists() || !has_evidence,
            "the store has evidence, but its signing key {} is missing; restore that file, or \
             give its path as --key-file once to sign with a new key from now on",
            path.display()
        );
        return signer_from_file(&path);
    }
    if store.signing_key()?.is_none() {
        note_new_key();
        // Of replicas that race, one wins.
        store.offer_signing_key(&new_pem()?)?;
    }
    Ok(Signer::from_pem(&store.signing_key()?.context("the store lost the signing key")?)?)
}

/// Makes the file if there is none.
fn signer_from_file(path: &Path) -> Result<Signer> {
    let load = || {
        if !path.exists() {
            create(path)?;
        }
        if path.metadata()?.permissions().mode() & 0o007 != 0 {
            tracing::warn!(file = %path.display(), "every user can read the signing key");
        }
        anyhow::Ok(Signer::from_pem(&fs::read_to_string(path)?)?)
    };
    load().with_context(|| format!("cannot use the signing key {}", path.display()))
}

/// The file appears whole or not at all, and of two replicas that race, one wins.
fn create(path: &Path) -> Result<()> {
    let draft = path.with_added_extension(Uuid::new_v4().to_string());
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = file.write_all(new_pem()?.as_bytes()).and_then(|()| file.sync_all());
    let linked = written.and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    if !path.exists() {
        linked?;
    }
    // Otherwise a power cut could take the key, and leave what it signed.
    let directory = path::absolute(path)?.with_file_name(".");
    Ok(File::open(directory)?.sync_all()?)
}

fn new_pem() -> Result<String> {
    Ok(Signer::pem_of(random_secret()?)?)
}
