//! Whether a stream's header has the columns of the schema.

use std::collections::HashSet;

use arrow::datatypes::SchemaRef;
use tailrace_core::schema::INFERRED;
use tailrace_core::{Error, Result, nearest};

use super::dialect::{Dialect, column_names};
use super::head::listed;
use super::layout::CsvLayout;

/// Finding the nearest name takes a pass over the header for each column.
const MAX_COMPARED_COLUMNS: usize = 100;

/// A file may be older than a column, which is then null. But where the header also has a name that no column takes,
/// the two may be the same, and nulls would hide that.
pub fn check(layout: &CsvLayout, schema: &SchemaRef, dialect: &Dialect, split: &str) -> Result<()> {
    let columns = column_names(schema);
    let cells = layout.cells_of(&columns)?;
    let lacking: Vec<_> = columns.iter().zip(&cells).filter(|(_, cell)| cell.is_none()).map(|(c, _)| *c).collect();
    let taken: HashSet<_> = cells.iter().flatten().collect();
    let names = layout.header.iter().flatten().enumerate();
    let spare = names.filter(|(cell, name)| !taken.contains(cell) && !name.is_empty());
    let spare: Vec<_> = spare.map(|(_, name)| name.as_str()).collect();
    let is_inferred = schema.metadata().contains_key(INFERRED);

    if !dialect.allows_missing_columns && !lacking.is_empty() && !spare.is_empty() {
        let mut compared = lacking.iter().take(MAX_COMPARED_COLUMNS);
        let alike = compared.find_map(|column| Some((*column, nearest(column, spare.iter().copied())?)));
        let (lacking, spare) = match alike {
            Some((column, name)) => (listed(&[column]), listed(&[name])),
            None => (listed(&lacking), listed(&spare)),
        };
        // Inferred columns come from other files, so there a column that comes while another goes is no mistake.
        if !is_inferred || alike.is_some() {
            return Err(Error::fatal(format_args!(
                "the header lacks {lacking}, but has {spare}: correct the header or the `schema`, \
                 or set `allow_missing_columns` to read null for what it lacks"
            )));
        }
    }
    if !lacking.is_empty() {
        dialect.warn_once(split, format!("the header lacks {}, read as null", listed(&lacking)));
    }
    Ok(())
}
