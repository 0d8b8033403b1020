//! The column that a function of rows gives, in the form of its [arguments](crate::arguments).

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryArray, BooleanArray, ListArray, MapArray, StringArray, StructArray, UInt32Array,
    make_array, new_null_array,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use tailrace_core::convert::pair_of;
use tailrace_core::{Error, Result};

use crate::message::Reply;

pub(crate) fn read(reply: &mut Reply, kind: &DataType, count: usize) -> Result<ArrayRef> {
    let is_present = reply.part()?;
    if is_present.is_empty() {
        return read_values(reply, kind, count);
    }
    let mut present = 0_u32..;
    let sources: UInt32Array = is_present.iter().map(|it| if *it == 0 { None } else { present.next() }).collect();
    let values = read_values(reply, kind, present.start as usize)?;
    Ok(if present.start == 0 { new_null_array(kind, count) } else { take(&values, &sources, None)? })
}

fn read_values(reply: &mut Reply, kind: &DataType, count: usize) -> Result<ArrayRef> {
    Ok(match (kind, pair_of(kind)) {
        (DataType::Map(entry, _), Some((key, value))) => {
            let (offsets, items) = offsets(&reply.part()?)?;
            let pair = vec![read(reply, key.data_type(), items)?, read(reply, value.data_type(), items)?];
            let entries = StructArray::try_new(vec![key.clone(), value.clone()].into(), pair, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, None, false)?)
        }
        (DataType::List(item), _) => {
            let (offsets, items) = offsets(&reply.part()?)?;
            Arc::new(ListArray::try_new(item.clone(), offsets, read(reply, item.data_type(), items)?, None)?)
        }
        (DataType::Struct(fields), _) => {
            let columns = fields.iter().map(|field| read(reply, field.data_type(), count)).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, count)?)
        }
        (DataType::Boolean, _) => Arc::new(reply.part()?.iter().map(|it| Some(*it != 0)).collect::<BooleanArray>()),
        (DataType::Binary, _) => {
            let (offsets, _) = offsets(&reply.part()?)?;
            Arc::new(BinaryArray::try_new(offsets, Buffer::from_vec(reply.part()?), None)?)
        }
        (DataType::Utf8 | DataType::LargeUtf8, _) => {
            let (lengths, data) = (reply.part()?, reply.part()?);
            let (offsets, data) =
                if lengths.is_empty() && count > 0 { split(&data, count)? } else { (offsets(&lengths)?.0, data) };
            arrow::compute::cast(&StringArray::try_new(offsets, Buffer::from_vec(data), None)?, kind)?
        }
        _ => {
            let data = ArrayData::builder(kind.clone()).len(count).add_buffer(Buffer::from_vec(reply.part()?));
            make_array(data.align_buffers(true).build()?)
        }
    })
}

fn too_large() -> Error {
    Error::invalid("its results for one batch of rows take over 2 GiB")
}

/// The offsets of values with these lengths, and the sum of those.
fn offsets(lengths: &[u8]) -> Result<(OffsetBuffer<i32>, usize)> {
    let lengths = lengths.as_chunks::<4>().0.iter().map(|length| u32::from_le_bytes(*length) as usize);
    let sum: usize = lengths.clone().sum();
    i32::try_from(sum).map_err(|_| too_large()).map(|_| (OffsetBuffer::from_lengths(lengths), sum))
}

/// Texts with a NUL between them, as offsets and bytes.
fn split(joined: &[u8], count: usize) -> Result<(OffsetBuffer<i32>, Vec<u8>)> {
    i32::try_from(joined.len()).map_err(|_| too_large())?;
    let (mut offsets, mut data, mut start) = (Vec::with_capacity(count + 1), Vec::with_capacity(joined.len()), 0);
    offsets.push(0);
    for end in memchr::memchr_iter(0, joined).chain([joined.len()]) {
        data.extend_from_slice(&joined[start..end]);
        offsets.push(data.len() as i32);
        start = end + 1;
    }
    Ok((OffsetBuffer::new(offsets.into()), data))
}
