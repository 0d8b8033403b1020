//! Cells to the columns that the pipeline was planned with.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder,
    Float64Builder, Int32Builder, Int64Builder, ListBuilder, RecordBatch, StringBuilder, TimestampMicrosecondBuilder,
    new_null_array,
};
use arrow::datatypes::{DataType, SchemaRef};
use mysql_async::Conn;
use serde_json::{Map, Value};
use tailrace_core::convert::{Failures, convert, passed, to_json};
use tailrace_core::database::{ColumnInfo, TableName};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Error, Result};

use crate::cell::{Cell, DAY_MICROS};
use crate::charset::{Charset, Charsets};
use crate::shape::{Column, Shape};
use crate::sql_type::Kind;

/// How the columns of one shape fill the planned fields.
pub(crate) struct RowLayout {
    pub table: TableName,
    pub shape: Arc<Shape>,
    fields: SchemaRef,
    /// For each field, its column if the shape has one.
    columns: Vec<Option<(usize, Arc<Charset>)>>,
    has_warned: AtomicBool,
}

/// Rows on their way to a batch.
pub(crate) struct Rows {
    pub layout: Arc<RowLayout>,
    builders: Vec<Option<Builder>>,
    failures: Failures,
    payloads: Vec<(usize, String)>,
    buffer: String,
    pub count: usize,
    pub size_bytes: usize,
}

/// The rows that fit, and for each of the others its index, its JSON and the reason.
pub(crate) struct Built {
    pub rows: RecordBatch,
    pub failed: Vec<(usize, String, Error)>,
}

enum Builder {
    Boolean(BooleanBuilder),
    Int(Int32Builder),
    Bigint(Int64Builder),
    Decimal(Decimal128Builder),
    Float(Float32Builder),
    Double(Float64Builder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Vector(ListBuilder<Float32Builder>),
}

/// Does the same with a builder of any type.
macro_rules! with_builder {
    ($builder:expr, $name:ident => $action:expr) => {
        with_builder!($builder, $name => $action; Boolean Int Bigint Decimal Float Double Date Timestamp Text Bytes Vector)
    };
    ($builder:expr, $name:ident => $action:expr; $($variant:ident)+) => {
        match $builder { $(Builder::$variant($name) => $action),+ }
    };
}

impl RowLayout {
    pub async fn new(
        connection: &mut Conn,
        charsets: &Charsets,
        (table, shape): (&TableName, &Arc<Shape>),
        fields: &SchemaRef,
    ) -> Result<Arc<Self>> {
        let mut columns = Vec::new();
        for field in fields.fields() {
            let index = match ColumnInfo::of(field).id.filter(|_| fields.metadata().contains_key(INFERRED)) {
                Some(id) => shape.columns.iter().position(|column| column.id == id),
                None => Some(shape.require(table, field.name())?),
            };
            columns.push(match index {
                Some(index) => Some((index, charsets.get(connection, shape.columns[index].declared.charset()).await?)),
                None => None,
            });
        }
        let (table, shape, fields) = (table.clone(), shape.clone(), fields.clone());
        Ok(Arc::new(Self { table, shape, fields, columns, has_warned: AtomicBool::new(false) }))
    }

    /// A query of all the cells that are needed.
    pub fn select(&self) -> String {
        let is_read = |index: usize| self.columns.iter().flatten().any(|(column, _)| *column == index);
        self.shape.select(&self.table, |index| is_read(index) || self.shape.key.contains(&index))
    }

    fn warn_of_zero_date(&self, column: &Column) {
        if !self.has_warned.swap(true, Relaxed) {
            let (table, column) = (&self.table, &column.name);
            tracing::warn!("`{table}` has zero dates, as in `{column}`, which are null. `dates_as_text` keeps them");
        }
    }

