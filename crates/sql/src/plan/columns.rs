//! Settles the columns and struct fields in an expression, and checks its types.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::ExprSchemable;
use datafusion_expr::sqlparser::ast::{
    AccessExpr, Expr, Ident, Spanned, Subscript, Value, ValueWithSpan, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion_expr::sqlparser::tokenizer::Span;
use datafusion_optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion_sql::planner::PlannerContext;
use tailrace_core::schema::{loose_name, type_name};
use tailrace_core::{PlanError, nearest};

use super::catalog::Catalog;
use super::names::{find, matches, quoted};
use super::{grouping, refusals};
use crate::message::mistake;
use crate::rewrite::check_cast;
use crate::text::Text;
use crate::window::RowNumber;

/// The columns that one `select` can see.
pub(super) struct Columns<'a> {
    pub(super) text: &'a Text<'a>,
    pub(super) schema: &'a DFSchema,
    /// Those that only a qualified name reaches.
    pub(super) hidden: &'a [usize],
    /// The first aggregate function that was met.
    pub(super) aggregate: Option<(String, Span)>,
    /// Where the first function with an `over` is.
    pub(super) ranking: Option<Span>,
    /// How many were met, parts included.
    pub(super) expressions: usize,
}

impl<'a> Columns<'a> {
    pub(super) fn new(text: &'a Text<'a>, schema: &'a DFSchema, hidden: &'a [usize]) -> Self {
        Self { text, schema, hidden, aggregate: None, ranking: None, expressions: 0 }
    }

    /// Respells every name in `expr` as its owner does.
    pub(super) fn resolve(&mut self, expr: &mut Expr) -> Result<(), PlanError> {
        if let ControlFlow::Break(error) = VisitMut::visit(expr, self) {
            return Err(error);
        }
        let Err(whole) = self.type_of(expr) else { return Ok(()) };
        // Parts are visited before the whole, so this finds the smallest one at fault.
        let part = visit_expressions_mut(expr, |part| {
            self.type_of(part).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
        });
        Err(part.break_value().unwrap_or(whole))
    }

    pub(super) fn condition(&mut self, clause: &str, expr: &mut Expr) -> Result<(), PlanError> {
        self.resolve(expr)?;
        match self.type_of(expr)? {
            DataType::Boolean | DataType::Null => Ok(()),
            other => Err(self
                .text
                .error(expr.span(), format_args!("`{clause}` needs a boolean, not {}", type_name(&other)))
                .hint("compare it with something")),
        }
    }

    pub(super) fn refuse_aggregates(&self, clause: &str) -> Result<(), PlanError> {
        let (name, span, instead) = match (&self.aggregate, self.ranking) {
            (Some((name, span)), _) => (name.as_str(), *span, "having"),
            (None, Some(span)) => (RowNumber::NAME, span, "qualify"),
            (None, None) => return Ok(()),
        };
        let error = self.text.error(span, format_args!("`{name}` cannot be used in `{clause}`"));
        Err(error.hint(format_args!("to filter by it, write `{instead}`")))
    }

    /// A resolved expression, as DataFusion has it before its types are made to meet.
    pub(super) fn planned(&self, expr: &Expr) -> Result<datafusion_expr::Expr, PlanError> {
        let planned = Catalog::planner().sql_to_expr(expr.clone(), self.schema, &mut PlannerContext::new());
        planned.map_err(|error| self.text.locate(mistake(error), expr.span()))
    }

    pub(super) fn type_of(&self, expr: &Expr) -> Result<DataType, PlanError> {
        let planned = self.planned(expr)?;
        let typed = || {
            planned.apply(|part| check_cast(part, self.schema))?;
            if planned.exists(|part| Ok(matches!(part, datafusion_expr::Expr::Unnest(_))))? {
                // Its type is settled only once it has become a step.
                return Ok(DataType::Null);
            }
            planned.rewrite(&mut TypeCoercionRewriter::new(self.schema))?.data.get_type(self.schema)
        };
        typed().map_err(|error| self.text.locate(mistake(error), expr.span()))
    }

    /// The indexes of one relation's columns, or of all that need no qualifier.
    pub(super) fn indexes(&self, qualifier: Option<&Ident>) -> Vec<usize> {
        let is_meant = |index: &usize| match qualifier {
            Some(word) => self.schema.qualified_field(*index).0.is_some_and(|name| matches(word, name.table())),
            None => !self.hidden.contains(index),
        };
        (0..self.schema.fields().len()).filter(is_meant).collect()
    }

    /// The index of a word that must be a column.
    pub(super) fn index(&self, qualifier: Option<&Ident>, word: &Ident) -> Result<usize, PlanError> {
        let indexes = self.indexes(qualifier);
        let names: Vec<&String> = indexes.iter().map(|&index| self.schema.field(index).name()).collect();
        let mut sides = indexes.iter().zip(&names).filter(|(_, name)| matches(word, name));
        let side = |(index, _): (&usize, _)| self.schema.qualified_field(*index).0;
        if let Some(one) = sides.next().and_then(side)
            && let Some(other) = sides.filter_map(side).find(|other| *other != one)
        {
            let error = self.text.error(word.span, format_args!("both `{one}` and `{other}` have a column `{word}`"));
            return Err(error.hint(format_args!("write `{one}.{word}` or `{other}.{word}`")));
        }
        let Some(index) = find(self.text, word, &names)? else {
            let error = self.text.error(word.span, format_args!("there is no column `{}`", word.value));
            return Err(
                match names.iter().find(|name| loose_name(name) == loose_name(&word.value) && name.contains(' ')) {
                    Some(name) => error.hint(format_args!("did you mean `\"{name}\"`?")),
                    None if word.quote_style == Some('"')
                        && nearest(&word.value, names.iter().map(|name| name.as_str())).is_none() =>
                    {
                        error.hint(format_args!("double quotes name a column; for text, write '{}'", word.value))
                    }
                    None => error.suggest(&word.value, names),
                },
            );
        };
        Ok(indexes[index])
    }

