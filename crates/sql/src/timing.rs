//! Which columns of a plan tell the time, and so can close a group or bound a join.
//!
//! A column keeps that meaning for as long as it is passed on unchanged. The bounds of a window are such columns too:
//! they trail the watermark by a known amount, so whatever follows a window treats them as it does any event time.

use std::sync::Arc;

use arrow::array::{AsArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use datafusion_common::{DFSchema, ScalarValue, internal_err};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan};
use tailrace_core::schema::timestamp;
use tailrace_core::{TimeColumn, event_times};

use crate::extension::Extension;
use crate::function::Call;
use crate::function::structure::GET_FIELD;
use crate::plan::Stream;
use crate::running;
use crate::time_domain::TimeDomain;
use crate::types::Typed;
use crate::window::{self, Edge, Grid, Window, Windowed};

/// A column, or a field in one, that tells the time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Timed {
    /// The column's index, and then that of each nested field on the way to it.
    pub(crate) path: Vec<usize>,
    pub(crate) clock: TimeDomain,
    /// The window of this query that it is a bound of, if any.
    pub(crate) bound: Option<(Window, Edge)>,
    /// Whether that window's results are updating until the watermark has passed it.
    pub(crate) is_corrected: bool,
    /// It comes straight from a window function and nothing has looked at it, so an aggregate may still choose how
    /// rows are put into windows.
    pub(crate) is_fresh: bool,
}

impl Timed {
    /// Whether it still tells the time of rows that are held until the watermark has passed `closing`.
    pub(crate) fn closes_with(&self, closing: &Self) -> bool {
        match (self.bound, closing.bound) {
            (Some((own, edge)), Some((other, by))) if own == other && own.grid().is_some() && own.is_decided_by(by) => {
                own.rows_clock(edge, self.clock) == own.rows_clock(by, closing.clock)
            }
            _ => self.path == closing.path,
        }
    }

    /// If it is the start of a window on a calendar, that window and the clock of its rows. Such windows differ in
    /// length, so these tell sooner than its own clock that no row can come for one.
    pub(crate) fn calendar_start(&self) -> Option<(Window, TimeDomain)> {
        let Some((window @ Window::Calendar(_), Edge::Start)) = self.bound else { return None };
        Some((window, window.rows_clock(Edge::Start, self.clock)))
    }

    /// The end of its window in its place, if it is the [start of one on a calendar](Self::calendar_start). `value` is
    /// the column.
    pub(crate) fn by_end(self, value: Expr) -> (Expr, Self) {
        let Some((window @ Window::Calendar(calendar), rows)) = self.calendar_start() else { return (value, self) };
        let call = Call::new("window_end", vec![Typed::new(value, timestamp())], timestamp());
        let ends = call.named_batches(format!("the end in {calendar}"), move |batch| {
            let (starts, mut window) = (batch.args[0].for_each_of(batch.rows)?, Grid::Calendar(calendar).panes());
            let ends = starts.as_primitive::<TimestampMicrosecondType>().iter().map(|it| Some(window(it?).end));
            Ok(Arc::new(TimestampMicrosecondArray::from_iter(ends).with_data_type(timestamp())))
        });
        (ends.expr, Self { clock: window.clock(Edge::End, rows), bound: Some((window, Edge::End)), ..self })
    }
}

/// An event time in microseconds, as the watermark is. Nanoseconds are rounded down.
pub(crate) fn in_micros(time: Expr, schema: &DFSchema) -> datafusion_common::Result<Expr> {
    let kind @ DataType::Timestamp(TimeUnit::Nanosecond, _) = time.get_type(schema)? else { return Ok(time) };
    let micros = Call::new("in_micros", vec![Typed::new(time, kind)], timestamp()).batches(|batch| {
        let times = event_times(&batch.args[0].for_each_of(batch.rows)?);
        times.map_or_else(|| internal_err!("an event time is no timestamp"), |times| Ok(Arc::new(times) as _))
    });
    Ok(micros.expr)
}

/// The timed columns of a plan's output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timing(pub(crate) Vec<Timed>);

impl Timing {
    pub(crate) fn of(plan: &LogicalPlan) -> Self {
        match plan {
            LogicalPlan::TableScan(scan) => match Stream::of(scan) {
                // The watermark bounds the times of a table's changes, and not those of the rows that they take away.
                Some(input) if !input.mode.is_updating() => Self::declared(&input.times),
                _ => Self::default(),
            },
            LogicalPlan::SubqueryAlias(alias) => Self::of(&alias.input),
            LogicalPlan::Filter(filter) => Self::of(&filter.input).read_by(&filter.predicate, filter.input.schema()),
            LogicalPlan::Projection(projection) => {
                let mut timing = Self::of(&projection.input).projected(&projection.expr, projection.input.schema());
                timing.0.extend(crate::join::either_times(projection));
                timing
            }
            LogicalPlan::Unnest(unnest) => {
                let sources = unnest.dependency_indices.iter().map(|source| Some(vec![*source]));
                Self::of(&unnest.input).moved(sources)
            }
            LogicalPlan::Join(join) => crate::join::timing(join),
            LogicalPlan::Union(union) => {
                union.inputs.iter().map(|input| Self::of(input)).reduce(Self::shared).unwrap_or_default()
            }
            LogicalPlan::Aggregate(aggregate) => window::aggregate_timing(aggregate),
            LogicalPlan::Window(over) => {
                let input = Self::of(&over.input);
                window::ranking_timing(over, input.clone()).unwrap_or_else(|| running::Over::timing(over, input))
            }
            LogicalPlan::Extension(_) => match Extension::of(plan) {
                Some(own) => own.operator.timing(&own.inputs),
                None => Windowed::of(plan).map(Windowed::timing).unwrap_or_default(),
            },
            _ => Self::default(),
        }
    }

