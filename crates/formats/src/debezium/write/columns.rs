//! Columns as Connect's types: the schema of each, and its values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray, MapArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, TimeUnit};
use serde_json::{Value, json};
use tailrace_core::convert::{canonical_type, pair_of};
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::schema::type_name;
use tailrace_core::{PlanError, Result};

use crate::avro::connect::{DECIMAL, PRECISION};
use crate::debezium::options::Decimals;

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub decimals: Decimals,
    /// Without a schema, a timestamp is always text, since a number would not tell its unit.
    pub has_schema: bool,
    /// A key's bytes hold its schema, and must stay the same when an `int` becomes a `bigint`.
    pub is_key: bool,
}

impl Style {
    /// Every field is optional, since a delete holds only its key and a new column is null in earlier rows.
    pub fn row_schema<'a>(self, columns: impl Iterator<Item = &'a Field>, name: &str) -> Result<Value, PlanError> {
        let field = |column: &Field| {
            let (meaning, own) = (ColumnInfo::of(column).meaning, column.name());
            let nested = format!("{name}.{}_record", own.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            let mut schema = self.schema(&canonical_type(column.data_type()), meaning.as_ref(), own, &nested)?;
            schema["field"] = own.as_str().into();
            Ok(schema)
        };
        let fields = columns.map(field).collect::<Result<Value, PlanError>>()?;
        Ok(json!({"type": "struct", "fields": fields, "optional": false, "name": name}))
    }

    /// `name` is for the struct in it, if there is one.
    fn schema(self, kind: &DataType, meaning: Option<&Meaning>, column: &str, name: &str) -> Result<Value, PlanError> {
        let plain = |word: &str| json!({"type": word});
        let named = |word: &str, name: &str| json!({"type": word, "name": name, "version": 1});
        let mut schema = match (kind, meaning) {
            (DataType::Boolean, _) => plain("boolean"),
            (DataType::Int32, _) if !self.is_key => plain("int32"),
            (DataType::Int32 | DataType::Int64, _) => plain("int64"),
            (DataType::Float32, _) => plain("float"),
            (DataType::Float64, _) => plain("double"),
            (DataType::Binary, _) => plain("bytes"),
            (DataType::Decimal128(precision, scale), _) => match self.decimals {
                Decimals::Precise => {
                    let mut schema = named("bytes", DECIMAL);
                    let precision = if self.is_key { 38 } else { *precision };
                    schema["parameters"] = json!({"scale": scale.to_string(), PRECISION: precision.to_string()});
                    schema
                }
                Decimals::String => plain("string"),
                Decimals::Double => plain("double"),
            },
            (DataType::Date32, _) => named("int32", "io.debezium.time.Date"),
            (DataType::Timestamp(unit, _), _) => match (self.is_local(meaning), unit) {
                (true, TimeUnit::Nanosecond) => named("int64", "io.debezium.time.NanoTimestamp"),
                (true, _) => named("int64", "io.debezium.time.MicroTimestamp"),
                (false, _) => named("string", "io.debezium.time.ZonedTimestamp"),
            },
            (DataType::LargeUtf8, _) | (DataType::Utf8, Some(Meaning::Json)) => {
                named("string", "io.debezium.data.Json")
            }
            (DataType::Utf8, Some(Meaning::Uuid)) => named("string", "io.debezium.data.Uuid"),
            (DataType::List(item), _) => {
                json!({"type": "array", "items": self.schema(item.data_type(), meaning, column, name)?})
            }
            (DataType::Struct(fields), _) => self.row_schema(fields.iter().map(|field| &**field), name)?,
            _ if let Some((key, value)) = pair_of(kind) => {
                if *key.data_type() != DataType::Utf8 {
                    let message = format!("`{column}` is a {}, and an event's maps have text keys", type_name(kind));
                    return Err(PlanError::new(message).hint("cast it in a query"));
                }
                let values = self.schema(value.data_type(), None, column, name)?;
                json!({"type": "map", "keys": {"type": "string", "optional": false}, "values": values})
            }
            _ => plain("string"),
        };
        schema["optional"] = true.into();
        Ok(schema)
    }

    fn is_local(self, meaning: Option<&Meaning>) -> bool {
        self.has_schema && meaning == Some(&Meaning::LocalTimestamp)
    }

    /// A column's values as its schema has them. The encoders make text of a timestamp.
    pub fn values(self, column: &Field, array: &ArrayRef) -> Result<ArrayRef> {
        self.convert(&cast(array, &canonical_type(array.data_type()))?, ColumnInfo::of(column).meaning.as_ref())
    }

    fn convert(self, array: &ArrayRef, meaning: Option<&Meaning>) -> Result<ArrayRef> {
        let holding = |field: &FieldRef, array: &dyn Array| {
            Arc::new(Field::clone(field).with_data_type(array.data_type().clone()))
        };
        Ok(match array.data_type() {
            DataType::Decimal128(..) => match self.decimals {
                Decimals::Precise => Arc::new(BinaryArray::from_iter(
                    array.as_primitive::<Decimal128Type>().iter().map(|it| it.map(bytes)),
                )),
                Decimals::String => cast(array, &DataType::Utf8)?,
                Decimals::Double => cast(array, &DataType::Float64)?,
            },
            DataType::Date32 => cast(array, &DataType::Int32)?,
            DataType::Timestamp(..) if self.is_local(meaning) => cast(array, &DataType::Int64)?,
            DataType::LargeUtf8 => cast(array, &DataType::Utf8)?,
            DataType::List(_) => {
                let (item, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
                let items = self.convert(&items, meaning)?;
                Arc::new(ListArray::try_new(holding(&item, &items), offsets, items, nulls)?)
            }
            DataType::Struct(fields) => {
                let children = array.as_struct().columns().iter().map(|child| self.convert(child, None));
                let children = children.collect::<Result<Vec<_>>>()?;
                let fields = fields.iter().zip(&children).map(|(field, child)| holding(field, child)).collect();
                Arc::new(StructArray::try_new_with_length(fields, children, array.nulls().cloned(), array.len())?)
            }
            DataType::Map(..) => {
                let (entry, offsets, entries, nulls, is_sorted) = array.as_map().clone().into_parts();
                let entries = self.convert(&(Arc::new(entries) as ArrayRef), None)?;
                let entry = holding(&entry, &entries);
                Arc::new(MapArray::try_new(entry, offsets, entries.as_struct().clone(), nulls, is_sorted)?)
            }
            _ => array.clone(),
        })
    }
}

/// A decimal's digits in big-endian two's complement, in the fewest bytes that keep the sign.
fn bytes(digits: i128) -> Vec<u8> {
    let sign_bits = if digits < 0 { digits.leading_ones() } else { digits.leading_zeros() };
    digits.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}
