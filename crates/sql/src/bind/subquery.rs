//! Subqueries in an expression. Each form is made of calls that give one value for the row around them.

use datafusion_common::ScalarValue;
use datafusion_expr::sqlparser::ast::{self, Query, Spanned};
use datafusion_expr::{Expr, LogicalPlan, Operator, lit};
use tailrace_core::PlanError;

use super::binder::Binder;
use super::column;
use super::comparison::{boolean, compare, negated_if};
use crate::function::structure::GET_FIELD;
use crate::function::{call, conditional};
use crate::node;
use crate::properties::Properties;
use crate::shared::Shared;
use crate::subquery::{Parameters, SubqueryCall};
use crate::types::Typed;

impl Binder<'_> {
    /// Plans a subquery that must have so many columns.
    fn subquery(&mut self, query: &Query, columns: Option<usize>) -> Result<(LogicalPlan, Parameters), PlanError> {
        let Some(scopes) = &mut self.scopes else {
            return Err(self.text.error(query.span(), "a subquery cannot be used here").hint("compute it in a CTE"));
        };
        let (plan, parameters) = scopes.subquery(query, (self.schema, self.hidden))?;
        match (columns, plan.schema().fields().len()) {
            (Some(wanted), own) if wanted != own => {
                Err(self.text.error(query.span(), format_args!("the subquery has {own} columns, and needs {wanted}")))
            }
            _ => Ok((plan, parameters)),
        }
    }

    /// `(select …)`.
    pub(super) fn scalar(&mut self, query: &Query) -> Result<Typed, PlanError> {
        let (plan, parameters) = self.subquery(query, Some(1))?;
        if Properties::of(&plan).is_single() {
            return Ok(self.read(SubqueryCall::value(plan, parameters)));
        }
        // The count goes along, so that it is the row around the subquery that fails.
        let value = column(plan.schema(), 0);
        let aggregates = [call("count", [Typed::of_scalar(1_i64)])?.expr, call("min", [value.clone()])?.expr];
        let plan = node::aggregate(plan, Vec::new(), aggregates.to_vec())?;
        let [count, least] = [0, 1].map(|index| column(plan.schema(), index));
        let both = call("named_struct", [Typed::quote("count"), count, Typed::quote("value"), least])?;
        let both =
            self.read(SubqueryCall::value(node::project(plan, vec![(None, "both".to_owned(), both)])?, parameters));
        let field = |name: &str| call(GET_FIELD, [both.clone(), Typed::of_scalar(name)]);
        let has_several = compare(field("count")?, Operator::Gt, Typed::of_scalar(1_i64))?;
        let failure = call("error", [Typed::quote("a subquery that is used as a value has more than one row")])?;
        let own = conditional::case(None, vec![has_several.expr], vec![failure, field("value")?])?;
        Ok(Typed { divides_exactly: value.divides_exactly, ..own })
    }

    /// `exists (select …)`.
    pub(super) fn exists(&mut self, query: &Query) -> Result<Typed, PlanError> {
        let (plan, parameters) = self.subquery(query, None)?;
        self.has_row(plan, None, parameters).map(boolean)
    }

    /// `left op any (select …)`, or with `is_all`, `all`. It is null if a null could have decided it.
    pub(super) fn any_row(
        &mut self,
        left: &ast::Expr,
        op: Operator,
        query: &Query,
        is_all: bool,
    ) -> Result<Typed, PlanError> {
        let op = if is_all { op.negate().unwrap_or(op) } else { op };
        let values = match left {
            ast::Expr::Tuple(values) if op == Operator::Eq => self.bind_all(values)?,
            _ => vec![self.bind(left)?],
        };
        let (plan, parameters) = self.subquery(query, Some(values.len()))?;
        let (plan, mut compared, mut tests) = (Shared::plan(plan), parameters.clone(), Vec::new());
        for (index, value) in values.iter().cloned().enumerate() {
            let value = if value.constant().is_some() { value } else { compared.add(value) };
            tests.push(compare(value, op, column(plan.schema(), index))?.expr);
        }
        let test = tests.into_iter().reduce(Expr::and).unwrap_or(lit(true));
        let is_found = self.has_row(plan.clone(), Some(test.clone()), compared.clone())?;
        let is_unknown = match &values[..] {
            // Each row need not be compared with each other one to know that.
            [value] => {
                let has_null = column(plan.schema(), 0).expr.is_null();
                let has_null = self.has_row(plan.clone(), Some(has_null), parameters.clone())?;
                has_null.or(value.expr.clone().is_null().and(self.has_row(plan, None, parameters)?))
            }
            _ => self.has_row(plan, Some(test.is_null()), compared)?,
        };
        Ok(negated_if(is_all, boolean(is_found.or(is_unknown.and(lit(ScalarValue::Boolean(None)))))))
    }

    fn has_row(&mut self, plan: LogicalPlan, test: Option<Expr>, parameters: Parameters) -> Result<Expr, PlanError> {
        let found = node::aggregate(node::filter(plan, test)?, vec![lit(true)], Vec::new())?;
        Ok(self.read(SubqueryCall::value(found, parameters)).expr.is_not_null())
    }
}
