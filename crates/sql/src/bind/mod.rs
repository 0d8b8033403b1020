//! From an expression as it was written to one whose names and types are settled.
//!
//! Every cast that the result needs is in it, and every operator and function is a call of one of ours, so nothing
//! about its meaning is left for DataFusion to choose. A mistake is reported at the smallest part that has it.

pub(crate) mod binder;
mod call;
mod column;
mod comparison;
mod literal;
mod over;
pub(crate) mod repeatable;
mod subquery;
mod syntax;
mod types;
pub(crate) mod word;

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_expr::Expr;
use datafusion_expr::sqlparser::ast::{self, Spanned};
use tailrace_core::PlanError;
use tailrace_core::schema::type_name;

use binder::Binder;

pub(crate) use self::call::{GROUPING, name_of, sorted};
pub(crate) use self::column::{column, field_of};
pub(crate) use self::comparison::compare;
use crate::text::Text;
use crate::types::Typed;

impl<'a> Binder<'a> {
    pub(crate) fn new(text: &'a Text<'a>, schema: &'a DFSchema, hidden: &'a [usize]) -> Self {
        let (aliases, keys, mentions, params, outer) = Default::default();
        let (aggregate, over, unnest, expressions, is_in_aggregate) = Default::default();
        Self {
            text,
            schema,
            hidden,
            aliases,
            keys,
            aggregate,
            over,
            scopes: None,
            windows: &[],
            unnest,
            mentions,
            expressions,
            is_in_aggregate,
            params,
            outer,
        }
    }

    pub(crate) fn bind(&mut self, expr: &ast::Expr) -> Result<Typed, PlanError> {
        self.expressions += 1;
        self.expression(expr).map_err(|error| match expr {
            _ if error.within.is_some() => error,
            ast::Expr::Function(call) => self.text.locate(error, call.name.span()),
            _ => self.text.locate(error, expr.span()),
        })
    }

    fn bind_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Typed>, PlanError> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    /// An expression that must be a boolean, for the clause or operator with this name.
    pub(crate) fn condition(&mut self, clause: &str, expr: &ast::Expr) -> Result<Expr, PlanError> {
        let bound = self.bind(expr)?;
        let error = match &bound.kind {
            DataType::Boolean | DataType::Null => None,
            _ if bound.is_quoted => None,
            other => Some(PlanError::new(format_args!("`{clause}` needs a boolean, not {}", type_name(other)))),
        };
        let cast =
            error.map_or_else(|| bound.cast(&DataType::Boolean), |error| Err(error.hint("compare it with something")));
        cast.map(|bound| bound.expr).map_err(|error| self.text.locate(error, expr.span()))
    }

    /// Refuses what was met so far, if it needs more than one row or gives more.
    pub(crate) fn refuse_aggregates(&self, clause: &str) -> Result<(), PlanError> {
        let (name, span, hint) = match (&self.aggregate, &self.over, self.unnest) {
            (Some((name, span)), ..) => (name.as_str(), *span, "to filter by it, write `having`"),
            (_, Some((name, span)), _) => (name.as_str(), *span, "to filter by it, write `qualify`"),
            (.., Some(span)) => ("unnest", span, UNNEST_IN_FROM),
            _ => return Ok(()),
        };
        Err(self.text.error(span, format_args!("`{name}` cannot be used in `{clause}`")).hint(hint))
    }

    /// Notes a value that comes from outside any lambda that reads it.
    fn read(&mut self, value: Typed) -> Typed {
        if !self.params.is_empty() && !self.outer.contains(&value) {
            self.outer.push(value.clone());
        }
        value
    }
}

pub(crate) const UNNEST_IN_FROM: &str = "open the array in `from`, as in `from orders, unnest(tags) as tag`";
