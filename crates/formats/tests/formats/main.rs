//! The formats, driven through the public traits.
mod avro;
mod csv;
mod framing;
mod json;
mod lines;
mod parquet_writing;
mod stream;
mod values;
