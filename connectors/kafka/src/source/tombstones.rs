//! Tombstones as rows, which hold only the columns of their message's key.
//!
//! A tombstone's frame is a marker and then that key. So it shares a chunk with its neighbours, keeps its place among
//! them, and can be a dead letter like any other record.

use std::str::from_utf8;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, RecordBatch, RecordBatchOptions, StringArray, UInt32Array, new_null_array,
};
use arrow::compute::{cast, interleave_record_batch, take};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use async_trait::async_trait;
use tailrace_core::format::{Decoded, Decoder, Format, TOMBSTONE};
use tailrace_core::framing::{Charset, Scanner, Scanning};
use tailrace_core::{BoxFuture, Error, Frames, PlanError, Result, schema};

/// The frame of a tombstone with this key.
pub(super) fn frame(key: &[u8]) -> Vec<u8> {
    [TOMBSTONE, key].concat()
}

/// A source's format, extended to the frames of tombstones.
pub(super) struct WithTombstones {
    pub values: Arc<dyn Format>,
    /// The columns that a message's key holds.
    pub key: Vec<String>,
    /// `None` for one column's plain text, and for no columns.
    pub key_format: Option<Arc<dyn Format>>,
}

impl Format for WithTombstones {
    fn extension(&self) -> &str {
        self.values.extension()
    }

    fn schema(&self) -> Option<SchemaRef> {
        self.values.schema()
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        self.values.infer(samples)
    }

    fn charset(&self) -> Charset<'_> {
        self.values.charset()
    }

    fn keeps_blank_lines(&self) -> bool {
        self.values.keeps_blank_lines()
    }

    fn scanner(&self, scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        self.values.scanner(scanning)
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        // The source's plan reports a column that is missing, at the option that names it.
        let key = schema::columns(schema, &self.key).unwrap_or_default();
        let key_schema = Arc::new(schema.project(&key).map_err(PlanError::new)?);
        let keys = match self.key_format.as_ref().filter(|_| !key.is_empty()) {
            Some(format) => format.decoder(&key_schema)?,
            None => Box::new(PlainKeys(key_schema)),
        };
        Ok(Box::new(Merging { schema: schema.clone(), values: self.values.decoder(schema)?, key, keys }))
    }

    fn probe(&self) -> Option<BoxFuture<Result<()>>> {
        self.values.probe()
    }
}

/// Decodes values and tombstones apart, and puts their rows back in order.
struct Merging {
    schema: SchemaRef,
    values: Box<dyn Decoder>,
    key: Vec<usize>,
    keys: Box<dyn Decoder>,
}

impl Merging {
    /// Rows that are null but for their keys.
    fn widened(&self, keys: &RecordBatch) -> Result<RecordBatch> {
        let column = |(index, field): (usize, &FieldRef)| {
            let in_key = self.key.iter().position(|own| *own == index);
            in_key.map_or_else(|| new_null_array(field.data_type(), keys.num_rows()), |at| keys.column(at).clone())
        };
        let columns = self.schema.fields().iter().enumerate().map(column).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(keys.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

#[async_trait]
impl Decoder for Merging {
    fn follow_columns(&mut self) {
        self.values.follow_columns();
    }

    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        if !frames.iter().any(|frame| frame.starts_with(TOMBSTONE)) {
            return self.values.decode(frames).await;
        }
        let (tombstones, others): (Vec<_>, Vec<_>) =
            (0..frames.len()).partition(|at| frames.get(*at).starts_with(TOMBSTONE));
        let values = self.values.decode(&frames.select(others.iter().copied())).await?;
        if values.columns.is_some() {
            return Ok(values);
        }
        let keys = Frames::from_iter(tombstones.iter().map(|at| &frames.get(*at)[TOMBSTONE.len()..]));
        let keys = self.keys.decode(&keys).await?;

        let mut failed = Vec::from_iter(values.failed.into_iter().map(|(at, error)| (others[at], error)));
        failed.extend(keys.failed.into_iter().map(|(at, error)| (tombstones[at], error.context("a tombstone's key"))));
        failed.sort_by_key(|(frame, _)| *frame);
        let mut order = Vec::new();
        for (batch, (passed, frames)) in [(&values.frames, &others), (&keys.frames, &tombstones)].iter().enumerate() {
            order.extend(passed.iter().enumerate().map(|(row, at)| (frames[*at as usize] as u32, (batch, row))));
        }
        order.sort();
        let (passed, picks): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let rows = interleave_record_batch(&[&values.rows, &self.widened(&keys.rows)?], &picks)?;
        Ok(Decoded::new(rows, passed, failed))
    }
}

/// Reads a key as the plain text or the bytes of the schema's one column, if it has one.
struct PlainKeys(SchemaRef);

#[async_trait]
impl Decoder for PlainKeys {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let (mut passed, mut failed, mut columns) = (Vec::from_iter(0..frames.len() as u32), Vec::new(), Vec::new());
        if let Some(field) = self.0.fields().first() {
            let kind = field.data_type();
            let values: ArrayRef = match kind {
                DataType::Null => new_null_array(kind, frames.len()),
                DataType::Binary => Arc::new(BinaryArray::from_iter_values(frames.iter())),
                _ => cast(&StringArray::from_iter(frames.iter().map(|key| from_utf8(key).ok())), kind)?,
            };
            let why = format!("it is not the plain text of `{}`, a {}", field.name(), schema::type_name(kind));
            let error = Error::invalid(format_args!("{why}. For another spelling, set `key_format`"));
            let bad = passed.extract_if(.., |frame| values.is_null(*frame as usize));
            failed.extend(bad.map(|frame| (frame as usize, error.clone())));
            columns.push(take(&values, &UInt32Array::from(passed.clone()), None)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(passed.len()));
        Ok(Decoded::new(RecordBatch::try_new_with_options(self.0.clone(), columns, &options)?, passed, failed))
    }
}
