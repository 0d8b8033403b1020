//! Each aggregate function as a fold. Most are DataFusion's accumulators, given values in a type and a form for which
//! they are right: sums are widened so that they cannot wrap, and what is compared is normalized.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{SortOptions, cast_with_options};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Schema, SchemaRef};
use datafusion_common::{DFSchema, DataFusionError, Result, exec_err, internal_err};
use datafusion_expr::expr::{AggregateFunction, AggregateFunctionParams, NullTreatment};
use datafusion_expr::{Expr, ExprSchemable, GroupsAccumulator, SortExpr, when};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr, PhysicalSortExpr, expressions};
use tailrace_core::schema::type_name;

use super::extreme::Extreme;
use super::fold::{Accumulators, Fold};
use super::from_state::from_state;
use super::mean;
use super::ordered_set::OrderedSet;
use super::percentile::Percentile;
use crate::function::{Call, STRICT};
use crate::rewrite::{self, normalized};
use crate::types::Typed;
use crate::words::words;

/// Those whose result depends on the order of their rows.
const ORDERED: [&str; 4] = ["first_value", "last_value", "array_agg", "string_agg"];
/// Those that compare their values.
const COMPARING: [&str; 7] = ["min", "max", "median", "mode", "percentile_cont", "percentile_disc", "approx_distinct"];
/// Holds any integer, and leaves room to add 10^18 of them.
const WIDE_INTEGER: DataType = DataType::Decimal128(20, 0);

/// What leads from a fold's result to its function's. It is a formula, so a group for which it fails fails alone.
#[derive(Clone, Copy)]
pub(super) enum Finish {
    Cast,
    Mean,
}

impl Finish {
    pub(super) fn apply(self, value: Typed, to: &DataType) -> Expr {
        match self {
            Self::Mean => mean::of_totals(value, to),
            Self::Cast if matches!(to, DataType::Duration(_)) => converted(converted(value, &DataType::Int64), to).expr,
            Self::Cast => converted(value, to).expr,
        }
    }
}

/// By Arrow's cast, which also knows the types that only accumulators have.
fn converted(value: Typed, to: &DataType) -> Typed {
    if value.kind == *to {
        return value;
    }
    Call::new("converted", vec![value], to.clone()).batches(|batch| {
        cast_with_options(&batch.args[0].values, batch.result, &STRICT)
            .or_else(|_| exec_err!("overflow: the result does not fit in {}", type_name(batch.result)))
    })
}

