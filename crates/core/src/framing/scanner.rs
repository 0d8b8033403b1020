//! What ends a record.

use arrow::datatypes::SchemaRef;

/// What a format knows when it makes a [`Scanner`].
#[non_exhaustive]
pub struct Scanning<'a> {
    /// The source's columns, unless they are being inferred.
    pub schema: Option<&'a SchemaRef>,
}

/// Finds the records of one stream.
pub trait Scanner: Send {}
