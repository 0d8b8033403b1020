//! Single values as text, for every text format: reading them into columns, guessing their type, and writing them.

mod calendar;
mod column;
mod explain;
mod fits;
mod flaw;
mod follower;
mod guess;
mod integers;
mod notation;
mod nulls;
mod number;
mod number_reader;
mod pattern;
mod sampled;
mod spelling;
mod strings;
mod text_writer;
mod time;
mod typed;

pub(crate) use column::Column;
pub(crate) use flaw::excerpt;
pub(crate) use follower::{Follow, Follower, is_fixed, takes_new_columns};
pub(crate) use guess::{Guess, grown_schema, inferred_schema};
pub(crate) use integers::{has_long_integers, is_long, marking_former_integers, with_long_integers};
pub(crate) use notation::{Notation, NumberOptions};
pub(crate) use nulls::Nulls;
pub(crate) use number_reader::Token;
pub(crate) use spelling::Spelling;
pub use spelling::TimeOptions;
pub(crate) use text_writer::{Shape, TextWriter};