/// `call` over rows of `schema`. One whose result depends on their order, and that gives none, has them by `order`.
pub(super) fn fold(call: &Expr, schema: &DFSchema, order: Option<&Expr>) -> Result<(Fold, Finish)> {
    let Expr::AggregateFunction(AggregateFunction { func, params }) = call else {
        return internal_err!("`{call}` is no aggregate");
    };
    let (name, written, mut params) = (func.name(), words(call), params.clone());
    let kinds = params.args.iter().map(|arg| arg.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let words = match (name, params.distinct) {
        ("count", false) => written.clone(),
        _ => format!("{written} of {}", Vec::from_iter(kinds.iter().map(type_name)).join(", ")),
    };
    let is_own = matches!(
        (name, &kinds[0]),
        ("arg_min" | "arg_max", _)
            | ("min" | "max", DataType::Interval(_) | DataType::List(_) | DataType::Struct(_) | DataType::Map(..))
    );
    if !is_own && (params.distinct || COMPARING.contains(&name)) {
        params.args[0] = normalized(params.args[0].clone(), schema)?;
    }
    if ORDERED.contains(&name) && params.order_by.is_empty() {
        params
            .order_by
            .extend(if params.distinct { params.args.first() } else { order }.map(|by| by.clone().sort(true, false)));
    } else if name.contains("percentile") {
        // The order is that of the values themselves, and only its direction counts.
        params.order_by.iter_mut().for_each(|by| by.expr = params.args[0].clone());
    }
    for by in params.order_by.iter_mut().filter(|by| !(params.distinct && by.expr == params.args[0])) {
        by.expr = normalized(by.expr.clone(), schema)?;
    }
    let is_exact_mean = name == "avg" && !kinds[0].is_floating();
    params.args[0] = widened(name, Typed::new(params.args[0].clone(), kinds[0].clone()));

    let ordered_set = OrderedSet::of(name, &params);
    if ordered_set.is_some() {
        params.args.truncate(1);
        params.order_by.clear();
    }

    let mut args = params.args.clone();
    let (state, result, start): (Vec<DataType>, DataType, Box<super::fold::Start>) = if is_own {
        let (own, is_greatest) = (kinds.clone(), name.ends_with("max"));
        (kinds.clone(), kinds[0].clone(), Box::new(move || Ok(Box::new(Extreme::new(own.clone(), is_greatest)) as _)))
    } else {
        let (function, order) = datafusion(ordered_set.map_or(name, |_| "array_agg"), &written, &params, schema)?;
        args.extend(order);
        let state = Vec::from_iter(function.state_fields()?.iter().map(|field| field.data_type().clone()));
        let (result, function) = (function.field().data_type().clone(), Arc::new(function));
        let start = move || match function.groups_accumulator_supported() {
            true => function.create_groups_accumulator(),
            false => {
                // This is where a function refuses `distinct` or a type.
                let function = function.create_accumulator().map(|_| function.clone())?;
                Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator()))
                    as Box<dyn GroupsAccumulator>)
            }
        };
        start()?;
        if is_exact_mean {
            (state.clone(), mean::totals_type(&state), Box::new(move || Ok(from_state(start()?, mean::totals))))
        } else if let Some(percentile) = Percentile::of(&params).filter(|_| name == "percentile_cont") {
            (state, result, Box::new(move || Ok(from_state(start()?, move |state| Ok(percentile.of_each(&state[0]))))))
        } else if let Some(set) = ordered_set {
            (state, kinds[0].clone(), Box::new(move || Ok(from_state(start()?, move |state| set.of_each(&state[0])))))
        } else {
            (state, result, Box::new(start))
        }
    };
    if let Some(filter) = &params.filter {
        for arg in args.iter_mut().filter(|arg| !matches!(arg, Expr::Column(_) | Expr::Literal(..))) {
            *arg = when(*filter.clone(), arg.clone()).end()?;
        }
    }
    let (result, filter) = (Field::new(written, result, name != "count"), params.filter.map(|filter| *filter));
    let needs_order = ORDERED.contains(&name) || matches!(name, "any_value" | "arg_min" | "arg_max");
    Ok((
        Fold { words, args, filter, state, result, start, needs_order },
        if is_exact_mean { Finish::Mean } else { Finish::Cast },
    ))
}

/// DataFusion's sums wrap. This gives their values a type in which they cannot.
fn widened(function: &str, value: Typed) -> Expr {
    use DataType::{Decimal128, Decimal256, Duration, Int64};
    let wide = match (function, &value.kind) {
        ("sum" | "avg", Duration(_)) => return widened(function, converted(value, &Int64)),
        ("sum" | "avg", Int64) => WIDE_INTEGER,
        ("sum", Decimal128(..=20, scale)) => Decimal128(DECIMAL128_MAX_PRECISION, *scale),
        ("sum", Decimal128(_, scale)) => Decimal256(DECIMAL256_MAX_PRECISION, *scale),
        ("avg", Decimal128(21.., scale)) => Decimal256(DECIMAL128_MAX_PRECISION + 8, *scale),
        _ => return value.expr,
    };
    converted(value, &wide).expr
}

