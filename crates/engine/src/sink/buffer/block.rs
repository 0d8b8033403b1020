//! One batch in a segment: its length in eight bytes, and an Arrow IPC stream.
//!
//! The rows are stored before they are encoded, so an edit of the sink's format applies to them too. Their first columns
//! hold what a dead letter needs to know of the record that each came from.

use std::io::{BufRead, BufReader, Cursor, Read, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema};
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Places, Result, SinkTable, changes};

use crate::dead_letter::Ranked;
use crate::letter_buffer::Letter;
use crate::lineage::{Origin, Reading, Traced};
use crate::order::Order;
use crate::sink::Packed;
use crate::{Graph, row_log};

/// The key in the schema's metadata that holds the [`Header`].
const HEADER: &str = "tailrace.buffered";
const LINEAGE: [&str; 5] = ["$source", "$position", "$epoch", "$place", "$digest"];
/// Small blocks are delivered together up to this size, so that a sink can catch up after an outage.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    input: String,
    table: Option<String>,
    reading: Reading,
    /// In a replay, the dead letter that each row came from.
    letters: Ranked,
}

/// The records of rows that were read back from a buffer, one for each row.
pub struct StoredLineage {
    pub sources: StringArray,
    pub positions: StringArray,
    epochs: UInt64Array,
    places: UInt64Array,
    digests: UInt32Array,
    /// Their dead letters, which belong to no epoch until the delivery has passed all the rows.
    pub letters: Mutex<Vec<Letter>>,
}

impl StoredLineage {
    pub fn order(&self, row: usize) -> Order {
        Order(self.epochs.value(row), self.places.value(row))
    }

    pub fn digest(&self, row: usize) -> Option<u32> {
        self.digests.is_valid(row).then(|| self.digests.value(row))
    }
}

pub fn write(graph: &Graph, table: &SinkTable, packed: &Packed, out: &mut impl Write) -> Result<()> {
    let origin = &*packed.rows.origin;
    let records = || (0..packed.values.num_rows()).map(|row| packed.rows.record(row));
    let lineage: [ArrayRef; 5] = [
        Arc::new(StringArray::from_iter_values(records().map(|record| origin.source(graph, record)))),
        Arc::new(StringArray::from_iter_values(records().map(|it| origin.position(graph, it, origin.place(it))))),
        Arc::new(UInt64Array::from_iter_values(records().map(|record| origin.order(record).0))),
        Arc::new(UInt64Array::from_iter_values(records().map(|record| origin.order(record).1))),
        Arc::new(UInt32Array::from_iter(records().map(|record| origin.digest(record)))),
    ];
    let header = Header {
        input: packed.input.to_string(),
        table: table.name.as_ref().map(ToString::to_string),
        reading: origin.reading,
        letters: records().filter_map(|record| origin.letters.get(origin.place(record) as usize).cloned()).collect(),
    };
    let weights = changes::weights(&packed.rows.rows).and(packed.rows.rows.columns().last());
    let own = if weights.is_some() { changes::weighted(&table.columns) } else { table.columns.clone() };
    let fields =
        LINEAGE.iter().zip(&lineage).map(|(name, it)| Arc::new(Field::new(*name, it.data_type().clone(), true)));
    let schema = Schema::new(Vec::from_iter(fields.chain(own.fields().iter().cloned())))
        .with_metadata([(HEADER, serde_json::to_string(&header).map_err(Error::fatal)?)]);
    let columns = lineage.iter().chain(packed.values.columns()).chain(weights).cloned().collect();

    let mut stream = StreamWriter::try_new(Vec::new(), &schema)?;
    stream.write(&RecordBatch::try_new(schema.into(), columns)?)?;
    let stream = stream.into_inner()?;
    out.write_all(&(stream.len() as u64).to_le_bytes())?;
    Ok(out.write_all(&stream)?)
}

/// The rows of some blocks in a row.
pub struct Waiting {
    pub blocks: usize,
    pub input: Arc<str>,
    pub table: Option<String>,
    /// They have the columns that the sink had when they were stored.
    pub rows: Traced,
}

/// Reads a segment, and holds little more than one batch of it decompressed.
pub struct Reader {
    blocks: Box<dyn BufRead + Send>,
    /// A block that did not go with those before it, and its size.
    ahead: Option<(RecordBatch, usize)>,
}

impl Reader {
    pub fn new(segment: Bytes, skipped_blocks: usize) -> Result<Self> {
        let blocks = Box::new(BufReader::new(zstd::Decoder::with_buffer(Cursor::new(segment))?));
        let mut reader = Self { blocks, ahead: None };
        (0..skipped_blocks).try_for_each(|_| reader.block().map(drop))?;
        Ok(reader)
    }

    fn block(&mut self) -> Result<Option<(RecordBatch, usize)>> {
        if self.ahead.is_some() || self.blocks.fill_buf()?.is_empty() {
            return Ok(self.ahead.take());
        }
        let (mut length, mut stream) = ([0; 8], Vec::new());
        self.blocks.read_exact(&mut length)?;
        self.blocks.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut stream)?;
        Ok(Some((row_log::decode(&stream)?.pop().ok_or_else(malformed)?, stream.len())))
    }

    /// The next rows, of which there must be some.
    pub fn next(&mut self) -> Result<Waiting> {
        let (first, mut size_bytes) = self.block()?.ok_or_else(malformed)?;
        let schema = first.schema();
        let header = schema.metadata().get(HEADER).ok_or_else(malformed)?;
        let Header { input, table, reading, letters } = serde_json::from_str(header).map_err(Error::fatal)?;
        // A sink gets a batch's deletes first, and each key once, so the changes of two epochs must stay apart.
        let joins = changes::weights(&first).is_none() && letters.is_empty();
        let mut batches = vec![first];
        while joins && self.ahead.is_none() {
            let Some((rows, more_bytes)) = self.block()? else { break };
            size_bytes += more_bytes;
            match *rows.schema_ref() == schema && size_bytes <= BATCH_BYTES {
                true => batches.push(rows),
                false => self.ahead = Some((rows, more_bytes)),
            }
        }
        let rows = concat_batches(&schema, &batches)?;
        let lineage = lineage(&rows).ok_or_else(malformed)?;
        let Order(epoch, sequence) = lineage.order(0);
        let (records, buffered) = (Some(("".into(), Places::From(0))), Some(lineage));
        let origin = Origin { node: 0, records, chunk: None, sequence, epoch, letters, reading, buffered };
        let rows = rows.project(&Vec::from_iter(LINEAGE.len()..rows.num_columns()))?;
        Ok(Waiting { blocks: batches.len(), input: input.into(), table, rows: Traced::new(rows, origin.into(), None) })
    }
}

fn lineage(rows: &RecordBatch) -> Option<StoredLineage> {
    let [sources, positions, epochs, places, digests] = rows.columns().first_chunk()?;
    Some(StoredLineage {
        sources: sources.as_string_opt()?.clone(),
        positions: positions.as_string_opt()?.clone(),
        epochs: epochs.as_primitive_opt()?.clone(),
        places: places.as_primitive_opt()?.clone(),
        digests: digests.as_primitive_opt()?.clone(),
        letters: Mutex::default(),
    })
}

fn malformed() -> Error {
    Error::fatal("it does not hold the rows that the manifest says")
}
