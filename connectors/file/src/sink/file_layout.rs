//! How the rows of a single file are laid out, and whether they can follow those that it has.

use arrow::datatypes::Schema;
use bytes::Bytes;

use super::state::FileState;

const MOST_NAMED: usize = 10;

#[derive(Clone)]
pub(super) struct FileLayout {
    pub header: Bytes,
    /// A checksum of the format's extension and header.
    pub checksum: u32,
    /// The names of the columns, if each has its place in a row.
    pub columns: Vec<String>,
    has_evolved: bool,
}

impl FileLayout {
    pub(super) fn new(extension: &str, header: Bytes, input: &Schema, has_evolved: bool) -> Self {
        let is_positional = extension == "csv" || !header.is_empty();
        let columns = input.fields().iter().filter(|_| is_positional).map(|field| field.name().clone()).collect();
        Self { checksum: crc32fast::hash(&[extension.as_bytes(), &header].concat()), header, columns, has_evolved }
    }

    /// Why its rows cannot be added to a `file` that has some, and what to do.
    pub(super) fn objection(&self, file: &FileState) -> Option<String> {
        let are_known = !file.columns.is_empty() && !self.columns.is_empty();
        // With no header, the checksum says nothing of the columns.
        let has_other_width = are_known && self.has_evolved && file.columns.len() != self.columns.len();
        if file.layout == self.checksum && !has_other_width {
            return None;
        }
        let new = Vec::from_iter(self.columns.iter().filter(|name| are_known && !file.columns.contains(name)));
        if new.is_empty() {
            let ways = "choose another `path`, or run with `--fresh` to write it anew";
            return Some(format!("was begun with another format or other columns: {ways}"));
        }
        let names = Vec::from_iter(new.iter().take(MOST_NAMED).map(|name| format!("`{name}`"))).join(", ");
        let more = if new.len() > MOST_NAMED { format!(" and {} more", new.len() - MOST_NAMED) } else { String::new() };
        let anew = if self.has_evolved { "name every column in the source's `schema` and run" } else { "run" };
        Some(format!(
            "was begun with other columns, and its rows have no place for {names}{more}. To go on, choose another \
             `path`, end `path` with `/` to write a folder, or select the old columns in a query. To write the file \
             anew, {anew} with `--fresh`"
        ))
    }
}