    /// A row as JSON, with hexadecimal digits for what is not text.
    fn payload(&self, row: &[Cell<'_>]) -> String {
        let members = self.columns.iter().flatten().map(|(index, charset)| {
            let (column, mut buffer) = (&self.shape.columns[*index], String::new());
            let value = match (&row[*index], text(&row[*index], column, charset, &mut buffer)) {
                (Cell::Null, _) => Value::Null,
                (Cell::Bytes(bytes), text) if text.is_err() || column.declared.arrow() == DataType::Binary => {
                    format!("0x{}", hex::encode(bytes)).into()
                }
                (cell, text) => text.map_or_else(|_| cell.text(column.declared.kind), str::to_owned).into(),
            };
            (column.name.clone(), value)
        });
        Value::from(Map::from_iter(members)).to_string()
    }
}

impl Rows {
    pub fn new(layout: &Arc<RowLayout>) -> Self {
        let builders = layout.columns.iter().zip(layout.fields.fields()).map(|(column, field)| {
            let declared = &layout.shape.columns[column.as_ref()?.0].declared;
            let is_text = declared.has_date() && field.data_type().is_string();
            Some(Builder::new(if is_text { DataType::Utf8 } else { declared.arrow() }))
        });
        let (failures, payloads, buffer, count, size_bytes) = Default::default();
        Self { layout: layout.clone(), builders: builders.collect(), failures, payloads, buffer, count, size_bytes }
    }

    /// Adds a row. With `only_key`, the other fields are null where they can be.
    pub fn push(&mut self, row: &[Cell<'_>], only_key: bool) {
        let layout = &*self.layout;
        for ((builder, column), field) in self.builders.iter_mut().zip(&layout.columns).zip(layout.fields.fields()) {
            let (Some(builder), Some((index, charset))) = (builder, column) else { continue };
            let is_left_out = only_key && field.is_nullable() && !layout.shape.key.contains(index);
            let (cell, column) = (if is_left_out { &Cell::Null } else { &row[*index] }, &layout.shape.columns[*index]);
            self.size_bytes += cell.size_bytes();
            match builder.push(cell, column, charset, &mut self.buffer) {
                Ok(()) => continue,
                Err(Unfit::ZeroDate) => layout.warn_of_zero_date(column),
                Err(Unfit::Because(why)) => {
                    self.failures.entry(self.count).or_insert_with(|| format!("column `{}`: {why}", column.name));
                }
            }
            with_builder!(builder, builder => builder.append_null());
        }
        if self.failures.contains_key(&self.count) {
            self.payloads.push((self.count, layout.payload(row)));
        }
        self.count += 1;
    }

    pub fn finish(mut self) -> Result<Built> {
        let (fields, mut given, mut arrays) = (&self.layout.fields, Vec::new(), Vec::new());
        for (builder, field) in self.builders.iter_mut().zip(fields.fields()) {
            let array = match builder {
                Some(builder) => with_builder!(builder, builder => ArrayBuilder::finish(builder)),
                None => new_null_array(field.data_type(), self.count),
            };
            arrays.push(convert(&array, field, field.name(), &mut self.failures)?);
            given.push((Value::from(field.name().as_str()), array));
        }
        let rows = passed(fields, arrays, self.count, &self.failures)?;
        let failed = self.failures.into_iter().map(|(row, reason)| {
            let member = |(name, array): &(Value, ArrayRef)| format!("{name}:{}", to_json(array, row, &DataType::Null));
            let payload = match self.payloads.binary_search_by_key(&row, |(row, _)| *row) {
                Ok(index) => std::mem::take(&mut self.payloads[index].1),
                Err(_) => format!("{{{}}}", Vec::from_iter(given.iter().map(member)).join(",")),
            };
            (row, payload, Error::invalid(reason))
        });
        Ok(Built { rows, failed: failed.collect() })
    }
}

enum Unfit {
    ZeroDate,
    Because(String),
}

impl Builder {
    /// A thousand tables may each have a few rows, so nothing is reserved.
    fn new(kind: DataType) -> Self {
        match kind {
            DataType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(0)),
            DataType::Int32 => Self::Int(Int32Builder::with_capacity(0)),
            DataType::Int64 => Self::Bigint(Int64Builder::with_capacity(0)),
            DataType::Decimal128(..) => Self::Decimal(Decimal128Builder::with_capacity(0).with_data_type(kind)),
            DataType::Float32 => Self::Float(Float32Builder::with_capacity(0)),
            DataType::Float64 => Self::Double(Float64Builder::with_capacity(0)),
            DataType::Date32 => Self::Date(Date32Builder::with_capacity(0)),
            DataType::Timestamp(..) => {
                Self::Timestamp(TimestampMicrosecondBuilder::with_capacity(0).with_data_type(kind))
            }
            DataType::Binary => Self::Bytes(BinaryBuilder::with_capacity(0, 0)),
            DataType::List(_) => Self::Vector(ListBuilder::new(Float32Builder::with_capacity(0))),
            _ => Self::Text(StringBuilder::with_capacity(0, 0)),
        }
    }

