//! A join whose results are updating. Planning has left it only equalities or one range, each with the left
//! side's value first.

use arrow::datatypes::{FieldRef, Fields};
use datafusion_common::{JoinType, Result, internal_err};
use datafusion_expr::Operator::{self, Gt, GtEq, Lt, LtEq};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, Join, when};
use tailrace_changes::{Comparison, JoinKind, JoinSide, range_join};
use tailrace_core::{Feed, Stage, schema};

use super::keys;
use crate::lower::{Lowering, Needed};
use crate::message::refusal;
use crate::sort_key;
use crate::words::words;

pub(super) fn lower(lowering: &mut Lowering, join: &Join, needed: &Needed) -> Result<Feed> {
    let width = join.left.schema().fields().len();
    let needed = [needed.range(..width).copied().collect(), needed.range(width..).map(|it| it - width).collect()];
    match &join.filter {
        Some(Expr::BinaryExpr(range)) if matches!(range.op, Lt | LtEq | Gt | GtEq) => {
            on_range(lowering, join, range, &needed)
        }
        _ => on_keys(lowering, join, &needed),
    }
}

fn kept(columns: &[FieldRef]) -> String {
    schema::describe(&Fields::from_iter(columns.iter().filter(|field| !field.data_type().is_null()).cloned()))
}

fn on_range(lowering: &mut Lowering, join: &Join, range: &BinaryExpr, needed: &[Needed; 2]) -> Result<Feed> {
    let (mut feeds, mut sides) = (Vec::new(), Vec::new());
    for ((input, value), needed) in [(&join.left, &range.left), (&join.right, &range.right)].into_iter().zip(needed) {
        let key = when(value.clone().is_not_null(), sort_key::call(&[value.clone().sort(true, false)])).end()?;
        let step = lowering.prefixed(input, vec![(words(value), key)], needed)?;
        sides.push(step.schema().fields()[1..].to_vec());
        feeds.push(lowering.feed_changes(step));
    }
    let (on, kind) = (words(&Expr::BinaryExpr(range.clone())), range.left.get_type(join.left.schema())?);
    let fingerprint = format!(
        "the rows of ({}) and ({}), to inner join on {on} as {}",
        kept(&sides[0]),
        kept(&sides[1]),
        schema::type_name(&kind)
    );
    let comparison =
        Comparison { lower: usize::from(matches!(range.op, Gt | GtEq)), is_inclusive: matches!(range.op, LtEq | GtEq) };
    let plan = range_join(comparison, sides.concat().into(), fingerprint).map_err(refusal)?;
    Ok(lowering.add(Stage::new(plan, feeds)))
}

fn on_keys(lowering: &mut Lowering, join: &Join, needed: &[Needed; 2]) -> Result<Feed> {
    let (mut pairs, mut matches_nulls) = (Vec::new(), Vec::new());
    for condition in join.filter.iter().flat_map(split_conjunction) {
        let Expr::BinaryExpr(equality) = condition else { return internal_err!("`{condition}` is no key of a join") };
        pairs.push([&*equality.left, &*equality.right]);
        matches_nulls.push(equality.op == Operator::IsNotDistinctFrom);
    }
    let inputs = [&*join.left, &*join.right];
    let (mut feeds, mut key) = (Vec::new(), Vec::new());
    let mut side = |side: usize, padded: JoinType| -> Result<JoinSide> {
        let own_key = keys::columns(pairs.iter().map(|pair| pair[side]), inputs[side])?;
        let step = lowering.prefixed(inputs[side], own_key, &needed[side])?;
        let columns = step.schema().fields()[pairs.len()..].into();
        key = step.schema().fields()[..pairs.len()].to_vec();
        feeds.push(lowering.feed_changes(step));
        Ok(JoinSide { columns, is_preserved: join.join_type != JoinType::Inner && join.join_type != padded })
    };
    let sides = [side(0, JoinType::Right)?, side(1, JoinType::Left)?];

    let kept = sides.each_ref().map(|side| kept(&side.columns));
    let on = Vec::from_iter(pairs.iter().map(|[left, right]| format!("{} = {}", words(left), words(right))));
    let on = if on.is_empty() { "true".to_owned() } else { on.join(" and ") };
    let kind = join.join_type.to_string().to_lowercase();
    let fingerprint = format!("the rows of ({}) and ({}), to {kind} join on {on}", kept[0], kept[1]);
    let lags = pairs
        .iter()
        .map(|[left, right]| Some(keys::lag_micros(left, inputs[0])?.max(keys::lag_micros(right, inputs[1])?)));
    let expiry = keys::expiry(lowering, &key, lags);
    let plan = tailrace_changes::join(JoinKind { sides, matches_nulls }, fingerprint, expiry);
    Ok(lowering.add(Stage::new(plan.and_then(|plan| plan.stores(&key.into())).map_err(refusal)?, feeds)))
}
