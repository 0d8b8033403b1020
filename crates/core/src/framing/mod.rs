//! Finding the records in a stream of bytes.
//!
//! A byte source fills a [`Framer`] and takes chunks of whole records from it. What ends a record is a [`Scanner`]'s
//! business: a line end, a length prefix, or the format's own rule. A [`ByteSource`] has all that done for it,
//! and [`Messages`] are records that arrive whole.

mod byte_source;
mod framer;
mod kind;
mod length_prefixed;
mod lines;
mod mark;
mod messages;
mod multiline;
mod options;
mod reader;
mod scan;
mod scanner;
mod transcoder;

pub use byte_source::{ByteSource, Fill};
pub use framer::Framer;
pub use kind::Framing;
pub use lines::Lines;
pub use mark::Mark;
pub use messages::{MessageOptions, Messages};
pub use multiline::{Multiline, MultilineOptions};
pub use options::ReadOptions;
pub use reader::Reader;
pub use scan::Scan;
pub use scanner::{Charset, Scanner, Scanning};
