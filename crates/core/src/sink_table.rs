//! One of the tables that a sink writes.

use arrow::datatypes::SchemaRef;

use crate::database::TableName;
use crate::format::Writer;
use crate::opaque::Opaque;
use crate::{Input, SinkPlan, Takes};

/// What a sink does with one of its [tables](crate::Planning::tables). Its methods are those of [`SinkPlan`].
#[derive(Clone)]
#[non_exhaustive]
pub struct SinkTable {
    /// The source's name for it, unless the input is an ordinary stream.
    pub name: Option<TableName>,
    /// Its columns.
    pub columns: SchemaRef,
    /// What encodes its rows.
    pub writer: Option<Writer>,
    /// The columns by which a row replaces another.
    pub key: Option<Vec<usize>>,
    /// What it does with an updating input.
    pub takes: Takes,
}

impl SinkTable {
    /// A table that is appended to, until the methods below say otherwise.
    pub fn new(input: &Input) -> Self {
        Self { name: input.table.clone(), ..Self::of_columns(input.schema.clone()) }
    }

    /// The same, for a stream with these columns.
    pub fn of_columns(columns: SchemaRef) -> Self {
        Self { name: None, columns, writer: None, key: None, takes: Takes::Appends }
    }

    /// See [`SinkPlan::encoded`].
    pub fn encoded(self, writer: Writer) -> Self {
        Self { writer: Some(writer), ..self }
    }

    /// See [`SinkPlan::key`].
    pub fn key(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { key: Some(columns.into_iter().collect()), ..self }
    }

    /// See [`SinkPlan::applies_changes`].
    pub fn applies_changes(self, key: impl IntoIterator<Item = usize>) -> Self {
        Self { takes: Takes::ChangesByKey, ..self.key(key) }
    }

    /// It keeps a copy of a database's table that has no key. Each row is added, and each in a batch of
    /// [deletes](crate::Batch::deletes) takes away one equal row. Only an input that is such a [table](Input::table) may
    /// be taken this way.
    pub fn applies_rows(self) -> Self {
        Self { takes: Takes::ChangesByRow, ..self }
    }
}

impl SinkPlan {
    /// It writes these tables, one for each of [`Planning::tables`](crate::Planning::tables) and in that order. Each
    /// batch [says](crate::Batch::table) which it is for. `target` is as in [`applies_changes`](Self::applies_changes),
    /// with any `{table}` left in it.
    pub fn tables(mut self, target: impl Into<String>, tables: Vec<SinkTable>) -> Self {
        let plan = self.inner_mut();
        plan.single |= tables.iter().any(|table| table.key.is_some() || table.takes != Takes::Appends);
        plan.target = tables.iter().any(|table| table.takes != Takes::Appends).then(|| target.into());
        match &tables[..] {
            [only] if only.name.is_none() => {
                (plan.writer, plan.key, plan.takes) = (only.writer.clone(), only.key.clone(), only.takes);
            }
            _ => plan.tables = tables.into(),
        }
        self
    }
}
