//! The binary, as its users run it.

#[cfg(feature = "sql")]
mod avro;
#[cfg(all(feature = "kafka", feature = "sql"))]
mod cluster;
mod column_types;
mod commands;
#[cfg(feature = "sql")]
mod debezium;
#[cfg(all(feature = "elasticsearch", feature = "sql"))]
mod elasticsearch;
#[cfg(feature = "sql")]
mod endings;
#[cfg(feature = "sql")]
mod evolution;
#[cfg(feature = "sql")]
mod exec;
#[cfg(feature = "sql")]
mod follow;
#[cfg(all(feature = "hive", feature = "sql"))]
mod hive;
#[cfg(all(feature = "http", feature = "sql"))]
mod http;
#[cfg(all(feature = "iceberg", feature = "sql"))]
mod iceberg;
#[cfg(feature = "sql")]
mod joins;
#[cfg(all(feature = "kafka", feature = "sql"))]
mod kafka;
#[cfg(feature = "sql")]
mod logs;
#[cfg(feature = "onnx")]
mod models;
#[cfg(all(feature = "mqtt", feature = "sql"))]
mod mqtt;
#[cfg(all(feature = "mysql", feature = "sql"))]
mod mysql;
#[cfg(feature = "sql")]
mod net;
#[cfg(feature = "sql")]
mod operating;
mod operators;
mod pipeline_file;
#[cfg(all(feature = "postgres", feature = "sql"))]
mod postgres;
mod project;
#[cfg(all(feature = "protobuf", feature = "sql"))]
mod protobuf;
#[cfg(all(feature = "pulsar", feature = "sql"))]
mod pulsar;
#[cfg(feature = "python")]
mod python;
#[cfg(feature = "sql")]
mod queries;
#[cfg(feature = "sql")]
mod releases;
#[cfg(feature = "sql")]
mod repairs;
mod result_file;
#[cfg(feature = "sql")]
mod running;
mod rust;
#[cfg(all(feature = "s3", feature = "sql"))]
mod s3;
#[cfg(all(feature = "serial", feature = "sql"))]
mod serial;
#[cfg(feature = "sql")]
mod state;
#[cfg(feature = "sql")]
mod tooling;
#[cfg(feature = "sql")]
mod updates;
#[cfg(all(feature = "voltdb", feature = "sql"))]
mod voltdb;
#[cfg(all(feature = "watch", feature = "sql"))]
mod watch;
#[cfg(feature = "sql")]
mod windows;
