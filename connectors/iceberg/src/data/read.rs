//! Reads the live rows of one data file.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, SchemaRef};
use parquet::arrow::arrow_reader::RowSelection;
use roaring::RoaringBitmap;
use tailrace_core::Result;

use super::blocking::blocking;
use super::constants::constants;
use super::deletes::Deletes;
use super::footer::{Footer, row_count};
use super::project::{Constants, project_columns};
use super::row_group::RowGroup;
use crate::catalog::Table;
use crate::scan::FileTask;
use crate::spec::arrow::{id_of, to_arrow};
use crate::spec::manifest::DataFile;
use crate::spec::schema::Field;

/// Some rows of a file, never none.
pub struct Rows {
    /// In the [Arrow form](crate::spec::arrow) of the fields that were asked for.
    pub rows: RecordBatch,
    /// Where each is in the file, in rising order.
    pub positions: Vec<u64>,
}

/// After an error, or a call that was dropped before its end, it must be opened again.
pub struct Reader {
    path: String,
    footer: Footer,
    /// The file's columns that are read, and their indexes.
    fields: Fields,
    columns: Arc<[usize]>,
    schema: SchemaRef,
    constants: Constants,
    wanted: Arc<RoaringBitmap>,
    /// The position after that of the last row that was given.
    position: u32,
    /// The row groups that are yet to be opened, with the positions that each holds.
    groups: std::vec::IntoIter<(usize, Range<u32>)>,
    group: Option<RowGroup>,
}

/// Every position of a file.
pub fn all_rows(file: &DataFile) -> Result<RoaringBitmap> {
    let mut all = RoaringBitmap::new();
    all.insert_range(..row_count(file)?);
    Ok(all)
}

impl Reader {
    /// `fields` are top-level columns of any of the table's schemas, and may be none. The task's deletes are applied.
    pub async fn open(table: &Table, task: &FileTask, fields: &[Field]) -> Result<Self> {
        let live = Deletes::new().live_rows(table, task).await?;
        Self::of_rows(table, &task.data.file, fields, live).await
    }

    /// Reads the rows at the `wanted` positions, whether or not they are deleted.
    pub async fn of_rows(table: &Table, file: &DataFile, fields: &[Field], wanted: RoaringBitmap) -> Result<Self> {
        let (schema, footer) = (to_arrow(fields)?, Footer::load(table, file).await?);
        let ids = HashSet::<_>::from_iter(fields.iter().map(|field| field.id));
        let is_read = |column: &usize| id_of(&footer.fields[*column]).is_some_and(|id| ids.contains(&id));
        let columns = Arc::<[usize]>::from_iter((0..footer.fields.len()).filter(is_read));
        let groups = footer.parquet.metadata().row_groups().iter().scan(0, |end, group| {
            let start = std::mem::replace(end, *end + group.num_rows() as u32);
            Some(start..*end)
        });
        let groups = Vec::from_iter(groups.enumerate().filter(|(_, rows)| wanted.range_cardinality(rows.clone()) > 0));
        Ok(Self {
            path: file.path.clone(),
            fields: columns.iter().map(|column| footer.fields[*column].clone()).collect(),
            constants: constants(fields, file, &footer, &table.metadata)?,
            wanted: Arc::new(wanted),
            position: 0,
            groups: groups.into_iter(),
            group: None,
            columns,
            schema,
            footer,
        })
    }

    /// Whether the file itself has the field with this id.
    pub fn has(&self, id: i32) -> bool {
        self.footer.has(id)
    }

    pub async fn next(&mut self) -> Result<Option<Rows>> {
        let (count, columns) = loop {
            if let Some(group) = &mut self.group
                && let Some(batch) = group.next().await?
            {
                break batch;
            }
            self.group = None;
            let Some((index, rows)) = self.groups.next() else { return Ok(None) };
            let (footer, columns, wanted) = (self.footer.clone(), self.columns.clone(), self.wanted.clone());
            self.group =
                Some(blocking(move || RowGroup::open(&footer, index, &columns, selection(&wanted, rows))).await?);
        };
        let positions = Vec::from_iter(self.wanted.range(self.position..).take(count).map(u64::from));
        self.position = positions.last().map_or(self.position, |last| *last as u32 + 1);
        let rows = project_columns(&self.fields, &columns, count, &self.schema, &self.constants);
        Ok(Some(Rows { rows: rows.map_err(|error| error.context(format_args!("`{}`", self.path)))?, positions }))
    }
}

/// The wanted ones among a row group's `rows`, unless that is all of them.
fn selection(wanted: &RoaringBitmap, rows: Range<u32>) -> Option<RowSelection> {
    if wanted.contains_range(rows.clone()) {
        return None;
    }
    let mut runs = Vec::<Range<usize>>::new();
    for row in wanted.range(rows.clone()).map(|position| (position - rows.start) as usize) {
        match runs.last_mut() {
            Some(run) if run.end == row => run.end += 1,
            _ => runs.push(row..row + 1),
        }
    }
    Some(RowSelection::from_consecutive_ranges(runs.into_iter(), rows.len()))
}
