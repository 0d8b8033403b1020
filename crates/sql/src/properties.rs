//! What is known of a plan's rows: whether they are updating, whether any is ever deleted, and their unique keys.

use std::collections::BTreeSet;

use datafusion_common::{DFSchema, JoinType};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, Filter, Join, LogicalPlan, Operator, Window};

use crate::extension::Extension;
use crate::plan::Stream;
use crate::running;
use crate::shared::Shared;
use crate::window::{self, Analytic, Windowed};

/// More keys than this are dropped, the longest first.
const MOST_KEYS: usize = 4;

type Key = BTreeSet<usize>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Properties {
    /// Whether its rows have weights.
    pub(crate) is_updating: bool,
    pub(crate) has_deletes: bool,
    /// Sets of columns in which no two rows are equal, with the shortest first.
    pub(crate) keys: Vec<Key>,
}

impl Properties {
    pub(crate) fn of(plan: &LogicalPlan) -> Self {
        let mut own = stacker::maybe_grow(128 << 10, 4 << 20, || Self::derive(plan));
        own.keys.sort_by(|one, other| one.len().cmp(&other.len()).then(one.cmp(other)));
        own.keys.dedup();
        own.keys.truncate(MOST_KEYS);
        own
    }

    /// Whether it has at most one row.
    pub(crate) fn is_single(&self) -> bool {
        self.keys.first().is_some_and(Key::is_empty)
    }

    fn changing(keys: Vec<Key>) -> Self {
        Self { is_updating: true, has_deletes: true, keys }
    }

    fn derive(plan: &LogicalPlan) -> Self {
        match plan {
            LogicalPlan::TableScan(scan) => match Stream::of(scan).map(|input| &input.mode) {
                Some(mode) if !mode.is_updating() => Self::default(),
                mode => {
                    Self::changing(Vec::from_iter(mode.and_then(|mode| Some(mode.key()?.iter().copied().collect()))))
                }
            },
            LogicalPlan::EmptyRelation(_) => Self { is_updating: true, has_deletes: false, keys: vec![Key::new()] },
            LogicalPlan::SubqueryAlias(alias) => Self::of(&alias.input),
            LogicalPlan::Projection(projection) => {
                let (input, schema) = (Self::of(&projection.input), projection.input.schema());
                let sources = Vec::from_iter(projection.expr.iter().map(|expr| index_of(expr, schema)));
                let moved = |key: &Key| key.iter().map(|it| sources.iter().position(|own| *own == Some(*it))).collect();
                Self { keys: input.keys.iter().filter_map(moved).collect(), ..input }
            }
            LogicalPlan::Filter(filter) => {
                let (input, fixed) = (Self::of(&filter.input), fixed_columns(filter));
                Self { keys: input.keys.iter().map(|key| key - &fixed).collect(), ..input }
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys = vec![(0..aggregate.group_expr.len()).collect()];
                match Self::of(&aggregate.input) {
                    input if !input.is_updating && window::closes(plan) => Self { keys, ..input },
                    input if aggregate.aggr_expr.is_empty() => Self { is_updating: true, keys, ..input },
                    _ => Self::changing(keys),
                }
            }
            LogicalPlan::Window(over) => match Self::of(&over.input) {
                input if !input.is_updating && window::closes(plan) => input,
                input if !input.is_updating && running::Over::of(over).is_some() => {
                    Self { keys: input.keys.into_iter().chain(numbered(over)).collect(), ..input }
                }
                input => Self::changing(input.keys.into_iter().chain(numbered(over)).collect()),
            },
            LogicalPlan::Join(join) => Self::of_join(join),
            _ if Extension::of(plan).is_some() => Self::default(),
            _ => match (Shared::of(plan), plan.inputs().into_iter().map(Self::of)) {
                (Some(shared), _) => shared.properties.clone(),
                (None, inputs) => {
                    let is_updating = Windowed::of(plan).is_some_and(Windowed::is_updating);
                    inputs.fold(Self { is_updating, ..Self::default() }, |all, one| Self {
                        is_updating: all.is_updating || one.is_updating,
                        has_deletes: all.has_deletes || one.has_deletes,
                        keys: Vec::new(),
                    })
                }
            },
        }
    }

    fn of_join(join: &Join) -> Self {
        let sides = [&join.left, &join.right].map(|side| Self::of(side));
        if crate::join::only_appends(join, sides.each_ref().map(|side| side.is_updating)) {
            return Self::default();
        }
        let (width, equalities) = (join.left.schema().fields().len(), equalities(join));
        let shifted = |key: &Key| key.iter().map(|column| column + width).collect();
        let own: [Vec<Key>; 2] = [sides[0].keys.clone(), sides[1].keys.iter().map(shifted).collect()];
        let mut keys = Vec::new();
        // A row of one side decides those columns of its partners that are equal to something of its own.
        for (side, padded) in [(0, JoinType::Right), (1, JoinType::Left)] {
            let decided = Key::from_iter(equalities.iter().filter_map(|pair| index_of(pair[1 - side], &join.schema)));
            let both = |key: &Key| Vec::from_iter(own[1 - side].iter().map(|other| key | &(other - &decided)));
            if join.join_type != padded && join.join_type != JoinType::Full {
                keys.extend(own[side].iter().flat_map(both));
            }
        }
        let has_deletes = sides[0].has_deletes || sides[1].has_deletes || join.join_type != JoinType::Inner;
        Self { is_updating: true, has_deletes, keys }
    }
}

fn index_of(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Alias(alias) => index_of(&alias.expr, schema),
        _ => schema.maybe_index_of_column(expr.try_as_col()?),
    }
}

fn equalities(join: &Join) -> Vec<[&Expr; 2]> {
    let parts = join.filter.iter().flat_map(split_conjunction);
    parts.filter_map(|part| Some(crate::join::equality(part, join.left.schema(), join.right.schema())?.0)).collect()
}

/// The columns that have one value in all the rows that pass.
fn fixed_columns(filter: &Filter) -> Key {
    let fixed = split_conjunction(&filter.predicate).into_iter().filter_map(|part| {
        let Expr::BinaryExpr(test) = part else { return None };
        let (column, value) =
            if test.left.any_column_refs() { (&test.left, &test.right) } else { (&test.right, &test.left) };
        let is_first = || window::rank_limit(part, &filter.input).is_some_and(|limit| limit <= 1);
        let is_fixed = !value.any_column_refs() && !value.is_volatile() && (test.op == Operator::Eq || is_first());
        index_of(column, filter.input.schema()).filter(|_| is_fixed)
    });
    fixed.collect()
}

/// The keys that are a partition and the number of a row in it.
fn numbered(over: &Window) -> impl Iterator<Item = Key> {
    over.window_expr.iter().zip(over.input.schema().fields().len()..).filter_map(|(call, number)| {
        let Expr::WindowFunction(call) = call else { return None };
        let partition = call.params.partition_by.iter().map(|key| index_of(key, over.input.schema()));
        partition.chain([Some(number).filter(|_| call.fun.name() == Analytic::ROW_NUMBER)]).collect()
    })
}
