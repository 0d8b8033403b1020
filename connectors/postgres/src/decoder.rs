//! Lines of COPY's text form to rows. Each column is gathered as text and then converted exactly, so a pipeline may
//! declare any type that holds its values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, ListArray, StringArray, StringBuilder, UInt32Array, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailrace_core::convert::{self, Failures};
use tailrace_core::database::ColumnInfo;
use tailrace_core::format::{Decoded, Decoder, Format};
use tailrace_core::schema::type_name;
use tailrace_core::{Error, Frames, PlanError, Planning, Result};

use super::{copy_text, literal, usual};

const VERSION: u32 = 1;

/// What a column's text stands for, where its type in the pipeline does not tell.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Spelling {
    Plain,
    Hex,
    Json,
    /// An amount in the form of the server's locale, with so many digits after the point.
    Money(u8),
}

/// Dead letters keep it, so one that is replayed under another schema still finds its columns.
#[derive(Serialize, Deserialize)]
struct RowLayout {
    version: u32,
    columns: Vec<(String, Spelling)>,
}

pub(super) fn layout(columns: Vec<(String, Spelling)>) -> Result<Bytes> {
    Ok(serde_json::to_vec(&RowLayout { version: VERSION, columns }).map_err(Error::fatal)?.into())
}

struct CopyText {
    json: Arc<dyn Format>,
}

pub(super) fn format(cx: &mut Planning<'_>) -> Result<Arc<dyn Format>, PlanError> {
    Ok(Arc::new(CopyText { json: cx.format(None, Some("json"))? }))
}

impl Format for CopyText {
    fn extension(&self) -> &str {
        "tsv"
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        Ok(Box::new(Rows { schema: schema.clone(), json: self.json.clone() }))
    }
}

struct Rows {
    schema: SchemaRef,
    json: Arc<dyn Format>,
}

#[async_trait]
impl Decoder for Rows {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let layout =
            serde_json::from_slice::<RowLayout>(frames.layout()).ok().filter(|layout| layout.version == VERSION);
        let layout = layout.ok_or_else(|| Error::fatal("these records are of a newer release or another source"))?;
        let given = &layout.columns;
        let names: Fields = given.iter().map(|(name, _)| Field::new(name, DataType::Null, true)).collect();
        let find = |field: &Field| {
            let ColumnInfo { is_dropped, former_names, .. } = ColumnInfo::of(field);
            // A dead letter may be from before its column was renamed.
            let exact = [field.name()].into_iter().chain(former_names.iter().rev()).find_map(|name| names.find(name));
            match exact {
                _ if field.data_type().is_null() || is_dropped => Ok(None),
                Some((index, _)) => Ok(Some(index)),
                None => convert::find(&names, field.name()),
            }
        };
        let found = self.schema.fields().iter().map(|field| find(field)).collect::<Result<Vec<_>>>()?;

        let mut failures = Failures::new();
        let columns = gather(frames, (0..given.len()).map(|index| found.contains(&Some(index))), &mut failures);
        let mut arrays = Vec::new();
        for (field, index) in self.schema.fields().iter().zip(found) {
            let plain = index.filter(|index| given[*index].1 == Spelling::Plain);
            if let Some(array) = plain.and_then(|index| usual::parse(&columns[index], field.data_type())) {
                arrays.push(convert::convert(&array, field, field.name(), &mut failures)?);
                continue;
            }
            let texts = index.map(|index| (unescaped(&columns[index]), given[index].1));
            let array = match texts.as_ref().map(|(texts, spelling)| (texts, *spelling)) {
                None => new_null_array(&DataType::Null, frames.len()),
                Some((texts, Spelling::Json)) if field.data_type().is_nested() => {
                    self.documents(texts, field, &mut failures).await?
                }
                Some((texts, spelling)) => shaped(texts, field.data_type(), spelling, &mut |row| {
                    let (value, kind) = (texts.value(row).chars().take(100), type_name(field.data_type()));
                    let reason =
                        format!("column `{}`: {:?} does not fit {kind}", field.name(), String::from_iter(value));
                    failures.entry(row).or_insert(reason);
                })?,
            };
            arrays.push(convert::convert(&array, field, field.name(), &mut failures)?);
        }
        let rows = convert::passed(&self.schema, arrays, frames.len(), &failures)?;
        let passed = (0..frames.len()).filter(|row| !failures.contains_key(row)).map(|row| row as u32).collect();
        Ok(Decoded::new(rows, passed, failures.into_iter().map(|(row, why)| (row, Error::invalid(why))).collect()))
    }
}

