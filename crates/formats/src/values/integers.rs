//! Inferred `bigint` columns, and the types that they widen to for a fraction.
//!
//! A double holds integers only up to 2^53. So the schema notes each column that has held a longer one, and such a column
//! widens to a decimal.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, Int64Type, Schema, SchemaRef};
use tailrace_core::format::WAS_INTEGER;

use super::flaw::Flaw;
use super::number_reader::{NumberReader, Token};
use super::{Spelling, is_fixed, sampled};

/// The most digits after the point that leave a decimal room for every `bigint`.
const MAX_SCALE: i8 = 19;

/// Whether a double may round this integer.
#[inline]
pub(crate) fn is_long(integer: i64) -> bool {
    integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS
}

/// Whether an inferred `schema` notes that a column has held a [long](is_long) integer.
pub(crate) fn has_long_integers(schema: &Schema, path: &str) -> bool {
    sampled::of_schema(schema).is_some_and(|columns| columns.get(path).is_some_and(|it| it.has_long_integers))
}

/// `schema` with that note for the columns at `paths`.
pub(crate) fn with_long_integers(mut schema: Schema, paths: impl IntoIterator<Item = String>) -> Schema {
    sampled::amend(&mut schema, |columns| {
        paths.into_iter().for_each(|path| columns.entry(path).or_default().has_long_integers = true);
    });
    schema
}

/// The `wider` fields, with a [mark](WAS_INTEGER) on each that is of integers among the `known` and is so no longer.
pub(crate) fn marking_former_integers(known: &Fields, wider: &[FieldRef]) -> Fields {
    let marked = |(index, field): (usize, &FieldRef)| {
        let mut field = Field::clone(field);
        if known.get(index).is_some_and(|known| known.data_type().is_integer()) && !field.data_type().is_integer() {
            field.metadata_mut().insert(WAS_INTEGER.to_owned(), String::new());
        }
        field
    };
    wider.iter().enumerate().map(marked).collect()
}

/// The `bigint` columns of a schema that may widen, nested ones included.
#[derive(Clone)]
pub(super) struct Integers {
    pub schema: SchemaRef,
    /// Each one's path and whether it has held a long integer, in the order of a walk of the schema.
    columns: Vec<(String, bool)>,
}

