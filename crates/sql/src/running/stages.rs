//! From partitions and their functions to stages.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema};
use datafusion_common::Result;
use datafusion_expr::{Expr, LogicalPlan, SortExpr};
use tailrace_core::schema::describe;
use tailrace_core::{InputOrder, PlanError, ProcessorPlan};

use super::function::Function;
use super::layout::{COLUMNS_CELL, Clock, Layout, Retention};
use super::stage::Running;
use crate::codec::Codec;
use crate::incremental::OverFunction;
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::sort_key;
use crate::step::Step;
use crate::timing::in_micros;
use crate::window::{OnTime, stored_key};
use crate::words::{order_words, words};

pub(super) struct Call {
    pub(super) function: Function,
    pub(super) writer: Option<Arc<OverFunction>>,
    pub(super) words: String,
    /// What it gives, each with its index in the output.
    pub(super) results: Vec<(usize, Field)>,
}

pub(super) struct Partitioned<'a> {
    pub(super) input: &'a LogicalPlan,
    pub(super) keys: &'a [Expr],
    pub(super) time: &'a Expr,
    /// What orders the rows of one time.
    pub(super) order: &'a [SortExpr],
    pub(super) clock: Clock,
    pub(super) calls: Vec<Call>,
    pub(super) limit: Option<usize>,
}

impl Partitioned<'_> {
    /// `schema` begins with the `passed` columns of the input.
    pub(super) fn lower(
        self,
        lowering: &mut Lowering,
        schema: &Schema,
        passed: Vec<usize>,
        needed: &Needed,
    ) -> Result<Step> {
        let Self { input, keys, time, order, clock, mut calls, limit } = self;
        // They are kept in the order of their words, so that stored state still fits when a query reorders them.
        calls.sort_by(|one, other| (one.function.waits(), &one.words).cmp(&(other.function.waits(), &other.words)));
        let micros = in_micros(time.clone(), input.schema())?;
        let finer = (micros != *time).then(|| time.clone().sort(true, false));
        let order = Vec::from_iter(finer.into_iter().chain(order.iter().cloned()));
        let keys = keys.iter().map(|key| Ok((words(key), stored_key(key.clone(), input.schema())?)));
        let mut first = keys.collect::<Result<Vec<_>>>()?;
        let key_columns = first.len();
        first.push((words(time), micros));
        first.extend(order.iter().map(|by| (words(&by.expr), by.expr.clone())));
        for call in &calls {
            first.extend(call.writer.iter().flat_map(|it| &it.args).map(|arg| (call.words.clone(), arg.clone())));
        }
        let (leading, read) = (first.len(), needed.range(..passed.len()).map(|column| passed[*column]).collect());
        let step = lowering.prefixed(input, first, &read)?;
        let given = step.schema().clone();
        let on_time = OnTime { window: clock.window, clock: clock.domain, corrects: false, column: key_columns };
        let rows = lowering.feed(step.then(given.clone(), on_time));

        let mut fields = Vec::from_iter(schema.fields().iter().map(|field| field.as_ref().clone()));
        let (mut sources, mut encoded) = (vec![0; fields.len()], Vec::new());
        let own = passed.iter().enumerate().map(|(index, column)| (index, given.field(leading + column).clone()));
        let own = Vec::from_iter(own.filter(|(_, field)| !field.data_type().is_null()));
        let columns = Schema::new(Vec::from_iter(own.iter().map(|(_, field)| field.clone())));
        for (index, field) in own.into_iter().chain(calls.iter().flat_map(|call| call.results.clone())) {
            fields[index].set_nullable(field.is_nullable());
            sources[index] = encoded.len();
            encoded.push(field);
        }

        let limit = limit.filter(|_| !calls.is_empty());
        let by = describe(&Fields::from(&given.fields()[..key_columns]));
        let fingerprint = format!(
            "running values{} for rows of ({}){} in the order of {}{}: {}",
            limit.map(|limit| format!(" up to the rank {limit}")).unwrap_or_default(),
            describe(columns.fields()),
            if key_columns == 0 { String::new() } else { format!(" by ({by})") },
            words(time),
            order_words(&order).replacen(" order by", " and", 1),
            Vec::from_iter(calls.iter().map(|call| call.words.as_str())).join(", "),
        );
        let reach = calls.iter().try_fold(0, |most, call| Some(call.function.reach_micros()?.max(most)));
        let idle = lowering.ttl_micros().filter(|_| key_columns > 0);
        let layout = Arc::new(Layout {
            key_columns,
            clock,
            order: order.iter().map(sort_key::options).collect(),
            writers: calls.iter().filter_map(|call| call.writer.clone()).collect(),
            waiting: calls.iter().filter(|call| call.function.waits()).count(),
            cells: COLUMNS_CELL + 1 + calls.iter().map(|call| call.function.parts()).sum::<usize>(),
            functions: calls.into_iter().map(|call| call.function).collect(),
            limit: limit.map(|limit| limit.try_into().unwrap_or(i64::MAX)),
            retention: reach.map(Retention::Reach).or(idle.map(Retention::Idle)).unwrap_or(Retention::Forever),
            columns: Codec::new(columns.into()).map_err(|error| refusal(PlanError::new(error)))?,
            encoded: encoded.into(),
            schema: only(&Schema::new(fields), needed),
            sources,
        });
        let stored = Fields::from_iter(given.fields().iter().filter(|field| !field.data_type().is_null()).cloned());
        let plan = ProcessorPlan::stateful(layout.schema.clone(), fingerprint, move |state| {
            Running::new(layout.clone(), state)
        });
        let plan = plan.stores(&stored).map_err(refusal)?.key(0, 0..key_columns);
        Ok(lowering.stage(plan.input_order(InputOrder::Ignored).detaches(), vec![rows]))
    }
}
