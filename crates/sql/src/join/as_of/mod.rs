//! The as-of join, in which each left row meets the newest right row of its key that is not after it.
//!
//! A right row is a *version* of its key. The rows of an `upsert` are versions too, and a delete is one with no row.

mod condition;
mod running;
mod versions;

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion_common::JoinType;
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, LogicalPlan, lit, when};
use tailrace_core::schema::describe;
use tailrace_core::{InputOrder, PlanError, ProcessorPlan};

use self::condition::Condition;
use self::running::{AsOfJoin, Shared};
use self::versions::Versions;
use super::bounds::Interval;
use super::fingerprint::streams;
use super::late::OnTime;
use super::layout::JoinLayout;
use super::sides::{LEFT, RIGHT};
use super::table::Scanned;
use crate::extension::{Extension, FinalOperator};
use crate::lower::{Lowering, Needed};
use crate::message::{mistake, refusal};
use crate::node;
use crate::properties::Properties;
use crate::step::Step;
use crate::timing::Timing;
use crate::words::words;

#[derive(Debug)]
struct AsOf {
    condition: Condition,
    /// If the right side is a table that changes, whether a version leaves a row that can be met.
    is_present: Option<Expr>,
    /// The number of its columns, which lack the one that marks a table's deletes.
    width: usize,
    /// The streams that each side reads.
    names: [String; 2],
}

/// `matched` is the `match_condition`. The result has the columns of a left join.
pub(crate) fn as_of(
    [left, right]: [LogicalPlan; 2],
    matched: &Expr,
    on: Option<Expr>,
) -> Result<LogicalPlan, PlanError> {
    if let Some(table) = Scanned::under(&left).or(Scanned::under(&right)) {
        return Err(
            table.refusal("has no event time, which `asof join` needs", "move it to `sources`, with `event_time`")
        );
    }
    if Properties::of(&left).is_updating {
        let error =
            PlanError::new("the left side of this `asof join` is updating, so its results would never be final");
        return Err(error.hint("join the rows while they are append-only, before any `upsert` or `group by`"));
    }
    let schema = node::join([left.clone(), right.clone()], JoinType::Left, [])?.schema().clone();
    let names = [&left, &right].map(|side| Vec::from_iter(streams(side)).join(" and "));
    let versions = Properties::of(&right).is_updating.then(|| Versions::of(&right)).transpose()?;
    let right = versions.as_ref().map_or(right, |versions| versions.plan.clone());
    let (condition, filter) = Condition::of(&left_join([left.clone(), right.clone()])?, matched, on)?;
    let (right, is_present) = match (versions, conjunction(filter)) {
        (None, filter) => (node::filter(right, filter)?, None),
        (Some(versions), filter) => {
            versions.check_key(&condition.keys)?;
            let is_present = when(versions.is_written, filter.unwrap_or(lit(true))).otherwise(lit(false));
            (right, Some(is_present.map_err(mistake)?))
        }
    };
    let operator = AsOf { condition, is_present, width: schema.fields().len(), names };
    Ok(Extension::plan(operator, vec![left, right], schema))
}

fn left_join(sides: [LogicalPlan; 2]) -> Result<datafusion_expr::Join, PlanError> {
    match node::join(sides, JoinType::Left, [])? {
        LogicalPlan::Join(join) => Ok(join),
        _ => Err(PlanError::new("the sides of this `asof join` cannot be joined")),
    }
}

impl AsOf {
    /// Each side's rows wait for the other side's watermark to pass their own time.
    fn interval(&self) -> Interval {
        let Condition { times, timed, .. } = &self.condition;
        Interval { times: times.clone(), timed: timed.clone(), reach: [0; 2], comparisons: Vec::new() }
    }

    /// What its state means. It is stored, so the words may never change.
    fn fingerprint(&self, shared: &Shared) -> String {
        let Condition { times, is_strict, max_age_micros, keys, .. } = &self.condition;
        let [left, right] = [LEFT, RIGHT].map(|side| {
            let (key, rest) = shared.codecs[side].schema.fields().split_at(keys.len());
            let (key, rest) = (describe(&key.into()), describe(&rest.into()));
            format!("{} (by [{key}], holding [{rest}] at {})", self.names[side], words(&times[side]))
        });
        let versions = if self.is_present.is_some() { "change" } else { "row" };
        let order = if *is_strict { "earlier " } else { "" };
        let age = max_age_micros.map(|age| format!(", at most {age}us old")).unwrap_or_default();
        format!("an as-of join of {left} with the newest {order}{versions} of {right}{age}")
    }
}

impl FinalOperator for AsOf {
    fn name(&self) -> &'static str {
        "asof join"
    }

    fn timing(&self, inputs: &[LogicalPlan]) -> Timing {
        Interval::passed_on(&[self.interval()], LEFT, Timing::of(&inputs[LEFT]), 0)
    }

    fn lower(
        &self,
        lowering: &mut Lowering,
        inputs: &[LogicalPlan],
        needed: &Needed,
    ) -> datafusion_common::Result<Step> {
        let join = left_join([LEFT, RIGHT].map(|side| inputs[side].clone())).map_err(refusal)?;
        let Condition { keys, timed, is_strict, max_age_micros, .. } = &self.condition;
        let equalities = keys.iter().map(|[left, right]| left.clone().eq(right.clone())).collect();
        let (mut layout, interval) = (JoinLayout::new(&join, equalities, needed)?, self.interval());
        let times = [LEFT, RIGHT].map(|side| layout.add(side, interval.times[side].clone()));
        let is_present = self.is_present.clone().map(|is_present| layout.add(RIGHT, is_present));
        let on_time = [LEFT, RIGHT].map(|side| OnTime::new(&interval, side, times[side], false));
        let [(left, left_codec), (right, right_codec)] = layout.bring(lowering, on_time)?;

        let mut pairing = layout.pairing([&left_codec.schema, &right_codec.schema])?;
        pairing.output = Schema::new(&pairing.output.fields()[..self.width]).into();
        let shared = Arc::new(Shared {
            pairing,
            codecs: [left_codec, right_codec],
            key_columns: keys.len(),
            times,
            is_present,
            clocks: timed.each_ref().map(|timed| timed.clock),
            is_strict: *is_strict,
            max_age_micros: *max_age_micros,
        });
        let (own, fingerprint) = (shared.clone(), self.fingerprint(&shared));
        let make = move |state| AsOfJoin::new(own.clone(), state);
        let mut plan = ProcessorPlan::stateful(shared.pairing.output.clone(), fingerprint, make).detaches();
        for (side, codec) in shared.codecs.iter().enumerate() {
            plan = plan.stores(codec.schema.fields()).map_err(refusal)?.key(side, 0..keys.len());
        }
        // The `upsert` before a table's changes asks for their order itself.
        Ok(lowering.stage(plan.input_order(InputOrder::Ignored), vec![left, right]))
    }
}
