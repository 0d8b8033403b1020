//! A `group by`, and DataFusion's aggregate functions as folds.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Schema};
use datafusion_common::{Column, DFSchema, Result, internal_err, plan_err};
use datafusion_expr::expr::{AggregateFunction, AggregateFunctionParams, NullTreatment};
use datafusion_expr::{Aggregate, Expr, ExprSchemable, SortExpr, cast, lit, when};
use datafusion_physical_expr::aggregate::AggregateExprBuilder;
use datafusion_physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr, PhysicalSortExpr, expressions};
use tailrace_core::PlanError;
use tailrace_core::schema::type_name;

use super::fold::Fold;
use super::grouping::{Grouping, endless};
use super::stages::{self, Grouped, bare_words, order_words};
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::rewrite::{self, Kernel};
use crate::step::{Action, Formula, Step};
use crate::timing::Timing;

/// Those whose result depends on the order of their rows.
const ORDERED: [&str; 4] = ["first_value", "last_value", "array_agg", "string_agg"];
/// Holds any integer, and leaves room to add 10^18 of them.
const WIDE_INTEGER: DataType = DataType::Decimal128(20, 0);

pub(super) fn grouping(aggregate: &Aggregate) -> Result<Grouping<'_>, PlanError> {
    Grouping::of(&aggregate.input, &aggregate.group_expr, aggregate.aggr_expr.iter())
        .ok_or_else(|| endless("group by", aggregate.input.schema()))
}

pub(crate) fn timing(aggregate: &Aggregate) -> Timing {
    let keys = |grouping: Grouping<'_>| grouping.timing.projected(&aggregate.group_expr, aggregate.input.schema());
    grouping(aggregate).map(keys).unwrap_or_default()
}

pub(crate) fn lower(lowering: &mut Lowering, aggregate: &Aggregate, needed: &Needed) -> Result<Step> {
    let (grouping, keys) = (grouping(aggregate).map_err(refusal)?, aggregate.group_expr.len());
    let (mut folds, mut narrowings) = (Vec::new(), Vec::new());
    for &index in needed.range(keys..) {
        let Expr::AggregateFunction(call) = aggregate.aggr_expr[index - keys].clone().unalias() else {
            return internal_err!("`{}` is no aggregate", aggregate.aggr_expr[index - keys]);
        };
        let (fold, narrowing) = fold(call, &grouping, aggregate.schema.field(index).data_type())?;
        folds.push(fold);
        narrowings.push(narrowing);
    }
    let Grouped { step, keys: key_columns, folds: fold_columns } = stages::lower(lowering, &grouping, folds)?;

    // Its columns may share a name, so here they are known by their places.
    let places = step.schema().fields().iter().enumerate();
    let places = places.map(|(index, field)| field.as_ref().clone().with_name(index.to_string()));
    let places = Arc::new(DFSchema::try_from(Schema::new(Vec::from_iter(places)))?);
    let mut fields = Vec::from_iter(aggregate.schema.fields().iter().map(|field| field.as_ref().clone()));
    let mut formulas = Vec::from_iter(fields.iter().map(|_| None));
    let mut results = fold_columns.into_iter().zip(narrowings);
    for &index in needed {
        let own = key_columns.get(index).map(|column| (*column, Vec::new()));
        let Some((column, narrowing)) = own.or_else(|| results.next()) else { break };
        let (field, value) = (step.schema().field(column), Expr::from(Column::from_name(column.to_string())));
        fields[index].set_nullable(field.is_nullable());
        let value = narrowing.into_iter().fold(value, |value, kind| Kernel::Narrow.call(kind, vec![value]));
        let (kind, place) = (fields[index].data_type().clone(), format!("`{}`", field.name()));
        formulas[index] = Some(Formula::new(rewrite::value(value, &places)?, kind, place));
    }
    Ok(Step::new(only(&Schema::new(fields), needed), Action::Project { input: step.into(), formulas }))
}

