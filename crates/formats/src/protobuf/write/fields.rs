//! Writes the fields of a message: their tags, lengths, repeats and nulls.

use std::collections::HashMap;

use arrow::array::{Array, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use tailrace_core::{Error, Result};

use super::{Put, values};
use crate::node::child_path;
use crate::protobuf::wire::{Flaw, WireType, put_sized, put_tag};

struct Member<'a> {
    path: String,
    nulls: Option<NullBuffer>,
    put: Put<'a>,
    /// The earlier members of its `oneof`, by index.
    rivals: Vec<usize>,
}

impl Member<'_> {
    fn is_set(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }
}

/// The fields of a message, from columns that have their names.
pub(super) fn message<'a>(message: &MessageDescriptor, array: &'a StructArray, path: &str) -> Result<Put<'a>> {
    let (mut members, mut oneofs) = (Vec::new(), HashMap::<i32, Vec<usize>>::new());
    for (column, values) in array.fields().iter().zip(array.columns()) {
        let path = child_path(path, column.name());
        let own = message.get_field_by_name(column.name());
        let own = own.ok_or_else(|| Error::fatal(format_args!("the message has no field `{path}`")))?;
        let mut rivals = Vec::new();
        if let Some(oneof) = own.field_descriptor_proto().oneof_index {
            let earlier = oneofs.entry(oneof).or_default();
            rivals.clone_from(earlier);
            earlier.push(members.len());
        }
        members.push(Member { put: field(&own, values, &path)?, path, nulls: values.logical_nulls(), rivals });
    }
    Ok(Box::new(move |row, out| {
        for member in members.iter().filter(|member| member.is_set(row)) {
            if let Some(rival) = member.rivals.iter().map(|index| &members[*index]).find(|rival| rival.is_set(row)) {
                let (one, other) = (&rival.path, &member.path);
                let why = format!("`{one}` and `{other}` both have a value, and are in one `oneof`");
                return Err(Error::invalid(why).into());
            }
            (member.put)(row, out).map_err(|flaw| flaw.at(&member.path))?;
        }
        Ok(())
    }))
}

/// All the occurrences of a field, for a row that is not null.
pub(super) fn field<'a>(field: &FieldDescriptor, array: &'a dyn Array, path: &str) -> Result<Put<'a>> {
    let (number, within) = (field.number(), format!("{path}[]"));
    let put: Put<'a> = match (field.kind(), array.data_type()) {
        (Kind::Message(entry), DataType::Map(..)) => {
            let map = array.as_map();
            let key = occurrence(&entry.map_entry_key_field(), map.keys(), &within)?;
            let value = not_null(map.values(), occurrence(&entry.map_entry_value_field(), map.values(), &within)?);
            let entry = tagged(number, WireType::LengthDelimited, move |at, out: &mut Vec<u8>| {
                key(at, out)?;
                value(at, out)
            });
            each(map.value_offsets(), entry)
        }
        (kind, DataType::List(_)) if field.is_packed() => {
            let (items, ends) = (array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets());
            let all = each(ends, not_null(items, values::value(&kind, items, &within)?));
            let packed = tagged(number, WireType::LengthDelimited, all);
            Box::new(move |row, out| if ends[row] == ends[row + 1] { Ok(()) } else { packed(row, out) })
        }
        (_, DataType::List(_)) => {
            let list = array.as_list::<i32>();
            each(list.value_offsets(), not_null(list.values(), occurrence(field, list.values(), &within)?))
        }
        _ if field.is_list() || field.is_map() => {
            values::json(field.parent_message().clone(), Some(field.name().to_owned()), array.as_string())
        }
        _ if field.supports_presence() => occurrence(field, array, path)?,
        (kind, _) => {
            // Such a field is left out when it has its default, all of whose bytes are zero.
            let (put, mut tag) = (occurrence(field, array, path)?, Vec::new());
            put_tag(&mut tag, number, kind.wire_type());
            Box::new(move |row, out| {
                let start = out.len();
                put(row, out)?;
                if out[start + tag.len()..].iter().all(|byte| *byte == 0) {
                    out.truncate(start);
                }
                Ok(())
            })
        }
    };
    Ok(put)
}

/// One value with its tag.
fn occurrence<'a>(field: &FieldDescriptor, array: &'a dyn Array, path: &str) -> Result<Put<'a>> {
    let kind = field.kind();
    let wire = if field.is_group() { WireType::StartGroup } else { kind.wire_type() };
    Ok(tagged(field.number(), wire, values::value(&kind, array, path)?))
}

fn tagged<'a>(number: u32, wire: WireType, put: impl Fn(usize, &mut Vec<u8>) -> Result<(), Flaw> + 'a) -> Put<'a> {
    Box::new(move |row, out| {
        put_tag(out, number, wire);
        match wire {
            WireType::LengthDelimited => put_sized(out, |out| put(row, out)),
            WireType::StartGroup => put(row, out).map(|()| put_tag(out, number, WireType::EndGroup)),
            _ => put(row, out),
        }
    })
}

/// Each of a row's items.
fn each<'a>(ends: &'a [i32], put: Put<'a>) -> Put<'a> {
    Box::new(move |row, out| (ends[row]..ends[row + 1]).try_for_each(|at| put(at as usize, out)))
}

fn not_null<'a>(items: &'a dyn Array, put: Put<'a>) -> Put<'a> {
    if items.null_count() == 0 {
        return put;
    }
    Box::new(move |at, out| match items.is_null(at) {
        true => Err(Flaw::new("a repeated field or a map cannot hold a null")),
        false => put(at, out),
    })
}
