//! The queries around the one that is being planned, whose columns a subquery may read.

use datafusion_common::{DFSchema, TableReference};
use datafusion_expr::LogicalPlan;
use datafusion_expr::sqlparser::ast::{Ident, Query, Spanned};
use tailrace_core::PlanError;

use super::Planner;
use crate::bind::binder::{Binder, Scopes};
use crate::subquery::Parameters;
use crate::types::Typed;

/// A `select` with a subquery that is being planned.
pub(super) struct Scope {
    schema: DFSchema,
    hidden: Vec<usize>,
    parameters: Parameters,
}

/// The planner, as one `select` sees it.
pub(super) struct Around<'p, 'a, 'b> {
    pub(super) planner: &'p mut Planner<'a, 'b>,
    /// The CTEs that its subqueries see, or `None` where it may have no subquery.
    pub(super) visible: Option<&'p [usize]>,
}

impl Around<'_, '_, '_> {
    pub(super) fn binder<'s>(&'s mut self, schema: &'s DFSchema, hidden: &'s [usize]) -> Binder<'s> {
        let binder = Binder::new(self.planner.text, schema, hidden);
        Binder { scopes: Some(self), ..binder }
    }
}

impl Scopes for Around<'_, '_, '_> {
    fn subquery(
        &mut self,
        query: &Query,
        (schema, hidden): (&DFSchema, &[usize]),
    ) -> Result<(LogicalPlan, Parameters), PlanError> {
        let Self { planner, visible } = self;
        let refusal = || planner.text.error(query.span(), "a subquery cannot be used here").hint("compute it in a CTE");
        let visible = visible.ok_or_else(refusal)?;
        planner.grow(super::SELECT_SIZE)?;
        let parameters =
            Parameters { relation: TableReference::bare(format!("outer {}", planner.size)), values: Vec::new() };
        planner.scopes.push(Scope { schema: schema.clone(), hidden: hidden.to_vec(), parameters: parameters.clone() });
        let plan = planner.query(query.clone(), visible, false);
        let parameters = planner.scopes.pop().map_or(parameters, |scope| scope.parameters);
        Ok((plan?, parameters))
    }

    fn outer(&mut self, words: &[&Ident]) -> Option<(Typed, usize)> {
        let text = self.planner.text;
        self.planner.scopes.iter_mut().rev().find_map(|Scope { schema, hidden, parameters }| {
            let (value, used) = Binder::new(text, schema, hidden).root(words).ok()?;
            Some((parameters.add(value), used))
        })
    }
}
