//! What some statements did to one table: which column became which, and whether its rows are as they were.

use std::collections::BTreeSet;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, SchemaRef};
use tailrace_core::database::{ColumnInfo, TableName};

use super::cascades::cascading;
use super::state::TableState;
use crate::binlog::{Alteration, Effect, Effects, Position};
use crate::name::same_column;
use crate::shape::{Column, Fill, Shape};
use crate::source::plan::{assign_ids, planned_key};
use crate::sql_type::Kind;

pub(super) struct Migration<'a>(Vec<(Position, &'a Effect)>);

impl<'a> Migration<'a> {
    pub fn new(table: &'a TableName, statements: &'a [(Position, Effects)]) -> Self {
        Self(statements.iter().flat_map(|(at, effects)| effects.on(table).map(|effect| (*at, effect))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn alterations(&self) -> impl Iterator<Item = (Position, &'a Alteration)> {
        self.0.iter().filter_map(|(at, effect)| if let Effect::Altered(it) = effect { Some((*at, it)) } else { None })
    }

    /// Where the first and the last statement that changes columns are.
    pub fn span(&self) -> Option<(Position, Position)> {
        Some((self.alterations().next()?.0, self.alterations().last()?.0))
    }

    /// Gives the columns of `new` the ids that they had in `old`, and finds the old key among them.
    pub fn carry_ids(&self, old: &Shape, new: &mut Shape, planned: Option<&SchemaRef>) -> Option<Vec<usize>> {
        let mut known = Vec::from_iter(old.columns.iter().map(|column| (column.name.clone(), column.id)));
        let fields = planned.iter().flat_map(|planned| planned.fields());
        let taken = fields.filter_map(|field| ColumnInfo::of(field).id).chain(known.iter().map(|(_, id)| *id));
        let taken = BTreeSet::from_iter(taken);
        for (_, alteration) in self.alterations() {
            known.retain(|(name, _)| !alteration.dropped.iter().any(|dropped| same_column(dropped, name)));
            for (name, _) in &mut known {
                if let Some((_, renamed)) = alteration.renamed.iter().find(|(from, _)| same_column(from, name)) {
                    name.clone_from(renamed);
                }
            }
        }
        assign_ids(new, &known, taken);
        planned_key(new, &old.schema(false))
    }

    /// Why the rows that were given may differ from those that the table has in the shape `new`, if they may. A
    /// log, unlike an updating stream, has no earlier rows to fill a new column of.
    pub fn why_rows_differ(
        &self,
        table: &TableState,
        new: &Shape,
        planned: Option<&SchemaRef>,
        is_updating: bool,
        watches_cascades: bool,
    ) -> Option<&'static str> {
        let old = table.newest_shape();
        let is_alike = |(old, new): (&Column, &Column)| (old.id, &old.declared) == (new.id, &new.declared);
        let is_alike = old.columns.len() == new.columns.len() && old.columns.iter().zip(&new.columns).all(is_alike);
        let was_used = |name: &str| {
            old.find(name).is_some()
                || planned.is_some_and(|it| it.fields().iter().any(|it| same_column(it.name(), name)))
        };
        let is_kept = |column: &Column| match old.columns.iter().find(|old| old.id == column.id) {
            Some(old) => keeps_values(old, column) && (same_column(&old.name, &column.name) || !was_used(&column.name)),
            None => !is_updating || column.is_nullable && !column.is_generated() && !was_used(&column.name),
        };
        let ids = |shape: &Shape, columns: &[usize]| Vec::from_iter(columns.iter().map(|at| shape.columns[*at].id));
        let foreign_keys = |shape: &Shape| {
            let keys = cascading(shape).map(|(_, key)| (ids(shape, &key.columns), key.clone()));
            Vec::from_iter(keys.map(|(ids, key)| (ids, key.parent, key.parent_columns, key.on_delete, key.on_update)))
        };
        Some(match self.span() {
            _ if self.0.iter().any(|(_, effect)| matches!(effect, Effect::Rewritten)) => {
                "it was replaced, or was written by a statement whose rows the binlog lacks"
            }
            _ if self.alterations().any(|(_, alteration)| alteration.moves_rows || alteration.fills && is_updating)
                || self.alterations().filter(|(_, alteration)| alteration.redefines).count() > 1
                || !new.columns.iter().all(is_kept) =>
            {
                "an `alter table` may have changed its rows"
            }
            _ if table.known_from == Position::NEVER => "its columns in the binlog were not known",
            _ if ids(old, &old.key) != ids(new, &new.key) => "its key has changed",
            _ if watches_cascades && foreign_keys(old) != foreign_keys(new) => "its foreign keys have changed",
            None if !is_alike => "its columns have changed with no statement in the binlog",
            Some(_) if new.key.is_empty() && !is_alike && is_updating => "it has no key, and its columns have changed",
            Some((first, _)) if table.copy.is_some() || first < table.copied_until || table.next.is_some() => {
                "it was altered again before the source had caught up"
            }
            _ => return None,
        })
    }
}

/// Whether every value is read as it was before, or as the same number in a wider type.
fn keeps_values(old: &Column, new: &Column) -> bool {
    let (before, after) = (&old.declared, &new.declared);
    let is_read_alike = match (before.kind, after.kind) {
        (Kind::Enum | Kind::Set, _) => after.labels.starts_with(&before.labels),
        (_, Kind::Decimal(digits, _)) => digits <= DECIMAL128_MAX_PRECISION,
        // As text, a time has all the digits of its fraction.
        (Kind::DateTime(_) | Kind::Timestamp(_) | Kind::Time(_) | Kind::Bit(_), _) => false,
        _ => true,
    };
    let is_filled = matches!(new.default, Fill::Generated(_) | Fill::AutoIncrement);
    (before == after || after.holds(before) && is_read_alike)
        && (new.is_nullable || !old.is_nullable)
        && (!is_filled || new.default == old.default)
}
