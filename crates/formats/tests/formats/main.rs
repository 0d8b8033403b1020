//! The formats, driven through the public traits.
mod json;
mod csv;
mod framing;
mod lines;
mod parquet_writing;
mod stream;
mod values;
