//! Single values as text, for every text format: reading them into columns, guessing their type, and writing them.

mod column;
mod flaw;
mod guess;
mod nulls;
mod number;
mod spelling;
mod text_writer;
mod time;
mod typed;

pub(crate) use column::Column;
pub(crate) use flaw::excerpt;
pub(crate) use guess::Guess;
pub(crate) use nulls::Nulls;
pub(crate) use spelling::Spelling;
pub use spelling::TimeOptions;
pub(crate) use text_writer::{Shape, TextWriter};
