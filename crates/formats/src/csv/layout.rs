//! What the head of a stream says about its rows, and how its columns meet a schema's.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailrace_core::schema::loose_name;
use tailrace_core::{Error, Result};

/// The first version has only the delimiter and the header, less the blank cells at its end. Its rows were trimmed and
/// could be ragged, and so are the rest of such a stream and its dead letters.
const VERSION: u32 = 2;

/// Stored as JSON, in state and in dead letters.
#[derive(Serialize, Deserialize)]
pub struct CsvLayout {
    version: u32,
    delimiter: char,
    /// The header's cells. Without a header, cells are in the schema's order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    /// Whether spaces around cells only lay the table out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub padded: bool,
    /// The number of cells in a row, once the first rows have been seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
}

/// A header's length and the sum of its bytes. They cost little to look for in each row, and are the same for any
/// order of its cells.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(usize, u64);

impl Fingerprint {
    pub fn of(row: &[u8]) -> Self {
        Self(row.len(), row.iter().map(|byte| u64::from(*byte)).sum())
    }

    #[inline]
    pub fn matches(self, row: &[u8]) -> bool {
        row.len() == self.0 && Self::of(row) == self
    }
}

impl CsvLayout {
    /// That of rows with no header.
    pub fn new(delimiter: u8) -> Self {
        Self {
            version: VERSION,
            delimiter: delimiter.into(),
            header: None,
            fingerprint: None,
            padded: false,
            width: None,
        }
    }

    /// Reads a stored layout. Messages have none: they are rows with `delimiter` and no header.
    pub fn read(stored: &[u8], delimiter: Option<u8>) -> Result<Self> {
        if stored.is_empty() {
            return Ok(Self::new(delimiter.unwrap_or(b',')));
        }
        match serde_json::from_slice::<Self>(stored).ok().filter(|layout| layout.delimiter.is_ascii()) {
            Some(layout) if layout.version == VERSION => Ok(layout),
            Some(layout) if layout.is_first_version() => {
                Ok(Self { padded: true, width: Some(layout.header.as_ref().map_or(0, Vec::len)), ..layout })
            }
            _ => Err(Error::fatal(
                "it was read in another format, or by a newer tailrace: go back, or start anew with `--fresh`",
            )),
        }
    }

    pub fn is_first_version(&self) -> bool {
        self.version == 1
    }

    pub fn store(&self) -> Result<Bytes> {
        Ok(serde_json::to_vec(self).map_err(Error::fatal)?.into())
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter as u8
    }

    /// For each of `columns`, the cell that holds it.
    pub fn cells_of(&self, columns: &[&str]) -> Result<Vec<Option<usize>>> {
        let Some(header) = &self.header else { return Ok((0..columns.len()).map(Some).collect()) };
        let names = unique_names(header);
        let cells = match_names(columns, &names);
        let taken: HashSet<_> = cells.iter().flatten().collect();
        let spare: HashMap<_, _> = (0..header.len())
            .filter(|cell| !taken.contains(cell) && !header[*cell].is_empty())
            .map(|cell| (loose_name(&header[cell]), cell))
            .collect();
        for (column, cell) in columns.iter().zip(&cells) {
            // An exact name settles which of `Name` and `name` is meant, but not which of two `name`s.
            if let (Some(cell), Some(&twin)) = (*cell, spare.get(&loose_name(column)))
                && (header[cell] != *column || header[twin] == *column)
            {
                return Err(Error::fatal(format_args!(
                    "cells {} and {} of the header both name the column `{column}`: \
                     rename one, or add `{}` to `schema`",
                    cell.min(twin) + 1,
                    cell.max(twin) + 1,
                    names[twin]
                )));
            }
        }
        Ok(cells)
    }

    /// The names of the header's cells that are not among `cells`, less the blank ones at its end.
    pub fn spare_names(&self, cells: &[Option<usize>]) -> Vec<String> {
        let header = self.header.as_deref().unwrap_or_default();
        let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let taken: HashSet<_> = cells.iter().flatten().collect();
        let names = unique_names(header).into_iter().take(named).enumerate();
        names.filter(|(cell, _)| !taken.contains(cell)).map(|(_, name)| name).collect()
    }
}

/// The name of a column that no header names.
pub fn numbered_name(cell: usize) -> String {
    format!("column_{}", cell + 1)
}

/// A name for each cell of a header. A repeat of `name` becomes `name_2`.
pub fn unique_names(header: &[String]) -> Vec<String> {
    let written: HashSet<&String> = header.iter().collect();
    let mut counts = HashMap::new();
    let name = |(cell, name): (usize, &String)| {
        let stem = if name.is_empty() { numbered_name(cell) } else { name.clone() };
        let count = counts.entry(stem.clone()).or_insert(usize::from(name.is_empty() && written.contains(&stem)));
        loop {
            *count += 1;
            let numbered = format!("{stem}_{count}");
            match count {
                1 => return stem,
                _ if !written.contains(&numbered) => return numbered,
                _ => {}
            }
        }
    };
    header.iter().enumerate().map(name).collect()
}

/// For each of `columns`, its index in `names`: the exact name, or else one that is loosely the same and still free.
pub fn match_names(columns: &[&str], names: &[String]) -> Vec<Option<usize>> {
    let mut free: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
    let exact: Vec<_> = columns.iter().map(|column| free.remove(column)).collect();
    let still_free = names.iter().enumerate().rev().filter(|(_, name)| free.contains_key(name.as_str()));
    let mut loose: HashMap<_, _> = still_free.map(|(index, name)| (loose_name(name), index)).collect();
    columns.iter().zip(exact).map(|(column, exact)| exact.or_else(|| loose.remove(&loose_name(column)))).collect()
}
