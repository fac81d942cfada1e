use toolgate_json::Node;

pub(crate) fn text_at(object: Node<'_>, name: &str) -> Option<String> {
    Some(object.get(name)?.as_str()?.into_owned())
}