    fn push(&mut self, cell: &Cell<'_>, column: &Column, charset: &Charset, buffer: &mut String) -> Result<(), Unfit> {
        let unfit = || Unfit::Because(format!("{} does not fit {}", cell.text(Kind::Json), column.declared));
        match (self, cell) {
            (builder, Cell::Null) => with_builder!(builder, builder => builder.append_null()),
            (Self::Boolean(to), Cell::Int(number @ (0 | 1))) => to.append_value(*number == 1),
            (Self::Int(to), Cell::Int(number)) => to.append_value((*number).try_into().map_err(|_| unfit())?),
            (Self::Bigint(to), Cell::Int(number)) => to.append_value((*number).try_into().map_err(|_| unfit())?),
            (Self::Decimal(to), Cell::Int(number)) => to.append_value(*number),
            (Self::Float(to), Cell::Float(bits)) => to.append_value(f64::from_bits(*bits) as f32),
            (Self::Double(to), Cell::Float(bits)) => to.append_value(f64::from_bits(*bits)),
            (Self::Date(to), Cell::Int(micros)) => to.append_value((*micros as i64).div_euclid(DAY_MICROS) as i32),
            (Self::Timestamp(to), Cell::Int(micros)) => to.append_value(*micros as i64),
            (Self::Date(_) | Self::Timestamp(_), Cell::Bytes(text)) => {
                let is_zero = !text.iter().any(|byte| (b'1'..=b'9').contains(byte));
                let why = format!("{} is not in the calendar. `dates_as_text` keeps such dates", cell.text(Kind::Date));
                return Err(if is_zero { Unfit::ZeroDate } else { Unfit::Because(why) });
            }
            (Self::Text(to), cell) => to.append_value(text(cell, column, charset, buffer).map_err(Unfit::Because)?),
            (Self::Bytes(to), Cell::Bytes(bytes)) => to.append_value(bytes),
            (Self::Vector(to), Cell::Bytes(bytes)) => {
                to.append_value(bytes.as_chunks().0.iter().map(|item| Some(f32::from_le_bytes(*item))));
            }
            _ => return Err(unfit()),
        }
        Ok(())
    }
}

fn text<'a>(cell: &'a Cell<'_>, column: &Column, charset: &Charset, buffer: &'a mut String) -> Result<&'a str, String> {
    let declared = &column.declared;
    let label = |index: usize| {
        let label = declared.labels.get(index).filter(|_| !column.unread_labels.contains(&index));
        label.ok_or_else(|| format!("the server does not spell its label number {}", index + 1))
    };
    buffer.clear();
    match (cell, declared.kind) {
        (Cell::Bytes(bytes), _) => {
            return charset.decode(bytes, buffer).ok_or_else(|| format!("it is not text in {}", declared.charset()));
        }
        // A session that is not strict stores this for a word that is no label.
        (Cell::Int(0), Kind::Enum) => {}
        (Cell::Int(number), Kind::Enum) => buffer.push_str(label(*number as usize - 1)?),
        (Cell::Int(bits), Kind::Set) => {
            for index in (0..64).filter(|index| bits >> index & 1 == 1) {
                buffer.push_str(if buffer.is_empty() { "" } else { "," });
                buffer.push_str(label(index)?);
            }
        }
        (cell, kind) => *buffer = cell.text(kind),
    }
    Ok(buffer)
}

/// Whether a row has a label that [could not be read](crate::labels).
pub(crate) fn has_unread_label(shape: &Shape, row: &[Cell<'_>]) -> bool {
    let mut columns = shape.columns.iter().zip(row).filter(|(column, _)| !column.unread_labels.is_empty());
    columns.any(|(column, cell)| text(cell, column, &Charset::Utf8, &mut String::new()).is_err())
}
