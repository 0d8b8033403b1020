//! One way of mapping some rows to variables, and what the conditions remember of it.
//!
//! Two partial matches that are in one state and remember the same have the same future, so only one need be kept.

use std::collections::VecDeque;

use super::aggregate::{Aggregate, Total};
use super::cells::Row;
use super::reference::{Pick, Run, covers};
use crate::value::Outcome;

const NO_ROW: u32 = u32::MAX;

/// What the conditions read besides the row that they are tried on.
#[derive(Default)]
pub(super) struct History {
    /// Each with where its words begin in [`Partial::registers`]. A `First` has the number of rows that it has passed
    /// over and then its row. A `Last` has its variable's rows from the latest back to its own.
    registers: Vec<(Pick, usize)>,
    words: usize,
    aggregates: Vec<Aggregate>,
}

/// Its rows are known by their distance from its first.
#[derive(Clone)]
pub(super) struct Partial {
    /// `None` before its first row.
    pub(super) state: Option<usize>,
    /// Its last run, among the [`Paths`].
    path: Option<u32>,
    registers: Box<[u32]>,
    totals: Box<[Total]>,
}

/// The runs of all partial matches that begin at one row. They share what they have in common.
#[derive(Default)]
pub(super) struct Paths(pub(super) Vec<Link>);

pub(super) struct Link {
    variable: u32,
    first_row: u32,
    before: Option<u32>,
}

/// A partial match, as it would be if its next row were `variable`'s.
pub(super) struct Trial<'a> {
    pub(super) history: &'a History,
    pub(super) rows: &'a VecDeque<Row>,
    pub(super) paths: &'a Paths,
    pub(super) partial: &'a Partial,
    pub(super) index: usize,
    pub(super) variable: usize,
}

impl History {
    pub(super) fn register(&mut self, pick: Pick) -> usize {
        self.registers.iter().position(|(known, _)| *known == pick).unwrap_or_else(|| {
            self.registers.push((pick, self.words));
            self.words += if let Pick::Last(_, offset) = pick { offset + 1 } else { 2 };
            self.registers.len() - 1
        })
    }

    pub(super) fn aggregate(&mut self, aggregate: Aggregate) -> usize {
        self.aggregates.push(aggregate);
        self.aggregates.len() - 1
    }

    pub(super) fn is_empty(&self) -> bool {
        self.registers.is_empty() && self.aggregates.is_empty()
    }

    pub(super) fn partial_bytes(&self) -> usize {
        size_of::<Partial>() + self.words * size_of::<u32>() + self.aggregates.len() * size_of::<Total>()
    }

    /// The partial match that has no row yet.
    pub(super) fn start(&self) -> Partial {
        let mut registers = vec![NO_ROW; self.words];
        self.registers
            .iter()
            .filter(|(pick, _)| matches!(pick, Pick::First(..)))
            .for_each(|(_, at)| registers[*at] = 0);
        let totals = vec![Total::default(); self.aggregates.len()].into();
        Partial { state: None, path: None, registers: registers.into(), totals }
    }

    /// Adds the row at `index` to a partial match, as one of `variable`'s.
    pub(super) fn take(
        &self,
        partial: &mut Partial,
        variable: usize,
        (index, row): (usize, &Row),
        paths: &mut Paths,
    ) -> Result<(), String> {
        for &(pick, at) in &self.registers {
            match (pick, &mut partial.registers[at..]) {
                (Pick::First(own, offset), [passed, first @ NO_ROW, ..]) if covers(own, variable) => {
                    if *passed as usize == offset { *first = index as u32 } else { *passed += 1 }
                }
                (Pick::Last(own, offset), rows) if covers(own, variable) => {
                    rows.copy_within(..offset, 1);
                    rows[0] = index as u32;
                }
                _ => {}
            }
        }
        if partial.path.is_none_or(|last| paths.0[last as usize].variable as usize != variable) {
            let before = partial.path.replace(paths.0.len() as u32);
            paths.0.push(Link { variable: variable as u32, first_row: index as u32, before });
        }
        let mut totals =
            self.aggregates.iter().zip(&mut partial.totals).filter(|(own, _)| covers(own.variable, variable));
        totals.try_for_each(|(aggregate, total)| aggregate.add(total, row))
    }

    /// Of the partial matches that have the same future, keeps the first.
    pub(super) fn merge(&self, partials: &mut Vec<Partial>) {
        if partials.len() < 2 || !self.aggregates.iter().all(Aggregate::is_running) {
            return;
        }
        let future = |index: &usize| (partials[*index].state, &partials[*index].registers, &partials[*index].totals);
        let mut kept = Vec::from_iter(0..partials.len());
        kept.sort_by_key(future);
        kept.dedup_by_key(|index| future(index));
        kept.sort_unstable();
        let mut indexes = 0..;
        partials.retain(|_| indexes.next().is_some_and(|index| kept.binary_search(&index).is_ok()));
    }
}

impl Paths {
    /// The runs of a partial match that has so many rows.
    pub(super) fn runs(&self, partial: &Partial, mut rows: usize) -> Vec<Run> {
        let link = |index: Option<u32>| Some(&self.0[index? as usize]);
        let links = std::iter::successors(link(partial.path), |own| link(own.before));
        let mut runs = Vec::from_iter(links.map(|link| {
            (link.variable as usize, link.first_row as usize..std::mem::replace(&mut rows, link.first_row as usize))
        }));
        runs.reverse();
        runs
    }
}

impl<'a> Trial<'a> {
    pub(super) fn row(&self) -> &'a Row {
        &self.rows[self.index]
    }

    pub(super) fn picked(&self, register: usize) -> Option<&'a Row> {
        let (pick, at) = self.history.registers[register];
        let words = &self.partial.registers[at..];
        let row = match pick {
            Pick::Current => self.index as u32,
            Pick::First(own, _) if !covers(own, self.variable) || words[1] != NO_ROW => words[1],
            Pick::First(_, offset) => {
                if words[0] as usize == offset {
                    self.index as u32
                } else {
                    NO_ROW
                }
            }
            Pick::Last(own, offset) if !covers(own, self.variable) => words[offset],
            Pick::Last(_, offset) => offset.checked_sub(1).map_or(self.index as u32, |before| words[before]),
        };
        self.rows.get(row as usize)
    }

    pub(super) fn aggregate(&self, index: usize) -> Outcome<'static> {
        let aggregate = &self.history.aggregates[index];
        if !aggregate.is_running() {
            let mut runs = self.paths.runs(self.partial, self.index);
            runs.push((self.variable, self.index..self.index + 1));
            return aggregate.of(self.rows, &runs);
        }
        let mut total = self.partial.totals[index].clone();
        if covers(aggregate.variable, self.variable) {
            aggregate.add(&mut total, self.row())?;
        }
        aggregate.finish(total)
    }
}
