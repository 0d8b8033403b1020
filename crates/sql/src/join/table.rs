//! A table in a query, and the index that a join keeps of it.

use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_common::HashMap;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Expr, LogicalPlan, TableScan, TableSource};
use parking_lot::RwLock;
use tailrace_core::host::Opaque;
use tailrace_core::{Adopt, Error, Feed, Input, Output, PlanError, Recheck, Result, Table, TableView};

use super::misses::Misses;
use crate::keys::Keys;
use crate::lower::Lowering;
use crate::plan::Stream;
use crate::step::Step;

const NO_ROW: u32 = u32::MAX;

/// A table, where a query names it.
pub(crate) struct Scanned {
    pub(crate) table: Table,
    pub(crate) place: Option<Range<usize>>,
}

impl TableSource for Scanned {
    fn schema(&self) -> SchemaRef {
        self.table.schema.clone()
    }
}

impl Scanned {
    pub(crate) fn of(scan: &TableScan) -> Option<&Self> {
        (scan.source.as_ref() as &dyn std::any::Any).downcast_ref()
    }

    /// The table that all of `plan`'s rows come from, one by one.
    pub(crate) fn under(mut plan: &LogicalPlan) -> Option<&Self> {
        use LogicalPlan::{Filter, Projection, SubqueryAlias, Unnest};
        while let SubqueryAlias(_) | Filter(_) | Projection(_) | Unnest(_) = plan {
            plan = plan.inputs()[0];
        }
        if let LogicalPlan::TableScan(scan) = plan { Self::of(scan) } else { None }
    }

    pub(crate) fn refusal(&self, why: &str, hint: &str) -> PlanError {
        let error = PlanError::new(format_args!("the table `{}` {why}", self.table.name)).hint(hint);
        self.place.iter().cloned().fold(error, PlanError::within)
    }
}

/// A table's rows by their keys.
pub(super) struct Index {
    /// The key comes first.
    pub(super) rows: RecordBatch,
    first: HashMap<Box<[u8]>, u32>,
    /// For each row, the next with its key.
    next: Vec<u32>,
}

impl Index {
    pub(super) fn new(rows: RecordBatch, key_columns: usize) -> Result<Self> {
        let keys = Keys::new(&rows.columns()[..key_columns])?;
        let (mut first, mut next) = (HashMap::default(), vec![NO_ROW; rows.num_rows()]);
        for row in (0..rows.num_rows()).rev() {
            if let Some(key) = keys.get(row) {
                next[row] = first.insert(Box::from(key), row as u32).unwrap_or(NO_ROW);
            }
        }
        Ok(Self { rows, first, next })
    }

    pub(super) fn has(&self, key: &[u8]) -> bool {
        self.first.contains_key(key)
    }

    /// The rows with this key, in the table's order.
    #[inline]
    pub(super) fn matches(&self, key: Option<&[u8]>) -> impl Iterator<Item = u32> {
        let first = key.and_then(|key| self.first.get(key)).copied();
        std::iter::successors(first, |row| Some(self.next[*row as usize]).filter(|next| *next != NO_ROW))
    }
}

/// What one join makes of a table.
pub(super) struct View {
    pub(super) name: String,
    /// The table's columns that `step` reads.
    pub(super) columns: Vec<usize>,
    /// From the table's rows to the index's.
    pub(super) step: Step,
    pub(super) key_columns: usize,
    /// `None` for a table that is asked by key.
    current: Arc<RwLock<Option<Arc<Index>>>>,
    pub(super) misses: Misses,
}

impl View {
    /// `columns`, of which the first are the key, are in those of `side`, which reads the table.
    pub(super) fn new(
        table: &Table,
        side: &LogicalPlan,
        columns: Vec<(String, Expr)>,
        key_columns: usize,
        misses: Misses,
    ) -> datafusion_common::Result<Self> {
        // A table goes through the steps as one batch of a stream would.
        let as_stream = side.clone().transform_up(|mut plan| {
            if let LogicalPlan::TableScan(scan) = &mut plan {
                scan.source = Arc::new(Stream(Input::new(0, table.schema.clone())));
            }
            Ok(Transformed::yes(plan))
        })?;
        let mut lowering = Lowering::default();
        let step = lowering.computed(&as_stream.data, columns)?;
        let columns = lowering.reads.into_values().flatten().collect();
        Ok(Self { name: table.name.clone(), columns, step, key_columns, current: Arc::default(), misses })
    }

    pub(super) fn current(&self) -> Option<Arc<Index>> {
        self.current.read().clone()
    }

    /// An error comes with the row at fault, if there is one.
    pub(super) fn index(&self, rows: &RecordBatch) -> Result<Index, (Option<usize>, Error)> {
        let mut out = Output::default();
        let made = self.step.pull(Feed::Port(0), rows, &mut out).map_err(|error| (None, error))?;
        if let Some((row, error)) = out.into_inner().failed.into_iter().next() {
            return Err((Some(row), error));
        }
        let rows = made.map_or_else(|| RecordBatch::new_empty(self.step.schema().clone()), |made| made.batch);
        Index::new(rows, self.key_columns).map_err(|error| (None, error))
    }
}

impl TableView for View {
    fn table(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> Vec<usize> {
        self.columns.clone()
    }

    fn follow(&self, recheck: Weak<dyn Recheck>) {
        self.misses.follow(recheck);
    }

    fn prepare(&self, rows: &RecordBatch) -> Result<Adopt, (Option<usize>, Error)> {
        let (index, current) = (Arc::new(self.index(rows)?), self.current.clone());
        if index.first.is_empty() && index.rows.num_rows() > 0 {
            tracing::warn!("every row of the table `{}` has a null in its key, so none will match", self.name);
        }
        Ok(Box::new(move || {
            // The old one is freed after the lock, so that no worker waits for that.
            let old = current.write().replace(index);
            drop(old);
        }))
    }
}
