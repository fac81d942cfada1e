//! The keys that follow from the signing key, and so are the same on every replica.

use anyhow::{Result, anyhow};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use toolgate_evidence::Signer;

pub(crate) struct Secrets {
    tags: hmac::Key,
    arguments: LessSafeKey,
}

impl Secrets {
    pub fn of(signer: &Signer) -> Result<Self> {
        let root = hmac::Key::new(hmac::HMAC_SHA256, signer.secret());
        let derive = |purpose: &str| hmac::sign(&root, purpose.as_bytes());
        let arguments = UnboundKey::new(&CHACHA20_POLY1305, derive("toolgate arguments").as_ref());
        Ok(Self {
            tags: hmac::Key::new(hmac::HMAC_SHA256, derive("toolgate tags").as_ref()),
            arguments: LessSafeKey::new(arguments.map_err(|_| anyhow!("no key for arguments"))?),
        })
    }

    /// In hex. Nobody without the key can make it, or test a guess at the text against it.
    pub fn tag(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.tags, text.as_bytes()))
    }

    /// A database keeps erased bytes in its logs and free pages, so none is stored in the clear.
    pub fn seal(&self, request_id: &str, arguments: &str) -> Option<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).ok()?;
        let mut sealed = arguments.as_bytes().to_vec();
        let once = Nonce::assume_unique_for_key(nonce);
        self.arguments.seal_in_place_append_tag(once, Aad::from(request_id), &mut sealed).ok()?;
        sealed.extend(nonce);
        Some(sealed)
    }

    /// `None` if they were sealed under another signing key, or have been changed.
    pub fn open(&self, request_id: &str, mut sealed: Vec<u8>) -> Option<String> {
        let (text, nonce) = sealed.split_last_chunk_mut()?;
        let once = Nonce::assume_unique_for_key(*nonce);
        let text = self.arguments.open_in_place(once, Aad::from(request_id), text).ok()?;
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
