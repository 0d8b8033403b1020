//! Turns a subquery into joins, by the method of Neumann and Kemper ("Unnesting Arbitrary Queries", 2015).
//!
//! The *domain* is each different value that the subquery's parameters have. It is joined in below whatever reads a
//! parameter, and its columns are carried to the top, through each grouping and partition. So the subquery is answered
//! once for all values, and the rows around it find their answers with one more join.

use std::collections::HashMap;

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, JoinType, TableReference};
use datafusion_expr::{Aggregate, Expr, ExprSchemable, Join, LogicalPlan, Union, Window, lit};
use tailrace_core::PlanError;

use crate::function::call;
use crate::message::mistake;
use crate::node::{self, Named};
use crate::shared::Shared;
use crate::subquery::outer_scopes;
use crate::types::Typed;

/// The aggregates that give 0 for no rows, and not null.
const COUNTS: [&str; 3] = ["count", "regr_count", "approx_distinct"];

/// The different values of some expressions, as a relation.
#[derive(Clone)]
pub(super) struct Domain {
    pub(super) plan: LogicalPlan,
    relation: TableReference,
    /// What each of its columns holds.
    values: Vec<Expr>,
}

impl Domain {
    /// `rows` should be [shared](Shared), since whoever needs their domain reads them too.
    pub(super) fn new(
        rows: &LogicalPlan,
        relation: TableReference,
        values: Vec<(String, Expr)>,
    ) -> Result<Self, PlanError> {
        let typed = values.iter().cloned().map(|(name, value)| {
            let kind = value.get_type(rows.schema()).map_err(mistake)?;
            Ok((Some(relation.clone()), name, Typed::new(value, kind)))
        });
        let mut columns = typed.collect::<Result<Vec<_>, PlanError>>()?;
        let mut values = Vec::from_iter(values.into_iter().map(|(_, value)| value));
        if values.is_empty() {
            columns.push((Some(relation.clone()), "(any)".to_owned(), Typed::of_scalar(true)));
            values.push(lit(true));
        }
        Ok(Self { plan: Shared::plan(node::distinct(node::project(rows.clone(), columns)?)?), relation, values })
    }

    pub(super) fn columns(&self) -> Vec<Expr> {
        self.plan.schema().columns().into_iter().map(Expr::Column).collect()
    }

    /// Joins `rows` with the `answers` for their values, which have the domain's columns. Those are then dropped.
    pub(super) fn join(
        &self,
        rows: LogicalPlan,
        kind: JoinType,
        answers: LogicalPlan,
    ) -> Result<LogicalPlan, PlanError> {
        let same = self.values.iter().cloned().zip(self.columns()).map(|(value, own)| node::same(value, own));
        let both = node::join([rows, answers], kind, same)?;
        let kept = node::columns(&both).into_iter().filter(|(relation, ..)| relation.as_ref() != Some(&self.relation));
        node::project(both, kept.collect())
    }
}

/// `rows`, joined with a `subquery` whose parameters, of the given relation, have these values.
pub(super) fn dependent_join(
    rows: LogicalPlan,
    (shared_rows, kind): (&LogicalPlan, JoinType),
    subquery: LogicalPlan,
    (relation, values): (TableReference, Vec<(String, Expr)>),
) -> Result<LogicalPlan, PlanError> {
    if !outer_scopes(&subquery).contains(&relation) {
        // Being shared keeps it from being taken for a lookup table, or for one side of a join on time.
        return node::join([rows, Shared::plan(subquery)], kind, []);
    }
    let domain = Domain::new(shared_rows, relation, values)?;
    let answers = Decorrelation { domain: &domain, shared: HashMap::new() }.rewrite(&subquery)?;
    domain.join(rows, kind, answers)
}

struct Decorrelation<'a> {
    domain: &'a Domain,
    /// What each shared plan has become.
    shared: HashMap<usize, LogicalPlan>,
}

