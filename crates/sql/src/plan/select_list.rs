//! The list after `select`, written out as one named expression for each output column.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion_expr::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, SelectItem, SelectItemQualifiedWildcardKind, Spanned,
    Value, Visit, Visitor, WildcardAdditionalOptions,
};
use datafusion_expr::sqlparser::tokenizer::Span;
use tailrace_core::PlanError;

use crate::bind::binder::Binder;
use crate::bind::word::{find, matches};
use crate::bind::{column, name_of};
use crate::function::structure::GET_FIELD;
use crate::text::Text;
use crate::types::Typed;
use crate::words::free_name;

struct Item {
    value: Typed,
    name: String,
    span: Span,
    /// Whether the user gave the name, rather than leaving it to be made up.
    chosen: bool,
}

pub(super) fn bind(binder: &mut Binder<'_>, list: &[SelectItem]) -> Result<Vec<(String, Typed)>, PlanError> {
    let mut items = Vec::new();
    for item in list {
        items.extend(expand(binder, item)?);
    }
    let mut taken = HashSet::new();
    if let Some(twice) = items.iter().find(|item| item.chosen && !taken.insert(item.name.clone())) {
        let error = binder.text.error(twice.span, format_args!("two columns are named `{}`", twice.name));
        return Err(error.hint("rename one with `as`; to change one column of `*`, write `* replace (… as name)`"));
    }
    let named = |Item { value, name, chosen, .. }| (if chosen { name } else { free_name(&name, &mut taken) }, value);
    Ok(items.into_iter().map(named).collect())
}

/// The one of `items` that `written` is the name or the place of.
pub(super) fn item_named(
    text: &Text<'_>,
    written: &Expr,
    items: &[(String, Typed)],
) -> Result<Option<Typed>, PlanError> {
    let item = match written {
        Expr::Value(place) if matches!(place.value, Value::Number(..)) => {
            let index = place.value.to_string().parse::<usize>().ok().and_then(|place| place.checked_sub(1));
            let missing = || text.error(place.span, format_args!("the `select` has no column {place}"));
            Some(index.and_then(|index| items.get(index)).ok_or_else(missing)?)
        }
        Expr::Identifier(word) => items.iter().find(|(name, _)| matches(word, name)),
        _ => None,
    };
    Ok(item.map(|(_, item)| item.clone()))
}

fn expand(binder: &mut Binder<'_>, item: &SelectItem) -> Result<Vec<Item>, PlanError> {
    match item {
        SelectItem::ExprWithAlias { expr, alias } => {
            Ok(vec![Item { value: binder.bind(expr)?, name: alias.value.clone(), span: alias.span, chosen: true }])
        }
        SelectItem::UnnamedExpr(expr) => {
            let span = expr.span();
            if let Some(fields) = unnested(expr).map(|inner| fields(binder, inner, span)).transpose()?.flatten() {
                return Ok(fields);
            }
            let value = binder.bind(expr)?;
            let name = own_name(expr, &value).unwrap_or_else(|| expr.to_string());
            Ok(vec![Item { value, name, span, chosen: false }])
        }
        SelectItem::Wildcard(options) => star(binder, None, None, options),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            let words: Vec<Ident> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
            match words.last().filter(|word| binder.is_qualifier(word)) {
                Some(stream) => star(binder, Some(stream), None, options),
                None => star(binder, None, Some(Expr::CompoundIdentifier(words)), options),
            }
        }
        other => Err(binder.text.error(other.span(), "expected a column, an expression or `*`")),
    }
}

/// The name of a column, a struct's field or a map's key, if that is what was written.
fn own_name(written: &Expr, value: &Typed) -> Option<String> {
    match (written, &value.expr) {
        (Expr::Nested(inner), _) => own_name(inner, value),
        (Expr::Identifier(_) | Expr::CompoundIdentifier(_), datafusion_expr::Expr::Column(column)) => {
            Some(column.name.clone())
        }
        (
            Expr::CompoundIdentifier(_) | Expr::CompoundFieldAccess { .. },
            datafusion_expr::Expr::ScalarFunction(call),
        ) if [GET_FIELD, "array_element"].contains(&call.name()) => {
            call.args.last()?.as_literal()?.try_as_str()?.map(str::to_owned)
        }
        _ => None,
    }
}

/// The `x` of `unnest(x)`.
fn unnested(expr: &Expr) -> Option<&Expr> {
    let Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(inner))] = list.args.as_slice() else { return None };
    (name_of(call) == "unnest").then_some(inner)
}

/// A column for each field, if `owner` is a struct.
fn fields(binder: &mut Binder<'_>, owner: &Expr, span: Span) -> Result<Option<Vec<Item>>, PlanError> {
    let owner = binder.bind(owner)?;
    let DataType::Struct(fields) = &owner.kind else { return Ok(None) };
    let items = fields.iter().map(|field| {
        let value = binder.member(owner.clone(), &Ident::with_quote('"', field.name()))?;
        Ok(Item { value, name: field.name().clone(), span, chosen: true })
    });
    items.collect::<Result<_, _>>().map(Some)
}

/// `*`, `stream.*`, or `owner.*` of a struct, with its `exclude` and `replace`.
fn star(
    binder: &mut Binder<'_>,
    stream: Option<&Ident>,
    owner: Option<Expr>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<Item>, PlanError> {
    let (text, span) = (binder.text, options.wildcard_token.0.span);
    if options.opt_ilike.is_some() || options.opt_rename.is_some() {
        return Err(text.error(span, "`*` takes only `exclude`, `except` and `replace`"));
    }
    let mut items: Vec<Item> = match owner {
        Some(owner) => {
            fields(binder, &owner, span)?.ok_or_else(|| text.error(owner.span(), "`.*` needs a stream or a struct"))?
        }
        None => {
            let item = |index| {
                let name = binder.schema.field(index).name().clone();
                Item { value: column(binder.schema, index), name, span, chosen: true }
            };
            binder.indexes(stream).into_iter().map(item).collect()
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
    for replacement in options.opt_replace.iter().flat_map(|replace| &replace.items) {
        let index = position(&items, &replacement.column_name)?;
        items[index].value = binder.bind(&replacement.expr)?;
    }
    Ok(items)
}

#[derive(Default)]
struct Words(Vec<Ident>);

impl Visitor for Words {
    type Break = ();

    fn pre_visit_ident(&mut self, word: &Ident) -> ControlFlow<()> {
        self.0.push(word.clone());
        ControlFlow::Continue(())
    }
}