/// DataFusion's function of this name, and the values of its order that it wants after its arguments.
fn datafusion(
    name: &str,
    words: &str,
    params: &AggregateFunctionParams,
    schema: &DFSchema,
) -> Result<(AggregateFunctionExpr, Vec<Expr>)> {
    let all = datafusion_functions_aggregate::all_default_aggregate_functions();
    let Some(function) = all.into_iter().find(|it| it.name() == name) else {
        return internal_err!("`{name}` has no accumulator");
    };
    let mut inputs: Vec<Expr> = Vec::new();
    let mut physical = |expr: &Expr| -> Arc<dyn PhysicalExpr> {
        let index = inputs.iter().position(|input| input == expr).unwrap_or_else(|| {
            inputs.push(expr.clone());
            inputs.len() - 1
        });
        Arc::new(expressions::Column::new(&index.to_string(), index))
    };
    // A function reads a percentile or a separator from its plan, so a constant has to be one there.
    let constant = |arg: &Expr| rewrite::constant(arg.clone()).map(expressions::lit);
    let mut planned = Vec::from_iter(params.args.iter().map(&mut physical));
    planned
        .iter_mut()
        .zip(&params.args)
        .skip(1)
        .for_each(|(it, arg)| *it = constant(arg).unwrap_or_else(|| it.clone()));
    let sort = |by: &SortExpr| {
        PhysicalSortExpr::new(physical(&by.expr), SortOptions { descending: !by.asc, nulls_first: by.nulls_first })
    };
    let order = Vec::from_iter(params.order_by.iter().map(sort));
    let field = |(index, input): (usize, &Expr)| Ok(Field::new(index.to_string(), input.get_type(schema)?, true));
    let own = Schema::new(inputs.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?);
    let function = AggregateExprBuilder::new(function, planned)
        .order_by(order)
        .schema(own.into())
        .alias(words)
        .with_distinct(params.distinct)
        .with_ignore_nulls(params.null_treatment == Some(NullTreatment::IgnoreNulls))
        .build()?;
    let columns = function.order_bys().iter().filter_map(|by| by.expr.downcast_ref::<expressions::Column>());
    let order = columns.map(|column| inputs[column.index()].clone()).collect();
    Ok((function, order))
}

/// An aggregate that is computed from all the rows of one group at once.
pub(crate) struct WholeGroup {
    /// What it needs of each row that passes its `filter`.
    pub(crate) args: Vec<Expr>,
    fold: Fold,
    folded: SchemaRef,
    finish: Arc<dyn PhysicalExpr>,
}

impl WholeGroup {
    /// As for [`fold`].
    pub(crate) fn new(call: &Expr, schema: &DFSchema, order: Option<&Expr>) -> Result<Self> {
        let (fold, finish) = fold(call, schema, order)?;
        let folded = Arc::new(Schema::new(vec![Field::new("folded", fold.result.data_type().clone(), true)]));
        let value = Typed::new(datafusion_expr::col("folded"), fold.result.data_type().clone());
        let finish = rewrite::value(finish.apply(value, &call.get_type(schema)?), &folded.clone().try_into()?)?;
        Ok(Self { args: fold.args.clone(), fold: Fold { filter: None, ..fold }, folded, finish })
    }

    /// Its one value for the rows that have these arguments.
    pub(crate) fn of(&self, args: &[ArrayRef]) -> Result<ArrayRef> {
        let folded = Accumulators::new(std::slice::from_ref(&self.fold)).and_then(|mut group| {
            group.update(args, &vec![0; args[0].len()], 1)?;
            crate::step::assemble(&self.folded, 1, {
                let results = group.results()?;
                move |_| Ok(results[0].clone())
            })
        });
        self.finish.evaluate(&folded.map_err(|error| DataFusionError::Execution(error.to_string()))?)?.into_array(1)
    }
}

/// What an aggregate with no `filter` gives for `rows` as one group.
pub(crate) fn over_rows(call: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
    let schema = DFSchema::try_from(rows.schema())?;
    let whole = WholeGroup::new(call, &schema, None)?;
    let value = |arg: &Expr| rewrite::value(arg.clone(), &schema)?.evaluate(rows)?.into_array(rows.num_rows());
    whole.of(&whole.args.iter().map(value).collect::<Result<Vec<_>>>()?)
}
