//! Records to rows.
//!
//! Each writer's schema is resolved against the columns once, into a tree of steps. A record is then read in one pass,
//! straight into the columns, and what no column wants is passed over.

mod decoder;
mod resolve;
mod scalar;
mod spell;
mod step;

pub(super) use decoder::AvroDecoder;
pub(super) use spell::as_underlying_json;
