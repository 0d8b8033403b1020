//! A row for each item of an array. Several arrays are opened side by side, the shorter padded with nulls.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, SchemaRef};
use tailrace_core::Result;

use super::rows::{Rows, assemble};

pub(super) fn unnest(rows: &Rows, lists: &[usize], sources: &[usize], schema: &SchemaRef) -> Result<Rows> {
    let opened = lists.iter().map(|&index| as_list(rows.batch.column(index))).collect::<Result<Vec<_>>>()?;
    let longest = |row| opened.iter().map(|list| length(list, row)).max().unwrap_or(0);
    let lengths: Vec<u32> = (0..rows.batch.num_rows()).map(longest).collect();
    let places = || lengths.iter().enumerate().flat_map(|(row, &length)| (0..length).map(move |item| (row, item)));

    let repeats = UInt32Array::from_iter_values(places().map(|(row, _)| row as u32));
    let batch = assemble(schema, repeats.len(), |index| {
        let Some(list) = lists.iter().position(|&list| list == sources[index]).map(|list| &opened[list]) else {
            return Ok(take(rows.batch.column(sources[index]), &repeats, None)?);
        };
        let items =
            places().map(|(row, item)| (item < length(list, row)).then(|| list.value_offsets()[row] as u32 + item));
        Ok(take(list.values(), &items.collect::<UInt32Array>(), None)?)
    })?;
    Ok(Rows { batch, parents: Some(repeats.values().iter().map(|&row| rows.parent(row as usize)).collect()) })
}

fn length(list: &ListArray, row: usize) -> u32 {
    if list.is_valid(row) { list.value_length(row) as u32 } else { 0 }
}

fn as_list(values: &ArrayRef) -> Result<ListArray> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    let kind = match values.data_type() {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            List(item.clone())
        }
        other => DataType::new_list(other.clone(), true),
    };
    Ok(cast(values, &kind)?.as_list().clone())
}
