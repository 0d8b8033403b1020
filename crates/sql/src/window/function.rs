//! A window function as a node of the plan.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{DFSchema, DFSchemaRef, Result, TableReference, internal_err};
use datafusion_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use tailrace_core::schema::timestamp;

use super::{Edge, Window};
use crate::time_domain::TimeDomain;
use crate::timing::{Timed, Timing};

/// Its columns are those of its input that are `kept`, and then the window's edges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Windowed {
    pub(super) input: LogicalPlan,
    pub(super) window: Window,
    /// The rows' event time. Without one they get processing time.
    pub(super) time: Option<Expr>,
    pub(super) clock: TimeDomain,
    /// What tells the sessions of one time apart, if the function names that. Otherwise a `group by` does.
    pub(super) keys: Vec<Expr>,
    /// Set if its results are updating, and so are never closed. It has for how many microseconds after its end a window
    /// takes late rows, unless that is for ever.
    pub(super) corrections: Option<Option<i64>>,
    /// All but those that have the name of an edge, as the results of an earlier window do.
    pub(super) kept: Vec<usize>,
    pub(super) schema: DFSchemaRef,
    /// Where the function's name is in the query.
    pub(super) place: Option<Range<usize>>,
}

impl Windowed {
    pub(crate) fn plan(
        input: LogicalPlan,
        (window, keys): (Window, Vec<Expr>),
        time: Option<(Expr, TimeDomain)>,
        corrections: Option<Option<i64>>,
        place: Option<Range<usize>>,
    ) -> Result<LogicalPlan> {
        let from = input.schema();
        let is_edge = |name: &str| window.edges().iter().any(|edge| edge.name().eq_ignore_ascii_case(name));
        let kept: Vec<usize> = (0..from.fields().len()).filter(|&index| !is_edge(from.field(index).name())).collect();
        let qualifier: Option<TableReference> = from.iter().next().and_then(|(qualifier, _)| qualifier.cloned());
        let edges = window.edges().iter().map(|&edge| {
            Arc::new(Field::new(edge.name(), if edge == Edge::Index { DataType::Int64 } else { timestamp() }, false))
        });
        let fields = kept.iter().map(|&index| from.fields()[index].clone()).chain(edges);
        let fields = fields.map(|field| (qualifier.clone(), field)).collect();
        let schema = DFSchema::new_with_metadata(fields, from.metadata().clone())?.into();
        let (time, clock) = time.unzip();
        let clock = clock.unwrap_or(TimeDomain { is_processing: true, ..TimeDomain::default() });
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(Self { input, window, time, clock, keys, corrections, kept, schema, place }),
        }))
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    pub(crate) fn counts_rows(&self) -> bool {
        matches!(self.window, Window::Count { .. })
    }

    pub(crate) fn is_updating(&self) -> bool {
        self.corrections.is_some()
    }

    pub(crate) fn timing(&self) -> Timing {
        if self.corrections == Some(None) {
            return Timing::default();
        }
        let mut timing = Timing::of(&self.input).held().moved(self.kept.iter().map(|&index| Some(vec![index])));
        if matches!(self.window, Window::Session { .. }) {
            // A row waits for its session's end, which may take any time.
            timing.0.clear();
        }
        timing.0.extend(self.window.edges().iter().zip(self.kept.len()..).map(|(&edge, index)| Timed {
            path: vec![index],
            clock: self.window.clock(edge, self.late_clock()),
            bound: Some((self.window, edge)),
            is_corrected: self.is_updating(),
            is_fresh: true,
        }));
        if self.keys.is_empty() { timing } else { timing.held() }
    }

    /// The clock by which a row is too late.
    pub(super) fn late_clock(&self) -> TimeDomain {
        TimeDomain { lag_micros: self.clock.lag_micros + self.corrections.flatten().unwrap_or(0), ..self.clock }
    }
}

impl PartialOrd for Windowed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Windowed {
    fn name(&self) -> &str {
        "Windowed"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    /// The time is a bare column, which no rule has a reason to rewrite.
    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.window, f)
    }

    fn with_exprs_and_inputs(&self, _exprs: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let Some(input) = inputs.pop() else { return internal_err!("a window has lost its input") };
        Ok(Self { input, ..self.clone() })
    }
}
