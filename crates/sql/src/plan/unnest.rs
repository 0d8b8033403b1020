//! `unnest` in `from`: each row on its left, once for each item of the arrays that are computed from it.
//!
//! `generate_series` and `range` there are the `unnest` of the functions of those names.

use arrow::datatypes::DataType;
use datafusion_common::{ScalarValue, TableReference};
use datafusion_expr::sqlparser::ast::{
    self, FunctionArguments, JoinConstraint, TableAlias, TableFactor, TableFunctionArgs,
};
use datafusion_expr::sqlparser::tokenizer::Span;
use datafusion_expr::{LogicalPlan, Operator, lit};
use tailrace_core::PlanError;
use tailrace_core::schema::type_name;

use super::from::Joined;
use super::scope::Around;
use super::{Planner, SELECT_SIZE};
use crate::bind::binder::Binder;
use crate::bind::{column, compare};
use crate::function::call;
use crate::node::{self, Named};
use crate::types::Lambda;
use crate::types::{self, Typed, item_type};

const SERIES: [&str; 2] = ["generate_series", "range"];

/// `unnest(arrays) with ordinality as alias(columns)`.
pub(super) struct Opening {
    arrays: Vec<ast::Expr>,
    has_ordinality: bool,
    alias: Option<TableAlias>,
}

impl Opening {
    /// It may follow `lateral`, which it is anyway.
    pub(super) fn of(relation: &TableFactor) -> Option<Self> {
        match relation.clone() {
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } => {
                Some(Self { arrays: array_exprs, has_ordinality: with_ordinality, alias })
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. }
                if name.to_string().eq_ignore_ascii_case("unnest") =>
            {
                let arrays = args.into_iter().map(|arg| match arg {
                    ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(array)) => Some(array),
                    _ => None,
                });
                Some(Self { arrays: arrays.collect::<Option<_>>()?, has_ordinality: with_ordinality, alias })
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. }
            | TableFactor::Table { name, args: Some(TableFunctionArgs { args, .. }), with_ordinality, alias, .. } => {
                let word = name.to_string().to_lowercase();
                let own = TableAlias { explicit: true, name: word.as_str().into(), columns: Vec::new(), at: None };
                let (arrays, alias) = (vec![call_of(name, args)], alias.or(Some(own)));
                SERIES.contains(&word.as_str()).then_some(Self { arrays, has_ordinality: with_ordinality, alias })
            }
            _ => None,
        }
    }

    /// A column for each array, and one for the items' numbers. A lone array's column has the name of the relation.
    fn columns(&self, binder: &mut Binder<'_>) -> Result<Vec<Named>, PlanError> {
        let relation = self.alias.as_ref().map_or("unnest", |alias| &alias.name.value);
        let mut arrays = Vec::new();
        for (written, number) in self.arrays.iter().zip(1..) {
            let array = binder.bind(written)?;
            let refusal = || PlanError::new(format_args!("`unnest` takes an array, not {}", type_name(&array.kind)));
            let kind = types::list(item_type(&array.kind).ok_or_else(refusal)?.clone());
            arrays.push((
                if number == 1 { relation.to_owned() } else { format!("{relation}_{number}") },
                array.cast(&kind)?,
            ));
        }
        binder.refuse_aggregates("from")?;
        if self.has_ordinality {
            let lengths = arrays.iter().map(|(_, array)| length(array)).collect::<Result<Vec<_>, _>>()?;
            arrays.push((
                "ordinality".to_owned(),
                call("generate_series", [Typed::of_scalar(1_i64), call("greatest", lengths)?])?,
            ));
        }
        let given = self.alias.iter().flat_map(|alias| &alias.columns);
        if given.clone().count() > arrays.len() {
            return Err(PlanError::new(format_args!(
                "`{relation}` names more columns than the {} that it has",
                arrays.len()
            )));
        }
        arrays.iter_mut().zip(given).for_each(|((name, _), given)| name.clone_from(&given.name.value));
        Ok(arrays.into_iter().map(|(name, array)| (Some(TableReference::bare(relation)), name, array)).collect())
    }
}

fn call_of(name: ast::ObjectName, args: Vec<ast::FunctionArg>) -> ast::Expr {
    let list = ast::FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    ast::Expr::Function(ast::Function {
        name,
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn length(array: &Typed) -> Result<Typed, PlanError> {
    call("coalesce", [call("array_length", [array.clone()])?, Typed::of_scalar(0_i64)])
}

impl Planner<'_, '_> {
    /// With `is_left`, a row that no item is left of stays, with nulls.
    pub(super) fn open(
        &mut self,
        Joined { plan, hidden }: Joined,
        opening: &Opening,
        (is_left, constraint): (bool, JoinConstraint),
        span: Span,
    ) -> Result<Joined, PlanError> {
        let (text, mut around) = (self.text, Around { planner: self, visible: None });
        let mut binder = around.binder(plan.schema(), &hidden);
        let locate = |error: PlanError| if error.within.is_some() { error } else { text.locate(error, span) };
        let mut arrays = opening.columns(&mut binder).map_err(locate)?;
        let (size, opened) = (binder.expressions, node::unnest(plan.clone(), arrays.clone()).map_err(locate)?);
        let mut binder = Binder::new(self.text, opened.schema(), &hidden);
        let condition = match constraint {
            JoinConstraint::On(condition) => Some(binder.condition("on", &condition)?).filter(|it| *it != lit(true)),
            JoinConstraint::None => None,
            _ => return Err(self.text.error(span, "`unnest` is joined with `on`, or with no condition")),
        };
        binder.refuse_aggregates("on")?;
        let size = size + binder.expressions + SELECT_SIZE;
        let plan = match (is_left, condition) {
            (false, condition) => node::filter(opened, condition)?,
            (true, condition) => {
                if let Some(condition) = condition {
                    keep_matches(&mut arrays, &opened, condition, opening).map_err(locate)?;
                }
                // Arrays are padded to the longest, so one null more in any of them keeps the row.
                let (.., first) = &mut arrays[0];
                let nothing = call("make_array", [Typed::of_scalar(ScalarValue::Null)])?;
                *first = call(
                    "if",
                    [compare(length(first)?, Operator::Gt, Typed::of_scalar(0_i64))?, first.clone(), nothing],
                )?;
                node::unnest(plan, arrays)?
            }
        };
        self.grow(size).map(|()| Joined { plan, hidden })
    }
}

/// Drops the items for which `condition`, which is over the columns of `opened`, is not true.
fn keep_matches(
    arrays: &mut [Named],
    opened: &LogicalPlan,
    condition: datafusion_expr::Expr,
    opening: &Opening,
) -> Result<(), PlanError> {
    if opening.arrays.len() > 1 {
        return Err(PlanError::new("a `left join` of several arrays takes only `on true`"));
    }
    // An item and its number are just what a lambda is given.
    let mut outer = Vec::from_iter((0..opened.schema().fields().len()).map(|index| column(opened.schema(), index)));
    let params = outer.split_off(outer.len() - arrays.len());
    let test = Typed { lambda: Some(Lambda { params, outer }.into()), ..Typed::new(condition, DataType::Boolean) };
    let matches = call("coalesce", [test.clone(), Typed::of_scalar(false)])?;
    let keep = call("list_transform", [arrays[0].2.clone(), Typed { lambda: test.lambda, ..matches }])?;
    arrays
        .iter_mut()
        .try_for_each(|(.., array)| call("list_where", [array.clone(), keep.clone()]).map(|kept| *array = kept))
}
