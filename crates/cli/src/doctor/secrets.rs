//! Keeps the agent's credentials out of the report, though a server may repeat them.

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HOST, HeaderMap};

/// A message may hold a secret cut short, so each piece of this length is hidden. A shorter value
/// is taken for a secret only in `Authorization`.
const PIECE_LENGTH: usize = 8;
/// More than is ever shown.
const MAX_CHARS: usize = 2000;

pub struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub fn of(url: &Url, headers: &HeaderMap) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in headers.iter().filter(|(name, _)| *name != HOST) {
            let value = value.as_bytes();
            if name == AUTHORIZATION {
                let without_scheme = value.splitn(2, u8::is_ascii_whitespace).last();
                secrets.extend(without_scheme.map(|token| token.trim_ascii().to_vec()));
            } else if value.len() >= PIECE_LENGTH {
                secrets.push(value.to_vec());
            }
        }
        let in_query = url.query_pairs().map(|(_, value)| value.into_owned().into_bytes());
        secrets.extend(in_query.filter(|value| value.len() >= PIECE_LENGTH));
        secrets.retain(|secret| !secret.is_empty());
        Self(secrets)
    }

    /// Replaces each word that holds a piece of a secret.
    pub fn hide(&self, text: &str) -> String {
        let text: String = text.chars().take(MAX_CHARS).collect();
        let words = text.split_whitespace();
        let words = words.map(|word| if self.are_in(word.as_bytes()) { "[hidden]" } else { word });
        words.collect::<Vec<_>>().join(" ")
    }

    fn are_in(&self, word: &[u8]) -> bool {
        self.0.iter().any(|secret| {
            let length = secret.len().min(PIECE_LENGTH);
            word.windows(length).any(|piece| secret.windows(length).any(|own| own == piece))
        })
    }
}
