//! The columns of some samples: every name in any of their headers, with the type that holds all of its values.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tailrace_core::{Error, Frames, Result};

use super::cells::Splitter;
use super::layout::{Layout, match_names, numbered_name, unique_names};
use super::{Dialect, INFERRED};
use crate::charset::Texts;
use crate::values::Guess;

#[derive(Default)]
struct Candidate {
    name: String,
    guess: Guess,
    /// What the column would be with `decimal: ","`.
    with_comma: Guess,
}

pub fn infer(dialect: &Dialect, samples: &[Frames]) -> Result<SchemaRef> {
    let mut comma = dialect.spelling.clone();
    comma.decimal_comma = true;
    let (mut columns, mut cells) = (Vec::new(), Vec::new());
    for frames in samples {
        let layout = Layout::read(frames.layout(), dialect.delimiter)?;
        let named = layout.header.as_ref().map(|header| merge(&mut columns, &unique_names(header)));
        let (texts, mut splitter) = (Texts::new(frames), Splitter::new(frames.bytes(), layout.delimiter()));
        for span in frames.spans() {
            // A row that is going to fail says nothing about the others.
            let Ok(row) = texts.get(span) else { continue };
            if splitter.split(span.start as usize..span.end as usize, &mut cells).is_err()
                || named.as_ref().is_some_and(|named| cells.iter().skip(named.len()).any(|cell| !cell.is_empty(row)))
            {
                continue;
            }
            for (at, cell) in cells.iter().enumerate() {
                let Some(text) = dialect.value(cell, row, false) else { continue };
                let index = named.as_ref().map_or(Some(at), |named| named.get(at).copied());
                let Some(index) = index else { break };
                let unnamed = (columns.len()..=index).map(numbered_name);
                columns.extend(unnamed.map(|name| Candidate { name, ..Candidate::default() }));
                columns[index].guess.see(text.as_bytes(), &dialect.spelling);
                columns[index].with_comma.see(text.as_bytes(), &comma);
            }
        }
    }
    if columns.is_empty() {
        return Err(Error::fatal("the input has no rows to tell its columns from: add a `schema` to the source"));
    }
    for Candidate { name, guess, with_comma } in &columns {
        if guess.data_type() == DataType::Utf8 && with_comma.data_type().is_numeric() {
            tracing::warn!(
                "the column `{name}` is read as text: if its commas are decimal marks, set `decimal: \",\"`"
            );
        }
    }
    let fields = columns.iter().map(|column| Field::new(&column.name, column.guess.data_type(), true));
    let metadata = HashMap::from([(INFERRED.to_owned(), "true".to_owned())]);
    Ok(Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), metadata)))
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
