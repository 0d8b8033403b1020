//! What the `match_condition` and the `on` of an as-of join say.

use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, ExprSchemable, Join, Operator};
use tailrace_core::PlanError;
use tailrace_core::schema::timestamp_nanos;

use crate::join::layout::equality;
use crate::join::parts::{compared, shifted, side_of};
use crate::join::sides::{LEFT, RIGHT, sides};
use crate::timing::{Timed, Timing};
use crate::window::Edge;
use crate::words::words;

#[derive(Debug)]
pub(super) struct Condition {
    pub(super) times: [Expr; 2],
    pub(super) timed: [Timed; 2],
    /// Whether a version must be before the left row, and not at its time.
    pub(super) is_strict: bool,
    /// How far before the left row a version may be.
    pub(super) max_age_micros: Option<i64>,
    pub(super) keys: Vec<[Expr; 2]>,
}

impl Condition {
    /// Also gives the parts of `on` that look only at the right side.
    pub(super) fn of(join: &Join, matched: &Expr, on: Option<Expr>) -> Result<(Self, Vec<Expr>), PlanError> {
        let (times, is_strict) = match compared(matched, join.left.schema(), join.right.schema()) {
            Some((times, op @ (Operator::Gt | Operator::GtEq))) => (times.map(Expr::clone), op == Operator::Gt),
            Some((_, Operator::Lt | Operator::LtEq)) => {
                let error = PlanError::new("`asof join` cannot look ahead, since the next row may never come");
                return Err(
                    error.hint("bound the wait, as in `left join b on b.ts between a.ts and a.ts + interval '1 hour'`")
                );
            }
            _ => {
                let error = PlanError::new("`match_condition` must compare the event times of the two sides");
                return Err(error.hint("write `match_condition (a.ts >= b.ts)`, and put the keys in `on`"));
            }
        };
        let timed = [event_time(join, LEFT, &times[LEFT])?, event_time(join, RIGHT, &times[RIGHT])?];
        let mut own = Self { times, timed, is_strict, max_age_micros: None, keys: Vec::new() };
        let mut filter = Vec::new();
        for part in on.iter().flat_map(split_conjunction) {
            if let Some(key) = equality(part, join) {
                own.keys.push(key);
            } else if let Some(age) = own.max_age(part, join) {
                own.max_age_micros = Some(own.max_age_micros.map_or(age, |other| other.min(age)));
            } else if side_of(part, join) == Some(RIGHT) || !part.any_column_refs() {
                filter.push(part.clone());
            } else {
                let error = PlanError::new(format_args!("the `on` of an `asof join` cannot test `{}`", words(part)));
                return Err(error.hint(
                    "it takes equal keys, conditions on the right side, and an age such as \
                     `b.ts >= a.ts - interval '1 day'`; test anything else in `where`",
                ));
            }
        }
        Ok((own, filter))
    }

    /// The age that a part such as `b.ts >= a.ts - interval '1 day'` allows.
    fn max_age(&self, part: &Expr, join: &Join) -> Option<i64> {
        let (pair, op) = compared(part, join.left.schema(), join.right.schema())?;
        let [(left, left_shift), (right, right_shift)] = pair.map(shifted);
        let age = right_shift - left_shift - i64::from(op == Operator::Lt);
        let is_bound = matches!(op, Operator::Lt | Operator::LtEq) && [left, right] == self.times.each_ref();
        (is_bound && age >= 0).then_some(age)
    }
}

fn event_time(join: &Join, side: usize, time: &Expr) -> Result<Timed, PlanError> {
    let (plan, name) = (sides(join)[side], words(time));
    let is_event_time = |timed: &Timed| !timed.clock.is_processing && !matches!(timed.bound, Some((_, Edge::Index)));
    if time.get_type(plan.schema()).is_ok_and(|kind| kind == timestamp_nanos()) {
        let error = PlanError::new(format_args!("`asof join` compares microseconds, and `{name}` has nanoseconds"));
        return Err(error.hint("make the event times of both sides a `timestamp`"));
    }
    let timed = Timing::of(plan).find(time, plan.schema()).cloned().filter(is_event_time);
    timed.ok_or_else(|| {
        PlanError::new(format_args!("`{name}` is not an event time, which `match_condition` needs")).hint(
            "add `event_time: {column: …, max_delay: 5s}` to the source or processor that makes it, and pass it on unchanged",
        )
    })
}
