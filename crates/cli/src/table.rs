//! Lays out the service's answers for a terminal.

use std::fmt::Display;

use crate::text::shown;

/// Safe for a terminal, and never empty.
pub fn cell(value: impl Display) -> String {
    list_cell([value])
}

/// As [`cell`], for any number of values.
pub fn list_cell(values: impl IntoIterator<Item = impl Display>) -> String {
    let texts: Vec<_> = values.into_iter().map(|value| shown(&value.to_string())).collect();
    let text = texts.join(",");
    if text.is_empty() { "-".into() } else { text }
}

pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(rows).collect();
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_no_cell_is_empty() {
        let rows = [[cell("zoë"), list_cell(["pii", "phi"])], [cell(""), list_cell(None::<u8>)]];
        assert_eq!(table(["ID", "LABELS"], rows), "ID   LABELS\nzoë  pii,phi\n-    -");
    }
}
