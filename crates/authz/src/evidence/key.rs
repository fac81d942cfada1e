//! The Ed25519 key that signs trace claims and exports.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{self, Path};

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer as _, SigningKey};
use uuid::Uuid;

use crate::store::{Param, Store};

pub(crate) struct Signer(SigningKey);

impl Signer {
    /// Makes the file if there is none.
    pub fn from_file(path: &Path) -> Result<Self> {
        let load = || {
            if !path.exists() {
                create(path)?;
            }
            if path.metadata()?.permissions().mode() & 0o007 != 0 {
                tracing::warn!(file = %path.display(), "every user can read the signing key");
            }
            Self::from_pem(&fs::read_to_string(path)?)
        };
        load().with_context(|| format!("cannot use the signing key {}", path.display()))
    }

    /// The first replica to start makes the key, and the others find it.
    pub fn from_store(store: &mut dyn Store) -> Result<Self> {
        let insert = "INSERT INTO toolgate_keys VALUES ('signing', $1) ON CONFLICT DO NOTHING";
        store.query(insert, &[Param::Text(&new_pem()?)])?;
        let mut rows = store.query("SELECT pem FROM toolgate_keys WHERE name = 'signing'", &[])?;
        Self::from_pem(&rows.first_mut().context("the store lost the signing key")?.text(0)?)
    }

    fn from_pem(pem: &str) -> Result<Self> {
        let key = SigningKey::from_pkcs8_pem(pem.trim_start_matches('\u{feff}').trim());
        key.map(Self).map_err(|_| {
            anyhow!("not a PEM Ed25519 key, as `openssl genpkey -algorithm ed25519` writes one")
        })
    }

    pub fn public_key(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.0.verifying_key())
    }

    pub fn sign(&self, message: &[u8]) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.0.sign(message).to_bytes())
    }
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
    let mut key = KeypairBytes { secret_key: [0; 32], public_key: None };
    getrandom::fill(&mut key.secret_key).map_err(|error| anyhow!("no randomness: {error}"))?;
    let pem = key.to_pkcs8_pem(LineEnding::LF).map_err(|error| anyhow!("{error}"))?;
    Ok(pem.to_string())
}
