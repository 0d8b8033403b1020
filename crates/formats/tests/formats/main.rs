//! The formats, driven through the public traits.
mod avro;
mod csv;
mod csv_dialects;
mod csv_heads;
mod debezium;
mod following;
mod framing;
mod inference;
mod json;
mod json_values;
mod lines;
mod logs;
mod parquet_reading;
mod parquet_writing;
mod stream;
mod values;
