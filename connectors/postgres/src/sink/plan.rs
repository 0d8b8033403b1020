//! The sink's options, settled for each of its tables.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields, SchemaRef};
use tailrace_core::database::ColumnInfo;
use tailrace_core::format::Format;
use tailrace_core::options::List;
use tailrace_core::{Input, PlanError, Result, SinkTable, Takes, convert, evolution, schema};

use super::changes;
use super::schema::types;
use crate::name::TableName;
use crate::server::Server;

pub(super) struct Plan {
    pub server: Server,
    pub tables: Vec<Arc<TablePlan>>,
    pub epoch_table: TableName,
    pub creates: bool,
}

/// The options that hold for every table.
pub(super) struct TableOptions {
    pub key: Option<List<String>>,
    pub op: Option<String>,
    pub unchanged: Option<String>,
    pub creates: bool,
    pub json: Arc<dyn Format>,
}

pub(super) struct TablePlan {
    /// Among the sink's tables.
    pub index: usize,
    pub name: TableName,
    /// The input less the column `op`. The column `unchanged` comes last, since a table need not have it.
    pub written: SchemaRef,
    /// Where each of those is in the input.
    pub projection: Vec<usize>,
    /// Among the written columns. If changes are applied by an empty key, the table has at most one row.
    pub key: Vec<usize>,
    /// Null is a key like any other, so the key cannot be a primary one.
    pub has_null_keys: bool,
    pub takes: Takes,
    /// In the input.
    pub op: Option<usize>,
    /// In the input.
    pub unchanged: Option<usize>,
    pub creates: bool,
    pub has_evolved: bool,
    /// It comes straight from a source that has `tables`.
    pub is_of_database: bool,
    pub json: Arc<dyn Format>,
}

impl TablePlan {
    pub fn new(options: &TableOptions, index: usize, name: TableName, input: &Input) -> Result<Self, PlanError> {
        let (columns, mode, is_updating) = (&input.schema, &input.mode, input.mode.is_updating());
        let of_logs = [("op", &options.op), ("unchanged", &options.unchanged)];
        if let Some((option, _)) = of_logs.iter().find(|(_, column)| is_updating && column.is_some()) {
            let error = PlanError::new(format_args!("`{option}` is for a log of changes, and the input is updating"));
            return Err(error.hint("remove it: the sink applies the input's changes by itself").at_key(option));
        }
        let takes = match mode.key().is_some() || options.key.is_some() {
            _ if !is_updating => Takes::Appends,
            true => Takes::ChangesByKey,
            false if input.table.is_some() => Takes::ChangesByRow,
            false => {
                let hint = "name the columns that tell its rows apart in `key`, or add `changelog: true` to append \
                    each change";
                let error = PlanError::new("its input is updating, and has no key to find a row by");
                return Err(error.hint(hint).at("input"));
            }
        };

        let op = options.op.as_ref().map(|op| schema::column(columns, op)).transpose();
        let op = op.map_err(|error| error.at("op"))?;
        if op.is_some_and(|op| !columns.field(op).data_type().is_string()) {
            return Err(PlanError::new("this column is not text").at("op"));
        }
        if op.is_some() && options.key.is_none() {
            return Err(PlanError::new("`op` needs a `key`, which says what to delete").at_key("op"));
        }
        let unchanged =
            changes::unchanged_column(columns, options.unchanged.as_deref(), options.key.is_some() && !is_updating)?;
        let plain = (0..columns.fields().len()).filter(|column| ![op, unchanged].contains(&Some(*column)));
        let projection: Vec<_> = plain.chain(unchanged).collect();
        let mut plan = Self {
            index,
            name,
            written: Arc::new(columns.project(&projection).map_err(PlanError::new)?),
            projection,
            key: mode.key().unwrap_or_default().to_vec(),
            has_null_keys: false,
            takes,
            op,
            unchanged,
            creates: options.creates,
            has_evolved: input.has_evolved || evolution::has_evolved(columns),
            is_of_database: input.table.is_some(),
            json: options.json.clone(),
        };
        if let Some(key) = &options.key {
            let created = arrow::datatypes::Schema::new(plan.created().to_vec());
            plan.key = schema::columns(&created, key).map_err(|error| error.at("key"))?;
        }
        let is_source_key = plan.is_of_database && mode.key() == Some(&plan.key);
        let mut key = plan.key.iter().map(|column| plan.written.field(*column));
        plan.has_null_keys =
            is_updating && !is_source_key && key.any(|field| field.is_nullable() && !ColumnInfo::of(field).is_required);
        if plan.creates {
            plan.created().iter().try_for_each(|field| types::check(field)).map_err(|error| error.at("create"))?;
        }
        Ok(plan)
    }

    /// What the engine is told of it.
    pub fn sink_table(&self, input: &Input) -> SinkTable {
        let (table, key) = (SinkTable::new(input), self.key.iter().map(|column| self.projection[*column]));
        match self.takes {
            Takes::ChangesByKey => table.applies_changes(key),
            Takes::ChangesByRow => table.applies_rows(),
            _ if self.key.is_empty() => table,
            _ => table.key(key),
        }
    }

    pub fn is_updating(&self) -> bool {
        self.takes != Takes::Appends
    }

    /// Whether the table is to follow the input's columns.
    pub fn may_alter(&self) -> bool {
        self.creates || self.has_evolved
    }

    /// The written columns, less the list of unchanged ones.
    pub fn plain(&self) -> &[FieldRef] {
        &self.written.fields()[..self.projection.len() - usize::from(self.unchanged.is_some())]
    }

    /// The columns of a new table. With `op` it is a copy, which has no use for the list of unchanged columns. Any
    /// other table may be a log, which has.
    pub fn created(&self) -> &[FieldRef] {
        if self.op.is_some() { self.plain() } else { self.written.fields() }
    }

    /// Which of a table's `columns` is for `field`. One that spells another field exactly is not.
    pub fn column_for(&self, field: &Field, columns: &Fields) -> Result<Option<usize>> {
        if let Some((exact, _)) = columns.find(field.name()) {
            return Ok(Some(exact));
        }
        let free = columns.iter().filter(|column| self.written.fields().find(column.name()).is_none());
        let free = Fields::from_iter(free.cloned());
        Ok(convert::find(&free, field.name())?.and_then(|at| Some(columns.find(free[at].name())?.0)))
    }
}
