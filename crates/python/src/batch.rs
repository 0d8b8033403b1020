//! The arguments and the result of a function of batches, as Arrow IPC streams.

use arrow::array::{Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use tailrace_core::convert::{Failures, canonical_type, convert, unreserved};
use tailrace_core::function::Answers;
use tailrace_core::schema::{json, type_name};
use tailrace_core::{Error, Result};

use crate::message::{Message, Reply};

pub(crate) fn write(rows: &RecordBatch, request: &mut Message) -> Result<()> {
    request.add_with(|bytes| {
        let mut writer = StreamWriter::try_new(bytes, rows.schema_ref())?;
        writer.write(rows).and_then(|()| writer.finish())
    })?;
    Ok(())
}

/// A value that does not fit `result` exactly fails its row.
pub(crate) fn read(reply: &mut Reply, result: &DataType) -> Result<Answers> {
    let unreadable = |error: ArrowError| Error::invalid(format_args!("its result cannot be read: {error}"));
    let stream = reply.part()?;
    let batch = StreamReader::try_new(&stream[..], None).and_then(|mut batches| batches.next().transpose());
    let batch = batch.map_err(unreadable)?;
    let values = batch.as_ref().and_then(|batch| batch.columns().first());
    let values = values.ok_or_else(|| Error::fatal("Python's answer has no array"))?;
    let values = cast(values, &unreserved(values.data_type())).map_err(unreadable)?;

    let given = canonical_type(values.data_type());
    let misfit = || Error::invalid(format_args!("it returned {}, not {}", type_name(&given), type_name(result)));
    // Text would be parsed, and anything would be printed as text, which hides a mistake.
    if (given == DataType::Utf8) != (*result == DataType::Utf8) && *result != json() && !values.data_type().is_null() {
        return Err(misfit());
    }
    let (field, mut failures) = (Field::new("result", result.clone(), true), Failures::new());
    let values = convert(&values, &field, "result", &mut failures).map_err(|_| misfit())?;
    let failed = failures.into_iter().map(|(row, why)| (row, Error::invalid(why))).collect();
    Ok(Answers { values: cast(&values, result)?, failed })
}
