//! From groups and their folds to stages.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion_common::{DFSchema, Result, internal_err};
use datafusion_expr::{Expr, ExprSchemable, cast};
use tailrace_core::schema::type_name;
use tailrace_core::{InputOrder, PlanError, ProcessorPlan, Stage};

use super::Window;
use super::counts::Counts;
use super::fold::Fold;
use super::grouping::Grouping;
use super::late::OnTime;
use super::layout::WindowLayout;
use super::panes::{PANES, Panes};
use super::partial::Partial;
use super::sessions::Sessions;
use crate::canonical;
use crate::lower::Lowering;
use crate::message::refusal;
use crate::migration::SavedGroups;
use crate::rewrite;
use crate::step::Step;
use crate::words::words;

/// A row for each group that has closed.
pub(super) struct Grouped {
    pub(super) step: Step,
    /// The column of each of the grouping's keys, and that of each fold's result.
    pub(super) keys: Vec<usize>,
    pub(super) folds: Vec<usize>,
}

pub(super) fn lower(lowering: &mut Lowering, grouping: &Grouping<'_>, folds: Vec<Fold>) -> Result<Grouped> {
    let Grouping { input, window, clock, .. } = *grouping;
    // Keys and folds are kept in the order of their words, so that stored state still fits when a query reorders them.
    let own = grouping.keys.iter().enumerate().filter(|(_, (_, edge))| edge.is_none());
    let mut keys = Vec::from_iter(own.map(|(index, (key, _))| (words(key), index)));
    let mut folds = Vec::from_iter(folds.into_iter().zip(0_usize..));
    keys.sort();
    folds.sort_by(|one, other| one.0.words.cmp(&other.0.words));
    let (folds, fold_order): (Vec<Fold>, Vec<usize>) = folds.into_iter().unzip();

    let mut columns = Vec::new();
    for (name, index) in &keys {
        let key = grouping.keys[*index].0.clone();
        columns.push((name.clone(), stored_key(key, input.schema())?));
    }
    columns.push((words(&grouping.time), grouping.time.clone()));
    for fold in &folds {
        columns.extend(fold.args.iter().chain(&fold.filter).map(|arg| (fold.result.name().clone(), arg.clone())));
    }
    let outer = std::mem::replace(&mut lowering.groups_windows, grouping.is_fresh);
    let rows = lowering.computed(input, columns)?;
    lowering.groups_windows = outer;

    let (schema, key_columns) = (rows.schema().clone(), keys.len());
    let key_fields = Vec::from_iter(schema.fields()[..key_columns].iter().map(|field| field.as_ref().clone()));
    let fingerprint = fingerprint(grouping, &key_fields, &folds);
    let needs_order = !grouping.has_event_times() || folds.iter().any(|fold| fold.needs_order);
    let order =
        if needs_order || matches!(window, Window::Count { .. }) { InputOrder::Needed } else { InputOrder::Ignored };
    let layout = WindowLayout::new(window, clock, key_fields, folds).map_err(|error| refusal(PlanError::new(error)))?;
    let layout = Arc::new(layout);
    let rows = lowering.feed(match clock.is_processing {
        true => rows,
        false => rows.then(schema, OnTime { window, clock, corrects: false, column: key_columns }),
    });
    let shared = layout.clone();
    let partial = ProcessorPlan::new(layout.partials.clone(), move || Partial::new(shared.clone()));
    let partials = lowering.add(Stage::new(partial.detaches().input_order(InputOrder::Passed), vec![rows]));

    let (schema, migration) = (layout.results.clone(), SavedGroups::new(&fingerprint, layout.partials.clone()));
    let stored = layout.partials.clone();
    let plan = match (window.grid(), window) {
        (Some(grid), _) => {
            let combine = layout.clone();
            ProcessorPlan::stateful(schema, fingerprint, move |state| Panes::new(layout.clone(), grid, state))
                .combines(PANES, combine)
        }
        (_, Window::Session { gap }) => {
            ProcessorPlan::stateful(schema, fingerprint, move |state| Sessions::new(layout.clone(), gap, state))
        }
        (_, Window::Count { rows }) => {
            let ttl = lowering.ttl_micros().filter(|_| key_columns > 0);
            ProcessorPlan::stateful(schema, fingerprint, move |state| Counts::new(layout.clone(), rows, ttl, state))
        }
        _ => return internal_err!("{window} have no grid"),
    };
    let plan = plan.stores(stored.fields()).map_err(refusal)?;
    let step =
        lowering.stage(plan.key(0, 0..key_columns).input_order(order).detaches().migrates(migration), vec![partials]);

    let edges = window.edges();
    let key_column = |(index, (_, edge)): (usize, &(Expr, _))| match edges.iter().position(|it| Some(*it) == *edge) {
        Some(edge) => Some(key_columns + edge),
        None => keys.iter().position(|(_, own)| *own == index),
    };
    let fold_column = |index| Some(key_columns + edges.len() + fold_order.iter().position(|own| *own == index)?);
    Ok(Grouped {
        step,
        keys: grouping.keys.iter().enumerate().filter_map(key_column).collect(),
        folds: (0..fold_order.len()).filter_map(fold_column).collect(),
    })
}

/// A key in the one type that its SQL type has, and in one form for each value.
pub(crate) fn stored_key(key: Expr, schema: &DFSchema) -> Result<Expr> {
    let kind = key.get_type(schema)?;
    let canonical = canonical::type_of(&kind);
    rewrite::normalized(if canonical == kind { key } else { cast(key, canonical) }, schema)
}

/// It is stored, so a change to the words needs a migration. Saved rows are shared out by their keys' bytes, so it has
/// their types.
fn fingerprint(grouping: &Grouping<'_>, keys: &[Field], folds: &[Fold]) -> String {
    let listed = |word: &str, items: Vec<String>| match items.is_empty() {
        true => String::new(),
        false => format!(" {word} [{}]", items.join(", ")),
    };
    let keys = listed("by", keys.iter().map(|key| format!("{}: {}", key.name(), type_name(key.data_type()))).collect());
    format!("{}{keys}{}", grouping.words, listed("with", folds.iter().map(|fold| fold.words.clone()).collect()))
}
