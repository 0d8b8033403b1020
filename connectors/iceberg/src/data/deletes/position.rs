//! Position delete files, whose rows each name a data file and a position in it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use roaring::RoaringBitmap;
use tailrace_core::{Error, Result};

use crate::catalog::Table;
use crate::data::read::{Reader, all_rows};
use crate::spec::manifest::{DataFile, FILE_PATH_ID, POSITION_ID};
use crate::spec::schema::{Field, Type};

/// The deleted positions, by the path of their data file.
pub type Targets = HashMap<String, RoaringBitmap>;

pub async fn read(table: &Table, file: &DataFile) -> Result<Arc<Targets>> {
    let fields =
        [Field::new(FILE_PATH_ID, "file_path", true, Type::String), Field::new(POSITION_ID, "pos", true, Type::Long)];
    let mut reader = Reader::of_rows(table, file, &fields, all_rows(file)?).await?;
    let mut targets = Targets::default();
    while let Some(batch) = reader.next().await? {
        let paths = batch.rows.column(0).as_string::<i32>();
        let positions = batch.rows.column(1).as_primitive::<Int64Type>().values();
        if let Some(position) = positions.iter().find(|position| u32::try_from(**position).is_err()) {
            return Err(Error::fatal(format_args!("`{}` is damaged: it deletes the row {position}", file.path)));
        }
        let mut start = 0;
        while start < positions.len() {
            let path = paths.value(start);
            let count = (start..positions.len()).take_while(|row| paths.value(*row) == path).count();
            let rows = positions[start..start + count].iter().map(|position| *position as u32);
            targets.entry(path.to_owned()).or_default().extend(rows);
            start += count;
        }
    }
    Ok(Arc::new(targets))
}