impl Rows {
    /// Each value as the `json` format reads it.
    async fn documents(&self, texts: &StringArray, field: &Field, failures: &mut Failures) -> Result<ArrayRef> {
        let name = serde_json::Value::from(field.name().as_str()).to_string();
        let objects = texts.iter().map(|text| format!("{{{name}:{}}}", text.unwrap_or("null"))).collect();
        let mut decoder = self.json.decoder(&Arc::new(Schema::new(vec![field.clone()]))).map_err(Error::fatal)?;
        let decoded = decoder.decode(&objects).await?;
        for (row, error) in decoded.failed {
            failures.entry(row).or_insert_with(|| error.to_string());
        }
        let rows = (0..texts.len() as u32).map(|row| decoded.frames.binary_search(&row).ok().map(|at| at as u32));
        Ok(take(decoded.rows.column(0), &UInt32Array::from_iter(rows), None)?)
    }
}

/// The fields of each column, as they stand between the tabs. One that is not `wanted` stays empty.
fn gather<'a>(frames: &'a Frames, wanted: impl Iterator<Item = bool>, failures: &mut Failures) -> Vec<Vec<&'a str>> {
    let mut columns = Vec::from_iter(wanted.map(|is_wanted| is_wanted.then(|| Vec::with_capacity(frames.len()))));
    for (row, frame) in frames.iter().enumerate() {
        let (line, mut start) = (str::from_utf8(frame).ok(), 0);
        let mut ends = memchr::memchr_iter(b'\t', frame).chain([frame.len()]);
        let mut is_whole = true;
        for fields in &mut columns {
            let field = line.zip(ends.next()).map(|(line, end)| &line[std::mem::replace(&mut start, end + 1)..end]);
            is_whole &= field.is_some();
            if let Some(fields) = fields {
                fields.push(field.unwrap_or(copy_text::NULL));
            }
        }
        if !is_whole || line.and(ends.next()).is_some() {
            failures.insert(row, format!("the row is not {} values in UTF-8", columns.len()));
        }
    }
    columns.into_iter().map(Option::unwrap_or_default).collect()
}

fn unescaped(fields: &[&str]) -> StringArray {
    let mut texts = StringBuilder::with_capacity(fields.len(), fields.iter().map(|field| field.len()).sum());
    fields.iter().for_each(|field| texts.append_option(copy_text::value(field)));
    texts.finish()
}

/// `texts` with the arrays, bytes and amounts that `kind` has. All else stays text.
fn shaped(texts: &StringArray, kind: &DataType, spelling: Spelling, fail: &mut dyn FnMut(usize)) -> Result<ArrayRef> {
    let mut check = |row: usize, is_read: bool| {
        if texts.is_valid(row) && !is_read {
            fail(row);
        }
    };
    match kind {
        DataType::Binary if spelling == Spelling::Hex => {
            let values: BinaryArray = texts.iter().map(|text| text.and_then(literal::bytes)).collect();
            (0..texts.len()).for_each(|row| check(row, values.is_valid(row)));
            Ok(Arc::new(values))
        }
        _ if let (Spelling::Money(scale), true) = (spelling, kind.is_numeric()) => {
            let amounts: StringArray =
                texts.iter().map(|text| text.and_then(|text| literal::amount(text, scale))).collect();
            (0..texts.len()).for_each(|row| check(row, amounts.is_valid(row)));
            Ok(Arc::new(amounts))
        }
        DataType::List(item) => {
            let (mut items, mut lengths) = (StringBuilder::new(), Vec::new());
            for (row, text) in texts.iter().enumerate() {
                let found = text.and_then(|text| literal::items(text, item.data_type().is_nested()));
                check(row, found.is_some());
                lengths.push(found.as_ref().map_or(0, Vec::len));
                items.extend(found.into_iter().flatten());
            }
            let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
            let row_of = |index: usize| offsets.partition_point(|start| *start as usize <= index) - 1;
            let items = shaped(&items.finish(), item.data_type(), spelling, &mut |index| fail(row_of(index)))?;
            let item = Field::new_list_field(items.data_type().clone(), true);
            Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, texts.nulls().cloned())?))
        }
        _ => Ok(Arc::new(texts.clone())),
    }
}
