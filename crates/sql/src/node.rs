//! Nodes of the plan, made from expressions whose types are settled.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion_common::{
    Column, DFSchema, DFSchemaRef, JoinConstraint, JoinType, NullEquality, TableReference, UnnestOptions,
};
use datafusion_expr::utils::conjunction;
use datafusion_expr::{
    Aggregate, EmptyRelation, Expr, ExprSchemable, Filter, Join, LogicalPlan, Operator, Projection, Union, Unnest,
    Window, binary_expr,
};
use tailrace_core::PlanError;

use crate::bind::{column, field_of};
use crate::message::mistake;
use crate::types::{self, Typed};
use crate::words::{free_name, words};

/// A column of a node: its relation, its name, and what it holds.
pub(crate) type Named = (Option<TableReference>, String, Typed);

pub(crate) fn schema_of(columns: &[Named]) -> Result<DFSchemaRef, PlanError> {
    let fields = columns.iter().map(|(relation, name, value)| (relation.clone(), field_of(name, value).into()));
    DFSchema::new_with_metadata(fields.collect(), std::collections::HashMap::<String, String>::new())
        .map(Arc::new)
        .map_err(mistake)
}

/// The columns of `plan`, as they are.
pub(crate) fn columns(plan: &LogicalPlan) -> Vec<Named> {
    let all = plan.schema().iter().enumerate();
    all.map(|(index, (relation, field))| (relation.cloned(), field.name().clone(), column(plan.schema(), index)))
        .collect()
}

/// A name for a relation that none of `plans` has.
pub(crate) fn free_relation(name: &str, plans: &[&LogicalPlan]) -> TableReference {
    let relations = plans.iter().flat_map(|plan| plan.schema().iter().filter_map(|(relation, _)| relation));
    TableReference::bare(free_name(name, &mut relations.map(|relation| relation.table().to_owned()).collect()))
}

/// `parts` as the columns of a node. One that is a column keeps its name, and the others take no name that `input` has.
pub(crate) fn named(parts: &[Expr], input: &DFSchema) -> Result<Vec<Named>, PlanError> {
    let mut taken = HashSet::from_iter(input.fields().iter().map(|field| field.name().clone()));
    let columns = parts.iter().map(|part| {
        let value = Typed::new(part.clone(), part.get_type(input).map_err(mistake)?);
        Ok(match part {
            Expr::Column(column) => (column.relation.clone(), column.name.clone(), value),
            _ => (None, free_name(&words(part), &mut taken), value),
        })
    });
    columns.collect()
}

/// One row with no column.
pub(crate) fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: DFSchema::empty().into() })
}

/// Its columns are the keys and then the aggregates.
pub(crate) fn aggregate(input: LogicalPlan, keys: Vec<Expr>, mut calls: Vec<Expr>) -> Result<LogicalPlan, PlanError> {
    if keys.is_empty() && calls.is_empty() {
        calls.push(crate::function::call("count", [Typed::of_scalar(1_i64)])?.expr);
    }
    let schema = schema_of(&named(&[keys.clone(), calls.clone()].concat(), input.schema())?)?;
    Aggregate::try_new_with_schema(input.into(), keys, calls, schema).map(LogicalPlan::Aggregate).map_err(mistake)
}

pub(crate) fn distinct(input: LogicalPlan) -> Result<LogicalPlan, PlanError> {
    let (keys, schema) = (input.schema().columns().into_iter().map(Expr::Column).collect(), input.schema().clone());
    Aggregate::try_new_with_schema(input.into(), keys, Vec::new(), schema).map(LogicalPlan::Aggregate).map_err(mistake)
}

