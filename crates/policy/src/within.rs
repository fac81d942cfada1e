//! `context.within`: the directories that hold every path of a call.

use toolgate_json::{Document, Kind, MAX_DEPTH, Node, fold_case};

use crate::shape::Shape;

const MAX_PATH_BYTES: usize = 4096;
/// A rule does not name a deeper directory, and the set's size would grow with the depth squared.
const MAX_DIRECTORY_DEPTH: usize = 64;

#[derive(Default)]
pub(crate) enum Within {
    #[default]
    NoPath,
    /// The segments of the deepest directory that holds them all.
    Below(Vec<String>),
    Nowhere,
}

impl Within {
    /// `names` are the arguments that hold paths.
    pub fn of_arguments(names: &[String], arguments: Option<Node<'_>>, shape: &Shape) -> Self {
        let mut within = Self::default();
        if let Some(arguments) = arguments {
            within.search(names, arguments);
        }
        within.add_defaults(names, arguments, shape);
        within
    }

    pub fn of_path(path: &str) -> Self {
        segments(path).map_or(Self::Nowhere, Self::Below)
    }

    /// Each path counts as holding itself. `None` if there is no path.
    pub fn directories(&self) -> Option<Vec<String>> {
        match self {
            Self::NoPath => None,
            Self::Nowhere => Some(Vec::new()),
            Self::Below(segments) => {
                let depths = 0..=segments.len().min(MAX_DIRECTORY_DEPTH);
                let starts = depths.filter_map(|depth| segments.get(..depth));
                Some(starts.map(|start| format!("/{}", start.join("/"))).collect())
            }
        }
    }

    fn search(&mut self, names: &[String], node: Node<'_>) {
        node.elements().for_each(|element| self.search(names, element));
        for member in node.members() {
            // A server may ignore case.
            if names.iter().any(|name| fold_case(name).eq(fold_case(member.name))) {
                self.add(member.value);
            } else {
                self.search(names, member.value);
            }
        }
    }

    /// The server puts in the default of an argument that is left out.
    fn add_defaults(&mut self, names: &[String], given: Option<Node<'_>>, shape: &Shape) {
        let Shape::Record(fields) = shape else { return };
        for name in names {
            let is_given = given.and_then(|it| it.get(name)).is_some_and(|it| !it.is_null());
            let default = fields.get(name).and_then(|field| field.default.as_deref());
            match default.filter(|_| !is_given).map(|json| Document::parse(json, MAX_DEPTH)) {
                Some(Ok(default)) => self.add(default.root()),
                Some(Err(_)) => *self = Self::Nowhere,
                None => {}
            }
        }
    }

    fn add(&mut self, value: Node<'_>) {
        match value.kind() {
            Kind::Null => return,
            Kind::Array => return value.elements().for_each(|element| self.add(element)),
            _ => {}
        }
        match (&mut *self, value.as_str().and_then(|path| segments(&path))) {
            (Self::Nowhere, _) | (_, None) => *self = Self::Nowhere,
            (Self::NoPath, Some(path)) => *self = Self::Below(path),
            (Self::Below(common), Some(path)) => {
                common.truncate(common.iter().zip(&path).take_while(|(a, b)| a == b).count());
            }
        }
    }
}

/// `None` for a relative path, and for one that a server could resolve to another place.
fn segments(path: &str) -> Option<Vec<String>> {
    if path.len() > MAX_PATH_BYTES || path.contains(|it: char| it.is_control() || it == '\\') {
        return None;
    }
    let mut segments = Vec::new();
    for segment in path.strip_prefix('/')?.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ if may_hide_dots(segment) => return None,
            _ => segments.push(segment.to_owned()),
        }
    }
    Some(segments)
}

/// Some servers trim spaces and quotes, or decode a URL's escapes.
fn may_hide_dots(segment: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let is_padding = |it: char| it.is_whitespace() || "\"'\u{feff}".contains(it);
    decoded.split(['/', '\\']).any(|part| matches!(part.trim_matches(is_padding), "." | ".."))
}
