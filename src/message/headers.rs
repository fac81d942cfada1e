/// Headers as Envoy hands them over: lower-case names, and values that need not be text.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, Vec<u8>)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderEdit {
    Remove(&'static str),
    Set(&'static str, &'static str),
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
        let value = values.next().filter(|_| values.next().is_none())?;
        std::str::from_utf8(value).ok()
    }

    pub(crate) fn is_compressed(&self) -> bool {
        let plain = |coding: &[u8]| coding.is_empty() || coding.eq_ignore_ascii_case(b"identity");
        !self.all("content-encoding").all(plain)
    }

    /// The request's path, and its query if it has one.
    pub(crate) fn path_and_query(&self) -> (&str, Option<&str>) {
        let target = self.text(":path").unwrap_or_default();
        target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)))
    }
}

impl<V: AsRef<[u8]>, const N: usize> From<[(&str, V); N]> for Headers {
    fn from(pairs: [(&str, V); N]) -> Self {
        Self(pairs.iter().map(|(name, value)| ((*name).into(), value.as_ref().into())).collect())
    }
}
