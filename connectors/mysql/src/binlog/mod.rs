//! The binary log: positions in it, its transactions, and the rows and statements in those.
//!
//! The client library brings the events. Their rows are decoded here, because a log on the default settings says too
//! little of its columns to be read without the table's shape.

mod image;
mod json;
mod position;
mod read_view;
mod scan;
mod statement;
mod stream;
mod tokens;
mod value;

pub(crate) use image::{Change, Decoder};
pub(crate) use position::{Binlog, Position};
pub(crate) use read_view::{Window, begin, begin_quiet};
pub(crate) use scan::scan;
pub(crate) use statement::{Alteration, Effect, Effects};
pub(crate) use stream::{Item, Log};
