//! Rows to JSON objects. All that depends on a column's type or name is settled once a batch.

use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericListViewArray, LargeStringArray, OffsetSizeTrait, RecordBatch, StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Fields};
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::{Result, async_trait};

use super::{document, string};
use crate::values::{Shape, Spelling, TextWriter};

pub(super) struct JsonEncoder {
    pub spelling: Spelling,
}

#[async_trait]
impl Encoder for JsonEncoder {
    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let members = Members::new(rows.schema_ref().fields(), rows.columns(), |name| self.spelling.of_column(name))?;
        (0..rows.num_rows()).for_each(|row| out.record(|out| members.write(row, out)));
        Ok(())
    }
}

struct Members<'a>(Vec<Member<'a>>);

struct Member<'a> {
    name: &'a str,
    /// The key with its comma and colon.
    lead: Vec<u8>,
    values: JsonWriter<'a>,
}

impl<'a> Members<'a> {
    fn new(fields: &'a Fields, columns: &'a [ArrayRef], spelling: impl Fn(&str) -> &'a Spelling) -> Result<Self> {
        let members = fields.iter().zip(columns).enumerate().map(|(index, (field, column))| {
            let (name, mut lead) = (field.name(), if index == 0 { Vec::new() } else { vec![b','] });
            string::write(name.as_bytes(), 0, name.len(), &mut lead);
            lead.push(b':');
            Ok(Member { name, lead, values: JsonWriter::new(column, spelling(name))? })
        });
        members.collect::<Result<_>>().map(Self)
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for Member { name, lead, values } in &self.0 {
            out.extend_from_slice(lead);
            values.write(row, out).map_err(|error| error.context(format_args!("the column `{name}`")))?;
        }
        out.push(b'}');
        Ok(())
    }
}

/// Which of a child array's rows belong to a row.
type Spans<'a> = Box<dyn Fn(usize) -> Range<usize> + 'a>;

/// Writes the cells of one array of any type as JSON values. It is made for each batch.
struct JsonWriter<'a> {
    nulls: Option<NullBuffer>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Strings(&'a StringArray),
    Documents(&'a LargeStringArray),
    Scalar(TextWriter<'a>),
    Struct(Members<'a>),
    List(Spans<'a>, Box<JsonWriter<'a>>),
    Map(Spans<'a>, TextWriter<'a>, Box<JsonWriter<'a>>),
}

impl<'a> JsonWriter<'a> {
    fn new(array: &'a dyn Array, spelling: &'a Spelling) -> Result<Self> {
        fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Spans<'_> {
            Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize())
        }
        fn viewed<O: OffsetSizeTrait>(list: &GenericListViewArray<O>) -> Spans<'_> {
            Box::new(|row| {
                list.value_offset(row).as_usize()..(list.value_offset(row) + list.value_size(row)).as_usize()
            })
        }
        let child = |values: &'a ArrayRef| Self::new(values, spelling).map(Box::new);
        let kind = if let Some(strings) = array.as_string_opt() {
            Kind::Strings(strings)
        } else if let Some(documents) = array.as_string_opt() {
            Kind::Documents(documents)
        } else if let DataType::Struct(fields) = array.data_type() {
            Kind::Struct(Members::new(fields, array.as_struct().columns(), |_| spelling)?)
        } else if let Some(list) = array.as_list_opt::<i32>() {
            Kind::List(between(list.value_offsets()), child(list.values())?)
        } else if let Some(list) = array.as_list_opt::<i64>() {
            Kind::List(between(list.value_offsets()), child(list.values())?)
        } else if let Some(list) = array.as_list_view_opt::<i32>() {
            Kind::List(viewed(list), child(list.values())?)
        } else if let Some(list) = array.as_list_view_opt::<i64>() {
            Kind::List(viewed(list), child(list.values())?)
        } else if let Some(list) = array.as_fixed_size_list_opt() {
            let size = list.value_length() as usize;
            Kind::List(Box::new(move |row| row * size..(row + 1) * size), child(list.values())?)
        } else if let Some(map) = array.as_map_opt() {
            Kind::Map(between(map.value_offsets()), TextWriter::new(map.keys(), spelling)?, child(map.values())?)
        } else {
            Kind::Scalar(TextWriter::new(array, spelling)?)
        };
        Ok(Self { nulls: array.logical_nulls(), kind })
    }

    #[inline]
    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            out.extend_from_slice(b"null");
            return Ok(());
        }
        match &self.kind {
            Kind::Strings(strings) => {
                let offsets = strings.value_offsets();
                string::write(strings.value_data(), offsets[row] as usize, offsets[row + 1] as usize, out);
                Ok(())
            }
            Kind::Documents(documents) => {
                document::write(documents.value(row), out);
                Ok(())
            }
            Kind::Scalar(cells) => scalar(cells, cells.shape(), row, out),
            Kind::Struct(members) => members.write(row, out),
            Kind::List(spans, items) => enclose(*b"[]", spans(row), out, |item, out| items.write(item, out)),
            Kind::Map(spans, keys, values) => enclose(*b"{}", spans(row), out, |entry, out| {
                scalar(keys, Shape::Text, entry, out)?;
                out.push(b':');
                values.write(entry, out)
            }),
        }
    }
}

#[inline]
fn scalar(cells: &TextWriter<'_>, shape: Shape, row: usize, out: &mut Vec<u8>) -> Result<()> {
    if shape == Shape::Bare {
        return cells.write(row, out);
    }
    let start = out.len();
    if shape == Shape::Float {
        cells.write(row, out)?;
        // JSON has no number for `NaN` and the infinities.
        if !out.last().is_some_and(u8::is_ascii_digit) {
            out.insert(start, b'"');
            out.push(b'"');
        }
        return Ok(());
    }
    out.push(b'"');
    cells.write(row, out)?;
    if shape == Shape::Plain || string::plain_run(out, start + 1, out.len()) == out.len() {
        out.push(b'"');
    } else {
        let text = out.split_off(start);
        string::write(&text, 1, text.len(), out);
    }
    Ok(())
}

fn enclose(
    [open, close]: [u8; 2],
    items: Range<usize>,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for item in items.clone() {
        if item > items.start {
            out.push(b',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}
