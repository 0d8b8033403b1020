//! Sums up a batch for each of its keys, on the worker that has it. Only those sums go by key to the groups.
//!
//! A key's *delta* is the weight of its rows and then, for each aggregate, its sums or a list of its inputs.

use std::sync::Arc;

use arrow::array::{BinaryBuilder, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use tailrace_changes::items;
use tailrace_core::{Output, Parents, Processor, Result, async_trait, changes};

use super::aggregator::{Aggregator, Inputs, Keeps};
use super::exact::{Exact, Number};
use crate::keys::Keys;
use crate::window::KeyIds;

/// A key with so many rows in a batch has each different input listed once, which spares the barrier sorting them all.
const MANY_ROWS: usize = 32;

/// What a `group by` computes. Its input has the key, and then the arguments of each aggregate.
pub(super) struct Groups {
    pub(super) key_columns: usize,
    pub(super) aggregators: Vec<Aggregator>,
    pub(super) has_deletes: bool,
}

pub(super) struct Partial {
    groups: Arc<Groups>,
    /// The key, and the delta.
    schema: SchemaRef,
    ids: KeyIds,
    sums: Vec<Exact>,
    list: Vec<u8>,
    input: Vec<u8>,
    distinct: KeyIds,
}

impl Partial {
    pub(super) fn new(groups: Arc<Groups>, schema: SchemaRef) -> Self {
        let (ids, sums, list, input, distinct) = Default::default();
        Self { groups, schema, ids, sums, list, input, distinct }
    }

    /// The rows in the order of their groups, and where each group ends among them.
    fn group(&mut self, keys: &Keys, rows: usize) -> (Vec<usize>, Vec<usize>) {
        self.ids.clear();
        let ids = Vec::from_iter((0..rows).map(|row| self.ids.id(keys.bytes(row))));
        let (mut ends, mut sorted, mut total) = (vec![0; self.ids.len()], vec![0; rows], 0);
        ids.iter().for_each(|id| ends[*id] += 1);
        ends.iter_mut().for_each(|end| total += std::mem::replace(end, total));
        for (row, id) in ids.into_iter().enumerate() {
            sorted[ends[id]] = row;
            ends[id] += 1;
        }
        (sorted, ends)
    }

    fn put_delta(&mut self, inputs: &[Inputs], rows: &[usize], weight: impl Fn(usize) -> i64, out: &mut Vec<u8>) {
        items::put_number(out, rows.iter().fold(0, |all, row| all.saturating_add(weight(*row))));
        for (aggregator, inputs) in self.groups.aggregators.iter().zip(inputs) {
            let taken = rows.iter().copied().filter(|row| inputs.is_taken(*row));
            let put = |row| {
                self.input.clear();
                inputs.put(row, &mut self.input);
                items::put(&mut self.list, &[&self.input], weight(row));
            };
            match &aggregator.keeps {
                Keeps::Totals(totals) if totals.sums == 1 => {
                    let mut count = Exact::default();
                    count.add(Number::Finite(taken.map(|row| i128::from(weight(row))).sum(), 0), 1);
                    count.put(out);
                    continue;
                }
                Keeps::Totals(totals) => {
                    self.sums.resize(totals.sums, Exact::default());
                    taken.for_each(|row| totals.add(&mut self.sums, inputs.values(row), weight(row)));
                    self.sums.drain(..).for_each(|sum| sum.put(out));
                    continue;
                }
                Keeps::First if !self.groups.has_deletes => {
                    taken.min_by_key(|row| (inputs.sort_key(*row), inputs.values(*row))).into_iter().for_each(put);
                }
                Keeps::DistinctTotals(_) if rows.len() >= MANY_ROWS => {
                    let mut weights = Vec::<i64>::new();
                    self.distinct.clear();
                    for row in taken {
                        let id = self.distinct.id(inputs.values(row));
                        weights.resize(self.distinct.len(), 0);
                        weights[id] = weights[id].saturating_add(weight(row));
                    }
                    for (id, weight) in weights.into_iter().enumerate().filter(|(_, weight)| *weight != 0) {
                        items::put(&mut self.list, &[self.distinct.key(id)], weight);
                    }
                }
                _ => taken.for_each(put),
            }
            items::put_bytes(out, &[&self.list]);
            self.list.clear();
        }
    }
}

#[async_trait]
impl Processor for Partial {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (groups, count, weights) =
            (self.groups.clone(), rows.num_rows(), changes::weights(rows).unwrap_or_default());
        let (keys, mut args) = changes::values(rows).split_at(groups.key_columns);
        let inputs =
            groups.aggregators.iter().map(|it| it.inputs(args.split_off(..it.args.len()).unwrap_or_default(), count));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let (sorted, ends) = self.group(&Keys::with_nulls(keys)?, count);
        let (mut deltas, mut delta, mut firsts, mut start) = (BinaryBuilder::new(), Vec::new(), Vec::new(), 0);
        for end in ends {
            delta.clear();
            self.put_delta(&inputs, &sorted[start..end], |row| weights[row], &mut delta);
            deltas.append_value(&delta);
            firsts.push(sorted[std::mem::replace(&mut start, end)] as u32);
        }
        let mut columns =
            if firsts.len() == count { keys.to_vec() } else { take_arrays(keys, &UInt32Array::from(firsts), None)? };
        columns.push(Arc::new(deltas.finish()));
        out.emit(RecordBatch::try_new(self.schema.clone(), columns)?, Parents::None);
        Ok(())
    }
}
