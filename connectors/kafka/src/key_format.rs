//! How columns are spelled as a message's key, which the sink and the source must agree on.

use std::sync::Arc;

use serde_json::Value;
use tailrace_core::format::{Format, FormatOption};
use tailrace_core::{PlanError, Planning};

/// The format of a key of so many columns, or `None` for one column's plain text. `topic` is the one that is written.
pub(crate) fn plan(
    cx: &mut Planning<'_>,
    mut option: Option<FormatOption>,
    columns: usize,
    topic: Option<&str>,
) -> Result<Option<Arc<dyn Format>>, PlanError> {
    if option.is_none() && columns == 1 {
        return Ok(None);
    }
    if let (Some(FormatOption::Options(options)), Some(topic)) = (&mut option, topic)
        && options.contains_key("registry")
    {
        options.entry("subject").or_insert(Value::from(format!("{topic}-key")));
    }
    cx.format(option.as_ref(), Some("json")).map(Some).map_err(blame)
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
