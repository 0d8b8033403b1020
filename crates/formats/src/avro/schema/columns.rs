//! The columns that hold a schema's values.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields, SchemaRef, TimeUnit};
use tailrace_core::schema::{timestamp, timestamp_nanos};

use super::{Id, Kind, Logical, Schema};

/// The key in the metadata of a source's columns that holds the reader's schema. Only so does it reach the decoder.
pub(in crate::avro) const READER: &str = "tailrace.avro";
/// The one column of a schema that is not a record.
pub(in crate::avro) const VALUE: &str = "value";
pub(in crate::avro) const DURATION_PARTS: [&str; 3] = ["months", "days", "milliseconds"];

/// A few types that name each other twice spell out more columns than memory holds.
const MAX_COLUMNS: usize = 10_000;
/// State keeps columns in Arrow's IPC format, which nests only so far. What lies deeper is JSON text.
const MAX_LEVELS: usize = 24;

impl Schema {
    /// The columns of a source that has this for its reader's schema.
    pub fn reader_columns(&self) -> Result<SchemaRef, String> {
        let mut columns = arrow::datatypes::Schema::new(self.columns()?);
        columns.metadata.insert(READER.to_owned(), self.text.clone());
        Ok(Arc::new(columns))
    }

    pub fn columns(&self) -> Result<Fields, String> {
        let value = Unfolding { schema: self, within: Vec::new(), count: 0 }.field(VALUE, self.root)?;
        match (&self[self.root].kind, value.data_type()) {
            (Kind::Record(members), _) if members.is_empty() => Err("its record has no fields".to_owned()),
            (Kind::Record(_), DataType::Struct(fields)) => Ok(fields.clone()),
            _ => Ok(vec![value].into()),
        }
    }
}

struct Unfolding<'a> {
    schema: &'a Schema,
    /// The types around the current one.
    within: Vec<Id>,
    count: usize,
}

impl Unfolding<'_> {
    fn field(&mut self, name: &str, id: Id) -> Result<Field, String> {
        self.count += 1;
        if self.count > MAX_COLUMNS {
            return Err(format!("it has over {MAX_COLUMNS} columns, counting those that are nested"));
        }
        let (schema, alternatives) = (self.schema, self.schema.alternatives(id));
        let kind = match alternatives[..] {
            [] => DataType::Utf8,
            [only] => self.data_type(only)?,
            _ => {
                self.within.push(id);
                let branch = |id: &Id| self.field(schema.branch_name(&alternatives, *id), *id).map(nullable);
                let fields = alternatives.iter().map(branch).collect::<Result<_, _>>()?;
                self.within.pop();
                DataType::Struct(fields)
            }
        };
        Ok(Field::new(name, kind, schema.null(id).is_some()))
    }

    fn data_type(&mut self, id: Id) -> Result<DataType, String> {
        let own = &self.schema[id];
        let is_too_deep = self.within.len() >= MAX_LEVELS || (!own.name.is_empty() && self.within.contains(&id));
        self.within.push(id);
        let kind = match (&own.kind, own.logical) {
            (_, Some(Logical::Decimal { precision, scale })) if precision <= DECIMAL128_MAX_PRECISION.into() => {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            (_, Some(Logical::Decimal { .. } | Logical::BigDecimal | Logical::Uuid)) => DataType::Utf8,
            (_, Some(Logical::Date)) => DataType::Date32,
            (_, Some(Logical::Time(_))) => DataType::Time64(TimeUnit::Microsecond),
            (_, Some(Logical::Timestamp(TimeUnit::Nanosecond))) => timestamp_nanos(),
            (_, Some(Logical::Timestamp(_))) => timestamp(),
            (_, Some(Logical::Duration)) => {
                DataType::Struct(DURATION_PARTS.iter().map(|part| Field::new(*part, DataType::Int64, false)).collect())
            }
            (Kind::Boolean, _) => DataType::Boolean,
            (Kind::Int, _) => DataType::Int32,
            (Kind::Long, _) => DataType::Int64,
            (Kind::Float, _) => DataType::Float32,
            (Kind::Double, _) => DataType::Float64,
            (Kind::Bytes | Kind::Fixed(_), _) => DataType::Binary,
            (Kind::Null | Kind::String | Kind::Enum { .. } | Kind::Union(_), _) => DataType::Utf8,
            _ if is_too_deep => DataType::Utf8,
            (Kind::Array(item), _) => DataType::List(self.field("item", *item)?.into()),
            (Kind::Map(value), _) => map_of(self.field("value", *value)?),
            (Kind::Record(members), _) => {
                DataType::Struct(members.iter().map(|one| self.field(&one.name, one.id)).collect::<Result<_, _>>()?)
            }
        };
        self.within.pop();
        Ok(kind)
    }
}

fn nullable(field: Field) -> Field {
    field.with_nullable(true)
}

fn map_of(value: Field) -> DataType {
    let pair = DataType::Struct(vec![Field::new("key", DataType::Utf8, false), value].into());
    DataType::Map(Field::new("entries", pair, false).into(), false)
}
