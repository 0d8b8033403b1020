//! Functions with `over`, whose results are updating.
//!
//! A partition is a multiset of its rows in their order. Each of its items is a row's sort key, its columns, and the
//! *parts* that the functions need of it.

mod contenders;
mod frame;
mod function;
mod partition;
mod segment;

use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion_common::{Result, internal_err};
use datafusion_expr::{Expr, Window};
use tailrace_core::{Feed, InputOrder, Mode, Stage, schema};

pub(crate) use self::function::{Function, Kind};
use self::partition::{Over, Partitions};
pub(crate) use self::segment::Segment;
use super::keys;
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::properties::Properties;
use crate::sort_key;
use crate::words::{order_words, words};

pub(super) fn lower(lowering: &mut Lowering, over: &Window, needed: &Needed) -> Result<Feed> {
    let (input, width, limit) = (&*over.input, over.input.schema().fields().len(), lowering.last_rank.take());
    let Some(Expr::WindowFunction(first)) = over.window_expr.first() else {
        return internal_err!("`over` has no call");
    };
    let (partition, order) = (&first.params.partition_by, &first.params.order_by);
    let calls = Vec::from_iter(needed.range(width..).map(|index| &over.window_expr[index - width]));
    let functions = calls.iter().map(|call| Function::new(call, input.schema())).collect::<Result<Vec<_>>>()?;

    let mut columns = keys::columns(partition, input)?;
    columns.extend(order.iter().map(|by| (words(&by.expr), by.expr.clone())));
    columns.extend(
        calls.iter().zip(&functions).flat_map(|(call, it)| it.args.iter().map(|arg| (words(call), arg.clone()))),
    );
    let leading = columns.len();
    let step = lowering.prefixed(input, columns, &needed.range(..width).copied().collect())?;
    let fields = step.schema().fields().clone();
    let rows = lowering.feed_changes(step);

    let (key, has_deletes) = (&fields[..partition.len()], Properties::of(input).has_deletes);
    let kept = Fields::from_iter(fields[leading..].iter().filter(|field| !field.data_type().is_null()).cloned());
    let which = limit.filter(|_| !has_deletes).map_or("all".to_owned(), |limit| format!("the first {limit}"));
    let calls = Vec::from_iter(calls.into_iter().map(words)).join(", ");
    let (by, ordered) = (keys::described(key), order_words(order));
    let fingerprint = format!("{which} rows of ({}){by}{ordered}, for {calls}", schema::describe(&kept));
    let expiry = keys::expiry(lowering, key, partition.iter().map(|key| keys::lag_micros(key, input)));
    let columns = only(over.schema.as_arrow(), needed).fields().clone();
    let order = order.iter().map(sort_key::options).collect();
    let own = Arc::new(Over {
        key_columns: key.len(),
        order,
        functions,
        limit,
        has_deletes,
        columns: columns[..width].into(),
    });
    let stage = tailrace_changes::Stage { columns, fingerprint, expiry };
    let plan =
        stage.plan(Mode::Retract { key: None }, move || Partitions(own.clone())).and_then(|plan| plan.stores(&fields));
    let plan = plan.map_err(refusal)?.key(0, 0..key.len()).input_order(InputOrder::Ignored);
    Ok(lowering.add(Stage::new(plan, vec![rows])))
}