impl Integers {
    pub fn of(schema: SchemaRef) -> Self {
        let (sampled, mut columns) = (sampled::of_schema(&schema).unwrap_or_default(), Vec::new());
        retyped(schema.fields(), "", &mut |path| {
            columns.push((path.to_owned(), sampled.get(path).is_some_and(|it| it.has_long_integers)));
            DataType::Int64
        });
        Self { schema, columns }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// The same with a note of the long integers in `rows`, if it lacks one.
    pub fn noting(&self, rows: &RecordBatch) -> Option<Self> {
        let has_long = |array: &ArrayRef| {
            array.as_primitive::<Int64Type>().values().iter().fold(false, |any, value| any | is_long(*value))
        };
        let columns = self.columns.iter().zip(self.arrays(rows));
        let news = columns.filter(|((_, is_noted), array)| !is_noted && has_long(array));
        let paths = Vec::from_iter(news.map(|((path, _), _)| path.clone()));
        (!paths.is_empty()).then(|| Self::of(with_long_integers(Schema::clone(&self.schema), paths).into()))
    }

    /// The schema with `text` for each of them, which shows the values that they cannot hold.
    pub fn as_text(&self) -> SchemaRef {
        Arc::new(self.with_types(std::iter::empty(), &DataType::Utf8))
    }

    /// The schema in which they hold the fractions of `texts`, which are rows [of text](Self::as_text). `None` if
    /// those have no fraction that a wider type holds.
    pub fn widened(&self, texts: &RecordBatch, spelling: &Spelling, token: Token) -> Option<SchemaRef> {
        let (mut types, mut notes) = (Vec::new(), Vec::new());
        for ((path, is_long), texts) in self.columns.iter().zip(self.arrays(texts)) {
            let mut numbers = Numbers { has_long_integers: *is_long, ..Numbers::default() };
            let reader = NumberReader::new(spelling, spelling.sampled(path));
            texts.as_string::<i32>().iter().flatten().for_each(|text| numbers.see(text.trim(), &reader, token));
            types.push(numbers.data_type());
            notes.push((path, numbers));
        }
        if types.iter().all(DataType::is_integer) {
            return None;
        }
        let mut schema = self.with_types(types.into_iter(), &DataType::Int64);
        schema.fields = marking_former_integers(self.schema.fields(), schema.fields());
        sampled::amend(&mut schema, |columns| {
            for (path, numbers) in notes {
                let sampled = columns.entry(path.clone()).or_default();
                sampled.has_long_integers |= numbers.has_long_integers;
                // A column of integers refuses a point that may group thousands, so this one could not.
                if token == Token::Text && !numbers.data_type().is_integer() {
                    sampled.decimal_point = Some(true);
                }
            }
        });
        Some(Arc::new(schema))
    }

    fn with_types(&self, mut types: impl Iterator<Item = DataType>, others: &DataType) -> Schema {
        let fields = retyped(self.schema.fields(), "", &mut |_| types.next().unwrap_or_else(|| others.clone()));
        Schema::new_with_metadata(fields, self.schema.metadata().clone())
    }

    /// The values of each, from rows in which they may have other types.
    fn arrays<'a>(&self, rows: &'a RecordBatch) -> Vec<&'a ArrayRef> {
        fn collect<'a>(field: &Field, array: &'a ArrayRef, found: &mut Vec<&'a ArrayRef>) {
            match field.data_type() {
                _ if is_fixed(field) => {}
                DataType::Int64 => found.push(array),
                DataType::List(item) => collect(item, array.as_list::<i32>().values(), found),
                DataType::Struct(fields) => {
                    fields.iter().zip(array.as_struct().columns()).for_each(|(it, array)| collect(it, array, found));
                }
                _ => {}
            }
        }
        let mut found = Vec::with_capacity(self.columns.len());
        self.schema.fields().iter().zip(rows.columns()).for_each(|(field, array)| collect(field, array, &mut found));
        found
    }
}

/// `fields` with the type that `change` gives for the path of each `bigint` that is not fixed.
fn retyped(fields: &Fields, prefix: &str, change: &mut dyn FnMut(&str) -> DataType) -> Fields {
    fields.iter().map(|field| retyped_field(field, &format!("{prefix}{}", field.name()), change)).collect()
}

fn retyped_field(field: &FieldRef, path: &str, change: &mut dyn FnMut(&str) -> DataType) -> FieldRef {
    let kind = match field.data_type() {
        _ if is_fixed(field) => return field.clone(),
        DataType::Int64 => change(path),
        DataType::List(item) => DataType::List(retyped_field(item, &format!("{path}[]"), change)),
        DataType::Struct(fields) => DataType::Struct(retyped(fields, &format!("{path}."), change)),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}

/// What the values of one column need. Those that no wider type holds have no say.
#[derive(Default)]
struct Numbers {
    has_long_integers: bool,
    /// Whether some fraction fits a double, and whether some fits only a decimal.
    has_doubles: bool,
    has_long_fractions: bool,
    /// The digits after the point, of the fractions that fit a decimal.
    scale: Option<i8>,
}

impl Numbers {
    fn see(&mut self, text: &str, reader: &NumberReader, token: Token) {
        let text = text.as_bytes();
        match reader.integer(text, token) {
            Ok(integer) => self.has_long_integers |= is_long(integer),
            Err(Flaw::TooPrecise) => {
                let is_double = reader.float::<f64>(text, token).is_ok();
                let scale = (1..=MAX_SCALE).find(|scale| reader.scaled(text, *scale, token).is_ok());
                self.has_doubles |= is_double;
                self.has_long_fractions |= !is_double && scale.is_some();
                self.scale = self.scale.max(scale);
            }
            Err(_) => {}
        }
    }

    fn data_type(&self) -> DataType {
        match self.scale {
            _ if self.has_doubles && !self.has_long_integers && !self.has_long_fractions => DataType::Float64,
            Some(scale) => DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale),
            None => DataType::Int64,
        }
    }
}
