//! What one function remembers of one partition.

use std::collections::BTreeMap;

use tailrace_changes::items;

use super::queue::{Pages, Queue};
use crate::incremental::Exact;

/// Each function says what its queues and its numbers mean.
pub(super) struct FunctionState {
    pub(super) queues: [Queue; 3],
    pub(super) numbers: [i64; 3],
    pub(super) sums: Box<[Exact]>,
    pub(super) inputs: Inputs,
}

/// The different inputs in a frame, each with how many rows have it.
#[derive(Default)]
pub(super) struct Inputs {
    pub(super) counts: BTreeMap<Box<[u8]>, i64>,
    size_bytes: usize,
}

impl Inputs {
    /// Gives the change in the number of different inputs.
    pub(super) fn add(&mut self, input: &[u8], weight: i64) -> i64 {
        let size_bytes = input.len() + 2 * size_of::<(Box<[u8]>, i64)>();
        match self.counts.get_mut(input) {
            Some(count) if *count + weight > 0 => {
                *count += weight;
                0
            }
            Some(_) => {
                self.counts.remove(input);
                self.size_bytes -= size_bytes;
                -1
            }
            None => {
                self.counts.insert(input.into(), weight);
                self.size_bytes += size_bytes;
                1
            }
        }
    }
}

impl FunctionState {
    /// `index` is its place among the states of its partition.
    pub(super) fn new(index: usize, sums: usize) -> Self {
        let queues = [0, 1, 2].map(|queue| Queue::new(3 * index + queue));
        Self { queues, numbers: [0; 3], sums: vec![Exact::default(); sums].into(), inputs: Inputs::default() }
    }

    pub(super) fn save(&mut self, pages: &mut Pages<'_>, out: &mut Vec<u8>) {
        self.queues.iter_mut().for_each(|queue| queue.save(pages, out));
        self.numbers.iter().for_each(|number| items::put_number(out, *number));
        self.sums.iter().for_each(|sum| sum.put(out));
        items::put_number(out, self.inputs.counts.len() as i64);
        self.inputs.counts.iter().for_each(|(input, count)| items::put(out, &[input], *count));
    }

    /// Takes what [`save`](Self::save) added off the front of `bytes`.
    pub(super) fn restore(&mut self, bytes: &mut &[u8]) {
        self.queues.iter_mut().for_each(|queue| queue.restore(bytes));
        self.numbers.fill_with(|| items::take_number(bytes));
        self.sums.fill_with(|| Exact::take(bytes));
        for _ in 0..items::take_number(bytes) {
            self.inputs.add(items::take_bytes(bytes), items::take_number(bytes));
        }
    }

    #[inline]
    pub(super) fn size_bytes(&self) -> usize {
        let queues = self.queues.iter().map(Queue::size_bytes).sum::<usize>();
        size_of::<Self>() + size_of_val(&*self.sums) + self.inputs.size_bytes + queues
    }
}
