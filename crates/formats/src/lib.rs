//! The built-in formats: bytes to batches and back.

mod arrow_stream;
mod avro;
mod bytes;
mod charset;
mod conform;
mod container;
mod csv;
mod debezium;
mod flat_rows;
mod json;
mod json_schema;
mod logfmt;
mod node;
#[cfg(feature = "protobuf")]
mod protobuf;
mod regex;
mod registry;
mod rewritten;
mod text;
mod values;
mod waiting;
mod warned;
mod whole_record;
mod whole_stream;
mod widening;

pub mod parquet;

use tailrace_core::Registry;

use avro::options::Avro;
use parquet::options::Parquet;

/// Adds the built-in formats.
pub fn register(registry: Registry) -> Registry {
    #[cfg(feature = "protobuf")]
    let registry = registry.with::<protobuf::Protobuf>();
    #[cfg(not(feature = "protobuf"))]
    let registry = registry.without(tailrace_core::Kind::Format, "protobuf", "protobuf");
    registry
        .with::<arrow_stream::ArrowStream>()
        .with::<Avro>()
        .with::<bytes::Bytes>()
        .with::<container::Container>()
        .with::<csv::Csv>()
        .with::<debezium::Debezium>()
        .with::<json::Json>()
        .with::<logfmt::Logfmt>()
        .with::<Parquet>()
        .with::<regex::Regex>()
        .with::<text::Text>()
}
