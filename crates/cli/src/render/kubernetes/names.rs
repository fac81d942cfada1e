//! The forms that Kubernetes allows for names.

use anyhow::{Result, ensure};

use crate::text::shown;

#[derive(Clone, Copy)]
pub enum Form {
    /// One label of a host name, such as a namespace.
    Label,
    /// A host name, or most objects' names.
    Subdomain,
    LabelKey,
    LabelValue,
}

impl Form {
    pub fn fits(self, text: &str) -> bool {
        match self {
            Self::Label => is_word(text, |c| c.is_ascii_lowercase() || c == '-'),
            Self::Subdomain => text.len() <= 253 && text.split('.').all(|it| Self::Label.fits(it)),
            Self::LabelKey => {
                let (prefix, name) = text.split_once('/').unwrap_or(("none", text));
                Self::Subdomain.fits(prefix) && !name.is_empty() && Self::LabelValue.fits(name)
            }
            Self::LabelValue => {
                text.is_empty() || is_word(text, |c| c.is_ascii_alphabetic() || "-_.".contains(c))
            }
        }
    }

    /// `what` names the setting, as in "`kubernetes.name`".
    pub fn check(self, what: &str, text: &str) -> Result<()> {
        let rule = match self {
            Self::Label => "up to 63 lower-case letters, digits and hyphens",
            Self::Subdomain => "lower-case letters, digits, hyphens and dots",
            Self::LabelKey => "up to 63 letters, digits, `-`, `_` and `.`, after any `prefix/`",
            Self::LabelValue => "up to 63 letters, digits, `-`, `_` and `.`",
        };
        ensure!(
            self.fits(text),
            "{what} has \"{}\"; use {rule}, and begin and end with a letter or a digit",
            shown(text)
        );
        Ok(())
    }
}

fn is_word(text: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_digit() || is_allowed(c))
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
}
