//! The two columns that make a row a change: `op`, and the list of the columns that it leaves unchanged.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use tailrace_core::{PlanError, Result, convert, schema};

use super::cells::Cells;
use super::layout::TargetLayout;
use crate::source::metadata::LISTS_UNCHANGED;

/// The column of `input` that the option `unchanged` names, or else the one that a `cdc` source has marked, or else
/// the one called `unchanged`.
pub(super) fn unchanged_column(input: &Schema, name: Option<&str>, has_key: bool) -> Result<Option<usize>, PlanError> {
    let is_list = |column: &usize| {
        convert::item_of(input.field(*column).data_type()).is_some_and(|item| item.data_type().is_string())
    };
    let Some(name) = name else {
        let marked = input.fields().iter().position(|field| field.metadata().contains_key(LISTS_UNCHANGED));
        // A query or a message format passes on a column's name, but not its mark.
        return Ok(marked.or(input.index_of("unchanged").ok()).filter(|column| has_key && is_list(column)));
    };
    match schema::column(input, name).map_err(|error| error.at("unchanged"))? {
        _ if !has_key => {
            Err(PlanError::new("`unchanged` needs a `key`, which finds the stored row").at_key("unchanged"))
        }
        column if is_list(&column) => Ok(Some(column)),
        _ => Err(PlanError::new("this column is not an array of text").at("unchanged")),
    }
}

/// For each row of `columns`, those of them that it lists as unchanged and has no value for. `origins` are the rows'
/// indexes in `lists`. It is empty if no row lists any.
pub(super) fn unchanged(
    lists: &dyn Array,
    origins: &[usize],
    layout: &TargetLayout,
    columns: &[Cells],
) -> Result<Vec<Vec<usize>>> {
    let lists = cast(lists, &DataType::new_list(DataType::Utf8, true))?;
    let lists = lists.as_list::<i32>();
    let (names, mut unchanged) = (lists.values().as_string::<i32>(), Vec::new());
    for (row, origin) in origins.iter().enumerate().filter(|(_, origin)| lists.is_valid(**origin)) {
        for index in lists.offsets()[*origin] as usize..lists.offsets()[origin + 1] as usize {
            let column = convert::find(layout.target.schema().fields(), names.value(index))?;
            if let Some(column) = column.filter(|column| columns[*column].is_null(row)) {
                unchanged.resize(origins.len(), Vec::new());
                unchanged[row].push(column);
            }
        }
    }
    Ok(unchanged)
}
