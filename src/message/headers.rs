use super::url::without_query;

/// Headers as Envoy hands them over: lower-case names, and values that need not be text.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, Vec<u8>)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderEdit {
    Remove(&'static str),
    Set(&'static str, &'static str),
}

/// A header whose name or value is known only at run time. Without a value, it is removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderRewrite {
    pub name: String,
    pub value: Option<String>,
}

impl Headers {
    pub(crate) fn all<'h>(&'h self, name: &str) -> impl Iterator<Item = &'h [u8]> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_slice())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    /// The value of a header that is text and stands once; a repeated one has no single meaning.
    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        let mut values = self.all(name);
        let value = values.next()?;
        if values.next().is_some() {
            return None;
        }
        std::str::from_utf8(value).ok()
    }

    pub(crate) fn is_compressed(&self) -> bool {
        let plain = |coding: &[u8]| coding.is_empty() || coding.eq_ignore_ascii_case(b"identity");
        !self.all("content-encoding").all(plain)
    }

    /// The request's path, without its query.
    pub(crate) fn path(&self) -> &str {
        without_query(self.text(":path").unwrap_or_default())
    }
}

/// Whether a server could take this header for the `known` one: CGI, WSGI and PHP read `x_a` and
/// `x.a` as `x-a`.
pub(crate) fn reads_as(name: &str, known: &str) -> bool {
    let fold = |byte: u8| if byte.is_ascii_alphanumeric() { byte } else { b'-' };
    name.len() == known.len() && name.bytes().map(fold).eq(known.bytes())
}

impl<V: AsRef<[u8]>, const N: usize> From<[(&str, V); N]> for Headers {
    fn from(pairs: [(&str, V); N]) -> Self {
        Self(pairs.iter().map(|(name, value)| ((*name).into(), value.as_ref().into())).collect())
    }
}
