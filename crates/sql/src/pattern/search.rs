//! The search for matches among the rows of one partition.
//!
//! A match is given only once no earlier row can still begin one. So only the earliest such row is tried at a time, and
//! the rows after it are kept. When that attempt ends, the next reads them again. The partial matches therefore follow
//! from the kept rows alone, and only those are stored.

use std::collections::VecDeque;

use super::automaton::Edge;
use super::cells::Row;
use super::partial::{Link, Partial, Paths, Trial};
use super::program::{AT_THE_END, Program};
use crate::value::Value;

const MAX_ROWS: usize = 1_000_000;
const MAX_PARTIALS: usize = 10_000;
const MAX_LINKS: usize = 4 * MAX_ROWS;

/// How an attempt ended, unless it just found nothing.
pub(super) enum Finding {
    /// With the time at which it became certain.
    Match { time: i64, measures: Vec<Value<'static>> },
    /// With the times of its first and last row.
    Failure { times: [i64; 2], why: String },
}

#[derive(Default)]
pub(super) struct Search {
    /// From the first row of the attempt on.
    pub(super) rows: VecDeque<Row>,
    /// The time and id of each stored row that it no longer keeps.
    pub(super) dropped: Vec<(i64, u64)>,
    rows_bytes: usize,
    /// How many rows the attempt has read.
    read: usize,
    /// The preferred one is first.
    partials: Vec<Partial>,
    paths: Paths,
    /// Where conditions read no other row, a state that led nowhere from some row never will, whichever row the attempt
    /// began at. Rows are marked with those states, which keeps the search linear. A new generation erases the marks.
    generation: u64,
}

/// Room that all searches share.
#[derive(Default)]
pub(super) struct Scratch {
    pub(super) findings: Vec<Finding>,
    partials: Vec<Partial>,
    /// For one partial match, whether the row meets each variable's condition, and the states that it leads to.
    truths: Vec<Option<bool>>,
    states: Vec<usize>,
}

impl Search {
    /// Takes the partition's next row.
    pub(super) fn push(&mut self, row: Row, program: &Program, scratch: &mut Scratch) {
        let now = row.time;
        self.time_out(now, program, scratch);
        self.rows_bytes += row.size_bytes;
        self.rows.push_back(row);
        self.run(now, program, scratch);
    }

    /// When its attempt times out, if it has one.
    pub(super) fn deadline(&self, program: &Program) -> Option<i64> {
        self.rows.front().map(|first| program.deadline(first.time))
    }

    /// Hears that no further row is before `watermark`.
    pub(super) fn time_out(&mut self, watermark: i64, program: &Program, scratch: &mut Scratch) {
        while let Some(deadline) = self.deadline(program).filter(|deadline| *deadline <= watermark) {
            let now = if deadline == AT_THE_END { self.rows[self.rows.len() - 1].time } else { deadline };
            // With no further row to come, the states that this attempt has marked still lead nowhere.
            self.generation += u64::from(deadline != AT_THE_END);
            self.restart(1);
            self.run(now, program, scratch);
        }
    }

    pub(super) fn size_bytes(&self, program: &Program) -> usize {
        let attempt =
            self.partials.capacity() * program.history.partial_bytes() + self.paths.0.len() * size_of::<Link>();
        self.rows_bytes + size_of_val(&self.dropped[..]) + attempt
    }

    fn run(&mut self, now: i64, program: &Program, scratch: &mut Scratch) {
        while self.read < self.rows.len() {
            let times = [self.rows[0].time, self.rows[self.read].time];
            let outcome = self.step(program, scratch).and_then(|complete| {
                complete
                    .map(|partial| program.conclude(&self.rows, &self.paths.runs(&partial, self.read), now))
                    .transpose()
            });
            let (finding, skipped) = match outcome {
                Ok(Some((measures, skipped))) => (Finding::Match { time: now, measures }, skipped),
                Err(why) => (Finding::Failure { times, why }, 1),
                Ok(None) if self.partials.is_empty() => {
                    self.restart(1);
                    continue;
                }
                // An attempt from the next row would fare no better, so all these rows are given up.
                Ok(None) => match self.excess() {
                    Some(why) => (Finding::Failure { times, why }, self.read),
                    None => continue,
                },
            };
            scratch.findings.push(finding);
            self.generation += 1;
            self.restart(skipped);
        }
    }

