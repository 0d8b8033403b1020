//! How far apart in time two streams' rows can be and still match, which says when a row may be dropped.

use std::collections::BTreeMap;

use datafusion_expr::{Expr, ExprSchemable, Join, Operator};
use tailrace_core::PlanError;
use tailrace_core::schema::timestamp_nanos;

use super::parts::shifted;
use super::parts::{parts, side_of};
use super::sides::{LEFT, RIGHT, first_column, preserved, sides};
use crate::time_domain::TimeDomain;
use crate::timing::{Timed, Timing};
use crate::window::{Edge, Window};

/// What a join's condition says of one timed column of each side.
#[derive(Clone)]
pub(super) struct Interval {
    pub(super) times: [Expr; 2],
    pub(super) timed: [Timed; 2],
    /// For each side, how far past a row's time its matches can be.
    pub(super) reach: [i64; 2],
    /// The indexes of the comparisons that say just that, and so need not be tested.
    pub(super) comparisons: Vec<usize>,
}

pub(super) struct Bounds {
    pub(super) interval: Interval,
    /// The rest of the condition.
    pub(super) further: Vec<Expr>,
    /// Each side's timed columns among the join's, as they hold where that side is not null.
    pub(super) outputs: [Timing; 2],
}

impl Interval {
    fn width(&self) -> Option<i64> {
        (!self.reach.contains(&i64::MAX)).then(|| self.reach[LEFT] + self.reach[RIGHT])
    }

    /// The clock below which a side's rows can match nothing more.
    pub(super) fn horizon(&self, side: usize) -> TimeDomain {
        let other = self.timed[1 - side].clock;
        TimeDomain { lag_micros: other.lag_micros + self.reach[side], ..other }
    }

    /// How much longer than on their way in a side's rows may trail the watermark on their way out.
    fn delay(&self, side: usize) -> i64 {
        (self.horizon(side).lag_micros - self.timed[side].clock.lag_micros).max(0)
    }

    /// Whether it bounds another column of a side: its own, or the other edge of the same window.
    fn covers(&self, side: usize, timed: &Timed) -> bool {
        match (self.timed[side].bound, timed.bound) {
            (Some((own @ Window::Hop(_), _)), Some((other, _))) => own == other,
            (Some((own, Edge::End)), Some((other, _))) if own.grid().is_some() => own == other,
            _ => self.timed[side].path == timed.path,
        }
    }

    /// Those of a side's timed columns that one of `intervals` bounds, as they leave the join.
    pub(super) fn passed_on(intervals: &[Self], side: usize, timing: Timing, first_column: usize) -> Timing {
        let passed = timing.held().0.into_iter().filter_map(|mut timed| {
            let covering = intervals.iter().filter(|interval| interval.covers(side, &timed));
            let soonest = covering.min_by_key(|interval| interval.delay(side))?;
            timed.clock.lag_micros += soonest.delay(side);
            // A row that was held by its window's start may leave after that window's end.
            timed.bound.take_if(|_| soonest.timed[side].calendar_start().is_some());
            timed.path[0] += first_column;
            Some(timed)
        });
        Timing(passed.collect())
    }
}

impl Bounds {
    /// `None` if its condition does not bound the times.
    pub(super) fn of(join: &Join) -> Result<Option<Self>, PlanError> {
        let (timings, comparisons) = (sides(join).map(Timing::of), Vec::from_iter(parts(join).flat_map(comparisons)));
        let mut closed = intervals(join, &timings, &comparisons);
        closed.retain(|interval| interval.width().is_some());
        // The one under which rows expire soonest.
        closed.sort_by_key(|interval| {
            let bound = interval.timed[LEFT].bound;
            (interval.width(), bound.map(|(window, edge)| !window.is_decided_by(edge)))
        });
        let Some(interval) = closed.first().cloned() else { return Ok(None) };
        if interval.width() < Some(0) {
            return Err(PlanError::new("no two times can meet this join's condition").hint("swap its two bounds"));
        }
        if preserved(join).contains(&true) {
            // A row with no match leaves when the first interval is over, which may be after a wider one's time.
            closed.retain(|other| other.width() == Some(0) || other.times == interval.times);
        }

        let outputs = [LEFT, RIGHT]
            .map(|side| Interval::passed_on(&closed, side, timings[side].clone(), first_column(join, side)));
        let further = comparisons.into_iter().enumerate().filter(|(index, _)| !interval.comparisons.contains(index));
        Ok(Some(Self { further: further.map(|(_, part)| part).collect(), interval, outputs }))
    }
}

/// A condition, or the two that its `between` stands for.
fn comparisons(condition: &Expr) -> Vec<Expr> {
    match condition.clone() {
        Expr::Between(between) if !between.negated => {
            vec![between.expr.clone().gt_eq(*between.low), between.expr.lt_eq(*between.high)]
        }
        other => vec![other],
    }
}

fn intervals(join: &Join, timings: &[Timing; 2], comparisons: &[Expr]) -> Vec<Interval> {
    let operand = |expr: &Expr| {
        let (time, shift) = shifted(expr);
        let side = side_of(time, join)?;
        let timed = timings[side].find(time, sides(join)[side].schema())?;
        (!matches!(timed.bound, Some((_, Edge::Index)))).then(|| (side, time.clone(), timed.clone(), shift))
    };
    let is_exact = |time: &Expr| time.get_type(&join.schema).is_ok_and(|kind| kind != timestamp_nanos());
    let mut intervals = BTreeMap::new();
    for (index, comparison) in comparisons.iter().enumerate() {
        let Expr::BinaryExpr(binary) = comparison else { continue };
        let (op, left, right) = match (operand(&binary.left), operand(&binary.right)) {
            (Some(left @ (LEFT, ..)), Some(right @ (RIGHT, ..))) => (Some(binary.op), left, right),
            (Some(right @ (RIGHT, ..)), Some(left @ (LEFT, ..))) => (binary.op.swap(), left, right),
            _ => continue,
        };
        // Now it reads `left + ahead OP right`.
        let ahead = left.3 - right.3;
        // Rows are held by whole microseconds, which cannot decide a comparison of nanoseconds.
        let is_exact = is_exact(&left.1) && is_exact(&right.1);
        let gap = i64::from(is_exact);
        let reach = match op {
            _ if left.2.clock.is_processing != right.2.clock.is_processing => continue,
            Some(Operator::Eq) => [ahead, -ahead],
            Some(Operator::GtEq) => [ahead, i64::MAX],
            Some(Operator::Gt) => [ahead - gap, i64::MAX],
            Some(Operator::LtEq) => [i64::MAX, -ahead],
            Some(Operator::Lt) => [i64::MAX, -ahead - gap],
            _ => continue,
        };
        // Windows on a calendar differ in length, so only their ends say when they are over.
        let is_same_window = reach == [0, 0] && left.2.bound == right.2.bound;
        let [left, right] =
            [left, right].map(|(_, time, timed, _)| if is_same_window { timed.by_end(time) } else { (time, timed) });
        let interval = intervals.entry([left.1.path.clone(), right.1.path.clone()]).or_insert(Interval {
            times: [left.0, right.0],
            timed: [left.1, right.1],
            reach,
            comparisons: Vec::new(),
        });
        interval.reach = [LEFT, RIGHT].map(|side| interval.reach[side].min(reach[side]));
        interval.comparisons.extend(is_exact.then_some(index));
    }
    intervals.into_values().collect()
}
