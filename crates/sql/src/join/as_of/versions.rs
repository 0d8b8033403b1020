//! The changes of an `upsert`, as an append-only stream of versions.
//!
//! Other readers of an `upsert` see only each key's last change in an epoch. These are taken before that, one by one.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::Column;
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan};
use tailrace_core::{
    Error, Feed, Input, InputOrder, Mode, Output, Parents, PlanError, Processor, ProcessorPlan, Result, async_trait,
    changes,
};

use crate::extension::{Extension, FinalOperator};
use crate::join::sides::RIGHT;
use crate::lower::{Lowering, Needed, only};
use crate::node;
use crate::plan::Stream;
use crate::step::{Step, assemble};
use crate::timing::Timing;
use crate::types::Typed;

const IS_WRITTEN: &str = "(is written)";

pub(super) struct Versions {
    /// It has the table's columns, and then `is_written`.
    pub(super) plan: LogicalPlan,
    /// False for a delete.
    pub(super) is_written: Expr,
    key: Vec<Column>,
}

impl Versions {
    /// `table` is the updating right side of an as-of join.
    pub(super) fn of(table: &LogicalPlan) -> Result<Self, PlanError> {
        let mut plan = table;
        while let LogicalPlan::SubqueryAlias(alias) = plan {
            plan = &alias.input;
        }
        let input = if let LogicalPlan::TableScan(scan) = plan { Stream::of(scan) } else { None };
        let Some(input @ Input { mode: Mode::Upsert { key }, .. }) = input.filter(|input| !input.times.is_empty())
        else {
            let error =
                PlanError::new("the right side of this `asof join` is updating, and its changes have no event time");
            return Err(error.hint(
                "name an `upsert` over a log with `event_time`, and put any filter in `on`. A database's source gives \
                 such a log with `metadata: {op: op}`",
            ));
        };
        let mut columns = node::columns(table);
        let relation = node::free_relation("changes", &[table]);
        columns.push((Some(relation.clone()), IS_WRITTEN.to_owned(), Typed::of_scalar(true)));
        Ok(Self {
            plan: Extension::plan(Changes(input.clone()), Vec::new(), node::schema_of(&columns)?),
            is_written: Column::new(Some(relation), IS_WRITTEN).into(),
            key: key.iter().map(|column| table.schema().qualified_field(*column).into()).collect(),
        })
    }

    /// A change replaces the row with its key, and a delete holds nothing else. So the join's keys must be the table's.
    pub(super) fn check_key(&self, keys: &[[Expr; 2]]) -> Result<(), PlanError> {
        let column = |key: &[Expr; 2]| match &key[RIGHT] {
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Int64 && self.is_int(&cast.expr) => {
                cast.expr.try_as_col().cloned()
            }
            other => other.try_as_col().cloned(),
        };
        let joined = Option::<Vec<Column>>::from_iter(keys.iter().map(column)).unwrap_or_default();
        if joined.iter().all(|own| self.key.contains(own)) && self.key.iter().all(|own| joined.contains(own)) {
            return Ok(());
        }
        let key = Vec::from_iter(self.key.iter().map(Column::name)).join(", ");
        let error = PlanError::new(format_args!("an `asof join` finds a changing row by its key, which is ({key})"));
        Err(error
            .hint("make just those columns, as they are, equal to values of the left side, and test others in `where`"))
    }

    fn is_int(&self, expr: &Expr) -> bool {
        expr.get_type(self.plan.schema()).is_ok_and(|kind| kind.is_integer())
    }
}

#[derive(Debug)]
struct Changes(Input);

impl FinalOperator for Changes {
    fn name(&self) -> &'static str {
        "upsert"
    }

    fn timing(&self, _inputs: &[LogicalPlan]) -> Timing {
        Timing::declared(&self.0.times)
    }

    fn lower(
        &self,
        lowering: &mut Lowering,
        _inputs: &[LogicalPlan],
        needed: &Needed,
    ) -> datafusion_common::Result<Step> {
        let (Input { port, schema, .. }, mark) = (&self.0, Field::new(IS_WRITTEN, DataType::Boolean, false));
        lowering.reads.entry(*port).or_default().extend(needed.range(..schema.fields().len()));
        let schema = only(&Schema::new([&schema.fields()[..], &[mark.into()][..]].concat()), needed);
        let plan = ProcessorPlan::new(schema.clone(), move || Marking(schema.clone()));
        Ok(lowering.stage(plan.input_order(InputOrder::Passed), vec![Feed::Port(*port)]))
    }
}

/// Turns each change's weight into a plain column, so that a delete which is late is a dead letter like any other row.
struct Marking(SchemaRef);

#[async_trait]
impl Processor for Marking {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let weights =
            changes::weights(rows).ok_or_else(|| Error::fatal("the changes of its right side have no weights"))?;
        let is_written = Arc::new(BooleanArray::from_iter(weights.iter().map(|weight| *weight > 0)));
        let columns = [changes::values(rows), &[is_written]].concat();
        out.emit(assemble(&self.0, rows.num_rows(), |index| Ok(columns[index].clone()))?, Parents::Same);
        Ok(())
    }
}
