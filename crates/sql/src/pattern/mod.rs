//! `match_recognize`, with the meaning that it has in Flink.
//!
//! It is three stages. The first computes, on each worker, all that reads a single row (`cells`). The second is the
//! `matcher`, where rows wait for the watermark and then go to their partition's `search`. That follows the
//! pattern's `automaton`, and gives what the measures read of each match. The third computes the measures from that.

mod aggregate;
mod automaton;
mod cells;
mod condition;
mod matcher;
mod names;
mod partial;
mod program;
mod reference;
mod search;
mod syntax;

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion_common::{DFSchemaRef, Result, ScalarValue};
use datafusion_expr::{Expr, LogicalPlan, SortExpr, lit};
use tailrace_core::{InputOrder, PlanError, ProcessorPlan};

use self::aggregate::Aggregate;
pub(crate) use self::automaton::Automaton;
use self::cells::Cells;
use self::condition::{Compiler, Condition};
use self::matcher::Matcher;
pub(crate) use self::names::Names;
use self::partial::History;
use self::program::{Measure, Program};
use self::reference::Reference;
pub(crate) use self::reference::References;
pub(crate) use self::syntax::{is_marker, respelled};
use crate::codec::Codec;
use crate::extension::FinalOperator;
use crate::lower::{Lowering, Needed};
use crate::message::refusal;
use crate::sort_key;
use crate::step::Step;
use crate::time_domain::TimeDomain;
use crate::timing::{Timed, Timing};
use crate::window::{OnTime, Window, stored_key};
use crate::words::{order_words, words};

/// Where the search goes on after a match.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Skip {
    PastLastRow,
    ToNextRow,
    ToFirst(usize),
    ToLast(usize),
}

impl Skip {
    pub(crate) fn words(self, automaton: &Automaton) -> String {
        match self {
            Self::PastLastRow => "skip past last row".to_owned(),
            Self::ToNextRow => "skip to next row".to_owned(),
            Self::ToFirst(variable) => format!("skip to first {}", automaton.variables[variable]),
            Self::ToLast(variable) => format!("skip to last {}", automaton.variables[variable]),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Recognize {
    pub(crate) keys: Vec<Expr>,
    pub(crate) time: Expr,
    pub(crate) clock: TimeDomain,
    /// What orders the rows of one time.
    pub(crate) order: Vec<SortExpr>,
    /// The pattern and its skip, as they are in the fingerprint.
    pub(crate) words: String,
    pub(crate) automaton: Arc<Automaton>,
    pub(crate) skip: Skip,
    pub(crate) within: Option<i64>,
    /// By variable. They read `defined`.
    pub(crate) conditions: Vec<Option<Expr>>,
    pub(crate) defined: References,
    pub(crate) measured: References,
    /// The keys, and then `measured`.
    pub(crate) schema: DFSchemaRef,
}

impl Recognize {
    fn conditions(&self, cells: &mut Cells<'_>) -> Result<(Vec<Condition>, History)> {
        let schema = self.defined.schema().map_err(refusal)?;
        let mut compiler = Compiler { references: &self.defined, schema: &schema, cells, history: History::default() };
        let conditions =
            self.conditions.iter().zip(&self.automaton.variables).map(|(condition, name)| match condition {
                Some(condition) => compiler.definition(name, condition),
                None => Ok(Condition::Constant(true.into())),
            });
        Ok((conditions.collect::<Result<_>>()?, compiler.history))
    }

    fn measures(&self, cells: &mut Cells<'_>) -> Result<Vec<Measure>> {
        let measures = self.measured.all.iter().map(|(reference, _)| match reference {
            Reference::Row(pick, expr) => Ok(Measure::Cell(*pick, cells.value(expr.clone()))),
            Reference::Aggregate(variable, call) => Aggregate::new(*variable, call, cells).map(Measure::Aggregate),
            Reference::Time => Ok(Measure::Time),
        });
        measures.collect()
    }

    /// It is stored, so a change to the words needs a migration.
    fn fingerprint(&self, cells: &Cells<'_>) -> String {
        let keys = Vec::from_iter(self.keys.iter().map(words)).join(", ");
        let order = order_words(&[vec![self.time.clone().sort(true, false)], self.order.clone()].concat());
        let within = self.within.map(|micros| format!(" within {micros}us")).unwrap_or_default();
        let conditions = Vec::from_iter(self.conditions.iter().map(|it| it.as_ref().map_or("true".to_owned(), words)));
        let (pattern, conditions, cells) = (&self.words, conditions.join(", "), cells.words());
        format!("matches of {pattern}{within} by [{keys}]{order} where [{conditions}] with [{cells}]")
    }
}

impl FinalOperator for Recognize {
    fn name(&self) -> &'static str {
        "match_recognize"
    }

    fn timing(&self, _inputs: &[LogicalPlan]) -> Timing {
        // A match that waited for an earlier attempt has the time at which that one timed out.
        let clock = TimeDomain { lead_micros: self.clock.lead_micros + self.within.unwrap_or(0), ..self.clock };
        let index = self.measured.all.iter().position(|(reference, _)| *reference == Reference::Time);
        let timed = |index| Timed {
            path: vec![self.keys.len() + index],
            clock,
            bound: None,
            is_corrected: false,
            is_fresh: false,
        };
        Timing(index.map(timed).into_iter().collect())
    }

    fn lower(&self, lowering: &mut Lowering, inputs: &[LogicalPlan], _needed: &Needed) -> Result<Step> {
        let (input, key_columns, clock) = (&inputs[0], self.keys.len(), self.clock);
        let mut cells = Cells::new(input.schema());
        let ((conditions, history), measures) = (self.conditions(&mut cells)?, self.measures(&mut cells)?);
        let fingerprint = self.fingerprint(&cells);

        let keys = self.keys.iter().map(|key| Ok((words(key), stored_key(key.clone(), input.schema())?)));
        let mut first = keys.collect::<Result<Vec<_>>>()?;
        let order = if self.order.is_empty() { lit(ScalarValue::Null) } else { sort_key::call(&self.order) };
        first.extend([(words(&self.time), self.time.clone()), ("order by".to_owned(), order)]);
        let rows = cells.lower(lowering, input, first)?;
        let stored = rows.schema().clone();
        let on_time = OnTime { window: Window::INSTANT, clock, corrects: false, column: key_columns };
        let rows = lowering.feed(rows.then(stored.clone(), on_time));

        let codec = |fields: &[_]| {
            Codec::new(Schema::new(fields.to_vec()).into()).map_err(|error| refusal(PlanError::new(error)))
        };
        let (keys, rest) = stored.fields().split_at(key_columns);
        let program = Arc::new(Program {
            automaton: self.automaton.clone(),
            conditions,
            history,
            measures,
            skip: self.skip,
            within: self.within,
            clock,
            keys: codec(keys)?,
            rows: codec(rest)?,
            results: self.schema.inner().clone(),
        });
        let results = program.results.clone();
        let plan = ProcessorPlan::stateful(results, fingerprint, move |state| Matcher::new(program.clone(), state));
        let plan = plan.stores(stored.fields()).map_err(refusal)?.key(0, 0..key_columns);
        Ok(lowering.stage(plan.input_order(InputOrder::Needed).detaches(), vec![rows]))
    }
}
