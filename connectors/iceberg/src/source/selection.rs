//! The table's fields that the source reads, and their conversion to its columns.

use arrow::array::{RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use tailrace_core::convert::{Failures, convert, passed, to_json};
use tailrace_core::database::ColumnInfo;
use tailrace_core::schema::loose_name;
use tailrace_core::{Error, Rejected, Result};

use super::columns::field_id;
use crate::data::read::Rows;
use crate::spec::arrow::to_field;
use crate::spec::metadata::TableMetadata;
use crate::spec::schema::Field;

pub struct Selection {
    pub fields: Vec<Field>,
    columns: SchemaRef,
    /// For each column, its index in `fields`, unless it is null.
    origins: Vec<Option<usize>>,
}

/// Rows in the source's columns. A place is one more than the row's position in its file.
pub struct Converted {
    pub rows: RecordBatch,
    pub places: Vec<u64>,
    /// Those with a value that does not fit the source's `schema`.
    pub rejected: Vec<Rejected>,
}

impl Selection {
    /// A column that is not `wanted` is null.
    pub fn new(columns: &SchemaRef, table: &TableMetadata, wanted: impl Fn(usize) -> bool) -> Result<Self> {
        let all = &table.schema().fields;
        let (mut fields, mut origins) = (Vec::new(), Vec::new());
        for (index, column) in columns.fields().iter().enumerate() {
            let (info, name) = (ColumnInfo::of(column), column.name());
            let field = match info.id.and_then(|id| field_id(id, table)) {
                _ if info.is_dropped => None,
                Some(id) => all.iter().find(|field| field.id == id).or_else(|| named(all, name)),
                None => Some(named(all, name).ok_or_else(|| {
                    let names = Vec::from_iter(all.iter().map(|field| field.name.as_str())).join(", ");
                    Error::fatal(format_args!("the table has no column `{name}`: its columns are {names}"))
                })?),
            };
            let field = field.filter(|_| wanted(index) || !column.is_nullable());
            origins.push(field.map(|_| fields.len()));
            if let Some(field) = field {
                to_field(field).map_err(|error| {
                    Error::fatal(format_args!("{error}: select only the other columns, or name them in `schema`"))
                })?;
                // The rows that a replaced table loses may lack a column that it requires now.
                fields.push(Field { required: false, ..field.clone() });
            }
        }
        Ok(Self { fields, columns: columns.clone(), origins })
    }

    pub fn convert(&self, Rows { rows, positions }: Rows) -> Result<Converted> {
        let (count, mut failures) = (rows.num_rows(), Failures::new());
        let arrays = self.columns.fields().iter().zip(&self.origins).map(|(column, origin)| match origin {
            Some(index) => convert(rows.column(*index), column, column.name(), &mut failures),
            None => Ok(new_null_array(column.data_type(), count)),
        });
        let arrays = arrays.collect::<Result<_>>()?;
        let good = passed(&self.columns, arrays, count, &failures)?;
        let places = positions.iter().enumerate().filter(|(row, _)| !failures.contains_key(row));
        let places = places.map(|(_, position)| position + 1).collect();
        let (original, wanted) = (StructArray::from(rows), DataType::Struct(self.columns.fields().clone()));
        let rejected = failures
            .into_iter()
            .map(|(row, why)| Rejected::new(positions[row] + 1, to_json(&original, row, &wanted), Error::invalid(why)));
        Ok(Converted { rows: good, places, rejected: rejected.collect() })
    }
}

/// The field of exactly this name, or else the only one that is loosely the same.
fn named<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name == name).or_else(|| {
        let mut alike = fields.iter().filter(|field| loose_name(&field.name) == loose_name(name));
        alike.next().filter(|_| alike.next().is_none())
    })
}

impl Converted {
    /// Takes off the first `count` good rows, with the rejected ones among them.
    pub fn take(&mut self, count: usize) -> Self {
        let rest = self.rows.slice(count, self.places.len() - count);
        let rows = std::mem::replace(&mut self.rows, rest).slice(0, count);
        let places = Vec::from_iter(self.places.drain(..count));
        let end = self.places.first().copied().unwrap_or(u64::MAX);
        let rejected = self.rejected.drain(..self.rejected.partition_point(|row| row.place < end)).collect();
        Self { rows, places, rejected }
    }

    /// The place of its last row, good or not.
    pub fn last_place(&self) -> Option<u64> {
        self.places.last().copied().max(self.rejected.last().map(|row| row.place))
    }
}
