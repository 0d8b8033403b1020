//! Kafka Connect's Avro converter: registry messages to and from the schemas and values of Connect's JSON.

mod from_avro;
mod to_avro;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde_json::{Map, Value};
use tailrace_core::format::Encoder;
use tailrace_core::schema::MAX_DEPTH;
use tailrace_core::{BoxFuture, Error, PlanError, Planning, Result};

use super::binary::{Cursor, Flaw};
use super::read::as_underlying_json;
use super::registry::Registry;
use super::schema::{Kind, Schema};
use super::write::{AvroEncoder, Heading, Records};
use crate::registry::{RegistryOptions, Subject, Versions, split_id};

/// The name of Connect's decimal, and its parameter for the number of digits.
pub(crate) const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
pub(crate) const PRECISION: &str = "connect.decimal.precision";

/// Clones share one client of the registry.
#[derive(Clone)]
pub(crate) struct Converter(Arc<Registry>);

/// The schema that some messages were written with.
pub(crate) struct Written(Arc<Schema>);

impl Converter {
    /// There is one if the options name a registry.
    pub fn plan(options: &RegistryOptions, cx: &Planning<'_>) -> Result<Option<Self>, PlanError> {
        Ok(options.plan(cx)?.map(Self))
    }

    pub fn probe(&self) -> BoxFuture<Result<()>> {
        self.0.clone().probe()
    }

    /// A message's schema id and its record, if it begins as a registry's messages do.
    pub fn split(message: &[u8]) -> Option<(u32, &[u8])> {
        split_id(message)
    }

    pub async fn schema(&self, id: u32) -> Result<Written> {
        self.0.schema(id).await.map(Written)
    }

    /// An encoder of `columns`, whose values are already as the Connect schema `connect` has them.
    pub fn encoder(
        &self,
        connect: &Value,
        columns: &SchemaRef,
        subject: String,
        versions: Versions,
    ) -> Result<Box<dyn Encoder>, PlanError> {
        let schema = Schema::parse(to_avro::schema(connect)?.to_string().as_bytes()).map_err(PlanError::new)?;
        let heading = Heading::Registered(self.0.clone(), Subject { name: subject, versions });
        Ok(Box::new(AvroEncoder { records: Records::new(Arc::new(schema), columns)?, heading, is_raw: false }))
    }
}

impl Written {
    /// The same schema, as Connect's JSON converter writes it.
    pub fn connect_schema(&self) -> Result<Value> {
        from_avro::schema(&self.0)
    }

    /// A record's `wanted` fields, as Connect's JSON converter writes them.
    pub fn to_json(&self, record: &[u8], wanted: impl Fn(&str) -> bool) -> Result<String> {
        let (schema, mut cursor, mut fields) = (&*self.0, Cursor::new(record), Map::new());
        let root = match &schema[schema.root].kind {
            Kind::Union(branches) => *cursor.choice(branches, Flaw::Branch).map_err(Error::invalid)?,
            _ => schema.root,
        };
        let Kind::Record(members) = &schema[root].kind else {
            return Err(Error::invalid(format_args!("the message is {}, not a record", schema[root].describe())));
        };
        for member in members {
            let failed = |flaw| Error::invalid(format_args!("the field `{}`: {flaw}", member.name));
            if wanted(&member.name) {
                let value = as_underlying_json(schema, member.id, &mut cursor).map_err(failed)?;
                fields.insert(member.name.clone(), value);
            } else {
                schema.skip(&schema.extent(member.id), &mut cursor, MAX_DEPTH).map_err(failed)?;
            }
        }
        match cursor.rest.len() {
            0 => serde_json::to_string(&fields).map_err(Error::invalid),
            left => Err(Error::invalid(format_args!("{left} bytes are left after the record: it has another schema"))),
        }
    }
}
