//! Columns that hold a sample of records without loss. What has no one type is text, which holds any JSON.

use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use indexmap::IndexMap;
use tailrace_core::evolution::MOST_COLUMNS;
use tailrace_core::{Error, Frames, Result};

use super::cursor::{self, Cursor, Parsed};
use crate::values::{Guess, Spelling, inferred_schema};

/// A nested object with more keys than this uses them as values, so no sample has them all.
const MAX_NESTED_FIELDS: usize = 256;
/// The limit in place of [`MOST_COLUMNS`] where the first record alone is past that, so that the data is simply wide.
const MAX_COLUMNS: usize = 10_000;
/// Arrow's own stored form of a schema cannot nest much deeper.
const MAX_TYPE_DEPTH: usize = 16;

/// What the values of one field have been.
#[derive(Default)]
pub(super) enum Seen {
    #[default]
    Nothing,
    Scalar(Guess),
    /// Scalars among which is `NaN` or an infinity.
    Floats(Guess),
    Object(IndexMap<String, Seen>),
    List(Box<Seen>),
    Mixed,
}

pub(super) fn schema(samples: &[Frames], spelling: &Spelling) -> Result<SchemaRef> {
    let (mut seen, mut first_error, mut first_columns) = (Seen::Nothing, None, None);
    for record in samples.iter().flat_map(cursor::records).filter_map(Result::transpose) {
        let observed = record.and_then(|mut cursor| {
            // A broken record has no say in the columns.
            let mut whole = cursor.clone();
            whole.skip().and_then(|()| whole.end())?;
            seen.observe(&mut cursor, spelling, 0)
        });
        if observed.is_ok() {
            first_columns.get_or_insert_with(|| seen.column_count());
        }
        first_error = first_error.or(observed.err());
    }
    let most_columns = if first_columns > Some(MOST_COLUMNS) { MAX_COLUMNS } else { MOST_COLUMNS };
    let cause = match (&seen, first_error) {
        (Seen::Mixed, _) => flood(most_columns),
        _ if seen.column_count() > most_columns => flood(most_columns),
        (Seen::Object(members), _) if !members.is_empty() => {
            let guesses = members.iter().flat_map(|(name, seen)| seen.guesses(name.clone()));
            return Ok(inferred_schema(fields(members), guesses, spelling));
        }
        (_, Some(error)) => format!("it begins with no good record ({error}): add a `schema`"),
        (_, None) => "it has no field yet: add a `schema`".to_owned(),
    };
    Err(Error::fatal(format_args!("cannot infer the columns of the input, since {cause}")))
}

fn flood(most_columns: usize) -> String {
    format!(
        "its records have so many different keys that they would need over {most_columns} columns: add a `schema`, \
         in which an object whose keys vary has the type `map(text, TYPE)` or `json`"
    )
}

fn fields(members: &IndexMap<String, Seen>) -> Fields {
    members.iter().map(|(name, seen)| Field::new(name, seen.data_type(), true)).collect()
}

impl Seen {
    /// Takes in the value at the cursor, which is within `depth` objects and arrays.
    pub fn observe(&mut self, cursor: &mut Cursor<'_>, spelling: &Spelling, depth: usize) -> Parsed {
        let (token, mut scratch) = (cursor.token(), String::new());
        if token == b'n' {
            return cursor.skip();
        }
        if let Self::Nothing = self {
            *self = match token {
                b'{' | b'[' if depth >= MAX_TYPE_DEPTH => Self::Mixed,
                b'{' => Self::Object(IndexMap::new()),
                b'[' => Self::List(Box::default()),
                _ => Self::Scalar(Guess::default()),
            };
        }
        if let Self::Scalar(guess) = self
            && matches!(token, b'N' | b'I' | b'-')
            && matches!(cursor.clone().raw()?, "NaN" | "Infinity" | "-Infinity")
        {
            *self = Self::Floats(std::mem::take(guess));
        }
        match (&mut *self, token) {
            (Self::Floats(guess), b'-' | b'0'..=b'9' | b'N' | b'I') => match cursor.raw()? {
                // A fraction rules out the same types as these do.
                "NaN" | "Infinity" | "-Infinity" => guess.see(b"0.5", spelling),
                number => guess.see(number.as_bytes(), spelling),
            },
            (Self::Object(members), b'{') => {
                let most_fields = if depth == 0 { MAX_COLUMNS } else { MAX_NESTED_FIELDS };
                cursor.items(b'}', |cursor| match cursor.key(&mut scratch)? {
                    _ if members.len() > most_fields => cursor.skip(),
                    key => members.entry(key.to_owned()).or_default().observe(cursor, spelling, depth + 1),
                })?;
                if members.len() > most_fields {
                    *self = Self::Mixed;
                }
            }
            (Self::List(items), b'[') => cursor.items(b']', |cursor| items.observe(cursor, spelling, depth + 1))?,
            (Self::Scalar(guess), b'"') => guess.see_string(cursor.string(&mut scratch)?.as_bytes(), spelling),
            (Self::Scalar(guess), b'-' | b'0'..=b'9' | b't' | b'f') => guess.see(cursor.raw()?.as_bytes(), spelling),
            _ => {
                *self = Self::Mixed;
                cursor.skip()?;
            }
        }
        Ok(())
    }

    /// Readies a field that has appeared while the pipeline runs. Its own fields that were only null can follow when
    /// they have a value, which tells their type.
    pub fn settle_as_new(&mut self) {
        match self {
            Self::Scalar(guess) => guess.keep_ambiguous_dates_as_text(),
            Self::List(items) => items.settle_as_new(),
            Self::Object(members) if members.values().any(|seen| !matches!(seen, Self::Nothing)) => {
                members.retain(|_, seen| !matches!(seen, Self::Nothing));
                members.values_mut().for_each(Self::settle_as_new);
            }
            _ => {}
        }
    }

    fn column_count(&self) -> usize {
        match self {
            Self::Object(members) => members.values().map(Self::column_count).sum::<usize>().max(1),
            Self::List(items) => items.column_count(),
            _ => 1,
        }
    }

    /// The scalars within, each with its path as the decoder spells it.
    pub fn guesses(&self, path: String) -> Vec<(String, &Guess)> {
        match self {
            Self::Scalar(guess) | Self::Floats(guess) => vec![(path, guess)],
            Self::Object(members) => {
                members.iter().flat_map(|(name, seen)| seen.guesses(format!("{path}.{name}"))).collect()
            }
            Self::List(items) => items.guesses(format!("{path}[]")),
            _ => Vec::new(),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(guess) => guess.data_type(),
            Self::Floats(guess) if guess.data_type() == DataType::Float64 => DataType::Float64,
            Self::Object(members) if !members.is_empty() => DataType::Struct(fields(members)),
            Self::List(items) => DataType::new_list(items.data_type(), true),
            _ => DataType::Utf8,
        }
    }
}
