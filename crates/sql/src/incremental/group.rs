//! A `group by` whose results are updating. A change to a group takes its old row away and adds its new one.
//!
//! A group's state is the weight of its rows and then, for each aggregate, its sums and the root of a multiset of its
//! inputs, as far as it [keeps](Keeps) those.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion_expr::{Aggregate, Expr};
use tailrace_changes::items::{self, Item};
use tailrace_changes::{Emitter, Incremental, KeyStep, Multiset, Pages, Pending};
use tailrace_core::{Error, Feed, InputOrder, Mode, Output, ProcessorPlan, Result, Stage, row};

use super::aggregator::{Aggregator, Keeps};
use super::exact::Exact;
use super::keys;
use super::partial::{Groups, Partial};
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::properties::Properties;
use crate::timing::Timing;

pub(super) fn lower(
    lowering: &mut Lowering,
    aggregate: &Aggregate,
    needed: &Needed,
) -> datafusion_common::Result<Feed> {
    let (input, key_columns) = (&*aggregate.input, aggregate.group_expr.len());
    let time = Timing::of(input).0.into_iter().find(|timed| timed.path.len() == 1 && timed.bound.is_none());
    let time = time.map(|timed| Expr::Column(input.schema().qualified_field(timed.path[0]).into()));
    let calls = needed.range(key_columns..).map(|index| &aggregate.aggr_expr[index - key_columns]);
    let aggregators =
        calls.map(|call| Aggregator::new(call, input.schema(), time.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let mut columns = keys::columns(&aggregate.group_expr, input)?;
    columns.extend(aggregators.iter().flat_map(|it| it.args.iter().map(|arg| (it.words.clone(), arg.clone()))));
    let step = lowering.computed(input, columns)?;
    let key = step.schema().fields()[..key_columns].to_vec();
    let rows = lowering.feed_changes(step);

    let (stored, has_deletes) =
        (Fields::from_iter(aggregators.iter().flat_map(|it| it.stored().to_vec())), Properties::of(input).has_deletes);
    let kept = aggregators.iter().map(|aggregator| match aggregator.keeps {
        Keeps::Totals(_) => aggregator.words.clone(),
        Keeps::First if !has_deletes => aggregator.words.clone(),
        _ => format!("each value for {}", aggregator.words),
    });
    let kept = Vec::from_iter(["a count".to_owned()].into_iter().chain(kept.filter(|words| words != "count(*)")));
    let fingerprint = format!("{}{}", kept.join(", "), keys::described(&key));
    let groups = Arc::new(Groups { key_columns, aggregators, has_deletes });
    let deltas = Arc::new(Schema::new([&key[..], &[Field::new("delta", DataType::Binary, false).into()]].concat()));
    let own = groups.clone();
    let partial = ProcessorPlan::new(deltas.clone(), move || Partial::new(own.clone(), deltas.clone()));
    let partial = partial.detaches().input_order(InputOrder::Passed).steps(vec!["sum up each batch".to_owned()]);
    let deltas = lowering.add(Stage::new(partial, vec![rows]));

    let expiry = keys::expiry(lowering, &key, aggregate.group_expr.iter().map(|key| keys::lag_micros(key, input)));
    let columns = only(aggregate.schema.as_arrow(), &(0..key_columns).chain(needed.iter().copied()).collect());
    let stage = tailrace_changes::Stage { columns: columns.fields().clone(), fingerprint, expiry };
    let make = move || Reduce {
        groups: groups.clone(),
        key: key.clone(),
        has_begun: false,
        sums: Vec::new(),
        results: Default::default(),
    };
    let plan =
        stage.plan(Mode::Retract { key: Some((0..key_columns).collect()) }, make).and_then(|plan| plan.stores(&stored));
    let plan = plan.map_err(refusal)?.key(0, 0..key_columns).input_order(InputOrder::Ignored);
    Ok(lowering.add(Stage::new(plan, vec![deltas])))
}

struct Reduce {
    groups: Arc<Groups>,
    key: Vec<FieldRef>,
    has_begun: bool,
    sums: Vec<Exact>,
    /// The group's old row and its new one.
    results: [GroupRow; 2],
}

/// The aggregates of a group's row, while they are computed.
#[derive(Default)]
struct GroupRow {
    exists: bool,
    values: Vec<u8>,
    failure: Option<Error>,
}

impl GroupRow {
    fn begin(&mut self, exists: bool) {
        (self.exists, self.failure) = (exists, None);
        self.values.clear();
    }

    #[inline]
    fn add(&mut self, aggregator: &Aggregator, sums: &[Exact], kept: &[u8]) {
        if self.exists
            && let Err(why) = aggregator.finish(sums, items::iter(kept), &mut self.values)
        {
            self.failure.get_or_insert(Error::invalid(why).context(format_args!("`{}`", aggregator.words)));
        }
    }

    async fn add_from(
        &mut self,
        aggregator: &Aggregator,
        sums: &[Exact],
        set: &Multiset<'_>,
        pages: &mut Pages<'_>,
    ) -> Result<()> {
        match aggregator.keeps {
            _ if !self.exists => {}
            Keeps::First => {
                let mut leaves = set.leaves(tailrace_changes::Direction::Forward, None);
                self.add(aggregator, sums, leaves.next(pages).await?.unwrap_or_default());
            }
            Keeps::All(_) => self.add(aggregator, sums, &set.all(pages).await?),
            _ => self.add(aggregator, sums, &[]),
        }
        Ok(())
    }

    fn row(&self) -> Option<&[u8]> {
        (self.exists && self.failure.is_none()).then_some(&self.values)
    }
}

impl Incremental for Reduce {
    fn take(&mut self, _port: usize, rows: &RecordBatch, pending: &mut Pending, _out: &mut Output) -> Result<()> {
        let (keys, deltas) = rows.columns().split_at(self.key.len());
        let (keys, deltas) = (row::encode(keys, rows.num_rows())?, deltas[0].as_binary::<i32>());
        (0..rows.num_rows()).for_each(|row| pending.push(keys.row(row), &[deltas.value(row)], 1));
        Ok(())
    }

    /// With no key there is a row even for no input.
    fn is_due(&mut self, _is_last: bool) -> bool {
        self.key.is_empty() && !std::mem::replace(&mut self.has_begun, true)
    }

    async fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let (Self { groups, key: key_fields, sums, results: [old, new], .. }, mut stored) = (self, step.old);
        let deltas = &mut step.changes[..];
        let count = items::take_number(&mut stored);
        let count = deltas.iter_mut().fold(count, |count, (delta, _)| count.saturating_add(items::take_number(delta)));
        old.begin(!step.old.is_empty());
        new.begin(count > 0 || groups.key_columns == 0);
        items::put_number(step.new, count);
        for aggregator in &groups.aggregators {
            sums.clear();
            sums.extend((0..aggregator.sums()).map(|_| Exact::take(&mut stored)));
            if let Keeps::Totals(_) = aggregator.keeps {
                old.add(aggregator, sums, &[]);
                deltas
                    .iter_mut()
                    .for_each(|(delta, _)| sums.iter_mut().for_each(|sum| sum.merge(&Exact::take(delta), 1)));
                new.add(aggregator, sums, &[]);
                sums.iter().for_each(|sum| sum.put(step.new));
                continue;
            }
            let kept = items::take_bytes(&mut stored);
            let inputs = deltas.iter_mut().flat_map(|(delta, _)| items::iter(items::take_bytes(delta)));
            if matches!(aggregator.keeps, Keeps::First) && !groups.has_deletes {
                let mut first = Vec::new();
                inputs
                    .chain(items::iter(kept))
                    .min()
                    .into_iter()
                    .for_each(|(input, _)| items::put(&mut first, &[input], 1));
                old.add(aggregator, sums, kept);
                new.add(aggregator, sums, &first);
                items::put_bytes(step.new, &[&first]);
                continue;
            }
            let (mut inputs, mut set): (Vec<Item<'_>>, _) = (inputs.collect(), Multiset::open(kept));
            items::consolidate(&mut inputs);
            old.add_from(aggregator, sums, &set, &mut step.pages).await?;
            let mut changed = |input, old: i64, new: i64| {
                aggregator.totals().into_iter().for_each(|totals| totals.add(sums, input, new.signum() - old.signum()));
            };
            set.apply(&inputs, &mut step.pages, &mut changed).await?;
            new.add_from(aggregator, sums, &set, &mut step.pages).await?;
            sums.iter().for_each(|sum| sum.put(step.new));
            items::put_bytes(step.new, &[set.root()]);
        }
        if !new.exists {
            step.new.clear();
        }
        let key = step.key;
        for (row, weight) in [(old.row(), -1), (new.row(), 1)].into_iter().filter(|_| old.row() != new.row()) {
            row.into_iter().for_each(|row| out.push(&[key, row], weight));
        }
        match new.failure.take().filter(|failure| Some(failure) != old.failure.as_ref()) {
            Some(failure) => out.fail(key_fields, key, failure),
            None => Ok(()),
        }
    }
}
