//! The Ed25519 key that signs trace claims and exports.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer as _, SigningKey};

#[derive(Debug, thiserror::Error)]
#[error("not a PEM Ed25519 key, as `openssl genpkey -algorithm ed25519` writes one")]
pub struct KeyError;

pub struct Signer(SigningKey);

impl Signer {
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        let key = SigningKey::from_pkcs8_pem(pem.trim_start_matches('\u{feff}').trim());
        key.map(Self).map_err(|_| KeyError)
    }

    /// The PEM text of the key with this secret, which must be random.
    pub fn pem_of(secret_key: [u8; 32]) -> Result<String, KeyError> {
        let pem = KeypairBytes { secret_key, public_key: None }.to_pkcs8_pem(LineEnding::LF);
        pem.map(|pem| pem.to_string()).map_err(|_| KeyError)
    }

    pub fn public_key(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.0.verifying_key())
    }

    /// For deriving other keys.
    pub fn secret(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn sign(&self, message: &[u8]) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.0.sign(message).to_bytes())
    }
}
