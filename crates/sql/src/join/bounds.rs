//! How far apart in time two streams' rows can be and still match, which says when a row may be dropped.

use std::collections::BTreeMap;

use datafusion_expr::{Expr, Join, Operator};
use tailrace_core::PlanError;

use super::parts::shifted;
use super::parts::{parts, side_of};
use super::sides::{LEFT, RIGHT, first_column, is_left, sides};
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
    /// The indexes of the comparisons that say so.
    comparisons: Vec<usize>,
}

pub(super) struct Bounds {
    pub(super) interval: Interval,
    /// The rest of the condition.
    pub(super) further: Vec<Expr>,
    pub(super) output: Timing,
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
            _ => self.timed[side].path == timed.path,
        }
    }
}

impl Bounds {
    /// `None` if its condition does not bound the times.
    pub(super) fn of(join: &Join) -> Result<Option<Self>, PlanError> {
        let (timings, comparisons) = (sides(join).map(Timing::of), Vec::from_iter(parts(join).flat_map(comparisons)));
        let mut closed = intervals(join, &timings, &comparisons);
        closed.retain(|interval| interval.width().is_some());
        // The one under which rows expire soonest.
        closed.sort_by_key(|interval| (interval.width(), interval.timed[LEFT].bound.is_some()));
        let Some(interval) = closed.first().cloned() else { return Ok(None) };
        if interval.width() < Some(0) {
            return Err(PlanError::new("no two times can meet this join's condition").hint("swap its two bounds"));
        }
        if is_left(join) {
            // A row with no match leaves when the first interval is over, which may be after a wider one's time.
            closed.retain(|other| other.width() == Some(0) || other.comparisons == interval.comparisons);
        }

        let mut output = Vec::new();
        for side in [LEFT, RIGHT].into_iter().filter(|&side| side == LEFT || !is_left(join)) {
            for mut timed in timings[side].clone().held().0 {
                let covering = closed.iter().filter(|interval| interval.covers(side, &timed));
                let Some(delay) = covering.map(|interval| interval.delay(side)).min() else { continue };
                timed.clock.lag_micros += delay;
                timed.path[0] += first_column(join, side);
                output.push(timed);
            }
        }
        let further = comparisons.into_iter().enumerate().filter(|(index, _)| !interval.comparisons.contains(index));
        Ok(Some(Self { further: further.map(|(_, part)| part).collect(), interval, output: Timing(output) }))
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
        let reach = match op {
            _ if left.2.clock.is_processing != right.2.clock.is_processing => continue,
            Some(Operator::Eq) => [ahead, -ahead],
            Some(Operator::GtEq) => [ahead, i64::MAX],
            Some(Operator::Gt) => [ahead - 1, i64::MAX],
            Some(Operator::LtEq) => [i64::MAX, -ahead],
            Some(Operator::Lt) => [i64::MAX, -ahead - 1],
            _ => continue,
        };
        let interval = intervals.entry([left.2.path.clone(), right.2.path.clone()]).or_insert(Interval {
            times: [left.1, right.1],
            timed: [left.2, right.2],
            reach,
            comparisons: Vec::new(),
        });
        interval.reach = [LEFT, RIGHT].map(|side| interval.reach[side].min(reach[side]));
        interval.comparisons.push(index);
    }
    intervals.into_values().collect()
}
