//! A table that a source gives.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::database::{self, ColumnInfo, TableName};
use tailrace_core::{Context, Error, Mode, Result, SourcePlan, TableProgress};

use super::choice::key_of;
use super::family::Family;
use super::plan::Cdc;
use super::shape::Shape;
use crate::catalog::Table;
use crate::name;
use crate::selection::Selection;

pub(super) struct Followed {
    /// Its index among the source's outputs.
    pub index: usize,
    /// Its name in positions.
    pub key: String,
    /// Its name in the metrics.
    shown: String,
    pub mode: Mode,
    pub selection: Selection,
    pub family: Family,
    /// The ids under which the log gives its changes.
    pub relations: Vec<u32>,
    /// For each column of the table, whether some step reads it.
    pub is_read: Vec<bool>,
    /// Tables that inherit from it may hold any of its keys, so the log does not tell what a key has after a change.
    pub is_looked_up: bool,
}

/// One output of a source.
pub(super) struct Output<'a> {
    pub index: usize,
    pub name: Option<&'a TableName>,
    pub columns: &'a SchemaRef,
}

impl Followed {
    pub fn new(cdc: &Cdc, cx: &Context, output: &Output<'_>, table: Table, family: Family) -> Result<Arc<Self>> {
        let Output { index, name, columns } = *output;
        let mode = match is_updating(cx) {
            true => cdc.updating_mode(columns).map_err(Error::fatal)?,
            false => Mode::Append,
        };
        let relations = family.published(&table).into_iter().map(|(oid, _)| oid).collect();
        let is_looked_up = table.has_children && matches!(mode, Mode::Upsert { .. }) && cdc.key.is_none();
        let (selection, read) = (Selection::of(table, columns)?, cx.read_columns.get(index).and_then(Option::as_ref));
        let mut is_read = vec![false; selection.table.columns.len()];
        let live = (0..columns.fields().len()).filter(|field| !ColumnInfo::of(columns.field(*field)).is_dropped);
        for (field, column) in live.zip(&selection.columns) {
            is_read[*column] = read.is_none_or(|read| read.contains(&field));
        }
        let shown = name.map_or_else(|| selection.table.name.to_string(), TableName::to_string);
        Ok(Arc::new(Self {
            index,
            key: key_of(name),
            shown,
            mode,
            selection,
            family,
            relations,
            is_read,
            is_looked_up,
        }))
    }

    /// A table that is gone, whose last changes are yet to come.
    pub fn leaving(cdc: &Cdc, cx: &Context, output: &Output<'_>, name: &TableName, shape: &Shape) -> Result<Arc<Self>> {
        let (name, fields) = (name::TableName::exact(Some(&name.schema), &name.table), output.columns.fields());
        let key = database::key(output.columns).unwrap_or_default();
        let key = key.iter().filter_map(|name| Some(fields.find(name)?.0)).collect();
        Self::new(cdc, cx, output, Table::of_fields(name, shape.oid, fields, key), Family::default())
    }

    pub fn table(&self) -> &Table {
        &self.selection.table
    }

    /// Whether a change may be given again after a copy that holds it. The log then ends at the same rows.
    pub fn converges(&self) -> bool {
        matches!(self.mode, Mode::Upsert { .. })
    }

    pub fn report(&self, cx: &Context, change: impl FnOnce(&mut TableProgress)) {
        cx.metrics.table(&self.shown, change);
    }
}

pub(super) fn is_updating(cx: &Context) -> bool {
    cx.metadata.last().is_some_and(|field| field == SourcePlan::WEIGHT)
}
