//! Binds the expressions of `define` and `measures`, in which a pattern variable qualifies the input's columns.

use std::ops::ControlFlow;

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, DFSchema, DFSchemaRef, ScalarValue, TableReference};
use datafusion_expr::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Spanned, VisitMut, VisitorMut,
};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan};
use tailrace_core::PlanError;
use tailrace_core::schema::timestamp;

use super::reference::{Pick, Reference, References, Variable};
use crate::bind::binder::Binder;
use crate::bind::{column, name_of};
use crate::function::{self, is_aggregate};
use crate::message::{mistake, refusal};
use crate::node;
use crate::rewrite::constant;
use crate::text::Text;
use crate::types::Typed;

const MAX_OFFSET: i64 = 1000;

pub(crate) struct Names<'a> {
    text: &'a Text<'a>,
    input: &'a DFSchema,
    variables: &'a [String],
    /// A column that is never null.
    time: String,
    /// The input's columns, and then the same again for each variable. Only a qualified name reaches those.
    schema: DFSchemaRef,
    hidden: Vec<usize>,
    pub(crate) expressions: usize,
}

impl<'a> Names<'a> {
    pub(crate) fn new(
        text: &'a Text<'a>,
        input: &'a LogicalPlan,
        variables: &'a [String],
        time: &Expr,
    ) -> Result<Self, PlanError> {
        let is_free = |name: &&TableReference| !variables.iter().any(|it| it.eq_ignore_ascii_case(name.table()));
        let own = input.schema().iter().next().and_then(|(relation, _)| relation).filter(is_free).cloned();
        let relations = variables.iter().map(|name| TableReference::bare(name.as_str()));
        let (columns, mut all) = (node::columns(input), Vec::new());
        for relation in [own.unwrap_or_else(|| "match input".into())].into_iter().chain(relations) {
            all.extend(columns.iter().map(|(_, name, value)| (Some(relation.clone()), name.clone(), value.clone())));
        }
        let time = time.column_refs().into_iter().next().map(|column| column.name.clone()).unwrap_or_default();
        let (schema, hidden) = (node::schema_of(&all)?, (columns.len()..all.len()).collect());
        Ok(Self { text, input: input.schema(), variables, time, schema, hidden, expressions: 0 })
    }

    /// The condition of the variable that is `defined`, or else a measure. It reads only `references`.
    pub(crate) fn bind(
        &mut self,
        written: &ast::Expr,
        defined: Variable,
        references: &mut References,
    ) -> Result<Typed, PlanError> {
        let mut written = written.clone();
        let mut calls = Calls { names: self, defined, references, aliases: Vec::new(), aggregates: 0 };
        if let ControlFlow::Break(error) = written.visit(&mut calls) {
            return Err(error);
        }
        let mut binder = Binder { aliases: std::mem::take(&mut calls.aliases), ..self.binder() };
        let value = match defined {
            Some(_) => Typed::new(binder.condition("define", &written)?, arrow::datatypes::DataType::Boolean),
            None => binder.bind(&written)?,
        };
        binder.aggregate = None;
        binder.refuse_aggregates("match_recognize")?;
        let size = binder.expressions;
        let expr = value.expr.clone().transform_down(|part| calls.replace(part).map_err(refusal));
        self.expressions += size;
        Ok(Typed { expr: expr.map_err(|error| self.text.locate(mistake(error), written.span()))?.data, ..value })
    }

    fn binder(&self) -> Binder<'_> {
        Binder::new(self.text, &self.schema, &self.hidden)
    }

    /// The one variable whose columns `expr` reads, and the same expression over the input's columns.
    fn unqualified(&self, expr: Expr) -> Result<(Variable, Expr), PlanError> {
        let (width, mut variables) = (self.input.fields().len(), Vec::new());
        let own = expr.transform_up(|part| {
            let Expr::Column(own) = &part else { return Ok(Transformed::no(part)) };
            let index = self.schema.index_of_column(own)?;
            variables.push((index / width).checked_sub(1));
            Ok(Transformed::yes(column(self.input, index % width).expr))
        });
        let own = own.map_err(mistake)?.data;
        variables.dedup();
        match variables[..] {
            [] => Ok((None, own)),
            [variable] => Ok((variable, own)),
            _ => Err(PlanError::new("an aggregate, `first` or `last` reads the rows of one pattern variable")
                .hint("put the same variable before each of its columns")),
        }
    }
}

/// Puts a reference in place of each part of an expression that reads the match.
struct Calls<'a> {
    names: &'a Names<'a>,
    defined: Variable,
    references: &'a mut References,
    /// The names that stand for the calls which the binder does not know.
    aliases: Vec<(String, Typed)>,
    /// How many aggregates and calls of `first` and `last` are around the part that is being visited.
    aggregates: usize,
}

