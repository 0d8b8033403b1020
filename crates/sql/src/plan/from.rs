//! The `from` of a `select`: a relation, and those that are joined to it.
//!
//! Every join but an as-of join becomes a `Join` whose whole condition is its `filter`, with the columns of the left and then the right.

use std::sync::Arc;

use datafusion_common::JoinType::{self, Full, Inner, Left, Right};
use datafusion_common::TableReference;
use datafusion_expr::sqlparser::ast::{
    self, BinaryOperator, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Spanned, TableFactor, TableWithJoins,
};
use datafusion_expr::sqlparser::parser::Parser;
use datafusion_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator};
use tailrace_core::PlanError;

use super::clauses::{self, has};
use super::decorrelate::dependent_join;
use super::scope::Around;
use super::unnest::Opening;
use super::{Planner, SELECT_SIZE};
use crate::bind::binder::Binder;
use crate::bind::binder::Scopes;
use crate::bind::word::find;
use crate::bind::{column, compare};
use crate::dialect::Syntax;
use crate::function::call;
use crate::join::{Scanned, arrange, as_of, cannot_fail};
use crate::message::mistake;
use crate::node;
use crate::properties::Properties;
use crate::shared::Shared;
use crate::subquery::{Parameters, is_subquery};
use datafusion_common::tree_node::{Transformed, TreeNode};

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
        from: Vec<TableWithJoins>,
        selection: &mut Option<ast::Expr>,
        visible: &[usize],
    ) -> Result<Joined, PlanError> {
        let mut steps = from.into_iter().enumerate().flat_map(|(index, mut table)| {
            // A comma binds less tightly than a join, which matters only if that keeps the rows of its right side.
            if index > 0
                && table.joins.iter().any(|join| matches!(kind_of(&join.join_operator), Some((Right | Full, _))))
            {
                let relation = TableFactor::NestedJoin { table_with_joins: table.into(), alias: None };
                table = TableWithJoins { relation, joins: Vec::new() };
            }
            let (TableWithJoins { relation, joins }, comma) = (table, JoinOperator::CrossJoin(JoinConstraint::None));
            [Join { relation, global: false, join_operator: comma }].into_iter().chain(joins)
        });
        let first = steps.next().ok_or_else(|| PlanError::new("`from` names nothing"))?;
        let mut joined = Joined { plan: self.relation(first.relation, visible)?, hidden: Vec::new() };
        // The places of the joins that are not yet arranged.
        let mut places = Vec::new();
        for step in steps {
            let opened = match (Opening::of(&step.relation), kind_of(&step.join_operator)) {
                (Some(opening), Some((kind @ (Inner | Left), on @ (JoinConstraint::On(_) | JoinConstraint::None)))) => {
                    Some((opening, (kind == Left, on)))
                }
                _ => None,
            };
            let (test, is_as_of) = (as_exists(&step), matches!(step.join_operator, JoinOperator::AsOf { .. }));
            if opened.is_none() && test.is_none() && !is_as_of {
                places.push(self.text.bytes(self.text.keyword("join", step.relation.span())));
                joined = self.join(joined, step, visible)?;
                continue;
            } else if may_only_append(&joined.plan) {
                joined.plan = arrange(joined.plan, Vec::new(), &places)?;
            }
            places.clear();
            if is_as_of {
                joined = self.join(joined, step, visible)?;
            } else if let Some((opening, how)) = opened {
                joined = self.open(joined, &opening, how, self.text.keyword("unnest", step.relation.span()))?;
            } else if let Some(test) = test {
                let mut around = Around { planner: self, visible: Some(visible) };
                let condition = around.binder(joined.plan.schema(), &joined.hidden).condition("on", &test)?;
                let columns = node::columns(&joined.plan);
                joined.plan = node::project(clauses::filter(joined.plan, Some(condition))?, columns)?;
            }
        }
        if places.is_empty() || !may_only_append(&joined.plan) {
            return Ok(joined);
        }
        let Joined { plan, hidden } = joined;

        let (mut early, mut late) = (Vec::new(), Vec::new());
        for part in selection.take().into_iter().flat_map(parts) {
            // A mistake in a part is reported when the rest of the `select` is planned.
            let mut binder = Binder::new(self.text, plan.schema(), &hidden);
            match binder.condition("where", &part).ok().filter(|condition| cannot_fail(condition, plan.schema())) {
                Some(condition) => self.grow(binder.expressions).map(|()| early.push(condition))?,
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
        self.no_stream =
            Some(table.refusal("cannot be read as a stream", "`join` it to a stream, or move it to `sources`"));
        let scan = LogicalPlanBuilder::scan(TableReference::bare(word.value.as_str()), Arc::new(table), None);
        scan.and_then(LogicalPlanBuilder::build).map(Some).map_err(mistake)
    }

    fn join(&mut self, left: Joined, join: Join, visible: &[usize]) -> Result<Joined, PlanError> {
        self.grow(SELECT_SIZE / 2)?;
        let span = self.text.keyword("join", join.relation.span());
        let Some((kind, constraint)) = kind_of(&join.join_operator) else {
            return Err(self
                .text
                .error(span, "a join is inner, left, right, full, cross or asof, or semi or anti with `on`"));
        };
        let matched = match &join.join_operator {
            JoinOperator::AsOf { match_condition, .. } => Some(match_condition),
            _ => None,
        };
        let (Joined { plan, mut hidden }, mut parameters) = (left, None);
        let right = match join.relation {
            TableFactor::Derived { lateral: true, subquery, alias, .. }
                if !matches!(kind, Right | Full) && matched.is_none() =>
            {
                let (own, read) =
                    Around { planner: self, visible: Some(visible) }.subquery(&subquery, (plan.schema(), &hidden))?;
                parameters = Some(read).filter(|read| !read.values.is_empty());
                alias.map_or_else(|| self.unnamed(own.clone()), |alias| self.aliased(own.clone(), &alias))?
            }
            relation => self.relation(relation, visible)?,
        };
        let both = plan.schema().join(right.schema()).map_err(|_| {
            self.text.error(span, "both sides of the join have the same name").hint("give each its own with `as`")
        })?;
        let (mut merged, width) = (Vec::new(), plan.schema().fields().len());
        let words = match &constraint {
            JoinConstraint::Using(names) => names.iter().map(|name| self.word(name)).collect(),
            JoinConstraint::Natural => {
                let shown = Binder::new(self.text, plan.schema(), &hidden).indexes(None).into_iter();
                let words = shown.map(|index| Ident::with_span(span, plan.schema().field(index).name()));
                words.filter(|word| Binder::new(self.text, right.schema(), &[]).is_column(None, word)).collect()
            }
            JoinConstraint::None if !matches!(join.join_operator, JoinOperator::CrossJoin(_)) && matched.is_none() => {
                return Err(self.text.error(span, "a join needs a condition").hint("add `on` or `using`"));
            }
            _ => Vec::new(),
        };
        let mut conditions = Vec::new();
        for word in words {
            let one = Binder::new(self.text, plan.schema(), &hidden).index(None, &word)?;
            let other = width + Binder::new(self.text, right.schema(), &[]).index(None, &word)?;
            let equal = compare(column(&both, one), Operator::Eq, column(&both, other));
            conditions.push(equal.map_err(|error| self.text.locate(error, word.span))?.expr);
            hidden.push(other);
            merged.push((one, other));
        }
        if let JoinConstraint::On(condition) = &constraint {
            let mut around = Around { planner: self, visible: Some(visible).filter(|_| kind == Inner) };
            let mut binder = around.binder(&both, &hidden);
            conditions.push(binder.condition("on", condition)?);
            binder.refuse_aggregates("on")?;
            let size = binder.expressions;
            self.grow(size)?;
        }

        let condition = conditions.into_iter().reduce(Expr::and);
        let plan = if let Some(written) = matched {
            let matched = Binder::new(self.text, &both, &hidden).condition("match_condition", written)?;
            as_of([plan, right], &matched, condition).map_err(|error| self.text.locate(error, span))?
        } else if let Some(parameters) = parameters {
            lateral(plan, kind, right, parameters, condition)?
        } else if condition.as_ref().is_some_and(|condition| has(condition, is_subquery)) {
            let all = node::join([plan, right], kind, [])?;
            let columns = node::columns(&all);
            node::project(clauses::filter(all, condition)?, columns)?
        } else {
            node::join([plan, right], kind, condition).map_err(|error| self.text.locate(error, span))?
        };
        if matches!(kind, Right | Full) && !merged.is_empty() {
            merge(plan, hidden, &merged)
        } else {
            Ok(Joined { plan, hidden })
        }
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

/// Whether the first relation of some joins is append-only or a table, so that they may be bounded by time or be look-ups.
fn may_only_append(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Join(join) => may_only_append(&join.left),
        _ => Scanned::under(plan).is_some() || !Properties::of(plan).is_updating,
    }
}

fn kind_of(operator: &JoinOperator) -> Option<(JoinType, JoinConstraint)> {
    Some(match operator.clone() {
        JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => (Inner, on),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Left, on),
        JoinOperator::AsOf { constraint, .. } => (Left, constraint),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (Right, on),
        JoinOperator::FullOuter(on) => (Full, on),
        _ => return None,
    })
}

/// A semi or an anti join, as the condition that the rows of its left side must meet.
fn as_exists(join: &Join) -> Option<ast::Expr> {
    let (negated, condition) = match &join.join_operator {
        JoinOperator::Semi(JoinConstraint::On(on)) | JoinOperator::LeftSemi(JoinConstraint::On(on)) => (false, on),
        JoinOperator::Anti(JoinConstraint::On(on)) | JoinOperator::LeftAnti(JoinConstraint::On(on)) => (true, on),
        _ => return None,
    };
    let mut subquery = Parser::new(&Syntax).try_with_sql("select 1").ok()?.parse_query().ok()?;
    let ast::SetExpr::Select(select) = &mut *subquery.body else { return None };
    select.from = vec![TableWithJoins { relation: join.relation.clone(), joins: Vec::new() }];
    select.selection = Some(condition.clone());
    Some(ast::Expr::Exists { subquery, negated })
}

/// A join whose right side reads columns of its left. Its condition becomes a filter of that side.
fn lateral(
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    mut parameters: Parameters,
    condition: Option<Expr>,
) -> Result<LogicalPlan, PlanError> {
    let inside = |part: Expr| match part.try_as_col().and_then(|own| left.schema().maybe_index_of_column(own)) {
        Some(index) => Ok(Transformed::yes(parameters.add(column(left.schema(), index)).expr)),
        None => Ok(Transformed::no(part)),
    };
    let condition = condition.map(|condition| condition.transform_up(inside)).transpose().map_err(mistake)?;
    let (columns, left) = (node::columns(&right), Shared::plan(left));
    let right = node::project(clauses::filter(right, condition.map(|condition| condition.data))?, columns)?;
    let values = parameters.values.into_iter().map(|(name, value)| (name, value.expr)).collect();
    dependent_join(left.clone(), (&left, kind), right, (parameters.relation, values))
}

/// Gives each pair of columns of `using` one that has the value of either. It takes the left one's place.
fn merge(plan: LogicalPlan, mut hidden: Vec<usize>, pairs: &[(usize, usize)]) -> Result<Joined, PlanError> {
    let (mut columns, relation) = (node::columns(&plan), node::free_relation("using", &[&plan]));
    for &(one, other) in pairs {
        let either = call("coalesce", [columns[one].2.clone(), columns[other].2.clone()])?;
        let merged = (Some(relation.clone()), columns[one].1.clone(), either);
        let own = std::mem::replace(&mut columns[one], merged);
        hidden.push(columns.len());
        columns.push(own);
    }
    Ok(Joined { plan: node::project(plan, columns)?, hidden })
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
