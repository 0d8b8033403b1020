//! Computes functions with `over` for the rows of each partition that a window has closed.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use tailrace_changes::items;
use tailrace_core::{Error, Output, Parents, Processor, Result, async_trait, row};

use super::ranking::Source;
use super::top::items as rows_of;
use crate::incremental::{OverFunction, Segment};
use crate::sort_key;
use crate::step::assemble;

/// Its input has a row for each partition, with a list of its rows. Those begin with the values of the order.
#[derive(Clone)]
pub(super) struct Analyzed {
    pub(super) schema: SchemaRef,
    /// For each column of its input that is passed on.
    pub(super) sources: Vec<(usize, Source)>,
    /// The columns of its input that have the keys and the lists.
    pub(super) keys: Vec<usize>,
    pub(super) lists: usize,
    pub(super) order: Vec<SortOptions>,
    /// Each with the column that it gives, and the fields of the rows that are its arguments.
    pub(super) functions: Arc<[(usize, OverFunction, Vec<usize>)]>,
}

impl Analyzed {
    /// Each row as an item of a [`Segment`].
    fn items(&self, rows: &[ArrayRef], count: usize) -> Result<Vec<Vec<u8>>> {
        let sort_keys = sort_key::encode(&rows[..self.order.len()], &self.order, count)?;
        let mut writers = Vec::new();
        for (_, function, args) in &*self.functions {
            writers.extend(function.writers(&Vec::from_iter(args.iter().map(|arg| rows[*arg].clone())), count)?);
        }
        let (mut cells, mut part) = (Vec::new(), Vec::new());
        let item = |row: usize| {
            cells.clear();
            items::put_bytes(&mut cells, &[]);
            for writer in &writers {
                part.clear();
                writer(row, &mut part);
                items::put_bytes(&mut cells, &[&part]);
            }
            let mut item = Vec::new();
            items::put_sorted(&mut item, sort_keys.value(row), &cells);
            item
        };
        Ok((0..count).map(item).collect())
    }

    /// The rows of `schema` at these places, each of which is a partition's index and a row's. `values` are the results
    /// of the functions.
    fn batch(
        &self,
        schema: &SchemaRef,
        partitions: &RecordBatch,
        places: &[(u32, u32)],
        values: &[ArrayRef],
    ) -> Result<RecordBatch> {
        let (groups, rows): (Vec<u32>, Vec<u32>) = places.iter().copied().unzip();
        let (groups, rows) = (UInt32Array::from(groups), UInt32Array::from(rows));
        let items = rows_of(partitions.column(self.lists).as_list());
        assemble(schema, places.len(), |index| {
            Ok(match self.sources.iter().find(|(own, _)| *own == index) {
                Some((_, Source::Key(key))) => take(partitions.column(self.keys[*key]), &groups, None)?,
                Some((_, Source::Item(field))) => take(items.column(*field), &rows, None)?,
                None => values[self.functions.iter().take_while(|(own, ..)| *own != index).count()].clone(),
            })
        })
    }
}

#[async_trait]
impl Processor for Analyzed {
    async fn process(&mut self, _port: usize, partitions: &RecordBatch, out: &mut Output) -> Result<()> {
        let lists = partitions.column(self.lists).as_list::<i32>();
        let count = lists.offsets().lengths().sum();
        let (items, mut first) = (self.items(rows_of(lists).columns(), count)?, 0);
        let (mut places, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (length, group) in lists.offsets().lengths().zip(0_u32..) {
            // The rows are sorted already, but Arrow puts intervals and nested values in another order than SQL does.
            let mut rows = Vec::from_iter(first..first + length);
            rows.sort_by_key(|row| items::split_sorted(&items[*row]).0);
            first += length;
            let segment = Segment::new(&Vec::from_iter(rows.iter().map(|row| (&items[*row][..], 1))));
            let (mut results, mut part) = (vec![Ok(Vec::new()); length], 0);
            for (_, function, _) in &*self.functions {
                function.compute(&segment, part, &[], &mut results);
                part += function.parts();
            }
            for (row, result) in rows.into_iter().zip(results) {
                match result {
                    Ok(own) => {
                        places.push((group, row as u32));
                        values.push(own);
                    }
                    Err(why) => {
                        let width = self.functions.first().map_or(0, |(column, ..)| *column);
                        let schema = Schema::new(&self.schema.fields()[..width]).into();
                        let mut failed = self.batch(&schema, partitions, &[(group, row as u32)], &[])?;
                        failed = failed.project(&Vec::from_iter(self.sources.iter().map(|(column, _)| *column)))?;
                        out.fail_results(failed, Error::invalid(why));
                    }
                }
            }
        }
        let fields = Fields::from_iter(self.functions.iter().map(|(column, ..)| self.schema.fields()[*column].clone()));
        let values = row::decode(&fields, values.iter().map(Vec::as_slice))?;
        out.emit(self.batch(&self.schema, partitions, &places, &values)?, Parents::None);
        Ok(())
    }
}