    /// Reads one more row, and gives the partial match that it completes, if any.
    fn step(&mut self, program: &Program, scratch: &mut Scratch) -> Result<Option<Partial>, String> {
        let (index, automaton, history) = (self.read, &program.automaton, &program.history);
        self.read += 1;
        if index == 0 {
            self.partials.push(history.start());
        }
        scratch.partials.clear();
        scratch.partials.append(&mut self.partials);
        for partial in scratch.partials.drain(..) {
            scratch.truths.clear();
            scratch.truths.resize(automaton.variables.len(), None);
            scratch.states.clear();
            for edge in partial.state.map_or(&automaton.start, |state| &automaton.states[state].edges) {
                if self.follows(edge, &partial, program, &mut scratch.truths)? {
                    scratch.states.push(edge.to);
                }
            }
            let copies = std::iter::repeat_n(partial, scratch.states.len());
            for (mut partial, &to) in copies.zip(&scratch.states) {
                let state = &automaton.states[to];
                if history.is_empty() && !self.mark(index, state.mark) {
                    continue;
                }
                partial.state = Some(to);
                history.take(&mut partial, state.variable, (index, &self.rows[index]), &mut self.paths)?;
                if state.is_final {
                    return Ok(Some(partial));
                }
                self.partials.push(partial);
            }
        }
        history.merge(&mut self.partials);
        Ok(None)
    }

    /// Whether the row that is being read takes a partial match along `edge`.
    fn follows(
        &self,
        edge: &Edge,
        partial: &Partial,
        program: &Program,
        truths: &mut [Option<bool>],
    ) -> Result<bool, String> {
        let mut meets = |variable: usize| -> Result<bool, String> {
            if truths[variable].is_none() {
                let (history, index) = (&program.history, self.read - 1);
                let trial = Trial { history, rows: &self.rows, paths: &self.paths, partial, index, variable };
                let truth = program.conditions[variable].truth(&trial);
                let name = &program.automaton.variables[variable];
                truths[variable] =
                    Some(truth.map_err(|why| format!("the condition of `{name}`: {why}"))? == Some(true));
            }
            Ok(truths[variable] == Some(true))
        };
        for variable in &edge.unless {
            if meets(*variable)? {
                return Ok(false);
            }
        }
        meets(program.automaton.states[edge.to].variable)
    }

    /// Marks a row, and says whether it lacked that mark.
    fn mark(&mut self, index: usize, mark: u64) -> bool {
        let (generation, marks) = &mut self.rows[index].marks;
        let before = if *generation == self.generation { *marks } else { 0 };
        (*generation, *marks) = (self.generation, before | mark);
        before & mark == 0
    }

    fn excess(&self) -> Option<String> {
        if self.read >= MAX_ROWS {
            Some(format!(
                "a partial match has reached {MAX_ROWS} rows; bound it with `within`, or with a condition that ends it"
            ))
        } else if self.partials.len() > MAX_PARTIALS || self.paths.0.len() > MAX_LINKS {
            Some("the rows fit the pattern in too many ways; write conditions that fewer variables meet at once, or a shorter `within`".to_owned())
        } else {
            None
        }
    }

    /// Ends the attempt. The next begins so many rows later.
    fn restart(&mut self, skipped: usize) {
        for row in self.rows.drain(..skipped) {
            self.rows_bytes -= row.size_bytes;
            self.dropped.extend(row.unsaved.is_none().then_some((row.time, row.id)));
        }
        if self.rows.capacity() > 4 * self.rows.len() + 64 {
            self.rows.shrink_to(2 * self.rows.len());
            self.paths = Paths::default();
        }
        self.read = 0;
        self.partials.clear();
        self.paths.0.clear();
    }
}
