//! JSON that can be edited without disturbing the rest: `serde_json::Value` would sort its keys
//! and respell its numbers, and a catalog's hash covers numbers as written.

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use toolgate_json::{Document, Kind, MAX_DEPTH, Node, Positions};

#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    Object(Vec<(String, Json)>),
    Array(Vec<Json>),
    /// As written.
    Scalar(String),
}

impl Json {
    pub fn parse(text: &str) -> Result<Self> {
        match Document::parse(text, MAX_DEPTH) {
            Ok(document) => Ok(document.root().into()),
            Err(error) => bail!("{}: {}", Positions::new(text).at(error.offset), error.problem),
        }
    }

    pub fn object<'k>(members: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Self> {
        let Self::Object(members) = self else { return None };
        members.iter_mut().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// An object's member, if it is a string.
    pub fn string(&self, name: &str) -> Option<String> {
        let Self::Scalar(text) = self.get(name)? else { return None };
        serde_json::from_str(text).ok()
    }

    /// Replaces an object's member in its place, or appends it.
    pub fn set(&mut self, name: &str, value: impl Into<Self>) {
        if let Some(member) = self.get_mut(name) {
            *member = value.into();
        } else if let Self::Object(members) = self {
            members.push((name.to_owned(), value.into()));
        }
    }

    pub fn is(&self, scalar: &str) -> bool {
        matches!(self, Self::Scalar(text) if text == scalar)
    }

    pub fn compact(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }

    pub fn pretty(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

impl From<Node<'_>> for Json {
    fn from(node: Node<'_>) -> Self {
        match node.kind() {
            Kind::Object => Self::Object(
                node.members().map(|member| (member.name.into(), member.value.into())).collect(),
            ),
            Kind::Array => Self::Array(node.elements().map(Self::from).collect()),
            _ => Self::Scalar(node.raw().to_owned()),
        }
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Scalar(serde_json::Value::from(text).to_string())
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self::Scalar(value.to_string())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Object(members) => serializer.collect_map(members.iter().map(|(k, v)| (k, v))),
            Self::Array(elements) => serializer.collect_seq(elements),
            Self::Scalar(text) => serde_json::from_str::<&RawValue>(text)
                .map_err(serde::ser::Error::custom)?
                .serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_order_and_spelling() {
        let text = r#"{"z":1.0,"a":[1E2,123456789012345678901234567890,"\u00e9"],"m":null}"#;
        let mut json = Json::parse(text).unwrap();
        assert_eq!(json.compact().unwrap(), text);
        json.set("z", "new");
        json.set("b", true);
        let edited = text.replace("1.0", "\"new\"").replace("null", "null,\"b\":true");
        assert_eq!(json.compact().unwrap(), edited);
    }
}
