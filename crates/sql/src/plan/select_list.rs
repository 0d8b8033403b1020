//! The list after `select`, written out as one named expression for each output column.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion_expr::sqlparser::ast::{
    AccessExpr, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, SelectItem,
    SelectItemQualifiedWildcardKind, Spanned, Subscript, VisitMut, VisitorMut, WildcardAdditionalOptions,
};
use datafusion_expr::sqlparser::tokenizer::Span;
use tailrace_core::PlanError;

use super::columns::{Columns, subscript};
use super::names::{find, quoted};

struct Item {
    expr: Expr,
    name: String,
    span: Span,
    /// Whether the user gave the name, rather than leaving it to be made up.
    chosen: bool,
}

pub(super) fn resolve(columns: &mut Columns<'_>, list: Vec<SelectItem>) -> Result<Vec<SelectItem>, PlanError> {
    let mut items = Vec::new();
    for item in list {
        items.extend(expand(columns, item)?);
    }
    let mut taken = HashSet::new();
    if let Some(twice) = items.iter().find(|item| item.chosen && !taken.insert(item.name.clone())) {
        let error = columns.text.error(twice.span, format_args!("two columns are named `{}`", twice.name));
        return Err(error.hint("rename one with `as`; to change one column of `*`, write `* replace (… as name)`"));
    }
    let named = items.into_iter().map(|Item { expr, name, chosen, .. }| {
        let (mut free, mut count) = (name.clone(), 1);
        while !chosen && !taken.insert(free.clone()) {
            count += 1;
            free = format!("{name}_{count}");
        }
        SelectItem::ExprWithAlias { expr, alias: quoted(&free) }
    });
    Ok(named.collect())
}

fn expand(columns: &mut Columns<'_>, item: SelectItem) -> Result<Vec<Item>, PlanError> {
    match item {
        SelectItem::ExprWithAlias { mut expr, alias } => {
            columns.resolve(&mut expr)?;
            Ok(vec![Item { expr, name: alias.value, span: alias.span, chosen: true }])
        }
        SelectItem::UnnamedExpr(mut expr) => {
            let typed = expr.clone();
            columns.resolve(&mut expr)?;
            let span = expr.span();
            if let Some(fields) = unnested(&expr).map(|inner| fields(columns, inner, span)).transpose()?.flatten() {
                return Ok(fields);
            }
            let name = own_name(&expr).unwrap_or_else(|| typed.to_string());
            Ok(vec![Item { expr, name, span, chosen: false }])
        }
        SelectItem::Wildcard(options) => star(columns, None, None, options),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            let words: Vec<Ident> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
            match words.last().filter(|word| columns.is_qualifier(word)) {
                Some(stream) => star(columns, Some(stream), None, options),
                None => star(columns, None, Some(Expr::CompoundIdentifier(words)), options),
            }
        }
        other => Err(columns.text.error(other.span(), "expected a column, an expression or `*`")),
    }
}

/// The name of a column or a struct's field.
fn own_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(column) => Some(column.value.clone()),
        Expr::CompoundIdentifier(words) => Some(words.last()?.value.clone()),
        Expr::Nested(inner) => own_name(inner),
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Subscript(Subscript::Index { index: Expr::Value(key) }) => key.value.clone().into_string(),
            _ => None,
        },
        _ => None,
    }
}

/// The `x` of `unnest(x)`.
fn unnested(expr: &Expr) -> Option<&Expr> {
    let Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(inner))] = list.args.as_slice() else { return None };
    call.name.to_string().eq_ignore_ascii_case("unnest").then_some(inner)
}

/// A column for each field, if `owner` is a struct.
fn fields(columns: &Columns<'_>, owner: &Expr, span: Span) -> Result<Option<Vec<Item>>, PlanError> {
    let DataType::Struct(fields) = columns.type_of(owner)? else { return Ok(None) };
    let items = fields.iter().map(|field| {
        let access_chain = vec![subscript(&quoted(field.name()))];
        let expr = Expr::CompoundFieldAccess { root: Expr::Nested(owner.clone().into()).into(), access_chain };
        Item { expr, name: field.name().clone(), span, chosen: true }
    });
    Ok(Some(items.collect()))
}

/// `*`, `stream.*`, or `owner.*` of a struct, with its `exclude` and `replace`.
fn star(
    columns: &mut Columns<'_>,
    stream: Option<&Ident>,
    owner: Option<Expr>,
    mut options: WildcardAdditionalOptions,
) -> Result<Vec<Item>, PlanError> {
    let (text, span) = (columns.text, options.wildcard_token.0.span);
    if options.opt_ilike.is_some() || options.opt_rename.is_some() {
        return Err(text.error(span, "`*` takes only `exclude`, `except` and `replace`"));
    }
    let mut items: Vec<Item> = match owner {
        Some(mut owner) => {
            columns.resolve(&mut owner)?;
            fields(columns, &owner, span)?.ok_or_else(|| text.error(owner.span(), "`.*` needs a stream or a struct"))?
        }
        None => {
            let item = |index| {
                let name = columns.schema.field(index).name().clone();
                Item { expr: columns.spelt(index, Span::empty()), name, span, chosen: true }
            };
            columns.indexes(stream).into_iter().map(item).collect()
        }
    };
    let position = |items: &[Item], word: &Ident| {
        let names: Vec<&String> = items.iter().map(|item| &item.name).collect();
        find(text, word, &names)?.ok_or_else(|| {
            text.error(word.span, format_args!("there is no column `{}`", word.value)).suggest(&word.value, &names)
        })
    };
    let mut excluded = Words::default();
    let _ = (options.opt_exclude.visit(&mut excluded), options.opt_except.visit(&mut excluded));
    for word in &excluded.0 {
        items.remove(position(&items, word)?);
    }
    for mut replacement in options.opt_replace.into_iter().flat_map(|replace| replace.items) {
        columns.resolve(&mut replacement.expr)?;
        let index = position(&items, &replacement.column_name)?;
        items[index].expr = replacement.expr;
    }
    Ok(items)
}

#[derive(Default)]
struct Words(Vec<Ident>);

impl VisitorMut for Words {
    type Break = ();

    fn pre_visit_ident(&mut self, word: &mut Ident) -> ControlFlow<()> {
        self.0.push(word.clone());
        ControlFlow::Continue(())
    }
}
