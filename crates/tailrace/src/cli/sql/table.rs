//! Rows as a table for people.

use comfy_table::{Cell, CellAlignment, presets};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use tailrace_core::{Error, Result};

/// Each of `records` is a JSON object with these columns.
pub(super) fn draw(columns: &[String], records: &[impl AsRef<[u8]>]) -> Result<String> {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::UTF8_FULL_CONDENSED);
    table.set_header(columns.iter().map(|name| harmless(name)));
    for record in records {
        let cells: IndexMap<String, &RawValue> = serde_json::from_slice(record.as_ref()).map_err(Error::fatal)?;
        table.add_row(cells.values().map(|value| cell(value.get())));
    }
    Ok(table.to_string())
}

fn cell(json: &str) -> Cell {
    match serde_json::from_str::<String>(json) {
        Ok(text) => Cell::new(harmless(&text)),
        Err(_) if json.starts_with(['{', '[']) => Cell::new(harmless(json)),
        Err(_) => Cell::new(json).set_alignment(CellAlignment::Right),
    }
}

/// Text that a terminal shows, and does not obey.
fn harmless(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
