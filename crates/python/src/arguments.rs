//! Columns for a function of rows, in forms that Python's standard library converts in C.
//!
//! A column is a part with a byte for each row that says whether it has a value, which is empty if all do. The values
//! that there are follow, without the nulls. Results come back in the same form.
//!
//! | Type | Its parts |
//! |---|---|
//! | Numbers, dates and timestamps | Their little-endian bytes |
//! | Boolean | A byte for each |
//! | Bytes | The lengths, of 4 bytes each, and then all values |
//! | Text, JSON and decimals | The same. If no value holds a NUL, there are no lengths, and a NUL is between the values |
//! | Array, map | The lengths, and then a column of the items, or one each of the keys and the values |
//! | Struct | A column for each field |

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::{DataType, Field, TimeUnit};
use serde_json::{Value, json};
use tailrace_core::convert::pair_of;
use tailrace_core::schema::{self, type_name};
use tailrace_core::{PlanError, Result};

use crate::message::Message;

/// The type that an argument is cast to. Python's times have no nanoseconds.
pub(crate) fn for_python(kind: &DataType) -> DataType {
    match (kind, pair_of(kind)) {
        (_, Some((key, value))) => schema::map(for_python(key.data_type()), for_python(value.data_type())),
        (DataType::Null, _) => DataType::Utf8,
        (DataType::Timestamp(..), _) => schema::timestamp(),
        (DataType::List(item), _) => DataType::new_list(for_python(item.data_type()), true),
        (DataType::Struct(fields), _) => {
            DataType::Struct(fields.iter().map(|it| Field::new(it.name(), for_python(it.data_type()), true)).collect())
        }
        _ => kind.clone(),
    }
}

/// A type as `child.py` knows it: its name, and then what more there is to say.
pub(crate) fn described(kind: &DataType) -> Result<Value, PlanError> {
    use DataType::*;
    Ok(match (kind, pair_of(kind)) {
        (_, Some((key, value))) => json!(["map", described(key.data_type())?, described(value.data_type())?]),
        (Int32, _) => json!(["number", "i"]),
        (Int64, _) => json!(["number", "q"]),
        (Float32, _) => json!(["number", "f"]),
        (Float64, _) => json!(["number", "d"]),
        (Decimal128(precision, scale), _) => json!(["decimal", precision, scale]),
        (Timestamp(unit, _), _) => json!(["timestamp", if *unit == TimeUnit::Nanosecond { 1000 } else { 1 }]),
        (Boolean | Utf8 | LargeUtf8 | Binary | Date32, _) => json!([type_name(kind)]),
        (List(item), _) => json!(["array", described(item.data_type())?]),
        (Struct(fields), _) => {
            let fields = fields.iter().map(|it| described(it.data_type()).map(|kind| (it.name().clone(), kind)));
            json!(["struct", fields.collect::<Result<Value, _>>()?])
        }
        _ => {
            let error = PlanError::new(format_args!("a function of rows cannot take {}", type_name(kind)));
            return Err(error.hint("pass a number, as `extract(epoch from value)` gives, or cast it to text"));
        }
    })
}

pub(crate) fn write(column: &ArrayRef, request: &mut Message) -> Result<()> {
    if column.null_count() == 0 {
        request.add(&[]);
        return write_values(column, request);
    }
    let is_present = is_not_null(column)?;
    request.add_with(|bytes| bytes.extend(is_present.values().iter().map(u8::from)));
    write_values(&filter(column, &is_present)?, request)
}

fn write_values(values: &ArrayRef, request: &mut Message) -> Result<()> {
    match values.data_type() {
        DataType::Boolean => request.add_with(|bytes| bytes.extend(values.as_boolean().values().iter().map(u8::from))),
        DataType::Binary => write_bytes(values.as_binary(), request),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Decimal128(..) => {
            write_text(&cast(values, &DataType::Utf8)?.as_string::<i32>().clone().into(), request);
        }
        DataType::List(_) => {
            let list = values.as_list::<i32>();
            let (first, count) = write_lengths(list.offsets(), request);
            write(&list.values().slice(first, count), request)?;
        }
        DataType::Map(..) => {
            let map = values.as_map();
            let (first, count) = write_lengths(map.offsets(), request);
            write(&map.keys().slice(first, count), request)?;
            write(&map.values().slice(first, count), request)?;
        }
        DataType::Struct(_) => values.as_struct().columns().iter().try_for_each(|field| write(field, request))?,
        kind => {
            let (data, width) = (values.to_data(), kind.primitive_width().unwrap_or_default());
            request.add(&data.buffers()[0].as_slice()[data.offset() * width..][..data.len() * width]);
        }
    }
    Ok(())
}

/// Gives where the items begin, and how many there are.
fn write_lengths(offsets: &OffsetBuffer<i32>, request: &mut Message) -> (usize, usize) {
    request.add_with(|bytes| bytes.extend(offsets.lengths().flat_map(|length| (length as u32).to_le_bytes())));
    extent(offsets)
}

fn extent(offsets: &[i32]) -> (usize, usize) {
    (offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
}

fn write_bytes(values: &BinaryArray, request: &mut Message) {
    let (first, count) = write_lengths(values.offsets(), request);
    request.add(&values.value_data()[first..][..count]);
}

fn write_text(texts: &BinaryArray, request: &mut Message) {
    let ((first, count), data) = (extent(texts.value_offsets()), texts.value_data());
    if texts.is_empty() || memchr::memchr(0, &data[first..][..count]).is_some() {
        return write_bytes(texts, request);
    }
    request.add(&[]);
    request.add_with(|bytes| {
        bytes.reserve(count + texts.len());
        for ends in texts.value_offsets().windows(2) {
            bytes.extend_from_slice(&data[ends[0] as usize..ends[1] as usize]);
            bytes.push(0);
        }
        bytes.pop();
    });
}