impl Calls<'_> {
    fn row(&mut self, pick: impl FnOnce(Variable) -> Pick, value: Typed) -> Result<Typed, PlanError> {
        let (variable, expr) = self.names.unqualified(value.expr.clone())?;
        let pick = match pick(variable) {
            Pick::Last(own, 0) if self.defined.is_some() && (own.is_none() || own == self.defined) => Pick::Current,
            pick => pick,
        };
        Ok(self.references.add(Reference::Row(pick, expr), &value, self.names.variables))
    }

    fn replace(&mut self, part: Expr) -> Result<Transformed<Expr>, PlanError> {
        if !matches!(part, Expr::Column(Column { relation: Some(_), .. }) | Expr::AggregateFunction(_)) {
            return Ok(Transformed::no(part));
        }
        let value = Typed::new(part.clone(), part.get_type(&self.names.schema).map_err(mistake)?);
        let column = match part {
            Expr::Column(_) => self.row(|variable| Pick::Last(variable, 0), value)?,
            call => {
                let (variable, call) = self.names.unqualified(call)?;
                self.references.add(Reference::Aggregate(variable, call), &value, self.names.variables)
            }
        };
        Ok(Transformed::new(column.expr, true, TreeNodeRecursion::Jump))
    }

    /// What a call stands for, if it is one that only a pattern has.
    fn call(&mut self, call: &ast::Function) -> Result<Option<Typed>, PlanError> {
        let (name, Some(args)) = (name_of(call), plain_arguments(call)) else { return Ok(None) };
        let offset = match (name.as_str(), &args[..]) {
            ("prev" | "next", _) => {
                return Err(PlanError::new(format_args!("`{name}` is not supported in a pattern"))
                    .hint("`last(price, 1)` is the row before in the match; or compute `lag` or `lead` in a CTE"));
            }
            ("first" | "last" | "match_rowtime", _) if self.aggregates > 0 => {
                return Err(PlanError::new(format_args!("`{name}` cannot be inside an aggregate, `first` or `last`")));
            }
            ("match_rowtime", [] | [_]) if self.defined.is_none() => {
                args.iter().try_for_each(|time| self.names.binder().bind(time).map(drop))?;
                let time = Typed::new(Expr::default(), timestamp());
                return Ok(Some(self.references.add(Reference::Time, &time, &[])));
            }
            ("match_rowtime", _) => {
                return Err(PlanError::new("`match_rowtime()` is a measure, and needs no argument"));
            }
            ("first" | "last", [_]) => 0,
            ("first" | "last", [_, offset]) => match constant(self.names.binder().bind(offset)?.expr) {
                Some(ScalarValue::Int64(Some(offset @ 0..=MAX_OFFSET))) => offset as usize,
                _ => {
                    return Err(PlanError::new(format_args!(
                        "the offset of `{name}` is a number from 0 to {MAX_OFFSET}"
                    )));
                }
            },
            _ => return Ok(None),
        };
        let mut binder = self.names.binder();
        let value = binder.bind(args[0])?;
        binder.refuse_aggregates(&name).map_err(|error| error.hint("name a column of one pattern variable"))?;
        let pick = if name == "first" { Pick::First } else { Pick::Last };
        self.row(|variable| pick(variable, offset), value).map(Some)
    }

    /// `count(b.*)` counts a column of `b` that is never null.
    fn count_rows(&self, call: &mut ast::Function) {
        if name_of(call) == "count"
            && let FunctionArguments::List(list) = &mut call.args
            && let (None, [FunctionArg::Unnamed(arg)]) = (list.duplicate_treatment, &mut list.args[..])
            && let FunctionArgExpr::QualifiedWildcard(variable) = arg
        {
            let time = Ident::with_quote_and_span('"', variable.span(), &self.names.time);
            let words = variable.0.iter().filter_map(|part| part.as_ident().cloned()).chain([time]);
            *arg = FunctionArgExpr::Expr(ast::Expr::CompoundIdentifier(words.collect()));
        }
    }
}

impl VisitorMut for Calls<'_> {
    type Break = PlanError;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<PlanError> {
        self.aggregates += usize::from(calls_aggregate(expr));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<PlanError> {
        self.aggregates -= usize::from(calls_aggregate(expr));
        let ast::Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
        let span = call.name.span();
        match self.call(call) {
            Ok(Some(column)) => {
                let name = format!("match reference {}", self.aliases.len());
                *expr = ast::Expr::Identifier(Ident::with_quote_and_span('"', span, &name));
                self.aliases.push((name, column));
            }
            Ok(None) => self.count_rows(call),
            Err(error) if error.within.is_some() => return ControlFlow::Break(error),
            Err(error) => return ControlFlow::Break(self.names.text.locate(error, span)),
        }
        ControlFlow::Continue(())
    }
}

/// Outside a pattern, `first` and `last` are aggregates too.
fn calls_aggregate(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Function(call) if function::named(&name_of(call)).is_some_and(is_aggregate))
}

/// The arguments of a call that has nothing else.
fn plain_arguments(call: &ast::Function) -> Option<Vec<&ast::Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let is_plain = call.over.is_none() && call.filter.is_none() && call.null_treatment.is_none();
    if !is_plain || !call.within_group.is_empty() || !list.clauses.is_empty() || list.duplicate_treatment.is_some() {
        return None;
    }
    let values = list.args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    values.collect()
}
