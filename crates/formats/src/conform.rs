//! Batches of another program's Arrow types, as rows of a source's schema. Columns meet by name.

use std::collections::HashSet;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Fields, Int64Type, Schema, SchemaRef};
use tailrace_core::convert::{Failures, convert, find, item_of, passed, to_json};
use tailrace_core::format::RowsWanted;
use tailrace_core::schema::{INFERRED, is_misspelling, loose_name};
use tailrace_core::{Error, Rejected, Result};

use crate::values::is_long;

enum Origin {
    /// An index among the file's columns.
    Column(usize),
    Constant(Option<String>),
}

/// How one file's columns meet the source's.
pub(crate) struct Conformer {
    schema: SchemaRef,
    origins: Vec<Origin>,
    columns: Vec<usize>,
}

impl Conformer {
    pub fn new(file: &Schema, wanted: &RowsWanted) -> Result<Self> {
        compare(file.fields(), wanted.schema.fields(), "", wanted)?;
        let (mut origins, mut columns) = (Vec::new(), Vec::new());
        for field in wanted.schema.fields() {
            let name = field.name();
            let constant = || wanted.constants.iter().rfind(|(key, _)| loose_name(key) == loose_name(name));
            origins.push(if field.data_type().is_null() {
                Origin::Constant(None)
            } else if let Some(index) = find(file.fields(), name)? {
                columns.push(index);
                Origin::Column(index)
            } else if let Some((_, value)) = constant() {
                Origin::Constant(value.clone())
            } else if field.is_nullable() {
                Origin::Constant(None)
            } else {
                return Err(Error::fatal(format_args!("it has no column `{name}`, which `schema` says is `not null`")));
            });
        }
        columns.sort_unstable();
        columns.dedup();
        Ok(Self { schema: wanted.schema.clone(), origins, columns })
    }

    /// The file's columns that [`apply`](Self::apply) wants, in ascending order.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The type that the file's column of this index is read as, if it is read.
    pub fn wanted_type(&self, column: usize) -> Option<&DataType> {
        let index = self.origins.iter().position(|origin| matches!(origin, Origin::Column(own) if *own == column))?;
        Some(self.schema.field(index).data_type())
    }

    /// The rows that fit, and the others, whose places count up from `first_place`.
    ///
    /// Where times in `batch` may have wrapped around, `coarse` has the same rows in a unit that reaches further. A row
    /// must then fit in both.
    pub fn apply(
        &self,
        batch: &RecordBatch,
        coarse: Option<&RecordBatch>,
        first_place: u64,
    ) -> Result<(RecordBatch, Vec<Rejected>)> {
        let mut failures = Failures::new();
        coarse.map(|coarse| self.convert(coarse, &mut failures)).transpose()?;
        let wrapped = failures.clone();
        let arrays = self.convert(batch, &mut failures)?;
        let rows = passed(&self.schema, arrays, batch.num_rows(), &failures)?;
        let [original, coarse] = [batch, coarse.unwrap_or(batch)].map(|rows| StructArray::from(rows.clone()));
        let wanted = DataType::Struct(self.schema.fields().clone());
        let rejected = failures.into_iter().map(|(row, reason)| {
            let payload = to_json(if wrapped.contains_key(&row) { &coarse } else { &original }, row, &wanted);
            Rejected::new(first_place + row as u64, payload, Error::invalid(reason))
        });
        Ok((rows, rejected.collect()))
    }

    fn convert(&self, batch: &RecordBatch, failures: &mut Failures) -> Result<Vec<ArrayRef>> {
        let (count, mut arrays) = (batch.num_rows(), Vec::new());
        for (field, origin) in self.schema.fields().iter().zip(&self.origins) {
            let array = match origin {
                Origin::Column(index) => batch.column(self.columns.partition_point(|other| other < index)).clone(),
                Origin::Constant(Some(text)) => Arc::new(StringArray::from_iter_values(repeat_n(text, count))),
                Origin::Constant(None) => new_null_array(&DataType::Null, count),
            };
            if *field.data_type() == DataType::Float64 && self.schema.metadata().contains_key(INFERRED) {
                refuse_rounding(&array, field.name(), failures);
            }
            arrays.push(convert(&array, field, field.name(), failures)?);
        }
        Ok(arrays)
    }
}

/// Fails the integers that a double would change, since nobody asked for that type.
fn refuse_rounding(array: &ArrayRef, name: &str, failures: &mut Failures) {
    let Some(integers) = array.as_primitive_opt::<Int64Type>() else { return };
    let is_rounded = |integer: &i64| is_long(*integer) && *integer as f64 as i128 != i128::from(*integer);
    for (row, integer) in integers.iter().enumerate().filter_map(|(row, it)| Some((row, it.filter(is_rounded)?))) {
        failures.entry(row).or_insert_with(|| {
            format!("column `{name}`: {integer} would be changed by the inferred type double: add a `schema`")
        });
    }
}

/// Warns of the names, at any depth, that only the file or only the source has, and refuses one that is misspelt.
fn compare(file: &Fields, columns: &Fields, path: &str, wanted: &RowsWanted) -> Result<()> {
    let (split, is_inferred) = (&wanted.split, wanted.schema.metadata().contains_key(INFERRED));
    let known: HashSet<_> = columns.iter().map(|field| loose_name(field.name())).collect();
    let folders = wanted.constants.iter().map(|(key, _)| key).filter(|_| path.is_empty());
    let spare: Vec<_> =
        file.iter().map(|field| field.name()).filter(|name| !known.contains(&loose_name(name))).collect();
    let has_values = |name: &str| file.find(name).is_some_and(|(_, field)| !field.data_type().is_null());
    for name in spare.iter().filter(|name| is_inferred && has_values(name)) {
        tracing::warn!(
            "`{split}` has `{path}{name}`, which is left out: it was not there when the columns were inferred"
        );
    }
    for field in columns.iter().filter(|field| !field.data_type().is_null()) {
        let name = field.name();
        if let Some(index) = find(file, name)? {
            let (mut own, mut kind) = (file[index].data_type(), field.data_type());
            while let (Some(own_item), DataType::List(item)) = (item_of(own), kind) {
                (own, kind) = (own_item.data_type(), item.data_type());
            }
            if let (DataType::Struct(own), DataType::Struct(fields)) = (own, kind) {
                compare(own, fields, &format!("{path}{name}."), wanted)?;
            }
        } else if folders.clone().any(|key| loose_name(key) == loose_name(name)) {
            continue;
        } else if let Some(other) = spare
            .iter()
            .copied()
            .chain(folders.clone())
            .find(|other| !is_inferred && is_misspelling(other, name) && !known.contains(&loose_name(other)))
        {
            return Err(Error::fatal(format_args!(
                "it has `{path}{other}` and no `{path}{name}`: correct the `schema`, or name both in it if both are meant"
            )));
        } else if field.is_nullable() {
            tracing::warn!("`{split}` has no column `{path}{name}`, which is therefore null");
        }
    }
    Ok(())
}