/// The columns of `input`, and then one for each of `calls`, which share their partition and their order.
pub(crate) fn over(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan, PlanError> {
    let schema = schema_of(&[columns(&input), named(&calls, input.schema())?].concat())?;
    Window::try_new_with_schema(calls, input.into(), schema).map(LogicalPlan::Window).map_err(mistake)
}

/// Its whole condition is its `filter`, and its columns are those of the left and then the right.
pub(crate) fn join(
    [left, right]: [LogicalPlan; 2],
    kind: JoinType,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan, PlanError> {
    let (filter, nulls) = (conjunction(conditions), NullEquality::NullEqualsNothing);
    let join = Join::try_new(left.into(), right.into(), Vec::new(), filter, kind, JoinConstraint::On, nulls, false);
    join.map(LogicalPlan::Join).map_err(mistake)
}

/// Whether two values of one type are equal or both null.
pub(crate) fn same(one: Expr, other: Expr) -> Expr {
    binary_expr(one, Operator::IsNotDistinctFrom, other)
}

pub(crate) fn project(input: LogicalPlan, columns: Vec<Named>) -> Result<LogicalPlan, PlanError> {
    let schema = schema_of(&columns)?;
    let exprs = columns.into_iter().map(|(relation, name, value)| value.expr.alias_qualified(relation, name));
    Projection::try_new_with_schema(exprs.collect(), input.into(), schema).map(LogicalPlan::Projection).map_err(mistake)
}

pub(crate) fn filter(input: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan, PlanError> {
    let Some(condition) = condition else { return Ok(input) };
    Filter::try_new(condition, input.into()).map(LogicalPlan::Filter).map_err(mistake)
}

/// The rows of `input` once for each item of `arrays`, which are opened side by side and become further columns.
pub(crate) fn unnest(input: LogicalPlan, arrays: Vec<Named>) -> Result<LogicalPlan, PlanError> {
    let opened = arrays.iter().map(|(relation, name, _)| Column::new(relation.clone(), name)).collect();
    let all = [columns(&input), arrays].concat();
    open(project(input, all)?, opened)
}

/// The same, where the arrays are columns of `input`, and their items take their places.
pub(crate) fn open(input: LogicalPlan, opened: Vec<Column>) -> Result<LogicalPlan, PlanError> {
    let relations = Vec::from_iter(input.schema().iter().map(|(relation, _)| relation.cloned()));
    let mut node = Unnest::try_new(input.into(), opened, UnnestOptions::new()).map_err(mistake)?;
    // DataFusion drops the relation of a column that it opens.
    node.schema = node.schema.with_field_specific_qualified_schema(relations).map_err(mistake)?.into();
    Ok(LogicalPlan::Unnest(node))
}

/// The rows of both, whose columns meet by position or by name. By name, a side that lacks one has nulls.
pub(crate) fn union(sides: [LogicalPlan; 2], by_name: bool) -> Result<LogicalPlan, PlanError> {
    let [left, right] = sides.each_ref().map(columns);
    if !by_name && left.len() != right.len() {
        return Err(PlanError::new(format_args!("its sides have {} and {} columns", left.len(), right.len())));
    }
    let null = || Typed::of_scalar(datafusion_common::ScalarValue::Null);
    let (mut right, mut pairs) = (Vec::from_iter(right.into_iter().map(Some)), Vec::new());
    for (place, (_, name, one)) in left.into_iter().enumerate() {
        let is_twin = |other: &Option<Named>| other.as_ref().is_some_and(|other| other.1.eq_ignore_ascii_case(&name));
        let twin = if by_name { right.iter().position(is_twin) } else { Some(place) };
        pairs.push((name, one, twin.and_then(|twin| right[twin].take()).map_or_else(null, |twin| twin.2)));
    }
    pairs.extend(right.into_iter().flatten().map(|(_, name, other)| (name, null(), other)));

    let mut both = [Vec::new(), Vec::new()];
    for (name, one, other) in pairs {
        let (values, _) = types::unify(vec![one, other]).map_err(|error| {
            PlanError::new(format_args!("in the column `{name}`, {}", error.message)).hint("cast one of them")
        })?;
        both.iter_mut().zip(values).for_each(|(side, value)| side.push((None, name.clone(), value)));
    }
    let schema = schema_of(&both[0])?;
    let inputs = sides.into_iter().zip(both).map(|(side, columns)| project(side, columns).map(Arc::new));
    Ok(LogicalPlan::Union(Union { inputs: inputs.collect::<Result<_, _>>()?, schema }))
}
