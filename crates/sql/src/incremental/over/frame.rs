//! The rows that a function with `over` looks at for each row.

use std::ops::Range;

use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::expr::WindowFunctionParams;
use datafusion_expr::{Expr, ExprSchemable, WindowFrameBound, WindowFrameUnits};

use super::segment::Segment;
use crate::function::call;
use crate::message::refusal;
use crate::sort_key;
use crate::types::{Typed, unify};

/// One end of a frame. An offset is negative for earlier rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bound {
    Unbounded,
    Rows(i64),
    /// In groups of peers, which are the rows with one sort key.
    Groups(i64),
    /// The row's value, moved by an offset.
    Value,
}

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub(super) start: Bound,
    pub(super) end: Bound,
    /// Whether no row's frame holds a later row than its peers.
    pub(super) looks_only_back: bool,
}

impl Frame {
    /// With a bound by [value](Bound::Value), it also gives three sort keys: of a row's value, and of its frame's ends.
    pub(super) fn of(params: &WindowFunctionParams, schema: &DFSchema) -> Result<(Self, Vec<Expr>)> {
        let frame = &params.window_frame;
        let offset = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::CurrentRow => (0, ScalarValue::from(0_i64)),
            WindowFrameBound::Preceding(offset) => (-1, offset.clone()),
            WindowFrameBound::Following(offset) => (1, offset.clone()),
        };
        let offsets = [offset(&frame.start_bound), offset(&frame.end_bound)];
        let [start, end] = offsets.each_ref().map(|(sign, offset)| match (frame.units, offset) {
            _ if offset.is_null() => Bound::Unbounded,
            (WindowFrameUnits::Rows, ScalarValue::Int64(Some(count))) => Bound::Rows(sign * count),
            (WindowFrameUnits::Groups, ScalarValue::Int64(Some(count))) => Bound::Groups(sign * count),
            _ if *sign == 0 => Bound::Groups(0),
            _ => Bound::Value,
        });
        let own = Self { start, end, looks_only_back: offsets[1].0 <= 0 };
        let Some(by) = params.order_by.first().filter(|_| [start, end].contains(&Bound::Value)) else {
            return Ok((own, Vec::new()));
        };
        let value = Typed::new(by.expr.clone(), by.expr.get_type(schema)?);
        let mut values = vec![value.clone()];
        for ((sign, offset), bound) in offsets.into_iter().zip([start, end]) {
            let moved =
                || call(if (sign > 0) == by.asc { "+" } else { "-" }, [value.clone(), Typed::of_scalar(offset)]);
            values.push(if bound == Bound::Value { moved().map_err(refusal)? } else { value.clone() });
        }
        let keys =
            unify(values).map_err(refusal)?.0.into_iter().map(|value| sort_key::call(&[by.with_expr(value.expr)]));
        Ok((own, keys.collect()))
    }

    /// The frame of a row. Its sort keys by value are the parts from `keys` on.
    pub(super) fn rows(&self, segment: &Segment<'_>, row: usize, keys: usize) -> Range<usize> {
        let edge = |bound: Bound, is_end: bool| {
            let moved = |from: usize, offset: i64| (from + usize::from(is_end)).saturating_add_signed(offset as isize);
            match bound {
                Bound::Unbounded => usize::from(is_end) * segment.len(),
                Bound::Rows(offset) => moved(row, offset).min(segment.len()),
                Bound::Groups(offset) => segment.group_start(moved(segment.group(row), offset)),
                Bound::Value => {
                    let edge = segment.part(row, keys + 1 + usize::from(is_end));
                    segment.count_while(keys, |own| own < edge || (is_end && own == edge))
                }
            }
        };
        let start = edge(self.start, false);
        start..edge(self.end, true).max(start)
    }
}
