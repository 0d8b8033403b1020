//! Expressions as they are in fingerprints. Those are stored, so the words may never change.

use datafusion_common::Column;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Cast, Expr, TryCast};
use tailrace_core::schema::type_name;

/// An expression much as it was written, less its qualifiers.
pub(crate) fn words(expr: &Expr) -> String {
    match expr {
        Expr::Column(column) => column.name.clone(),
        Expr::Literal(value, _) => value.to_string(),
        Expr::Alias(alias) => words(&alias.expr),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            format!("cast({} as {})", words(expr), type_name(field.data_type()))
        }
        Expr::BinaryExpr(binary) => format!("({} {} {})", words(&binary.left), binary.op, words(&binary.right)),
        Expr::ScalarFunction(call) => {
            let args = Vec::from_iter(call.args.iter().map(words));
            if call.name() == "get_field" { args.join(".") } else { format!("{}({})", call.name(), args.join(", ")) }
        }
        other => {
            let bare = other.clone().transform_up(|part| match part {
                Expr::Column(column) => Ok(Transformed::yes(Column::from_name(column.name).into())),
                part => Ok(Transformed::no(part)),
            });
            bare.map_or_else(|_| other.to_string(), |bare| bare.data.human_display().to_string())
        }
    }
}
