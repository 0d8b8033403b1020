//! Expressions as they are in fingerprints. Those are stored, so a change to the words needs a `migration`.

use std::collections::HashSet;

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, ScalarValue};
use datafusion_expr::expr::{AggregateFunction, AggregateFunctionParams, NullTreatment};
use datafusion_expr::{Cast, Expr, SortExpr, TryCast, lit};
use tailrace_core::schema::type_name;

use crate::function::structure::GET_FIELD;
use crate::rewrite::NORMALIZED;
use crate::value::Decimal;

/// An expression much as it was written, less its qualifiers.
pub(crate) fn words(expr: &Expr) -> String {
    match expr {
        Expr::Column(column) => column.name.clone(),
        Expr::OuterReferenceColumn(_, column) => format!("({})", column.name),
        Expr::WindowFunction(call) => {
            format!("{}({})", call.fun.name(), Vec::from_iter(call.params.args.iter().map(bare_words)).join(", "))
        }
        Expr::Literal(ScalarValue::Decimal128(Some(digits), _, scale), _) => {
            Decimal { digits: *digits, scale: *scale }.to_string()
        }
        Expr::Literal(value, _) => value.to_string(),
        Expr::Alias(alias) => words(&alias.expr),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            format!("cast({} as {})", words(expr), type_name(field.data_type()))
        }
        Expr::BinaryExpr(binary) => format!("({} {} {})", words(&binary.left), binary.op, words(&binary.right)),
        Expr::AggregateFunction(call) => aggregate_words(call),
        Expr::ScalarFunction(call) => match (call.name(), &Vec::from_iter(call.args.iter().map(words))[..]) {
            (NORMALIZED, [value]) => value.clone(),
            (DURATION_OF, _) => bare_words(&call.args[0]),
            (GET_FIELD, args) => args.join("."),
            (name, [left, right]) if matches!(name, "like" | "ilike") || !name.starts_with(char::is_alphabetic) => {
                format!("({left} {name} {right})")
            }
            (name, args) => format!("{name}({})", args.join(", ")),
        },
        // The rest are keywords around their parts.
        other => {
            let parts = other.clone().map_children(|part| Ok(Transformed::yes(Column::from_name(words(&part)).into())));
            parts.map_or_else(|_| other.to_string(), |parts| parts.data.to_string())
        }
    }
}

/// `name`, or if that is taken, the first of `name_2`, `name_3` and so on that is not.
pub(crate) fn free_name(name: &str, taken: &mut HashSet<String>) -> String {
    let mut names = [name.to_owned()].into_iter().chain((2..).map(|count| format!("{name}_{count}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn aggregate_words(call: &AggregateFunction) -> String {
    let AggregateFunctionParams { args, distinct, filter, order_by, null_treatment } = &call.params;
    let name = call.func.name();
    let args = match name == "count" && !distinct && *args == [lit(1_i64)] {
        true => "*".to_owned(),
        false => Vec::from_iter(args.iter().map(bare_words)).join(", "),
    };
    let (distinct, order) = (if *distinct { "distinct " } else { "" }, order_words(order_by));
    let nulls = if *null_treatment == Some(NullTreatment::IgnoreNulls) { " ignore nulls" } else { "" };
    let filter = filter.as_ref().map(|filter| format!(" filter (where {})", bare_words(filter))).unwrap_or_default();
    format!("{name}({distinct}{args}{order}){nulls}{filter}")
}

/// The words of an argument, less the cast that a function asked for.
fn bare_words(expr: &Expr) -> String {
    match expr {
        Expr::Cast(cast) => bare_words(&cast.expr),
        other => words(other),
    }
}

pub(crate) fn order_words(order: &[SortExpr]) -> String {
    let by = |by: &SortExpr| {
        let nulls = match (by.asc, by.nulls_first) {
            (true, true) => " nulls first",
            (false, false) => " nulls last",
            _ => "",
        };
        format!("{}{}{nulls}", bare_words(&by.expr), if by.asc { "" } else { " desc" })
    };
    if order.is_empty() {
        String::new()
    } else {
        format!(" order by {}", Vec::from_iter(order.iter().map(by)).join(", "))
    }
}

/// The name of what makes microseconds of an interval for `sum` and `avg`. Nobody wrote it, so no message shows it.
pub(crate) const DURATION_OF: &str = "duration of";
