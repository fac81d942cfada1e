//! The Cedar schema that a catalog implies, as text.

use toolgate_catalog::Catalog;
use toolgate_wire::Offer;

use crate::held::input_shape;
use crate::shape::{Field, Shape};
use crate::{CALL_TOOL, EXCEPTION, PolicyOptions, PolicySettings, READ, action_of, group_of};

pub(crate) const RESOURCE_ATTRIBUTES: [(&str, &str); 10] = [
    ("tool_name", "String"),
    ("server_name", "String"),
    ("compliance_domain", "String"),
    ("requires_baa", "Bool"),
    ("sensitivity_level", "String"),
    ("approved_by", "String"),
    ("catalog_exception", "Bool"),
    ("read_only", "Bool"),
    ("destructive", "Bool"),
    ("open_world", "Bool"),
];

/// Those that every action has, but `arguments`.
pub(crate) const CONTEXT_ATTRIBUTES: [(&str, &str); 8] = [
    ("session_sensitivity", "String"),
    ("session_sensitivity_rank", "Long"),
    ("session_labels", "Set<String>"),
    ("compliance_domain", "String"),
    ("requires_baa", "Bool"),
    ("catalog_hash", "String"),
    ("now", "datetime"),
    ("detected", "Set<String>"),
];
pub(crate) const FURTHER_CONTEXT_NAMES: [&str; 3] = ["within", "uri", "name"];

/// The whole schema, for editors and for Cedar's own tools.
pub fn cedar_schema(catalog: &Catalog, options: &PolicyOptions) -> String {
    cedar_schema_with(catalog, options, &PolicySettings::default())
}

/// As [`cedar_schema`], with the actions that the settings add.
pub fn cedar_schema_with(
    catalog: &Catalog,
    options: &PolicyOptions,
    settings: &PolicySettings,
) -> String {
    let mut schema = entities(options, settings);
    for tool in catalog.tools() {
        schema += &action(action_of(&tool.name), &context(&input_shape(tool, options), None));
    }
    schema += &action(EXCEPTION, &context(&Shape::empty(), None));
    schema.extend(settings.offers().map(read_action));
    schema
}

pub(crate) fn entities(options: &PolicyOptions, settings: &PolicySettings) -> String {
    let claims = options.claims.iter();
    let claims = claims.map(|(name, claim)| (name.clone(), Field::optional((*claim).into())));
    let claims = type_text(&Shape::Record(claims.collect()), 0).unwrap_or_default();
    let resource = attributes(&RESOURCE_ATTRIBUTES);
    let read =
        settings.offers().next().map(|_| format!("action \"{READ}\";\n")).unwrap_or_default();
    format!(
        "entity Group;\nentity Agent in [Group] {claims};\n\nentity Server;\n\
         entity Tool in [Server] {{\n{resource}}};\n\naction \"{CALL_TOOL}\";\n{read}"
    )
}

pub(crate) fn context(arguments: &Shape, offer: Option<Offer>) -> String {
    let arguments = type_text(arguments, 1).unwrap_or_else(|_| "{}".into());
    let mut further = vec![("within?", "Set<String>")];
    further.extend(offer.map(|offer| (offer.key(), "String")));
    let (common, further) = (attributes(&CONTEXT_ATTRIBUTES), attributes(&further));
    format!("{{\n  arguments: {arguments},\n{common}{further}}}")
}

pub(crate) fn action(name: &str, context: &str) -> String {
    let (group, name) = (group_of(name), quoted(name));
    format!(
        "\naction {name} in [\"{group}\"] appliesTo {{ principal: Agent, resource: Tool, \
         context: {context} }};\n"
    )
}

pub(crate) fn read_action(offer: Offer) -> String {
    action(offer.action(), &context(&Shape::empty(), Some(offer)))
}

/// An action that a policy may name, and that no request has.
pub(crate) fn unused_action(name: &str) -> String {
    format!("\naction {} in [\"{}\"];\n", quoted(name), group_of(name))
}

fn attributes(attributes: &[(&str, &str)]) -> String {
    attributes.iter().map(|(name, type_name)| format!("  {name}: {type_name},\n")).collect()
}

/// The error says why there is no type.
fn type_text(shape: &Shape, depth: usize) -> Result<String, &'static str> {
    Ok(match shape {
        Shape::Untyped(why) => return Err(why),
        Shape::String(_) => "String".into(),
        Shape::Long => "Long".into(),
        Shape::Decimal => "decimal".into(),
        Shape::Bool => "Bool".into(),
        Shape::Set(element) => format!("Set<{}>", type_text(element, depth)?),
        Shape::Record(fields) if fields.is_empty() => "{}".into(),
        Shape::Record(fields) => {
            let indent = "  ".repeat(depth);
            let lines = fields.iter().map(|(name, field)| {
                let name = quoted(name);
                let mark = if field.always_present { "" } else { "?" };
                match type_text(&field.shape, depth + 1) {
                    Ok(text) => format!("{indent}  {name}{mark}: {text},\n"),
                    Err(why) => format!("{indent}  // {name} has no type: it is {why}\n"),
                }
            });
            format!("{{\n{}{indent}}}", lines.collect::<String>())
        }
    })
}

/// Cedar's string escapes are Rust's.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.escape_debug())
}
