//! The Cedar schema that a catalog implies, as text.

use toolgate_catalog::Catalog;

use crate::held::input_shape;
use crate::shape::{Field, Shape};
use crate::{CALL_TOOL, EXCEPTION, PolicyOptions, action_of};

pub(crate) const RESOURCE_ATTRIBUTES: [(&str, &str); 6] = [
    ("tool_name", "String"),
    ("compliance_domain", "String"),
    ("requires_baa", "Bool"),
    ("sensitivity_level", "String"),
    ("approved_by", "String"),
    ("catalog_exception", "Bool"),
];

/// All but `arguments`.
pub(crate) const CONTEXT_ATTRIBUTES: [(&str, &str); 7] = [
    ("session_sensitivity", "String"),
    ("session_sensitivity_rank", "Long"),
    ("session_labels", "Set<String>"),
    ("compliance_domain", "String"),
    ("requires_baa", "Bool"),
    ("catalog_hash", "String"),
    ("now", "datetime"),
];

/// The whole schema, for editors and for Cedar's own tools.
pub fn cedar_schema(catalog: &Catalog, options: &PolicyOptions) -> String {
    let mut schema = entities(options);
    for tool in catalog.tools() {
        schema += &action(action_of(&tool.name), &context(&input_shape(tool, options)));
    }
    schema + &action(EXCEPTION, &context(&Shape::empty()))
}

pub(crate) fn entities(options: &PolicyOptions) -> String {
    let claims = options.claims.iter();
    let claims = claims.map(|(name, claim)| (name.clone(), Field::optional((*claim).into())));
    let claims = type_text(&Shape::Record(claims.collect()), 0).unwrap_or_default();
    let resource = attributes(&RESOURCE_ATTRIBUTES);
    format!(
        "entity Group;\nentity Agent in [Group] {claims};\n\nentity Server;\n\
         entity Tool in [Server] {{\n{resource}}};\n\naction \"{CALL_TOOL}\";\n"
    )
}

pub(crate) fn context(arguments: &Shape) -> String {
    let arguments = type_text(arguments, 1).unwrap_or_else(|_| "{}".into());
    format!("{{\n  arguments: {arguments},\n{}}}", attributes(&CONTEXT_ATTRIBUTES))
}

pub(crate) fn action(name: &str, context: &str) -> String {
    format!(
        "\naction {} in [\"{CALL_TOOL}\"] appliesTo {{ principal: Agent, resource: Tool, \
         context: {context} }};\n",
        quoted(name)
    )
}

/// An action that a policy may name, and that no request has.
pub(crate) fn unused_action(name: &str) -> String {
    format!("\naction {} in [\"{CALL_TOOL}\"];\n", quoted(name))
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
