//! Names and text, as users write them and as they go into a statement.

use tailrace_core::PlanError;
use tailrace_core::database::TableName;

const LONGEST_NAME: usize = 64;

/// A name, for a statement.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A table's full name, for a statement.
pub(crate) fn qualified(name: &TableName) -> String {
    format!("{}.{}", quoted(&name.schema), quoted(&name.table))
}

/// Appends text as a constant. Every session sets its `sql_mode`, so a backslash escapes.
pub(crate) fn push_text(statement: &mut String, mut text: &str) {
    statement.push('\'');
    while let Some(at) = text.bytes().position(|byte| matches!(byte, b'\'' | b'\\' | 0)) {
        statement.push_str(&text[..at]);
        statement.push_str(match text.as_bytes()[at] {
            b'\'' => "''",
            b'\\' => "\\\\",
            _ => "\\0",
        });
        text = &text[at + 1..];
    }
    statement.push_str(text);
    statement.push('\'');
}

/// Text as a constant.
pub(crate) fn constant(text: &str) -> String {
    let mut constant = String::new();
    push_text(&mut constant, text);
    constant
}

/// The items with commas between them.
pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// Whether two names are those of one column, in which case never counts.
pub(crate) fn same_column(one: &str, other: &str) -> bool {
    one == other || one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// Reads `NAME` or `DATABASE.NAME`, in which a part that has a dot is in backticks. `database` is the default.
pub(crate) fn parse(written: &str, database: Option<&str>) -> Result<TableName, PlanError> {
    let wrong =
        || PlanError::new(format_args!("`{written}` is not a table's name")).hint("write `NAME` or `DATABASE.NAME`");
    let (mut schema, mut table, mut is_quoted) = (None, String::new(), false);
    let mut letters = written.trim().chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '`' if is_quoted && letters.next_if_eq(&'`').is_some() => table.push('`'),
            '`' => is_quoted = !is_quoted,
            '.' if !is_quoted && schema.is_some() => return Err(wrong()),
            '.' if !is_quoted => schema = Some(std::mem::take(&mut table)),
            _ => table.push(letter),
        }
    }
    match schema.or(database.map(str::to_owned)) {
        _ if is_quoted || table.is_empty() => Err(wrong()),
        Some(schema) if schema.is_empty() => Err(wrong()),
        Some(schema) => Ok(TableName { schema, table }),
        None => Err(PlanError::new(format_args!("neither `{written}` nor the URL names a database"))
            .hint("write `DATABASE.NAME`, or end the URL with `/DATABASE`")),
    }
}

/// Fails for a name that the server would refuse.
pub(crate) fn check(name: &str) -> Result<(), PlanError> {
    let is_odd = |letter: char| letter == '\0' || letter > '\u{ffff}';
    if name.is_empty() || name.chars().count() > LONGEST_NAME || name.ends_with(' ') || name.contains(is_odd) {
        let error = PlanError::new(format_args!("`{}` cannot be a name in MySQL", name.escape_debug()));
        let hint = format!("a name has 1 to {LONGEST_NAME} characters, with no NUL, no emoji and no space at its end");
        return Err(error.hint(hint));
    }
    Ok(())
}
