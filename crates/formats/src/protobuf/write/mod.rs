//! Rows to messages.
//!
//! The columns are converted to the fields' types a batch at a time, as for any fixed target. What is left for each row
//! is to copy its values.

mod encoder;
mod fields;
mod target;
mod values;

pub(super) use encoder::ProtobufEncoder;

use super::wire::Flaw;

/// Appends something of one row of an array.
type Put<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), Flaw> + 'a>;
