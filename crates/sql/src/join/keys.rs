//! Keys and rows as bytes. These last for one run, and are never stored.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use tailrace_core::Result;

use crate::step::assemble;

/// The keys of a batch. Equal keys of equal types have equal bytes.
pub(super) struct Keys {
    form: Form,
    nulls: Option<NullBuffer>,
}

enum Form {
    /// There is no key, so all rows have the same.
    Empty,
    Text(BinaryArray),
    /// With the width of each.
    Fixed(Buffer, usize),
    Encoded(Rows),
}

impl Keys {
    /// A key of one column is used where it lies.
    pub(super) fn new(columns: &[ArrayRef]) -> Result<Self> {
        let [column] = columns else { return Self::encoded(columns) };
        let form = match (column.data_type(), column.data_type().primitive_width()) {
            (DataType::Utf8, _) => Form::Text(column.as_string::<i32>().clone().into()),
            (_, Some(width)) => {
                let data = column.to_data();
                Form::Fixed(data.buffers()[0].slice(data.offset() * width), width)
            }
            _ => return Self::encoded(columns),
        };
        Ok(Self { form, nulls: nulls(columns) })
    }

    /// Each as a [`Codec`] begins a row whose first columns are this key, and no row with another.
    pub(super) fn encoded(columns: &[ArrayRef]) -> Result<Self> {
        let form = match columns {
            [] => Form::Empty,
            _ => Form::Encoded(converter(columns.iter().map(|column| column.data_type()))?.convert_columns(columns)?),
        };
        Ok(Self { form, nulls: nulls(columns) })
    }

    /// A row's key, unless a part of it is null, which matches nothing.
    #[inline]
    pub(super) fn get(&self, row: usize) -> Option<&[u8]> {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| self.bytes(row))
    }

    /// A row's key, nulls and all.
    #[inline]
    pub(super) fn bytes(&self, row: usize) -> &[u8] {
        match &self.form {
            Form::Empty => &[],
            Form::Text(values) => values.value(row),
            Form::Fixed(values, width) => &values[row * width..][..*width],
            Form::Encoded(rows) => rows.row(row).data(),
        }
    }
}

fn nulls(columns: &[ArrayRef]) -> Option<NullBuffer> {
    columns.iter().fold(None, |all, column| NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref()))
}

fn converter<'a>(kinds: impl Iterator<Item = &'a DataType>) -> Result<RowConverter> {
    Ok(RowConverter::new(kinds.cloned().map(SortField::new).collect())?)
}

/// Turns batches into rows that can be kept and let go one by one, and back.
pub(super) struct Codec {
    pub(super) schema: SchemaRef,
    converter: RowConverter,
}

impl Codec {
    pub(super) fn new(schema: SchemaRef) -> Result<Self> {
        Ok(Self { converter: converter(schema.fields().iter().map(|field| field.data_type()))?, schema })
    }

    pub(super) fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        Ok(self.converter.convert_columns(columns)?)
    }

    pub(super) fn decode<'a>(&self, rows: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<RecordBatch> {
        let (count, parser) = (rows.len(), self.converter.parser());
        let columns = self.converter.convert_rows(rows.map(|row| parser.parse(row)))?;
        assemble(&self.schema, count, |index| Ok(columns[index].clone()))
    }
}
