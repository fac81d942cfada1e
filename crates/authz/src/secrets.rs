//! Random secrets, and the keys that every replica derives alike from the signing key.

use anyhow::{Result, anyhow};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use toolgate_evidence::Signer;

pub(crate) fn random_secret() -> Result<[u8; 32]> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no randomness: {error}"))?;
    Ok(secret)
}

pub(crate) struct Secrets {
    tags: hmac::Key,
    seals: LessSafeKey,
}

impl Secrets {
    pub fn of(signer: &Signer) -> Result<Self> {
        Self::derive(signer, "toolgate tags", "toolgate arguments")
    }

    /// Agents choose texts that the other keys tag and seal.
    pub fn for_console(signer: &Signer) -> Result<Self> {
        Self::derive(signer, "toolgate console tags", "toolgate console seals")
    }

    fn derive(signer: &Signer, for_tags: &str, for_seals: &str) -> Result<Self> {
        let root = hmac::Key::new(hmac::HMAC_SHA256, signer.secret());
        let derive = |purpose: &str| hmac::sign(&root, purpose.as_bytes());
        let seals = UnboundKey::new(&CHACHA20_POLY1305, derive(for_seals).as_ref());
        Ok(Self {
            tags: hmac::Key::new(hmac::HMAC_SHA256, derive(for_tags).as_ref()),
            seals: LessSafeKey::new(seals.map_err(|_| anyhow!("no key for sealing"))?),
        })
    }

    /// In hex. Nobody without the key can make it, or test a guess at the text against it.
    pub fn tag(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.tags, text.as_bytes()))
    }

    /// In constant time.
    pub fn is_tag_of(&self, tag: &str, text: &str) -> bool {
        hex::decode(tag).is_ok_and(|tag| hmac::verify(&self.tags, text.as_bytes(), &tag).is_ok())
    }

    /// A database keeps erased bytes in its logs and free pages, so none is stored in the clear.
    pub fn seal(&self, id: &str, text: &str) -> Option<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).ok()?;
        let mut sealed = text.as_bytes().to_vec();
        let once = Nonce::assume_unique_for_key(nonce);
        self.seals.seal_in_place_append_tag(once, Aad::from(id), &mut sealed).ok()?;
        sealed.extend(nonce);
        Some(sealed)
    }

    /// `None` if it was sealed for another id or under another signing key, or has been changed.
    pub fn open(&self, id: &str, mut sealed: Vec<u8>) -> Option<String> {
        let (text, nonce) = sealed.split_last_chunk_mut()?;
        let once = Nonce::assume_unique_for_key(*nonce);
        let text = self.seals.open_in_place(once, Aad::from(id), text).ok()?;
        String::from_utf8(text.to_vec()).ok()
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::secrets;

    #[test]
    fn arguments_open_only_for_their_request_and_their_key() {
        let sealed = secrets(1).seal("a", "{\"to\":\"Zoë\"}").unwrap();
        assert!(!sealed.windows(4).any(|bytes| bytes == b"\"to\""));
        assert_eq!(secrets(1).open("a", sealed.clone()).unwrap(), "{\"to\":\"Zoë\"}");
        assert_eq!(secrets(1).open("b", sealed.clone()), None);
        assert_eq!(secrets(2).open("a", sealed), None);
    }
}
