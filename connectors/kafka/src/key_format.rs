//! How columns are spelled as a message's key, which the sink and the source must agree on.

use std::sync::Arc;

use tailrace_core::format::{Format, FormatOption};
use tailrace_core::{PlanError, Planning};

/// The format of a key that is not one column's plain text.
pub(crate) fn plan(cx: &mut Planning<'_>, option: Option<&FormatOption>) -> Result<Arc<dyn Format>, PlanError> {
    cx.format(option, Some("json")).map_err(blame)
}

/// Moves a format's error from the option `format` to `key_format`.
pub(crate) fn blame(mut error: PlanError) -> PlanError {
    error.path.iter_mut().take(1).for_each(|option| "key_format".clone_into(option));
    error
}

/// The refusal of `key_format` with no key.
pub(crate) fn without_key() -> PlanError {
    PlanError::new("`key_format` needs a `key`").at_key("key_format")
}
