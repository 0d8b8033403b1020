//! The columns of files for which the pipeline gives no `schema`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexMap;
use tailrace_core::convert::wider;
use tailrace_core::format::FileReading;
use tailrace_core::framing::Reader;
use tailrace_core::host::{Content, Opaque};
use tailrace_core::schema::{INFERRED, loose_name};
use tailrace_core::{Error, Result};

use super::io::unreadable;
use super::listed::Listed;
use super::open_file::{Records, partition_values, rows_wanted};
use super::plan::Files;
use super::stream::Stream;

const SAMPLE_FILES: usize = 32;
/// Shared among the sampled files.
const SAMPLE_BYTES: usize = 4 << 20;
const SAMPLE_CHUNK_RECORDS: usize = 1024;

pub(super) fn discover(files: &Files) -> Result<SchemaRef> {
    let format = files.reader.format();
    if let Some(schema) = format.schema() {
        return Ok(schema);
    }
    let mut listed = files.list()?;
    if listed.is_empty() {
        return Err(nothing_to_go_by(files.selection.path()));
    }
    if listed.iter().any(|file| file.size_bytes > 0) {
        listed.retain(|file| file.size_bytes > 0);
    }
    // Columns drift over time, so the sample runs from the first file to the last.
    let count = listed.len().min(SAMPLE_FILES);
    let sample: Vec<_> = (0..count).map(|nth| &listed[nth * (listed.len() - 1) / (count - 1).max(1)]).collect();
    match format.file_reading() {
        Some(reading) => merge(&sample, &*reading),
        None => infer(&sample, &files.reader, files.selection.path()),
    }
}

fn infer(sample: &[&Listed], reader: &Reader, path: &str) -> Result<SchemaRef> {
    let mut samples = Vec::new();
    for file in sample {
        let stream = Stream::open_records(file).map_err(|error| unreadable(&file.name, error))?;
        let mut records = Records::new(file.name.clone(), stream, reader.framer(&file.name, None, None)?);
        let mut taken_bytes = 0;
        while taken_bytes < SAMPLE_BYTES / sample.len()
            && let Some(chunk) = records.next_chunk(SAMPLE_CHUNK_RECORDS)?
        {
            if let Content::Frames(frames) = chunk.into_inner().content {
                taken_bytes += frames.bytes().len();
                samples.push(frames);
            }
        }
    }
    if samples.is_empty() {
        return Err(nothing_to_go_by(path));
    }
    reader.format().infer(&samples).map_err(|error| error.context(path))
}

fn nothing_to_go_by(path: &str) -> Error {
    Error::fatal(format_args!("`{path}` has no record to tell the columns from: add a `schema` to the source"))
}

/// Every column of the files and of their partition folders. Any may be null, since another file may lack it.
fn merge(sample: &[&Listed], reading: &dyn FileReading) -> Result<SchemaRef> {
    let (mut columns, mut opened) = (IndexMap::<String, DataType>::new(), Vec::new());
    for file in sample {
        let ranges = Stream::open(file).and_then(Stream::into_ranges);
        let ranges = ranges.map_err(|error| unreadable(&file.name, error))?;
        let schema = reading.schema(ranges.clone()).map_err(|error| ranges.blame(&file.name, error))?;
        opened.push((&file.name, ranges));
        let known = columns.len();
        for field in schema.fields() {
            let alike = || columns.keys().take(known).position(|name| loose_name(name) == loose_name(field.name()));
            match columns.get_index_of(field.name()).or_else(alike) {
                Some(index) => columns[index] = wider(&columns[index], field.data_type()),
                None => drop(columns.insert(field.name().clone(), field.data_type().clone())),
            }
        }
    }
    for (key, _) in sample.iter().flat_map(|file| partition_values(&file.name)) {
        if !columns.keys().any(|name| loose_name(name) == loose_name(&key)) {
            columns.insert(key, DataType::Utf8);
        }
    }
    let fields: Vec<_> = columns.into_iter().map(|(name, kind)| Field::new(name, kind, true)).collect();
    let mut schema = Arc::new(Schema::new(fields).with_metadata([(INFERRED.to_owned(), String::new())]));
    // Some types depend on the values. Settling those now spares the first run a change of columns.
    for (name, ranges) in opened {
        let needed = reading.needed_columns(ranges.clone(), &rows_wanted(name, &schema));
        schema = needed.map_err(|error| ranges.blame(name, error))?.unwrap_or(schema);
    }
    // No row has been written with the narrower types, so the fields need no note of them.
    let fields = schema.fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
    Ok(Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone())))
}
