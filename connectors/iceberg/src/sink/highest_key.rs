//! Tells keys that are sure to be new, so that they need no look-up. A first copy has such keys, and so do inserts with
//! rising ids.

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, SortField};
use tailrace_core::Result;

/// The highest key that a table's index has held, in Arrow's row format. That format may change, so it is not stored, and
/// is known only in the run that began with an empty index.
#[derive(Default)]
pub struct HighestKey(Option<Vec<u8>>);

impl HighestKey {
    pub fn of_empty_index() -> Self {
        Self(Some(Vec::new()))
    }

    /// Takes note of keys, and says whether each is above all before it.
    pub fn admit(&mut self, columns: &[ArrayRef]) -> Result<bool> {
        let fields = Vec::from_iter(columns.iter().map(|column| SortField::new(column.data_type().clone())));
        self.0.take_if(|_| fields.is_empty() || !RowConverter::supports_fields(&fields));
        let Some(known) = &mut self.0 else { return Ok(false) };
        let (keys, mut are_rising) = (RowConverter::new(fields)?.convert_columns(columns)?, true);
        let highest = keys.iter().fold(&known[..], |highest, key| {
            are_rising &= key.data() > highest;
            key.data().max(highest)
        });
        *known = highest.to_vec();
        Ok(are_rising)
    }
}
