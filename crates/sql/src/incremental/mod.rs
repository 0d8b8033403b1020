//! The stages whose results are updating. `tailrace_changes` has their model, and those that need no SQL.

mod aggregator;
mod exact;
mod group;
mod join;
mod keys;
mod over;
mod partial;
mod shares;
mod stored;
mod table;
mod totals;

use arrow::datatypes::Schema;
use datafusion_common::Result;
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::{Expr, LogicalPlan};
use tailrace_core::{Mode, PlanError};

pub(crate) use self::aggregator::Keeps;
pub(crate) use self::exact::Exact;
pub(crate) use self::over::{Function as OverFunction, Kind as OverKind, Segment};
pub(crate) use self::shares::Shares;
pub(crate) use self::stored::Stored;
use crate::function::user;
use crate::join::Scanned;
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::plan::Stream;
use crate::properties::Properties;
use crate::shared::Shared;
use crate::step::{Action, Step};

/// `plan` as a step, if it is one of these stages.
pub(crate) fn lower(lowering: &mut Lowering, plan: &LogicalPlan, needed: &Needed) -> Result<Option<Step>> {
    refuse_volatile(plan)?;
    let is_updating = || Properties::of(plan).is_updating;
    let feed = match plan {
        LogicalPlan::TableScan(scan) => match (Stream::of(scan), Scanned::of(scan)) {
            (Some(input), _) => match &input.mode {
                Mode::Upsert { key } => shares::materialized(lowering, input, key, needed)?,
                _ => return Ok(None),
            },
            (_, Some(scanned)) => table::lower(lowering, scanned, needed)?,
            _ => return Ok(None),
        },
        LogicalPlan::EmptyRelation(_) => table::one_row(lowering)?,
        LogicalPlan::Join(join) if is_updating() => join::lower(lowering, join, needed)?,
        LogicalPlan::Aggregate(aggregate) if is_updating() => group::lower(lowering, aggregate, needed)?,
        LogicalPlan::Window(over) if is_updating() => over::lower(lowering, over, needed)?,
        _ => match Shared::of(plan) {
            Some(shared) => shares::shared(lowering, shared, needed)?,
            None => return Ok(None),
        },
    };
    let fields = plan.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Ok(Some(Step::new(only(&Schema::new(Vec::from_iter(fields)), needed), Action::Scan { feed })))
}

/// A delete must give the row that its insert gave, or it could not cancel that. The values of the pipeline's own
/// functions are [stored](Stored) for that.
fn refuse_volatile(plan: &LogicalPlan) -> Result<()> {
    let mut name = None;
    plan.apply_expressions(|expr| {
        expr.apply(|part| {
            // `error` counts as volatile only so that it is not computed ahead of its rows.
            if let (Expr::ScalarFunction(call), true) = (part, part.is_volatile_node())
                && call.name() != "error"
                && !user::is_call(part)
            {
                name.get_or_insert(call.name().to_owned());
            }
            Ok(datafusion_common::tree_node::TreeNodeRecursion::Continue)
        })
    })?;
    let Some(name) = name.filter(|_| plan.inputs().into_iter().any(|input| Properties::of(input).has_deletes)) else {
        return Ok(());
    };
    let why =
        "would have another value when a row is deleted than when it came, so the delete could not cancel the row";
    let error = PlanError::new(format_args!("`{name}()` {why}"));
    Err(refusal(error.hint("compute it while the rows are append-only, before any `upsert`, `group by` or join")))
}
