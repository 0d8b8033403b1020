//! Scores a batch of arguments, so that a row which the model cannot take fails alone.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, concat, take, take_record_batch};
use ort::value::DynValue;
use tailrace_core::function::Answers;
use tailrace_core::{Error, Result};

use crate::session::Session;
use crate::signature::Input;
use crate::tensor;

pub(crate) struct Scoring<'a> {
    pub session: &'a Session,
    /// For each input, the columns that fill it.
    pub feeds: &'a [Range<usize>],
    pub batch_rows: usize,
}

impl Scoring<'_> {
    pub fn score(&self, arguments: &RecordBatch) -> Result<Answers> {
        let mut failed = Vec::new();
        let usable = self.usable_rows(arguments, &mut failed);
        if usable.len() == arguments.num_rows() {
            return self.score_usable(arguments);
        }
        let mut positions = vec![None; arguments.num_rows()];
        usable.iter().zip(0..).for_each(|(row, position)| positions[*row as usize] = Some(position));
        if usable.is_empty() {
            return Ok(Answers { values: new_null_array(&self.session.signature.result(), positions.len()), failed });
        }
        let answers = self.score_usable(&take_record_batch(arguments, &UInt32Array::from(usable.clone()))?)?;
        failed.extend(answers.failed.into_iter().map(|(position, error)| (usable[position] as usize, error)));
        failed.sort_by_key(|(row, _)| *row);
        Ok(Answers { values: take(&answers.values, &UInt32Array::from(positions), None)?, failed })
    }

    /// Leaves out the rows with an array of the wrong length, which fail, and those with a null in one, which give null.
    fn usable_rows(&self, arguments: &RecordBatch, failed: &mut Vec<(usize, Error)>) -> Vec<u32> {
        let mut usable = Vec::from_iter(0..arguments.num_rows() as u32);
        for (input, feed) in self.session.signature.inputs.iter().zip(self.feeds) {
            let Some(arrays) = arguments.column(feed.start).as_list_opt::<i32>() else { continue };
            let (offsets, nulls) = (arrays.value_offsets(), arrays.values().logical_nulls());
            usable.retain(|row| {
                let mut items = offsets[*row as usize] as usize..offsets[*row as usize + 1] as usize;
                match input.check_width(items.len()) {
                    Ok(()) => nulls.as_ref().is_none_or(|nulls| items.all(|item| nulls.is_valid(item))),
                    Err(why) => {
                        failed.push((*row as usize, Error::invalid(why)));
                        false
                    }
                }
            });
        }
        usable
    }

    /// The runtime fails a whole batch for one row, so a batch that fails is halved until that row is found.
    fn score_usable(&self, arguments: &RecordBatch) -> Result<Answers> {
        let (count, step) = (arguments.num_rows(), if self.session.takes_one_row { 1 } else { self.batch_rows });
        let mut waiting = Vec::from_iter((0..count).step_by(step).rev().map(|start| start..count.min(start + step)));
        let (mut parts, mut failed) = (Vec::new(), Vec::new());
        while let Some(rows) = waiting.pop() {
            match self.score_together(&arguments.slice(rows.start, rows.len())) {
                Ok(values) => parts.push(values),
                Err(error) if !error.is_about_a_record() => return Err(error),
                Err(error) if rows.len() == 1 => {
                    parts.push(new_null_array(&self.session.signature.result(), 1));
                    failed.push((rows.start, error));
                }
                Err(_) => {
                    let middle = rows.start.midpoint(rows.end);
                    waiting.extend([middle..rows.end, rows.start..middle]);
                }
            }
        }
        Ok(Answers { values: concat(&Vec::from_iter(parts.iter().map(|part| &**part)))?, failed })
    }

    fn score_together(&self, arguments: &RecordBatch) -> Result<ArrayRef> {
        let inputs = self.session.signature.inputs.iter().zip(self.feeds);
        let tensors = inputs.map(|(input, feed)| {
            let tensor = tensor_of(input, &arguments.columns()[feed.clone()]);
            tensor.map_err(|error| error.context(format_args!("the model's input `{}`", input.name)))
        });
        self.session.score(&tensors.collect::<Result<Vec<_>>>()?, arguments.num_rows())
    }
}

fn tensor_of(input: &Input, columns: &[ArrayRef]) -> Result<DynValue> {
    let rows = columns[0].len();
    let (columns, width) = match columns[0].as_list_opt::<i32>() {
        None => (columns.to_vec(), columns.len()),
        Some(arrays) => {
            let width = arrays.value_length(0) as usize;
            if arrays.offsets().lengths().any(|length| length != width) {
                return Err(Error::invalid("the arrays of one batch differ in length"));
            }
            (vec![arrays.values().slice(arrays.value_offsets()[0] as usize, rows * width)], width)
        }
    };
    let exactly = CastOptions { safe: false, ..CastOptions::default() };
    let columns = columns.iter().map(|column| cast_with_options(column, &input.element, &exactly));
    let columns = columns.collect::<Result<Vec<_>, _>>().map_err(Error::invalid)?;
    tensor::from_columns(&columns, input.shape(rows, width)).map_err(Error::invalid)
}
