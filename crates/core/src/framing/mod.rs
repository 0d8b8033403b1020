//! Finding the records in a stream of bytes.
//!
//! A byte source fills a [`Framer`] and takes chunks of whole records from it. What ends a record is a [`Scanner`]'s
//! business: a line end, a length prefix, or the format's own rule.

mod framer;
mod reader;
mod scanner;

pub use framer::{Framer, Mark};
pub use reader::{Framing, ReadOptions, Reader};
pub use scanner::{Scanner, Scanning};
