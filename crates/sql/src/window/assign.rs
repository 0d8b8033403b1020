//! The step of a window function: a row for each window that holds it.
//!
//! Where the windows are only grouped by, that would repeat the work for each. The step then passes each row once,
//! with its time in place of the window's bounds, and leaves the rest to the aggregate.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{Field, Schema, SchemaRef, TimestampMicrosecondType};
use datafusion_expr::Expr;
use tailrace_core::schema::timestamp;
use tailrace_core::{Error, PlanError, Result};

use super::late::OnTime;
use super::{Edge, Grid, Window, Windowed};
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::running;
use crate::step::{Call, Rows, Step, Transform, assemble};

/// About 200,000 years either side of 1970, which leaves room to add the length of any window.
const FURTHEST_MICROS: i64 = 3 << 61;
/// How many windows a row may be written out for.
const MAX_COPIES: i64 = 1000;

impl Windowed {
    pub(crate) fn lower(&self, lowering: &mut Lowering, needed: &Needed) -> datafusion_common::Result<Step> {
        let is_grouped = std::mem::take(&mut lowering.groups_windows);
        if let (false, Window::Session { gap }, Some(time)) = (is_grouped, self.window, &self.time)
            && (!self.keys.is_empty() || !lowering.is_under_groups)
            && !self.clock.is_processing
        {
            let (input, by) = ((&self.input, &self.kept[..]), (&self.keys[..], time, self.clock));
            return running::lower_sessions(lowering, input, by, gap, self.schema.as_arrow(), needed);
        }
        let grid = if is_grouped { None } else { Some(self.written_out()?) };
        let read: Vec<usize> = needed.range(..self.kept.len()).copied().collect();
        let column = |index: &usize| Expr::Column(self.input.schema().qualified_field(self.kept[*index]).into());
        let exprs = read.iter().map(column).chain(self.time.clone());
        let mut input = lowering.computed(&self.input, exprs.map(|expr| (expr.to_string(), expr)).collect())?;
        lowering.groups_windows = is_grouped;
        if self.corrections.flatten().is_some() {
            let on_time = OnTime { window: self.window, clock: self.late_clock(), corrects: true, column: read.len() };
            let schema = input.schema().clone();
            input = input.then(schema, on_time);
        }

        let mut fields: Vec<Field> = self.schema.fields().iter().map(|field| field.as_ref().clone()).collect();
        for (&index, field) in read.iter().zip(input.schema().fields()) {
            fields[index].set_nullable(field.is_nullable());
        }
        let schema = only(&Schema::new(fields), needed);
        let edges = self.window.edges();
        Ok(input.then(schema.clone(), Assign { schema, read, has_time: self.time.is_some(), edges, grid }))
    }

    fn written_out(&self) -> datafusion_common::Result<Grid> {
        let error = match (self.window.grid(), self.window) {
            (Some(grid), _) if grid.most_windows() <= MAX_COPIES => return Ok(grid),
            (Some(_), _) => PlanError::new(format_args!("each row would be repeated in over {MAX_COPIES} windows"))
                .hint("make the slide or the step longer, or use `window_start` and `window_end` only in and after `group by`"),
            (_, Window::Session { .. }) if !self.clock.is_processing => {
                PlanError::new("these sessions are made for each group, so `window_start` needs a `group by` as it is").hint(
                    "group by it and the key, and filter by it in `having`; or name the key, as in `session(t, ts, gap, key)`",
                )
            }
            (_, window) => {
                let name = window.edges()[0].name();
                PlanError::new(format_args!("these windows are made for each group, so `{name}` needs a `group by`"))
                    .hint(format_args!("write `group by {name}` and the key; to filter by it, write `having`"))
            }
        };
        Err(refusal(self.place.iter().cloned().fold(error, PlanError::within)))
    }
}

/// Its input has the columns that are `read`, and then the event time if there is one.
struct Assign {
    schema: SchemaRef,
    read: Vec<usize>,
    has_time: bool,
    edges: &'static [Edge],
    /// The windows to write out, if any.
    grid: Option<Grid>,
}

impl Assign {
    fn times(&self, rows: &Rows, call: &mut Call<'_>) -> TimestampMicrosecondArray {
        if !self.has_time {
            return TimestampMicrosecondArray::from_value(call.time.now, rows.batch.num_rows())
                .with_data_type(timestamp());
        }
        let times = rows.batch.column(self.read.len()).as_primitive::<TimestampMicrosecondType>();
        let is_usable = |time: &i64| (-FURTHEST_MICROS..=FURTHEST_MICROS).contains(time);
        if times.values().iter().fold(true, |all, time| all & is_usable(time)) {
            return times.clone();
        }
        for row in (0..times.len()).filter(|&row| !is_usable(&times.value(row))) {
            call.fail(rows.parent(row), || Error::invalid("its time is too far from 1970 to have a window"));
        }
        times.unary(|time| time.clamp(-FURTHEST_MICROS, FURTHEST_MICROS)).with_data_type(timestamp())
    }
}

impl Transform for Assign {
    fn describe(&self) -> Option<String> {
        Some("put into windows".to_owned())
    }

    fn apply(&self, rows: Rows, call: &mut Call<'_>) -> Result<Rows> {
        let mut starts = self.times(&rows, call);
        let (mut ends, mut copies, mut parents) = (starts.clone(), None, rows.parents.clone());
        match self.grid {
            None => {}
            Some(grid) if grid.is_tumble() => {
                let mut window = grid.panes();
                let windows = starts.values().iter().map(|time| window(*time));
                let edges: (Vec<i64>, Vec<i64>) = windows.map(|window| (window.start, window.end)).unzip();
                (starts, ends) = (edges.0.into(), edges.1.into());
            }
            Some(grid) => {
                let windows =
                    starts.values().iter().zip(0_u32..).flat_map(|(&time, row)| {
                        grid.windows(time).map(move |window| ((window.start, window.end), row))
                    });
                let (edges, indexes): ((Vec<i64>, Vec<i64>), Vec<u32>) = windows.unzip();
                parents = Some(indexes.iter().map(|&row| rows.parent(row as usize)).collect());
                (starts, ends, copies) = (edges.0.into(), edges.1.into(), Some(UInt32Array::from(indexes)));
            }
        }
        let first_edge = self.schema.fields().len() - self.edges.len();
        let batch = assemble(&self.schema, starts.len(), |index| {
            if let Ok(column) = self.read.binary_search(&index) {
                let values = rows.batch.column(column);
                return Ok(copies.as_ref().map_or(Ok(values.clone()), |copies| take(values, copies, None))?);
            }
            let bounds = if self.edges[index - first_edge] == Edge::End { ends.clone() } else { starts.clone() };
            let bounds: ArrayRef = Arc::new(bounds.with_data_type(timestamp()));
            Ok(cast(&bounds, self.schema.field(index).data_type())?)
        })?;
        Ok(Rows { batch, parents })
    }
}
