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
use super::{Edge, Hop, Window, Windowed};
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::step::{Call, Rows, Step, Transform, assemble};

/// About 200,000 years either side of 1970, which leaves room to add the length of any window.
const FURTHEST_MICROS: i64 = 3 << 61;
/// How many windows a row may be written out for.
const MAX_COPIES: i64 = 1000;

impl Windowed {
    pub(crate) fn lower(&self, lowering: &mut Lowering, needed: &Needed) -> datafusion_common::Result<Step> {
        let is_grouped = std::mem::take(&mut lowering.groups_windows);
        let hop = if is_grouped { None } else { Some(self.written_out()?) };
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
        Ok(input.then(schema.clone(), Assign { schema, read, has_time: self.time.is_some(), edges, hop }))
    }

    fn written_out(&self) -> datafusion_common::Result<Hop> {
        let error = match self.window {
            Window::Hop(hop) if (hop.size - 1) / hop.slide < MAX_COPIES => return Ok(hop),
            Window::Hop(_) => PlanError::new(format_args!("each row would be repeated in over {MAX_COPIES} windows"))
                .hint("make the slide longer, or use `window_start` and `window_end` only in and after `group by`"),
            window => {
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
    hop: Option<Hop>,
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
        let (mut copies, mut parents) = (None, rows.parents.clone());
        match self.hop {
            None => {}
            Some(hop) if hop.slide == hop.size => starts = starts.unary(|time| hop.last_start(time)),
            Some(hop) => {
                let windows = starts.values().iter().zip(0_u32..).flat_map(|(&time, row)| {
                    (hop.first_start(time)..=time).step_by(hop.slide as usize).map(move |start| (start, row))
                });
                let (all, indexes): (Vec<i64>, Vec<u32>) = windows.unzip();
                parents = Some(indexes.iter().map(|&row| rows.parent(row as usize)).collect());
                (starts, copies) = (all.into(), Some(UInt32Array::from(indexes)));
            }
        }
        let first_edge = self.schema.fields().len() - self.edges.len();
        let batch = assemble(&self.schema, starts.len(), |index| {
            if let Ok(column) = self.read.binary_search(&index) {
                let values = rows.batch.column(column);
                return Ok(copies.as_ref().map_or(Ok(values.clone()), |copies| take(values, copies, None))?);
            }
            let bounds = match (self.edges[index - first_edge], self.hop) {
                (Edge::End, Some(hop)) => starts.unary(|start| start + hop.size),
                _ => starts.clone(),
            };
            let bounds: ArrayRef = Arc::new(bounds.with_data_type(timestamp()));
            Ok(cast(&bounds, self.schema.field(index).data_type())?)
        })?;
        Ok(Rows { batch, parents })
    }
}
