//! Names, as users write them and as they go into a statement.

use std::fmt;

pub(super) use postgres_protocol::escape::escape_identifier as quoted;
use postgres_protocol::escape::escape_literal;
use tailrace_core::{PlanError, database};

/// The server cuts a longer name in silence.
pub(super) const LONGEST_BYTES: usize = 63;

/// A table's name. It is shown as it was written.
#[derive(Clone, Debug)]
pub(super) struct TableName {
    written: String,
    schema: Option<String>,
    table: String,
}

impl TableName {
    /// Reads `NAME` or `SCHEMA.NAME`. As in SQL, what is not in double quotes is in lower case.
    pub fn parse(written: &str) -> Result<Self, PlanError> {
        let (mut schema, mut table, mut is_quoted) = (None, String::new(), false);
        let wrong =
            || PlanError::new(format_args!("`{written}` is not a table's name")).hint("write `NAME` or `SCHEMA.NAME`");
        let mut letters = written.trim().chars().peekable();
        while let Some(letter) = letters.next() {
            match letter {
                '"' if is_quoted && letters.next_if_eq(&'"').is_some() => table.push('"'),
                '"' => is_quoted = !is_quoted,
                _ if is_quoted => table.push(letter),
                '.' if schema.is_some() => return Err(wrong()),
                '.' => schema = Some(std::mem::take(&mut table)),
                _ => table.push(letter.to_ascii_lowercase()),
            }
        }
        if is_quoted {
            return Err(wrong());
        }
        schema.iter().chain([&table]).try_for_each(|name| check(name))?;
        Ok(Self { written: written.to_owned(), schema, table })
    }

    /// The table with exactly these names.
    pub fn exact(schema: Option<&str>, table: &str) -> Self {
        let is_plain = |letter: char| letter == '_' || letter.is_alphanumeric() && !letter.is_ascii_uppercase();
        let shown = |name: &str| if name.chars().all(is_plain) { name.to_owned() } else { quoted(name) };
        let written = Vec::from_iter(schema.into_iter().chain([table]).map(shown)).join(".");
        Self { written, schema: schema.map(str::to_owned), table: table.to_owned() }
    }

    /// The table of this name in the same schema.
    pub fn beside(&self, table: &str) -> Self {
        Self::exact(self.schema(), table)
    }

    /// Whether it holds `{table}` or `{schema}`.
    pub fn is_template(&self) -> bool {
        self.schema.iter().chain([&self.table]).any(|name| database::TableName::is_template(name))
    }

    /// The name for a source's table. It is already parsed, so that table's capitals, dots and quotes stay text.
    pub fn fill(&self, source: &database::TableName) -> Result<Self, PlanError> {
        let (schema, table) = (self.schema().map(|schema| source.fill(schema)), source.fill(&self.table));
        schema.iter().chain([&table]).try_for_each(|name| check(name))?;
        Ok(Self::exact(schema.as_deref(), &table))
    }

    pub fn schema(&self) -> Option<&str> {
        self.schema.as_deref()
    }

    /// Its name without the schema.
    pub fn table(&self) -> &str {
        &self.table
    }

    pub fn sql(&self) -> String {
        match &self.schema {
            Some(schema) => format!("{}.{}", quoted(schema), quoted(&self.table)),
            None => quoted(&self.table),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

pub(super) fn check(name: &str) -> Result<(), PlanError> {
    if name.is_empty() || name.len() > LONGEST_BYTES || name.contains('\0') {
        let error = PlanError::new(format_args!("`{}` cannot be a name in PostgreSQL", name.escape_debug()));
        return Err(error.hint(format_args!("a name has 1 to {LONGEST_BYTES} bytes, and no NUL")));
    }
    Ok(())
}

/// The items with commas between them.
pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A row of constants, each of which takes the type of what it is compared with.
pub(super) fn row(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("({})", list(values.into_iter().map(|value| escape_literal(value.as_ref()))))
}
