//! Avro container files, and the fields of their records.

use std::collections::HashMap;
use std::sync::Once;

use apache_avro::types::Value;
use apache_avro::validator::{RecordFieldNameValidator, set_record_field_name_validator};
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{AvroResult, Codec, Reader, Schema, Writer};
use bytes::Bytes;
use tailrace_core::{Error, Result};

const MAGIC: &[u8] = b"Obj\x01";

/// Java's writer keeps letters such as `ö` in the name of a partition field, which Avro does not allow.
struct AnyName;

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _name: &str) -> AvroResult<()> {
        Ok(())
    }
}

fn allow_any_name() {
    static ALLOWED: Once = Once::new();
    ALLOWED.call_once(|| drop(set_record_field_name_validator(Box::new(AnyName))));
}

pub fn damaged(why: impl std::fmt::Display) -> Error {
    Error::fatal(format_args!("it is damaged: {why}"))
}

pub fn open(bytes: &[u8]) -> Result<Reader<'static, &[u8]>> {
    allow_any_name();
    Reader::new(bytes).map_err(damaged)
}

/// The header is written here, since the library would leave `logicalType: map` out of the schema.
pub fn container(
    schema: &serde_json::Value,
    properties: Vec<(&str, String)>,
    records: impl IntoIterator<Item = Value>,
) -> Result<Bytes> {
    allow_any_name();
    let write = || -> AvroResult<Vec<u8>> {
        let own = [("avro.schema", schema.to_string()), ("avro.codec", "deflate".to_owned())];
        let header = properties.into_iter().chain(own).map(|(key, text)| (key.to_owned(), Value::Bytes(text.into())));
        let (mut file, marker) = (MAGIC.to_vec(), uuid::Uuid::new_v4().into_bytes());
        let header_schema = Schema::map(Schema::Bytes).build();
        let header_writer = GenericDatumWriter::builder(&header_schema).build()?;
        header_writer.write_value(&mut file, Value::Map(HashMap::from_iter(header)))?;
        file.extend(marker);
        let schema = Schema::parse(schema.clone())?;
        let mut writer = Writer::append_to_with_codec(&schema, file, Codec::Deflate(Default::default()), marker)?;
        for record in records {
            writer.unvalidated_append_value(record)?;
        }
        writer.into_inner()
    };
    write().map(Bytes::from).map_err(|error| Error::fatal(format_args!("cannot encode a manifest: {error}")))
}

pub fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// A value of a union of `null` and one other type.
pub fn optional(value: Option<impl Into<Value>>) -> Value {
    match value {
        Some(value) => Value::Union(1, Box::new(value.into())),
        None => Value::Union(0, Box::new(Value::Null)),
    }
}

/// A value without its union, unless it is null.
pub fn present(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Union(_, value) => present(*value),
        value => Some(value),
    }
}

/// The fields of a record. Each can be taken once.
pub struct Record(pub Vec<(String, Value)>);

impl Record {
    pub fn of(value: AvroResult<Value>) -> Result<Self> {
        Self::from_avro(value.map_err(damaged)?).ok_or_else(|| damaged("it holds no records"))
    }

    /// `None` if the field is null or missing.
    pub fn optional<T: FromAvro>(&mut self, name: &str) -> Result<Option<T>> {
        let field = self.0.iter_mut().find(|(own, _)| own == name);
        let value = field.and_then(|(_, value)| present(std::mem::replace(value, Value::Null)));
        value.map(|it| T::from_avro(it).ok_or_else(|| damaged(format_args!("a `{name}` is not valid")))).transpose()
    }

    pub fn required<T: FromAvro>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| damaged(format_args!("a `{name}` is missing")))
    }

    pub fn or_default<T: FromAvro + Default>(&mut self, name: &str) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or_default())
    }
}

pub trait FromAvro: Sized {
    fn from_avro(value: Value) -> Option<Self>;
}

macro_rules! from_avro {
    ($kind:ty, $($pattern:pat => $result:expr),+) => {
        impl FromAvro for $kind {
            fn from_avro(value: Value) -> Option<Self> {
                match value {
                    $($pattern => $result,)+
                    _ => None,
                }
            }
        }
    };
}

from_avro!(bool, Value::Boolean(value) => Some(value));
from_avro!(i32, Value::Int(value) => Some(value), Value::Long(value) => value.try_into().ok());
from_avro!(i64, Value::Int(value) => Some(value.into()), Value::Long(value) => Some(value));
from_avro!(String, Value::String(text) => Some(text));
from_avro!(Vec<u8>, Value::Bytes(bytes) => Some(bytes));
from_avro!(Record, Value::Record(fields) => Some(Record(fields)));

impl<T: FromAvro> FromAvro for Vec<T> {
    fn from_avro(value: Value) -> Option<Self> {
        let Value::Array(items) = value else { return None };
        items.into_iter().map(|item| T::from_avro(present(item)?)).collect()
    }
}

/// An entry of a map whose keys are field ids.
impl<T: FromAvro> FromAvro for (i32, T) {
    fn from_avro(value: Value) -> Option<Self> {
        let mut pair = Record::from_avro(value)?;
        Some((pair.required("key").ok()?, pair.required("value").ok()?))
    }
}
