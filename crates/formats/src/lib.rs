//! The built-in formats: bytes to batches and back.

mod avro;
mod bytes;
mod charset;
mod conform;
mod csv;
mod debezium;
mod flat_rows;
mod json;
mod node;
mod regex;
mod text;
mod values;
mod waiting;
mod warned;
mod whole_record;
mod widening;

pub mod parquet;

use tailrace_core::Registry;

use avro::options::Avro;
use parquet::options::Parquet;

/// Adds the built-in formats.
pub fn register(registry: Registry) -> Registry {
    registry
        .with::<Avro>()
        .with::<bytes::Bytes>()
        .with::<csv::Csv>()
        .with::<debezium::Debezium>()
        .with::<json::Json>()
        .with::<Parquet>()
        .with::<regex::Regex>()
        .with::<text::Text>()
}
