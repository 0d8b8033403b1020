//! What a pattern keeps of each row: every expression that reads only that row, computed a batch at a time.
//!
//! A row's columns are its key, its time, the sort key that breaks ties, its cells, and why each cell failed if any did.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::DFSchema;
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan};
use tailrace_core::{Error, Result, StateEntries};

use crate::codec::Codec;
use crate::lower::{Lowering, Needed, columns_of};
use crate::rewrite;
use crate::step::formula::Failures;
use crate::step::{Call, Formula, Rows, Step, Transform, assemble};
use crate::types;
use crate::value::{Builder, Outcome, Value, read};
use crate::words::words;

/// The places among the columns that follow the key.
const SORT_KEY: usize = 1;
const FIRST_CELL: usize = 2;

#[derive(PartialEq)]
pub(super) struct Cell {
    pub(super) expr: Expr,
    /// Whether it only matters if it is true.
    pub(super) is_condition: bool,
    /// What an error calls it, if that error fails the row. Any other fails only a match that reads the cell.
    pub(super) place: Option<String>,
}

pub(super) struct Cells<'a> {
    pub(super) input: &'a DFSchema,
    all: Vec<Cell>,
}

impl<'a> Cells<'a> {
    pub(super) fn new(input: &'a DFSchema) -> Self {
        Self { input, all: Vec::new() }
    }

    pub(super) fn add(&mut self, cell: Cell) -> usize {
        self.all.iter().position(|known| *known == cell).unwrap_or_else(|| {
            self.all.push(cell);
            self.all.len() - 1
        })
    }

    pub(super) fn value(&mut self, expr: Expr) -> usize {
        self.add(Cell { expr, is_condition: false, place: None })
    }

    pub(super) fn words(&self) -> String {
        Vec::from_iter(self.all.iter().map(|cell| words(&cell.expr))).join(", ")
    }

    /// The step that computes all columns. `first` has those before the cells, with their names.
    pub(super) fn lower(
        self,
        lowering: &mut Lowering,
        input: &LogicalPlan,
        first: Vec<(String, Expr)>,
    ) -> datafusion_common::Result<Step> {
        let first_cell = first.len();
        let first = first
            .into_iter()
            .map(|(name, expr)| (Cell { expr, is_condition: false, place: Some(format!("`{name}`")) }, name));
        let cells = self.all.into_iter().map(|cell| (words(&cell.expr), cell)).map(|(name, cell)| (cell, name));
        let (mut needed, mut fields, mut formulas) = (Needed::new(), Vec::new(), Vec::new());
        for (Cell { expr, is_condition, place }, name) in first.chain(cells) {
            needed.extend(columns_of(&expr, self.input)?);
            let kind = expr.get_type(self.input)?;
            let expr =
                if is_condition { rewrite::condition(expr, self.input)? } else { rewrite::value(expr, self.input)? };
            let is_strict = place.is_some();
            formulas.push((Formula::new(expr, kind.clone(), place.unwrap_or_else(|| format!("`{name}`"))), is_strict));
            fields.push(Field::new(name, kind, true));
        }
        fields.push(Field::new("failures", types::list(DataType::Utf8), true));
        let schema = Arc::new(Schema::new(fields));
        Ok(lowering.step(input, &needed)?.then(schema.clone(), Compute { schema, formulas, first_cell }))
    }
}

struct Compute {
    schema: SchemaRef,
    /// Each with whether its failure is the row's.
    formulas: Vec<(Formula, bool)>,
    first_cell: usize,
}

