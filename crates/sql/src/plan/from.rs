//! The `from` of a `select`: a relation, and those that are joined to it.
//!
//! Every join becomes a `Join` whose whole condition is its `filter`, with the columns of the left and then the right.

use std::sync::Arc;

use datafusion_common::{Column, JoinType, TableReference};
use datafusion_expr::sqlparser::ast::{
    self, BinaryOperator, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Spanned, TableFactor, TableWithJoins,
};
use datafusion_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use tailrace_core::PlanError;

use super::columns::Columns;
use super::names::find;
use super::{Planner, SELECT_SIZE, refusals};
use crate::join::{Scanned, arrange, cannot_fail};
use crate::message::mistake;

/// What a `select` reads.
pub(super) struct Joined {
    pub(super) plan: LogicalPlan,
    /// The right side's columns of each `using`, which only a qualified name reaches.
    pub(super) hidden: Vec<usize>,
}

impl Planner<'_, '_> {
    /// The joins take those parts of `selection`, the `where`, that are safe to test early.
    pub(super) fn from(
        &mut self,
        from: TableWithJoins,
        selection: &mut Option<ast::Expr>,
        visible: &[usize],
    ) -> Result<Joined, PlanError> {
        let first = Joined { plan: self.relation(from.relation, visible)?, hidden: Vec::new() };
        if from.joins.is_empty() {
            return Ok(first);
        }
        let place = |join: &Join| self.text.bytes(self.text.keyword("join", join.relation.span()));
        let places = Vec::from_iter(from.joins.iter().map(place));
        let Joined { plan, hidden } =
            from.joins.into_iter().try_fold(first, |left, join| self.join(left, join, visible))?;

        let (mut early, mut late) = (Vec::new(), Vec::new());
        for part in selection.take().into_iter().flat_map(parts) {
            // A mistake in a part is reported when the rest of the `select` is planned.
            let (mut columns, mut resolved) = (Columns::new(self.text, plan.schema(), &hidden), part.clone());
            let planned = columns.condition("where", &mut resolved).and_then(|()| columns.planned(&resolved));
            match planned.ok().filter(|condition| cannot_fail(condition, plan.schema())) {
                Some(condition) => self.grow(columns.expressions).map(|()| early.push(condition))?,
                None => late.push(part),
            }
        }
        let and = |left: ast::Expr, right: ast::Expr| ast::Expr::BinaryOp {
            left: left.into(),
            op: BinaryOperator::And,
            right: right.into(),
        };
        *selection = late.into_iter().reduce(and);
        Ok(Joined { plan: arrange(plan, early, &places)?, hidden })
    }

    /// The table of this name, if there is one.
    pub(super) fn lookup_table(&mut self, word: &Ident) -> Result<Option<LogicalPlan>, PlanError> {
        let names = self.cx.table_names();
        let Some(index) = find(self.text, word, &names)? else { return Ok(None) };
        let table = Scanned { table: self.cx.table(&names[index])?, place: self.text.bytes(word.span) };
        let scan = LogicalPlanBuilder::scan(TableReference::bare(word.value.as_str()), Arc::new(table), None);
        scan.and_then(LogicalPlanBuilder::build).map(Some).map_err(mistake)
    }

    fn join(&mut self, left: Joined, join: Join, visible: &[usize]) -> Result<Joined, PlanError> {
        self.grow(SELECT_SIZE / 2)?;
        let span = self.text.keyword("join", join.relation.span());
        let (kind, constraint) = match join.join_operator {
            _ if matches!(join.relation, TableFactor::UNNEST { .. }) => {
                return Err(refusals::relation(self.text, &join.relation));
            }
            JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (JoinType::Inner, constraint),
            JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (JoinType::Left, constraint),
            JoinOperator::Right(_) | JoinOperator::RightOuter(_) => {
                return Err(self
                    .text
                    .error(span, "there is no `right join`")
                    .hint("swap its sides, and write `left join`"));
            }
            _ => return Err(self.text.error(span, "a join is inner or left").hint("write `join` or `left join`")),
        };
        let right = self.relation(join.relation, visible)?;
        let both = left.plan.schema().join(right.schema()).map_err(|_| {
            self.text.error(span, "both sides of the join have the same name").hint("give each its own with `as`")
        })?;
        let Joined { plan, mut hidden } = left;
        let condition = match constraint {
            JoinConstraint::On(mut condition) => {
                let mut columns = Columns::new(self.text, &both, &hidden);
                columns.condition("on", &mut condition)?;
                columns.refuse_aggregates("on")?;
                self.grow(columns.expressions)?;
                Some(columns.planned(&condition)?)
            }
            JoinConstraint::Using(names) => {
                let mut equalities = Vec::new();
                for name in names {
                    let word = self.word(&name);
                    let one = Columns::new(self.text, plan.schema(), &hidden).index(None, &word)?;
                    let other = plan.schema().fields().len()
                        + Columns::new(self.text, right.schema(), &[]).index(None, &word)?;
                    let [one_side, other_side] =
                        [one, other].map(|it| Expr::from(Column::from(both.qualified_field(it))));
                    equalities.push(one_side.eq(other_side));
                    hidden.push(other);
                }
                equalities.into_iter().reduce(Expr::and)
            }
            JoinConstraint::Natural | JoinConstraint::None => {
                return Err(self.text.error(span, "a join needs a condition").hint("add `on` or `using`"));
            }
        };
        let plan = LogicalPlanBuilder::from(plan).join_on(right, kind, condition).and_then(LogicalPlanBuilder::build);
        Ok(Joined { plan: plan.map_err(|error| self.text.locate(mistake(error), span))?, hidden })
    }

    /// A name of several parts, as one word.
    pub(super) fn word(&self, name: &ObjectName) -> Ident {
        let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        Ident {
            value: parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join("."),
            quote_style: parts.iter().find_map(|part| part.quote_style),
            span: name.span(),
        }
    }
}

/// What a condition is made of, between its `and`s.
fn parts(condition: ast::Expr) -> Vec<ast::Expr> {
    match condition {
        ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            parts(*left).into_iter().chain(parts(*right)).collect()
        }
        ast::Expr::Nested(inner) => parts(*inner),
        other => vec![other],
    }
}