    /// A column, spelt so that DataFusion finds it and no other.
    pub(super) fn spelt(&self, index: usize, span: Span) -> Expr {
        let (qualifier, field) = self.schema.qualified_field(index);
        let word = |name: &str| Ident { span, ..quoted(name) };
        match qualifier.filter(|_| self.schema.iter().any(|(other, _)| other != qualifier)) {
            Some(qualifier) => Expr::CompoundIdentifier(vec![word(qualifier.table()), word(field.name())]),
            None => Expr::Identifier(word(field.name())),
        }
    }

    /// Whether `word` names a relation that is read.
    pub(super) fn is_qualifier(&self, word: &Ident) -> bool {
        self.schema.iter().any(|(qualifier, _)| qualifier.is_some_and(|name| matches(word, name.table())))
    }

    pub(super) fn is_column(&self, word: &Ident) -> bool {
        self.schema.fields().iter().any(|field| matches(word, field.name()))
    }

    /// Brings `t.a.b`, `a.b` and `a[1].b` to one form: a respelt column, then subscripts.
    fn flatten(&self, expr: &mut Expr) -> Result<(), PlanError> {
        let (mut root, mut chain) = match expr {
            Expr::Identifier(_) => (expr.clone(), Vec::new()),
            Expr::CompoundIdentifier(words) if !words.is_empty() => {
                let dots = words[1..].iter().map(|word| AccessExpr::Dot(Expr::Identifier(word.clone())));
                (Expr::Identifier(words[0].clone()), dots.collect())
            }
            Expr::CompoundFieldAccess { root, access_chain } => (root.as_ref().clone(), std::mem::take(access_chain)),
            _ => return Ok(()),
        };
        // The stream may be named in two words, as `NAME.STREAM`.
        let dotted = chain.iter().map_while(|access| match access {
            AccessExpr::Dot(Expr::Identifier(word)) => Some(word),
            _ => None,
        });
        if let Expr::Identifier(first) = &root {
            let words: Vec<&Ident> = [first].into_iter().chain(dotted).take(3).collect();
            let column: usize = match words[..] {
                [stream, column, ..]
                    if self.is_qualifier(stream) && (self.is_column(column) || !self.is_column(stream)) =>
                {
                    1
                }
                [owner, stream, _] if self.is_qualifier(stream) && !self.is_column(owner) => 2,
                _ => 0,
            };
            let qualifier = column.checked_sub(1).map(|before| words[before]);
            root = self.spelt(self.index(qualifier, words[column])?, words[column].span);
            chain.drain(..column);
        }
        for access in &mut chain {
            if let AccessExpr::Dot(Expr::Identifier(word)) = access {
                *access = subscript(word);
            }
        }
        *expr =
            if chain.is_empty() { root } else { Expr::CompoundFieldAccess { root: root.into(), access_chain: chain } };
        Ok(())
    }

    fn fields(&self, root: &Expr, chain: &mut [AccessExpr]) -> Result<(), PlanError> {
        for link in 0..chain.len() {
            let AccessExpr::Subscript(Subscript::Index { index: Expr::Value(key) }) = &chain[link] else { continue };
            let Value::SingleQuotedString(name) = &key.value else { continue };
            let word = Ident::with_span(key.span, name);
            let owner = match link {
                0 => root.clone(),
                _ => Expr::CompoundFieldAccess { root: root.clone().into(), access_chain: chain[..link].to_vec() },
            };
            if let DataType::Struct(fields) = self.type_of(&owner)? {
                let names: Vec<&String> = fields.iter().map(|field| field.name()).collect();
                let Some(index) = find(self.text, &word, &names)? else {
                    return Err(self
                        .text
                        .error(word.span, format_args!("there is no field `{word}`"))
                        .suggest(&word.value, names));
                };
                chain[link] = subscript(&Ident::with_span(word.span, names[index]));
            }
        }
        Ok(())
    }

    fn enter(&mut self, expr: &mut Expr) -> Result<(), PlanError> {
        self.expressions += 1;
        self.flatten(expr)?;
        if let Expr::Function(call) = expr {
            if call.over.is_some() {
                self.ranking.get_or_insert(call.name.span());
            } else if grouping::is_aggregate(call) {
                self.aggregate.get_or_insert((refusals::name_of(call), call.name.span()));
                grouping::write_out_star(call);
            }
        }
        refusals::expression(self.text, expr)
    }
}

/// `['field']`.
pub(super) fn subscript(field: &Ident) -> AccessExpr {
    let key = ValueWithSpan { value: Value::SingleQuotedString(field.value.clone()), span: field.span };
    AccessExpr::Subscript(Subscript::Index { index: Expr::Value(key) })
}

fn flow(result: Result<(), PlanError>) -> ControlFlow<PlanError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Columns<'_> {
    type Break = PlanError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<PlanError> {
        flow(self.enter(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<PlanError> {
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => flow(self.fields(root, access_chain)),
            _ => ControlFlow::Continue(()),
        }
    }
}
