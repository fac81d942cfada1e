//! Lays out the service's answers for a terminal.

use serde_json::Value;

use crate::text::shown;

/// A part of an answer, safe for a terminal.
pub fn field(answer: &Value, pointer: &str) -> String {
    fn text(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => shown(text),
            Value::Array(elements) => Vec::from_iter(elements.iter().map(text)).join(","),
            other => shown(&other.to_string()),
        }
    }
    answer.pointer(pointer).map(text).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

pub fn rows<'a>(answer: &'a Value, name: &str) -> &'a [Value] {
    answer.get(name).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// `columns` are headings, each with the pointer to its field.
pub fn table(rows: &[Value], columns: &[(&str, &str)]) -> String {
    let mut lines = vec![String::new(); rows.len() + 1];
    for (heading, pointer) in columns {
        let fields = rows.iter().map(|row| field(row, pointer));
        let cells: Vec<_> = [(*heading).to_owned()].into_iter().chain(fields).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &format!("{cell:width$}  ");
        }
    }
    Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n")
}
