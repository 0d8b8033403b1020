//! What an expression is bound in.

use crate::subquery::Parameters;
use datafusion_common::{Column, DFSchema};
use datafusion_expr::Expr;
use datafusion_expr::LogicalPlan;
use datafusion_expr::sqlparser::ast::{Ident, NamedWindowDefinition, Query};
use datafusion_expr::sqlparser::tokenizer::Span;
use tailrace_core::PlanError;

use crate::text::Text;
use crate::types::Typed;

/// What connects a `select` with the queries inside it and around it.
pub(crate) trait Scopes {
    /// Plans a subquery of a `select` that has these columns, of which some are hidden.
    fn subquery(
        &mut self,
        query: &Query,
        around: (&DFSchema, &[usize]),
    ) -> Result<(LogicalPlan, Parameters), PlanError>;

    /// What the first few of `words` name in a query around this one, and how many those are.
    fn outer(&mut self, words: &[&Ident]) -> Option<(Typed, usize)>;
}

/// Binds the expressions of one `select`, and notes what it meets in them.
pub(crate) struct Binder<'a> {
    pub(crate) text: &'a Text<'a>,
    /// The columns that it can see.
    pub(crate) schema: &'a DFSchema,
    /// Those that only a qualified name reaches.
    pub(crate) hidden: &'a [usize],
    /// The queries around it, where it may read their columns and hold subqueries.
    pub(crate) scopes: Option<&'a mut dyn Scopes>,
    /// What the `window` clause defines.
    pub(crate) windows: &'a [NamedWindowDefinition],
    /// The names of the select list, for the clauses that may use them.
    pub(crate) aliases: Vec<(String, Typed)>,
    /// The keys of `group by`. If there are any, a column that is none of them gives way to an alias.
    pub(crate) keys: Vec<Expr>,
    /// The first aggregate function that was met.
    pub(crate) aggregate: Option<(String, Span)>,
    /// The first function with an `over`.
    pub(crate) over: Option<(String, Span)>,
    /// Where the first `unnest` is.
    pub(crate) unnest: Option<Span>,
    /// Each mention of a column outside an aggregate.
    pub(crate) mentions: Vec<(Column, Span)>,
    /// How many expressions were met, parts included.
    pub(crate) expressions: usize,
    pub is_in_aggregate: bool,
    /// The parameters of the lambdas that it is in, outermost first.
    pub params: Vec<(Ident, Typed)>,
    /// What those lambdas read from outside.
    pub outer: Vec<Typed>,
}
