//! The `detectors` key.

use serde::{Deserialize, Serialize};

/// Has either `builtin`, or `name` and `pattern`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Detector {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builtin: Option<Builtin>,
    /// What masks, policies and the evidence call it. Default: the built-in detector's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A regular expression, without look-around or back-references.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// What to do with a match in what a client sends. By default that is not searched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Action>,
    /// What to do with a match in what a server sends. By default that is not searched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub results: Option<Action>,
    /// The sensitivity label that the action `label` gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Builtin {
    PaymentCard,
    Iban,
    UsSsn,
    Email,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Only record it.
    Note,
    /// Put `[NAME]` in its place.
    Mask,
    /// Refuse the message.
    Refuse,
    /// Give the caller the detector's `label`.
    Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Arguments,
    Results,
}

impl Detector {
    pub fn name(&self) -> &str {
        self.name.as_deref().or(self.builtin.map(Builtin::as_str)).unwrap_or_default()
    }

    pub fn action(&self, direction: Direction) -> Option<Action> {
        match direction {
            Direction::Arguments => self.arguments,
            Direction::Results => self.results,
        }
    }

    pub(crate) fn does(&self, action: Action) -> bool {
        [self.arguments, self.results].contains(&Some(action))
    }
}

impl Builtin {
    fn as_str(self) -> &'static str {
        match self {
            Self::PaymentCard => "payment_card",
            Self::Iban => "iban",
            Self::UsSsn => "us_ssn",
            Self::Email => "email",
            Self::Secret => "secret",
        }
    }
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Mask => "mask",
            Self::Refuse => "refuse",
            Self::Label => "label",
        }
    }
}
