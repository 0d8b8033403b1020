//! The columns of some samples: every name in any of their headers, with the type that holds all of its values.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use tailrace_core::{Error, Frames, Result};

use super::cells::Splitter;
use super::dialect::Dialect;
use super::layout::{CsvLayout, match_names, numbered_name, unique_names};
use super::widths::Widths;
use crate::charset::Texts;
use crate::values::{Guess, grown_schema, inferred_schema};

#[derive(Default)]
struct Candidate {
    name: String,
    /// Blank cells at a header's end are only columns if values stand under them.
    is_column: bool,
    guess: Guess,
    /// Whether some value has a comma in it.
    has_comma: bool,
    /// What the column would be with `decimal: ","` and `thousands: "."`.
    continental: Guess,
}

impl Candidate {
    fn has_decimal_commas(&self) -> bool {
        self.has_comma && self.guess.data_type() == DataType::Utf8 && self.continental.data_type().is_numeric()
    }

    fn field(&self) -> FieldRef {
        Field::new(&self.name, self.guess.data_type(), true).into()
    }

    fn named_guess(&self) -> (String, &Guess) {
        (self.name.clone(), &self.guess)
    }
}

pub fn infer(dialect: &Dialect, samples: &[Frames]) -> Result<SchemaRef> {
    let mut columns = Vec::new();
    for frames in samples {
        observe(&mut columns, dialect, frames)?;
    }
    columns.retain(|column| column.is_column);
    if columns.is_empty() {
        return Err(Error::fatal("the input has no rows to tell its columns from: add a `schema` to the source"));
    }
    settle(&mut columns, |_| true);
    let fields = columns.iter().map(Candidate::field).collect();
    Ok(inferred_schema(fields, columns.iter().map(Candidate::named_guess), &dialect.spelling))
}

/// `known` with the columns of these `names`, which the header of the `good` rows has.
pub fn add(known: &SchemaRef, names: &[String], dialect: &Dialect, good: &Frames) -> Result<SchemaRef> {
    let (mut columns, names) = (Vec::new(), names.iter().collect::<HashSet<_>>());
    observe(&mut columns, dialect, good)?;
    settle(&mut columns, |name| names.contains(name));
    columns.iter_mut().for_each(|column| column.guess.keep_ambiguous_dates_as_text());
    let fields = known.fields().iter().cloned().chain(columns.iter().map(Candidate::field));
    Ok(grown_schema(known, fields.collect(), columns.iter().map(Candidate::named_guess), &dialect.spelling))
}

/// Keeps the `wanted` columns, and tells them whether any has decimal commas.
fn settle(columns: &mut Vec<Candidate>, wanted: impl Fn(&String) -> bool) {
    let has_decimal_commas = columns.iter().any(Candidate::has_decimal_commas);
    columns.retain(|column| wanted(&column.name));
    for column in columns.iter_mut().filter(|_| has_decimal_commas) {
        if column.has_decimal_commas() {
            let name = &column.name;
            tracing::warn!("the column `{name}` is read as text: if it holds numbers, set `decimal` or `thousands`");
        }
        column.guess.expect_decimal_commas();
    }
}

fn observe(columns: &mut Vec<Candidate>, dialect: &Dialect, frames: &Frames) -> Result<()> {
    let mut continental = dialect.spelling.clone();
    (continental.notation.decimal, continental.notation.thousands) = (Some(b','), Some(b'.'));
    let layout = CsvLayout::read(frames.layout(), dialect.delimiter)?;
    let named = layout.header.as_ref().map(|header| {
        let named = merge(columns, &unique_names(header));
        let last = header.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
        named.iter().take(last + 1).for_each(|index| columns[*index].is_column = true);
        named
    });
    let (syntax, widths) = (dialect.syntax(layout.delimiter()), Widths::new(&layout, dialect, 0));
    let (texts, mut splitter, mut cells) = (Texts::new(frames), Splitter::new(frames.bytes(), syntax), Vec::new());
    for span in frames.spans() {
        // A row that is going to fail says nothing about the others.
        let Ok(row) = texts.get(span) else { continue };
        if splitter.split(span.start as usize..span.end as usize, &mut cells).is_err()
            || (named.is_some() && widths.check(&cells, row).is_err())
        {
            continue;
        }
        for (at, cell) in cells.iter().enumerate() {
            let Some(text) = dialect.value(cell, cell.raw(row, true), syntax, false) else { continue };
            let Some(index) = named.as_ref().map_or(Some(at), |named| named.get(at).copied()) else { break };
            let unnamed = (columns.len()..=index).map(numbered_name);
            columns.extend(unnamed.map(|name| Candidate { name, is_column: true, ..Candidate::default() }));
            let column = &mut columns[index];
            column.is_column = true;
            column.guess.see_cell(text.as_bytes(), &dialect.spelling);
            // Plain digits are the same number in any notation.
            if !text.bytes().all(|byte| byte.is_ascii_digit()) {
                column.has_comma |= text.contains(',');
                column.continental.see_cell(text.as_bytes(), &continental);
            }
        }
    }
    Ok(())
}

/// The column of each of `names`, which is added if no earlier header had it.
fn merge(columns: &mut Vec<Candidate>, names: &[String]) -> Vec<usize> {
    let known: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    let matches = match_names(&names.iter().map(String::as_str).collect::<Vec<_>>(), &known);
    let mut add = |name: &String| {
        columns.push(Candidate { name: name.clone(), ..Candidate::default() });
        columns.len() - 1
    };
    names.iter().zip(matches).map(|(name, known)| known.unwrap_or_else(|| add(name))).collect()
}
