//! Which functions with `over` time makes final, and what their stage is given.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion_common::Result;
use datafusion_expr::expr::{NullTreatment, WindowFunctionParams};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan};

use super::frame::{Extent, Unit};
use super::function::Function;
use super::layout::Clock;
use super::stages::{Call, Partitioned};
use crate::incremental::OverFunction;
use crate::lower::{Lowering, Needed};
use crate::step::Step;
use crate::time_domain::TimeDomain;
use crate::timing::{Timed, Timing};
use crate::window::{Edge, Window};
use crate::words::words;

/// A node whose functions are computed as the watermark passes each row.
pub(crate) struct Over<'a> {
    node: &'a datafusion_expr::Window,
    params: &'a WindowFunctionParams,
    /// The first value of its order.
    timed: Timed,
    calls: Vec<Call>,
}

impl<'a> Over<'a> {
    /// Its input must be append-only.
    pub(crate) fn of(node: &'a datafusion_expr::Window) -> Option<Self> {
        Self::with(node, &Timing::of(&node.input).held())
    }

    /// `timing` is that of its input.
    fn with(node: &'a datafusion_expr::Window, timing: &Timing) -> Option<Self> {
        let (Expr::WindowFunction(first), schema) = (node.window_expr.first()?, node.input.schema()) else {
            return None;
        };
        let by = first.params.order_by.first().filter(|by| by.asc)?;
        let timed = timing.find(&by.expr, schema)?.clone();
        if timed.clock.is_processing || matches!(timed.bound, Some((_, Edge::Index))) {
            return None;
        }
        let has_nanos = matches!(by.expr.get_type(schema), Ok(DataType::Timestamp(TimeUnit::Nanosecond, _)));
        let call = |(call, column): (&Expr, usize)| {
            let Expr::WindowFunction(own) = call else { return None };
            let extent = Extent::of(&own.params.window_frame).filter(|it| !has_nanos || it.unit != Unit::Micros);
            let writer = Arc::new(OverFunction::new(call, schema).ok()?.without_frame_keys());
            let function = Function::new(&writer, extent)?;
            let words = call_words(call, &own.params, matches!(function, Function::Framed(_)));
            let result = Field::new(&words, call.get_type(schema).ok()?, true);
            Some(Call { function, writer: Some(writer), words, results: vec![(column, result)] })
        };
        let calls = node.window_expr.iter().zip(schema.fields().len()..).map(call).collect::<Option<_>>()?;
        Some(Self { node, params: &first.params, timed, calls })
    }

    /// Whether a row waits for a later one, which may take any time.
    pub(crate) fn waits(&self) -> bool {
        self.calls.iter().any(|call| call.function.waits())
    }

    /// That of a node, given that of its input.
    pub(crate) fn timing(node: &'a datafusion_expr::Window, input: Timing) -> Timing {
        let mut timing = input.held();
        let own = Self::with(node, &timing).filter(|own| !own.waits());
        timing.0.retain(|timed| own.as_ref().is_some_and(|own| timed.closes_with(&own.timed)));
        timing
    }

    pub(crate) fn lower(self, lowering: &mut Lowering, needed: &Needed) -> Result<Step> {
        let Self { node, params, timed, mut calls } = self;
        // A value of no type is null whatever the rows are.
        calls.retain(|call| call.results.iter().any(|(at, it)| needed.contains(at) && !it.data_type().is_null()));
        let clock = match timed.calendar_start() {
            Some((window, domain)) => Clock { domain, window },
            None => Clock { domain: timed.clock, window: Window::INSTANT },
        };
        let partitioned = Partitioned {
            input: &node.input,
            keys: &params.partition_by,
            time: &params.order_by[0].expr,
            order: &params.order_by[1..],
            clock,
            calls,
            limit: lowering.last_rank.take(),
        };
        partitioned.lower(lowering, node.schema.as_arrow(), (0..node.input.schema().fields().len()).collect(), needed)
    }
}

/// A call as it is in a fingerprint.
fn call_words(call: &Expr, params: &WindowFunctionParams, has_frame: bool) -> String {
    let distinct = if params.distinct { "distinct " } else { "" };
    let nulls = if params.null_treatment == Some(NullTreatment::IgnoreNulls) { " ignore nulls" } else { "" };
    let filter = params.filter.as_ref().map(|it| format!(" filter (where {})", words(it))).unwrap_or_default();
    let frame = Extent::of(&params.window_frame).filter(|_| has_frame).map(|it| format!(" {it}")).unwrap_or_default();
    format!("{distinct}{}{nulls}{filter}{frame}", words(call))
}

/// The `kept` columns of `input`, and then the edges of each row's session, as `schema` has them.
pub(crate) fn lower_sessions(
    lowering: &mut Lowering,
    (input, kept): (&LogicalPlan, &[usize]),
    (keys, time, domain): (&[Expr], &Expr, TimeDomain),
    gap: i64,
    schema: &arrow::datatypes::Schema,
    needed: &Needed,
) -> Result<Step> {
    let results = (kept.len()..kept.len() + 2).map(|column| (column, schema.field(column).clone())).collect();
    let words = Window::Session { gap }.to_string();
    let calls = vec![Call { function: Function::Session { gap }, writer: None, words, results }];
    let clock = Clock { domain, window: Window::INSTANT };
    Partitioned { input, keys, time, order: &[], clock, calls, limit: None }.lower(
        lowering,
        schema,
        kept.to_vec(),
        needed,
    )
}