impl Decorrelation<'_> {
    fn is_correlated(&self, plan: &LogicalPlan) -> bool {
        outer_scopes(plan).contains(&self.domain.relation)
    }

    /// With the domain's columns in place of the parameters.
    fn bound(&self, expr: &Expr) -> Result<Expr, PlanError> {
        let bound = expr.clone().transform_up(|part| match part {
            Expr::OuterReferenceColumn(_, column) if column.relation.as_ref() == Some(&self.domain.relation) => {
                Ok(Transformed::yes(Expr::Column(column)))
            }
            other => Ok(Transformed::no(other)),
        });
        bound.map(|bound| bound.data).map_err(mistake)
    }

    /// The columns of `plan` with these values of the rows of `input`, and then the domain's.
    fn project(&self, input: LogicalPlan, plan: &LogicalPlan, values: Vec<Expr>) -> Result<LogicalPlan, PlanError> {
        let own = node::columns(plan).into_iter().zip(values);
        let own = own.map(|((relation, name, typed), expr)| (relation, name, Typed { expr, ..typed }));
        node::project(input, own.chain(node::columns(&self.domain.plan)).collect())
    }

    /// The rows of `plan` for each row of the domain, with its columns too.
    fn rewrite(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan, PlanError> {
        if !self.is_correlated(plan) {
            return node::join([self.domain.plan.clone(), plan.clone()], JoinType::Inner, []);
        }
        match plan {
            LogicalPlan::Filter(filter) => {
                node::filter(self.rewrite(&filter.input)?, Some(self.bound(&filter.predicate)?))
            }
            LogicalPlan::Projection(projection) => {
                let values = projection.expr.iter().map(|expr| self.bound(&expr.clone().unalias()));
                let values = values.collect::<Result<_, _>>()?;
                self.rewrite(&projection.input).and_then(|input| self.project(input, plan, values))
            }
            LogicalPlan::SubqueryAlias(alias) => self.renamed(&alias.input, plan),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.renamed(input, plan).map(Into::into));
                let inputs: Vec<std::sync::Arc<LogicalPlan>> = inputs.collect::<Result<_, _>>()?;
                Ok(LogicalPlan::Union(Union { schema: inputs[0].schema().clone(), inputs }))
            }
            LogicalPlan::Unnest(unnest) => node::open(self.rewrite(&unnest.input)?, unnest.exec_columns.clone()),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(plan, aggregate),
            LogicalPlan::Window(over) => self.over(plan, over),
            LogicalPlan::Join(join) => self.join(plan, join),
            _ => {
                let refusal = || PlanError::new("a window function cannot read the columns of the query around it");
                let shared = Shared::of(plan).ok_or_else(refusal)?;
                if !self.shared.contains_key(&shared.id()) {
                    let own = Shared::plan(self.rewrite(&shared.input)?);
                    self.shared.insert(shared.id(), own);
                }
                Ok(self.shared[&shared.id()].clone())
            }
        }
    }

    /// `input`, with the names that `plan` gives its columns.
    fn renamed(&mut self, input: &LogicalPlan, plan: &LogicalPlan) -> Result<LogicalPlan, PlanError> {
        self.rewrite(input).and_then(|rewritten| self.project(rewritten, plan, columns_of(input)))
    }

    fn aggregate(&mut self, plan: &LogicalPlan, aggregate: &Aggregate) -> Result<LogicalPlan, PlanError> {
        let (input, domain) = (self.rewrite(&aggregate.input)?, self.domain.columns());
        let bound = |exprs: &[Expr]| exprs.iter().map(|expr| self.bound(expr)).collect::<Result<Vec<_>, _>>();
        // A key may be a parameter, which is among the keys anyway.
        let (own, mut keys) = (bound(&aggregate.group_expr)?, domain.clone());
        keys.extend(own.iter().filter(|key| !domain.contains(key)).cloned());
        let grouped = node::aggregate(input, keys.clone(), bound(&aggregate.aggr_expr)?)?;
        let columns = columns_of(&grouped);
        let values = own.iter().filter_map(|key| Some(columns[keys.iter().position(|it| it == key)?].clone()));
        let values = values.chain(columns[keys.len()..].iter().cloned()).collect();
        let grouped = self.project(grouped, plan, values)?;
        if !own.is_empty() {
            return Ok(grouped);
        }
        // With no key there is a row even for no rows.
        let (grouped, same) = self.apart(grouped)?;
        let values = node::columns(plan).into_iter().zip(&aggregate.aggr_expr).map(|((.., value), own)| match own {
            Expr::AggregateFunction(own) if COUNTS.contains(&own.func.name()) => {
                Ok(call("coalesce", [value, Typed::of_scalar(0_i64)])?.expr)
            }
            _ => Ok(value.expr),
        });
        let values = values.collect::<Result<_, PlanError>>()?;
        let same = same.into_iter().map(|(own, other)| node::same(own.expr, other.expr));
        self.project(node::join([self.domain.plan.clone(), grouped], JoinType::Left, same)?, plan, values)
    }

    fn over(&mut self, plan: &LogicalPlan, over: &Window) -> Result<LogicalPlan, PlanError> {
        let mut calls = over.window_expr.iter().map(|call| self.bound(call)).collect::<Result<Vec<_>, _>>()?;
        for call in &mut calls {
            if let Expr::WindowFunction(call) = call {
                call.params.partition_by.extend(self.domain.columns());
            }
        }
        let own = node::over(self.rewrite(&over.input)?, calls)?;
        let results = columns_of(&own).split_off(own.schema().fields().len() - over.window_expr.len());
        self.project(own, plan, [columns_of(&over.input), results].concat())
    }

    fn join(&mut self, plan: &LogicalPlan, join: &Join) -> Result<LogicalPlan, PlanError> {
        let (kind, condition) = (join.join_type, join.filter.as_ref().map(|it| self.bound(it)).transpose()?);
        if matches!(kind, JoinType::Inner | JoinType::Left) && !self.is_correlated(&join.right) {
            return node::join([self.rewrite(&join.left)?, join.right.as_ref().clone()], kind, condition);
        } else if matches!(kind, JoinType::Inner | JoinType::Right) && !self.is_correlated(&join.left) {
            return node::join([join.left.as_ref().clone(), self.rewrite(&join.right)?], kind, condition);
        }
        let (left, right) = (self.rewrite(&join.left)?, self.rewrite(&join.right)?);
        let (right, pairs) = self.apart(right)?;
        let same = pairs.iter().map(|(own, other)| node::same(own.expr.clone(), other.expr.clone()));
        let both = node::join([left, right], kind, same.chain(condition))?;
        let domain =
            node::columns(&self.domain.plan).into_iter().zip(pairs).map(|((relation, name, _), (own, other))| {
                Ok((
                    relation,
                    name,
                    if matches!(kind, JoinType::Inner | JoinType::Left) {
                        own
                    } else {
                        call("coalesce", [own, other])?
                    },
                ))
            });
        node::project(both, [node::columns(plan), domain.collect::<Result<_, PlanError>>()?].concat())
    }

    /// `plan` with other names for the domain's columns, and each of those under its old name and its new one.
    fn apart(&self, plan: LogicalPlan) -> Result<(LogicalPlan, Vec<(Typed, Typed)>), PlanError> {
        let other = node::free_relation(&format!("other {}", self.domain.relation), &[&plan]);
        let moved = |(relation, name, value): Named| {
            (relation.map(|own| if own == self.domain.relation { other.clone() } else { own }), name, value)
        };
        let pairs = node::columns(&self.domain.plan)
            .into_iter()
            .map(|(_, name, own)| (own.clone(), Typed { expr: Column::new(Some(other.clone()), name).into(), ..own }));
        let columns = node::columns(&plan).into_iter().map(moved).collect();
        Ok((node::project(plan, columns)?, pairs.collect()))
    }
}

fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}
