//! `describe`, which gives the columns of a file or of a query in place of its rows.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{Field, Fields};
use regex::Regex;
use tailrace_core::{Result, schema};

static KEYWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^(\s|--.*\n)*(describe|desc)\b(\s+table\s)?").expect("a valid pattern"));

/// The query whose columns a `describe` asks for, if `statement` is one.
pub(super) fn subject(statement: &str) -> Option<String> {
    let subject = statement[KEYWORD.find(statement)?.end()..].trim().trim_end_matches(';').trim_end();
    let quoted = |path: &str| format!("'{}'", path.replace('\'', "''"));
    let is_word = !subject.is_empty() && !subject.contains(|letter: char| letter.is_whitespace() || letter == '(');
    let input = match subject.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        _ if subject.starts_with('\'') || subject.eq_ignore_ascii_case("stdin") => subject.to_owned(),
        Some(path) => quoted(&path.replace("\"\"", "\"")),
        None if is_word => quoted(subject),
        None => match subject.get(..5) {
            Some(from) if from.eq_ignore_ascii_case("from ") => subject[5..].to_owned(),
            _ => return Some(subject.to_owned()),
        },
    };
    Some(format!("select * from {input}"))
}

/// A row for each column, under the names that DuckDB gives.
pub(super) fn rows(columns: &Fields) -> Result<RecordBatch> {
    let texts = |of: fn(&Field) -> String| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(columns.iter().map(|field| of(field))))
    };
    Ok(RecordBatch::try_from_iter([
        ("column_name", texts(|field| field.name().clone())),
        ("column_type", texts(|field| schema::type_name(field.data_type()))),
        ("null", texts(|field| if field.is_nullable() { "YES" } else { "NO" }.to_owned())),
    ])?)
}