impl Transform for Compute {
    fn apply(&self, Rows { batch, parents }: Rows, call: &mut Call<'_>) -> Result<Rows> {
        let (count, cells) = (batch.num_rows(), self.formulas.len() - self.first_cell);
        let (rows, mut columns, mut failed) = (Rows { batch, parents: None }, Vec::new(), BTreeMap::new());
        for (index, (formula, is_strict)) in self.formulas.iter().enumerate() {
            let mut failures = Failures::new();
            columns.push(formula.evaluate(&rows, &mut failures)?);
            for (row, error) in failures {
                if *is_strict {
                    call.fail(parents.as_ref().map_or(row, |parents| parents[row as usize]), || error);
                } else {
                    let own = failed.entry(row).or_insert_with(|| vec![Value::Null; cells]);
                    own[index - self.first_cell] = error.to_string().into();
                }
            }
        }
        let mut failures = Builder::new(self.schema.field(columns.len()).data_type());
        (0..count as u32).try_for_each(|row| failures.push(&failed.remove(&row).into())).map_err(Error::fatal)?;
        columns.push(failures.finish()?);
        Ok(Rows { batch: assemble(&self.schema, count, |index| Ok(columns[index].clone()))?, parents })
    }
}

/// Stored rows, decoded.
pub(super) struct Decoded<'a> {
    pub(super) entries: &'a StateEntries,
    /// The number of each in the order of arrival.
    ids: Vec<u64>,
    batch: RecordBatch,
}

/// A row that a partial match may hold.
pub(super) struct Row {
    pub(super) time: i64,
    pub(super) id: u64,
    pub(super) cells: Box<[Outcome<'static>]>,
    /// Its stored form, until the store has it.
    pub(super) unsaved: Option<Box<[u8]>>,
    pub(super) size_bytes: usize,
    /// The [marks](super::automaton::State::mark) of the states that it has led to, in one generation of its search.
    pub(super) marks: (u64, u64),
}

impl<'a> Decoded<'a> {
    pub(super) fn new(codec: &Codec, entries: &'a StateEntries) -> Result<Self> {
        let parts = entries
            .iter()
            .map(|entry| entry.bytes().split_first_chunk().map(|(id, row)| (u64::from_le_bytes(*id), row)));
        let (ids, rows): (_, Vec<_>) =
            parts.collect::<Option<_>>().ok_or_else(|| Error::fatal("a stored row is empty"))?;
        Ok(Self { entries, ids, batch: codec.decode(rows.into_iter())? })
    }

    /// Their indexes, in the order of `order by` and then of arrival.
    pub(super) fn order(&self) -> Vec<usize> {
        let sort_keys = self.batch.column(SORT_KEY).as_binary_opt::<i32>();
        let place =
            |index| (self.entries.get(index).time, sort_keys.map(|keys| keys.value(index)), self.ids[index], index);
        let mut places = Vec::from_iter((0..self.ids.len()).map(place));
        places.sort();
        places.into_iter().map(|(.., index)| index).collect()
    }

    pub(super) fn is_true(&self, index: usize, cell: usize) -> bool {
        let values = self.batch.column(FIRST_CELL + cell).as_boolean_opt();
        values.is_some_and(|values| values.is_valid(index) && values.value(index))
    }

    pub(super) fn row(&self, index: usize, is_saved: bool) -> Row {
        let (entry, columns) = (self.entries.get(index), self.batch.columns());
        let (cells, failures) = (&columns[FIRST_CELL..columns.len() - 1], &columns[columns.len() - 1]);
        let mut cells = Box::from_iter(cells.iter().map(|cell| read(cell.as_ref(), index).map(|value| value.owned())));
        if let Ok(Value::List(failures)) = read(failures.as_ref(), index) {
            for (cell, why) in cells.iter_mut().zip(failures).filter(|(_, why)| !why.is_null()) {
                *cell = Err(why.text().to_owned());
            }
        }
        let size_bytes = size_of::<Row>() + size_of_val(&*cells) + 2 * entry.bytes().len();
        let unsaved = (!is_saved).then(|| entry.bytes().into());
        Row { time: entry.time, id: self.ids[index], cells, unsaved, size_bytes, marks: (0, 0) }
    }
}

impl Row {
    pub(super) fn cell(&self, index: usize) -> Result<&Value<'static>, String> {
        self.cells[index].as_ref().map_err(String::clone)
    }
}
