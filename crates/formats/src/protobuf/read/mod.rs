//! Messages to columns.
//!
//! Each of a writer's messages is planned once, as a step for each column that is read. No other field is decoded.

mod decoder;
mod json;
mod leaf;
mod plan;
mod step;
mod value;

pub(super) use decoder::{ProtobufDecoder, infer};
