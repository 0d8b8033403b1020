//! What `text` and `bytes` share: a record is the value of a single column.

use arrow::datatypes::{Field, Schema};
use tailrace_core::framing::Framing;
use tailrace_core::schema::describe;
use tailrace_core::{Error, PlanError, Result};

pub(crate) fn only_column<'a>(schema: &'a Schema, format: &str) -> Result<&'a Field, PlanError> {
    match &schema.fields()[..] {
        [field] => Ok(field),
        _ => Err(PlanError::new(format_args!(
            "the `{format}` format has one column, not `{}`",
            describe(schema.fields())
        ))
        .hint("keep only one, or use a format such as `json`")),
    }
}

pub(crate) fn null_record(column: &str) -> Error {
    Error::invalid(format_args!("the column `{column}` is null, which this format cannot write: use `coalesce`"))
}

/// Refuses a value that its reader would not get back as one record.
#[inline]
pub(crate) fn check_framable(value: &[u8], framing: Option<Framing>, column: &str) -> Result<()> {
    if framing == Some(Framing::Lines) && memchr::memchr(b'\n', value).is_some() {
        return Err(Error::invalid(format_args!(
            "the column `{column}` has a line break, which would make two records of it: replace that, or write `json`"
        )));
    }
    Ok(())
}
