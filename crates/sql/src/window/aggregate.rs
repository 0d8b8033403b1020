//! A `group by`.

use arrow::datatypes::Schema;
use datafusion_common::{Column, DFSchema, Result, internal_err};
use datafusion_expr::{Aggregate, Expr};

use super::accumulator::{Finish, fold};
use super::grouping::Grouping;
use super::stages::{self, Grouped};
use crate::lower::{Lowering, Needed, only};
use crate::rewrite;
use crate::step::{Action, Formula, Step};
use crate::timing::Timing;
use crate::types::Typed;

pub(super) fn grouping(aggregate: &Aggregate) -> Option<Grouping<'_>> {
    Grouping::of(&aggregate.input, Timing::of(&aggregate.input), &aggregate.group_expr, aggregate.aggr_expr.iter())
}

pub(crate) fn timing(aggregate: &Aggregate) -> Timing {
    let keys = |grouping: Grouping<'_>| grouping.timing.projected(&aggregate.group_expr, aggregate.input.schema());
    grouping(aggregate).map(keys).unwrap_or_default()
}

pub(crate) fn lower(lowering: &mut Lowering, aggregate: &Aggregate, needed: &Needed) -> Result<Step> {
    let Some(grouping) = grouping(aggregate) else { return internal_err!("no time closes these groups") };
    let keys = aggregate.group_expr.len();
    // Rows reach a window pane by pane, which is no order that a user could rely on.
    let order = grouping.has_event_times().then_some(&grouping.time);
    let calls =
        needed.range(keys..).map(|index| fold(&aggregate.aggr_expr[index - keys], aggregate.input.schema(), order));
    let (folds, finishes): (Vec<_>, Vec<_>) = calls.collect::<Result<_>>()?;
    let Grouped { step, keys: key_columns, folds: fold_columns } = stages::lower(lowering, &grouping, folds)?;

    // Its columns may share a name, so here they are known by their places.
    let places = step.schema().fields().iter().enumerate();
    let places = places.map(|(index, field)| field.as_ref().clone().with_name(index.to_string()));
    let places = DFSchema::try_from(Schema::new(Vec::from_iter(places)))?;
    let mut fields = Vec::from_iter(aggregate.schema.fields().iter().map(|field| field.as_ref().clone()));
    let mut formulas = Vec::from_iter(fields.iter().map(|_| None));
    let mut results = fold_columns.into_iter().zip(finishes);
    for &index in needed {
        let own = key_columns.get(index).map(|column| (*column, Finish::Cast));
        let Some((column, finish)) = own.or_else(|| results.next()) else { break };
        let (field, value) = (step.schema().field(column), Expr::from(Column::from_name(column.to_string())));
        fields[index].set_nullable(field.is_nullable());
        let (kind, place) = (fields[index].data_type().clone(), format!("`{}`", field.name()));
        let value = finish.apply(Typed::new(value, field.data_type().clone()), &kind);
        formulas[index] = Some(Formula::new(rewrite::value(value, &places)?, kind, place));
    }
    Ok(Step::new(only(&Schema::new(fields), needed), Action::Project { input: step.into(), formulas }))
}
