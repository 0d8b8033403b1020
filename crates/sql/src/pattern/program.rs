//! A `match_recognize` as it runs. All instances share it.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::TimestampMicrosecondArray;
use arrow::datatypes::{Field, Schema, SchemaRef};
use chrono::DateTime;
use tailrace_core::schema::timestamp;
use tailrace_core::{Error, Output, Parents};

use super::Skip;
use super::aggregate::Aggregate;
use super::automaton::Automaton;
use super::cells::{Decoded, Row};
use super::condition::Condition;
use super::partial::History;
use super::reference::{Pick, Run};
use super::search::Finding;
use crate::codec::Codec;
use crate::step::assemble;
use crate::time_domain::TimeDomain;
use crate::value::{Builder, Value};

const BATCH_ROWS: usize = 8192;
/// When an attempt with no `within` times out. Only the end of the input gets that far.
pub(super) const AT_THE_END: i64 = i64::MAX - 1;

pub(super) struct Program {
    pub(super) automaton: Arc<Automaton>,
    /// By variable.
    pub(super) conditions: Vec<Condition>,
    pub(super) history: History,
    pub(super) measures: Vec<Measure>,
    pub(super) skip: Skip,
    pub(super) within: Option<i64>,
    pub(super) clock: TimeDomain,
    pub(super) keys: Codec,
    /// For the columns that follow the key.
    pub(super) rows: Codec,
    /// The key, and then a column for each of `measures`.
    pub(super) results: SchemaRef,
}

/// What the measures read of a match. A later step computes the rest, a batch at a time.
pub(super) enum Measure {
    Cell(Pick, usize),
    Aggregate(Aggregate),
    Time,
}

impl Program {
    /// When an attempt that begins at this time is too long.
    pub(super) fn deadline(&self, start: i64) -> i64 {
        self.within.map_or(AT_THE_END, |within| start.saturating_add(within).min(AT_THE_END))
    }

    /// Whether a match might begin at this row.
    pub(super) fn may_begin(&self, rows: &Decoded<'_>, index: usize) -> bool {
        self.automaton.openers().any(|variable| match self.conditions[variable] {
            Condition::Current(cell) => rows.is_true(index, cell),
            _ => true,
        })
    }

    /// The measures of a match, and the index of the row at which the next may begin.
    pub(super) fn conclude(
        &self,
        rows: &VecDeque<Row>,
        runs: &[Run],
        now: i64,
    ) -> Result<(Vec<Value<'static>>, usize), String> {
        let skip_to = |pick: Pick, variable: usize| {
            let name = &self.automaton.variables[variable];
            match pick.row(runs) {
                None => Err(format!("`after match skip` names `{name}`, which has no row in this match")),
                Some(0) => Err(format!("`after match skip` leads to the `{name}` at which this match began")),
                Some(index) => Ok(index),
            }
        };
        let next = match self.skip {
            Skip::PastLastRow => runs.last().map_or(1, |(_, rows)| rows.end),
            Skip::ToNextRow => 1,
            Skip::ToFirst(variable) => skip_to(Pick::First(Some(variable), 0), variable)?,
            Skip::ToLast(variable) => skip_to(Pick::Last(Some(variable), 0), variable)?,
        };
        let measures = self.measures.iter().map(|measure| match measure {
            Measure::Cell(pick, cell) => pick.row(runs).map_or(Ok(Value::Null), |row| rows[row].cell(*cell).cloned()),
            Measure::Aggregate(aggregate) => aggregate.of(rows, runs),
            Measure::Time => Ok(DateTime::from_timestamp_micros(now).map(|time| time.naive_utc()).into()),
        });
        Ok((measures.collect::<Result<_, _>>().map_err(|why| format!("`measures`: {why}"))?, next))
    }

    /// Emits the matches in the order of their times, and fails the rest. Each finding comes with its key.
    pub(super) fn emit(&self, findings: Vec<(Arc<[u8]>, Finding)>, out: &mut Output) -> tailrace_core::Result<()> {
        let mut matches = Vec::new();
        for (key, finding) in findings {
            match finding {
                Finding::Match { time, measures } => matches.push((time, key, measures)),
                Finding::Failure { times, why } => self.fail(&key, times, &why, out)?,
            }
        }
        matches.sort_by_key(|(time, ..)| *time);
        for matches in matches.chunks(BATCH_ROWS) {
            let keys = self.keys.decode(matches.iter().map(|(_, key, _)| &**key))?;
            let results = assemble(&self.results, matches.len(), |index| {
                let Some(measure) = index.checked_sub(keys.num_columns()) else {
                    return Ok(keys.column(index).clone());
                };
                let values = matches.iter().map(|(.., measures)| &measures[measure]);
                Builder::of(self.results.field(index).data_type(), values).map_err(Error::fatal)
            })?;
            out.emit(results, Parents::None);
        }
        Ok(())
    }

    fn fail(&self, key: &[u8], times: [i64; 2], why: &str, out: &mut Output) -> tailrace_core::Result<()> {
        let mut fields = self.keys.schema.fields().to_vec();
        let mut columns = self.keys.decode([key].into_iter())?.columns().to_vec();
        for (name, time) in ["first_row_time", "last_row_time"].into_iter().zip(times) {
            fields.push(Field::new(name, timestamp(), false).into());
            columns.push(Arc::new(TimestampMicrosecondArray::from_value(time, 1).with_data_type(timestamp())));
        }
        let row = assemble(&Schema::new(fields).into(), 1, |index| Ok(columns[index].clone()))?;
        out.fail_results(row, Error::invalid(why));
        Ok(())
    }
}
