//! What must hold for any bytes in any format: nothing panics, and the records are the same however the bytes arrive
//! and wherever a run is resumed.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use futures::executor::block_on;
use serde_json::{Value, json};
use tailrace_core::framing::{Mark, ReadOptions, Reader};
use tailrace_core::host::{Content, Opaque};
use tailrace_core::{Chunk, Frames, Planning, Registry, Result, schema};

/// Each of a source's `options`, with a column of every plain type and with inferred columns.
pub struct Sources {
    readers: Vec<Reader>,
    columns: SchemaRef,
}

impl Sources {
    /// `nested` are further columns.
    pub fn new(options: &[Value], nested: Value) -> Self {
        let registry = tailrace_net::register(tailrace_formats::register(Registry::default()));
        let mut input = Arc::new(Schema::empty());
        let readers = options.iter().map(|options| {
            let options: ReadOptions = serde_json::from_value(options.clone()).unwrap();
            options
                .plan(&mut Planning::new(&registry, Path::new(env!("CARGO_MANIFEST_DIR")), &mut input), None)
                .unwrap()
        });
        let mut columns = json!({"b": "boolean", "i": "int", "n": "bigint", "f": "float", "x": "double",
            "m": "decimal(9,2)", "s": "text", "y": "bytes", "d": "date", "t": "timestamp"});
        columns.as_object_mut().unwrap().extend(nested.as_object().unwrap().clone());
        Self { readers: readers.collect(), columns: schema::parse(&columns).unwrap() }
    }

    /// The last two bytes pick the options and the size of a read, so that a plain file is a good seed.
    pub fn check(&self, input: &[u8]) {
        let [stream @ .., choice, step] = input else { return };
        let reader = &self.readers[usize::from(choice / 2) % self.readers.len()];
        let schema = match choice % 2 {
            0 => Some(self.columns.clone()),
            _ => reader.format().schema().or_else(|| inferred(reader, stream)),
        };
        let Some(schema) = schema.filter(|schema| reader.format().decoder(schema).is_ok()) else { return };

        let whole = read(reader, &schema, None, stream, usize::MAX);
        let pieces = read(reader, &schema, None, stream, usize::from(*step) + 1);
        assert_eq!(whole.is_ok(), pieces.is_ok(), "the size of a read decides whether the stream can be read");
        let (Ok((whole, _)), Ok((pieces, marks))) = (whole, pieces) else { return };
        assert_eq!(sorted(&whole), sorted(&pieces), "the size of a read changes the records");

        let Some((before, mark)) = marks.get(marks.len() / 2) else { return };
        let mark: Mark = serde_json::from_value(json!(mark)).unwrap();
        let (rest, _) = read(reader, &schema, Some(&mark), &stream[mark.offset() as usize..], usize::MAX).unwrap();
        assert_eq!(sorted(&pieces[*before..]), sorted(&rest), "resuming changes the records");
    }
}

/// A record's place, and its values unless it failed.
type Outcome = (u64, Option<Vec<String>>);

/// Records that share a line have no order here, since those that failed are told apart from the rows.
fn sorted(outcomes: &[Outcome]) -> Vec<&Outcome> {
    let mut sorted = Vec::from_iter(outcomes);
    sorted.sort();
    sorted
}

fn inferred(reader: &Reader, stream: &[u8]) -> Option<SchemaRef> {
    let mut framer = reader.framer("in", None, None).ok()?;
    framer.buffer().extend_from_slice(stream);
    framer.end();
    let chunks = std::iter::from_fn(|| framer.next_chunk(usize::MAX).ok()?);
    reader.format().infer(&Vec::from_iter(chunks.map(|chunk| frames(&chunk).clone()))).ok()
}

fn frames(chunk: &Chunk) -> &Frames {
    let Content::Frames(frames) = &chunk.inner().content else { panic!("a framer gives frames") };
    frames
}

/// The records, and each mark with the number of records before it.
fn read(
    reader: &Reader,
    schema: &SchemaRef,
    from: Option<&Mark>,
    stream: &[u8],
    step: usize,
) -> Result<(Vec<Outcome>, Vec<(usize, Mark)>)> {
    let offered = reader.format().metadata();
    let fields = Vec::from_iter(offered.iter().map(|field| field.name().as_str()));
    let (mut framer, mut decoder) =
        (reader.framer("in", Some(schema), from)?, reader.format().source_decoder(schema, &fields).unwrap());
    let (mut outcomes, mut marks) = (Vec::new(), Vec::new());
    for piece in stream.chunks(step).map(Some).chain([None]) {
        match piece {
            Some(piece) => framer.buffer().extend_from_slice(piece),
            None => framer.end(),
        }
        while let Some(chunk) = framer.next_chunk(1000)? {
            let decoded = block_on(decoder.decode(frames(&chunk)))?;
            decoded.rows.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
            assert_eq!(decoded.rows.num_rows(), decoded.frames.len());
            assert!(decoded.metadata.iter().all(|(_, values)| values.len() == decoded.frames.len()));
            let rows = decoded.frames.iter().enumerate();
            outcomes.extend(rows.map(|(row, at)| (chunk.places().get(*at as usize), Some(values(&decoded.rows, row)))));
            outcomes.extend(decoded.failed.iter().map(|(at, _)| (chunk.places().get(*at), None)));
            outcomes.extend(chunk.inner().rejected.iter().map(|rejected| (rejected.place, None)));
            marks.push((outcomes.len(), framer.mark()));
        }
    }
    Ok((outcomes, marks))
}

fn values(rows: &RecordBatch, row: usize) -> Vec<String> {
    rows.columns()
        .iter()
        .map(|column| array_value_to_string(column, row).unwrap_or_else(|error| error.to_string()))
        .collect()
}
