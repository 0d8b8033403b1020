//! The columns that the stages of a grouping pass on and store.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use tailrace_core::row::EncodedRows;
use tailrace_core::schema::{timestamp, type_name};
use tailrace_core::{Combine, Error, Result};

use super::fold::{Accumulators, Fold};
use super::{Edge, Window};
use crate::codec::Codec;
use crate::step::assemble;
use crate::time_domain::TimeDomain;

/// The key and value in a partial aggregate's metadata that give the version of its form.
const FORM: (&str, &str) = ("tailrace.window", "1");
/// How many groups are put in one batch.
pub(super) const BATCH_ROWS: usize = 8192;
/// After about so many results, a stage lets the sinks take them before it goes on.
pub(super) const ROUND_ROWS: usize = 4 * BATCH_ROWS;

pub(super) struct WindowLayout {
    pub(super) window: Window,
    pub(super) clock: TimeDomain,
    pub(super) folds: Vec<Fold>,
    pub(super) keys: Codec,
    pub(super) states: Codec,
    /// The key, the numbers that place it in a window, and each fold's state.
    pub(super) partials: SchemaRef,
    /// The key, the window's edges, and each fold's result.
    pub(super) results: SchemaRef,
}

/// A batch of partial aggregates.
pub(super) struct Partials<'a> {
    pub(super) keys: &'a [ArrayRef],
    /// A pane's start; or a session's first and last time; or a count window's index and how many rows it has.
    pub(super) places: Vec<&'a [i64]>,
    pub(super) states: &'a [ArrayRef],
}

impl WindowLayout {
    pub(super) fn new(window: Window, clock: TimeDomain, keys: Vec<Field>, folds: Vec<Fold>) -> Result<Self> {
        let places = place_names(window).iter().map(|name| Field::new(*name, DataType::Int64, false));
        let states = Vec::from_iter(folds.iter().flat_map(|fold| {
            let parts = fold.state.iter().zip(1..);
            parts.map(|(kind, part)| Field::new(format!("{}, part {part}", fold.result.name()), kind.clone(), true))
        }));
        let edges = window.edges().iter().map(|&edge| {
            Field::new(edge.name(), if edge == Edge::Index { DataType::Int64 } else { timestamp() }, false)
        });
        let partials = Vec::from_iter(keys.iter().cloned().chain(places).chain(states.iter().cloned()));
        let results = Vec::from_iter(keys.iter().cloned().chain(edges).chain(folds.iter().map(|it| it.result.clone())));
        Ok(Self {
            window,
            clock,
            folds,
            keys: Codec::new(Schema::new(keys).into())?,
            states: Codec::new(Schema::new(states).into())?,
            partials: Schema::new(partials).with_metadata([FORM]).into(),
            results: Schema::new(results).into(),
        })
    }

    pub(super) fn key_columns(&self) -> usize {
        self.keys.schema.fields().len()
    }

    pub(super) fn accumulators(&self) -> Result<Accumulators> {
        Accumulators::new(&self.folds)
    }

    pub(super) fn split<'a>(&self, partials: &'a RecordBatch) -> Partials<'a> {
        let (keys, rest) = partials.columns().split_at(self.key_columns());
        let (places, states) = rest.split_at(place_names(self.window).len());
        let places = places.iter().map(|place| &place.as_primitive::<Int64Type>().values()[..]).collect();
        Partials { keys, places, states }
    }

    /// The reverse of [`split`](Self::split).
    pub(super) fn join(&self, keys: &[ArrayRef], places: Vec<Vec<i64>>, states: &[ArrayRef]) -> Result<RecordBatch> {
        batch(&self.partials, keys, places, states)
    }

    /// Merges encoded partial aggregates into so many groups.
    pub(super) fn fold(&self, partials: &[&[u8]], groups: &[usize], count: usize) -> Result<Accumulators> {
        let mut accumulators = self.accumulators()?;
        accumulators.merge(self.states.decode(partials.iter().copied())?.columns(), groups, count)?;
        Ok(accumulators)
    }

    /// Partial aggregates that version 1 saved, in exactly today's types.
    pub(super) fn restored(&self, saved: &RecordBatch) -> Result<RecordBatch> {
        let types = |schema: &Schema| Vec::from_iter(schema.fields().iter().map(|field| type_name(field.data_type())));
        let (own, theirs) = (types(&self.partials), types(saved.schema_ref()));
        let stateless = &own[..own.len() - self.states.schema.fields().len()];
        let is_known = saved.schema_ref().metadata().get(FORM.0).is_some_and(|form| form == FORM.1);
        if !is_known || (theirs != own && (theirs != stateless || !matches!(self.window, Window::Count { .. }))) {
            return Err(Error::fatal(
                "its windows were saved in another form, by another release or for other column types: run the \
                 pipeline as it was, or drop this operator's state with `--reset`",
            ));
        }
        let schema = self.partials.project(&Vec::from_iter(0..theirs.len()))?.into();
        assemble(&schema, saved.num_rows(), |index| Ok(saved.column(index).clone()))
    }
}

impl Combine for WindowLayout {
    fn combine(&self, partials: &[&[u8]], groups: &[usize], count: usize) -> Result<EncodedRows> {
        self.states.encode(&self.fold(partials, groups, count)?.states()?, count)
    }
}

/// Cuts `columns` of so many rows into batches, each with the rows that it has.
pub(super) fn in_batches(rows: usize, columns: &[ArrayRef]) -> impl Iterator<Item = (Range<usize>, Vec<ArrayRef>)> {
    (0..rows).step_by(BATCH_ROWS).map(move |start| {
        let part = start..rows.min(start + BATCH_ROWS);
        (part.clone(), columns.iter().map(|column| column.slice(start, part.len())).collect())
    })
}

fn place_names(window: Window) -> &'static [&'static str] {
    match window {
        Window::Hop(_) | Window::Cumulate { .. } | Window::Calendar(_) => &["pane"],
        Window::Session { .. } => &["first", "last"],
        Window::Count { .. } => &["index", "rows"],
    }
}

pub(super) fn batch(
    schema: &SchemaRef,
    keys: &[ArrayRef],
    numbers: Vec<Vec<i64>>,
    rest: &[ArrayRef],
) -> Result<RecordBatch> {
    let rows = numbers.first().map_or(0, Vec::len);
    let numbers = numbers.into_iter().map(|numbers| Arc::new(Int64Array::from(numbers)) as ArrayRef);
    let columns = Vec::from_iter(keys.iter().cloned().chain(numbers).chain(rest.iter().cloned()));
    assemble(schema, rows, |index| Ok(columns[index].clone()))
}