    /// That of an input with these event times.
    pub(crate) fn declared(times: &[TimeColumn]) -> Self {
        let timed = |time: &TimeColumn| Timed {
            path: time.path.clone(),
            clock: TimeDomain { lag_micros: time.lag_micros, ..TimeDomain::default() },
            bound: None,
            is_corrected: false,
            is_fresh: false,
        };
        Self(times.iter().map(timed).collect())
    }

    /// The timed column that `expr` is, if it is just that.
    pub(crate) fn find(&self, expr: &Expr, schema: &DFSchema) -> Option<&Timed> {
        let path = path_of(expr, schema)?;
        self.0.iter().find(|timed| timed.path == path)
    }

    /// The same, after the rows have been shown to `expr`, as they are to a filter or to a join's condition.
    pub(crate) fn read_by(self, expr: &Expr, schema: &DFSchema) -> Self {
        let read: Vec<_> = expr.column_refs().into_iter().filter_map(|it| schema.maybe_index_of_column(it)).collect();
        if self.0.iter().any(|timed| timed.is_fresh && read.contains(&timed.path[0])) { self.held() } else { self }
    }

    /// The same, after the rows have been through a stage that keeps state.
    pub(crate) fn held(mut self) -> Self {
        // Nothing bounds how early a session starts.
        self.0.retain(|timed| !matches!(timed.bound, Some((Window::Session { .. }, Edge::Start))));
        self.0.iter_mut().for_each(|timed| timed.is_fresh = false);
        self
    }

    /// That of a row of `exprs`.
    pub(crate) fn projected(self, exprs: &[Expr], schema: &DFSchema) -> Self {
        let computed = exprs.iter().filter(|expr| path_of(expr, schema).is_none());
        let timing = computed.fold(self, |timing, expr| timing.read_by(expr, schema));
        timing.moved(exprs.iter().map(|expr| path_of(expr, schema)))
    }

    /// `sources` says where each new column was, unless it is computed.
    pub(crate) fn moved(&self, sources: impl IntoIterator<Item = Option<Vec<usize>>>) -> Self {
        let mut moved = Vec::new();
        for (index, source) in sources.into_iter().enumerate() {
            for timed in &self.0 {
                let Some(rest) = source.as_deref().and_then(|source| timed.path.strip_prefix(source)) else { continue };
                moved.push(Timed { path: [&[index], rest].concat(), ..timed.clone() });
            }
        }
        Self(moved)
    }

    /// What holds for the rows of both.
    pub(crate) fn shared(self, other: Self) -> Self {
        let shared = |one: Timed| {
            let alike = |it: &&Timed| it.path == one.path && it.clock.is_processing == one.clock.is_processing;
            let other = other.0.iter().find(alike)?;
            let clock = TimeDomain {
                lag_micros: one.clock.lag_micros.max(other.clock.lag_micros),
                lead_micros: one.clock.lead_micros.max(other.clock.lead_micros),
                ..one.clock
            };
            let bound = one.bound.filter(|_| one.bound == other.bound);
            let is_corrected = one.is_corrected && other.is_corrected;
            Some(Timed { clock, bound, is_corrected, is_fresh: one.is_fresh && one == *other, path: one.path })
        };
        Self(self.0.into_iter().filter_map(shared).collect())
    }

    /// Those that other operators can use.
    pub(crate) fn event_times(&self) -> impl Iterator<Item = TimeColumn> {
        let is_event_time =
            |timed: &&Timed| !timed.clock.is_processing && !matches!(timed.bound, Some((_, Edge::Index)));
        self.0.iter().filter(is_event_time).map(|timed| TimeColumn::new(timed.path.clone(), timed.clock.lag_micros))
    }
}

/// Where `expr` is in a row of `schema`, if it is a column or a field in one.
pub(crate) fn path_of(expr: &Expr, schema: &DFSchema) -> Option<Vec<usize>> {
    match expr {
        Expr::Alias(alias) => path_of(&alias.expr, schema),
        Expr::Column(column) => Some(vec![schema.maybe_index_of_column(column)?]),
        Expr::ScalarFunction(call) if call.name() == GET_FIELD => {
            let (owner, names) = call.args.split_first()?;
            let (mut path, mut kind) = (path_of(owner, schema)?, owner.get_type(schema).ok()?);
            for name in names {
                let DataType::Struct(fields) = kind else { return None };
                let (index, field) = fields.find(name.as_literal().and_then(ScalarValue::try_as_str)??)?;
                path.push(index);
                kind = field.data_type().clone();
            }
            Some(path)
        }
        _ => None,
    }
}