/// A call as a fold, with the types that lead from the fold's result to `result`.
fn fold(call: AggregateFunction, grouping: &Grouping<'_>, result: &DataType) -> Result<(Fold, Vec<DataType>)> {
    let (schema, name, words) = (grouping.input.schema(), call.func.name(), words(&call));
    let AggregateFunctionParams { mut args, distinct, filter, mut order_by, null_treatment } = call.params;
    let Some(first) = args.first().cloned() else { return plan_err!("`{name}` needs an argument") };
    let types = args.iter().map(|arg| Ok(type_name(&arg.get_type(schema)?))).collect::<Result<Vec<_>>>()?;
    let kept = match (name, distinct) {
        ("count", false) => String::new(),
        _ => types.join(", "),
    };
    if ORDERED.contains(&name) && order_by.is_empty() {
        // Rows reach a window pane by pane, which is no order that a user could rely on.
        let by = if distinct { Some(&first) } else { grouping.has_event_times().then_some(&grouping.time) };
        order_by.extend(by.map(|by| by.clone().sort(true, false)));
    }
    let (widening, narrowing) = widened(name, &first.get_type(schema)?, result)?;
    args[0] = widening.into_iter().fold(first, cast);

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
    let mut planned = Vec::from_iter(args.iter().map(&mut physical));
    planned.iter_mut().zip(&args).skip(1).for_each(|(it, arg)| *it = constant(arg).unwrap_or_else(|| it.clone()));
    let sort = |by: &SortExpr| {
        let options = arrow::compute::SortOptions { descending: !by.asc, nulls_first: by.nulls_first };
        PhysicalSortExpr::new(physical(&by.expr), options)
    };
    let order = Vec::from_iter(order_by.iter().map(sort));
    let field = |(index, input): (usize, &Expr)| Ok(Field::new(index.to_string(), input.get_type(schema)?, true));
    let own = Schema::new(inputs.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?);
    let function = AggregateExprBuilder::new(call.func.clone(), planned)
        .order_by(order)
        .schema(own.into())
        .alias(&words)
        .with_distinct(distinct)
        .with_ignore_nulls(null_treatment == Some(NullTreatment::IgnoreNulls))
        .build()?;

    let columns = function.order_bys().iter().filter_map(|by| by.expr.downcast_ref::<expressions::Column>());
    args.extend(columns.map(|column| inputs[column.index()].clone()));
    if let Some(filter) = &filter {
        for arg in args.iter_mut().filter(|arg| !matches!(arg, Expr::Column(_) | Expr::Literal(..))) {
            *arg = when(*filter.clone(), arg.clone()).end()?;
        }
    }
    let state = function.state_fields()?.iter().map(|field| field.data_type().clone()).collect();
    let result = Field::new(&words, function.field().data_type().clone(), name != "count");
    let (is_grouped, function) = (function.groups_accumulator_supported(), Arc::new(function));
    // This is where a function refuses `distinct` or a type.
    if is_grouped { function.create_groups_accumulator().map(drop) } else { function.create_accumulator().map(drop) }?;
    let start = move || {
        let function = function.clone();
        match is_grouped {
            true => function.create_groups_accumulator(),
            false => Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())) as _),
        }
    };
    let words = if kept.is_empty() { words } else { format!("{words} of {kept}") };
    Ok((Fold { words, args, filter: filter.map(|filter| *filter), state, result, start: Box::new(start) }, narrowing))
}

/// DataFusion's sums wrap. These are the casts to a type in which they cannot, and those that lead back.
fn widened(function: &str, kind: &DataType, result: &DataType) -> Result<(Vec<DataType>, Vec<DataType>)> {
    use DataType::{Decimal128, Decimal256, Duration, Int64, Interval};
    let widening = match (function, kind) {
        ("sum" | "avg", Duration(_)) => {
            return Ok((vec![Int64, WIDE_INTEGER], vec![WIDE_INTEGER, Int64, result.clone()]));
        }
        ("sum", Interval(_)) => return plan_err!("intervals cannot be added up; write `sum(date_part('epoch', …))`"),
        ("sum", kind) if kind.is_integer() => WIDE_INTEGER,
        ("sum", Decimal128(..=20, scale)) => Decimal128(DECIMAL128_MAX_PRECISION, *scale),
        ("sum", Decimal128(_, scale)) => Decimal256(DECIMAL256_MAX_PRECISION, *scale),
        // A mean has four more digits than its values, and one that does not fit would fail all groups with it.
        ("avg", Decimal128(21.., scale)) => Decimal256(DECIMAL128_MAX_PRECISION + 8, *scale),
        _ => return Ok(Default::default()),
    };
    Ok((vec![widening], vec![result.clone()]))
}

/// A call much as it was written.
fn words(call: &AggregateFunction) -> String {
    let AggregateFunctionParams { args, distinct, filter, order_by, null_treatment } = &call.params;
    let name = call.func.name();
    let args = match name == "count" && !distinct && *args == [lit(1_i64)] {
        true => "*".to_owned(),
        false => Vec::from_iter(args.iter().map(bare_words)).join(", "),
    };
    let (distinct, order) = (if *distinct { "distinct " } else { "" }, order_words(order_by));
    let nulls = if *null_treatment == Some(NullTreatment::IgnoreNulls) { " ignore nulls" } else { "" };
    let filter = filter.as_ref().map(|filter| format!(" filter (where {})", bare_words(filter))).unwrap_or_default();
    format!("{name}({distinct}{args}{order}){nulls}{filter}")
}
