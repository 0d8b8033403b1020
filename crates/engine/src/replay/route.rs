//! The way back into today's pipeline for a dead letter of an earlier one.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::de::IgnoredAny;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::host::Opaque;
use tailrace_core::{Chunk, Error, Frames, Mode, Places, PlanError, Result};

use crate::dead_letter::Ranked;
use crate::job::Replayed;
use crate::job::Work;
use crate::retry::retry;
use crate::state::names::operator_of;
use crate::{ADAPTER, DeadLetter, Edge, Graph, MIRROR, Node, NodeRole, SourceNode};

/// Names the chunks of a replay. A letter that comes of one has the position of the letter that was fed.
const SPLIT: &str = "replay";

pub struct Route<'a> {
    /// The node whose records or rows the payloads are.
    from: usize,
    stream: usize,
    /// That node, if it is a source.
    source: Option<&'a SourceNode>,
    /// The one reader that gets them, and its edge. With none, they failed in the source, and all readers do.
    reader: Option<(usize, Edge)>,
    /// Its columns.
    columns: SchemaRef,
    /// Those that a payload must have, since a null in their place would be a wrong value.
    needed: Vec<String>,
}

/// Whether two letters take the same route, and can be in one chunk.
pub fn is_shared(one: &DeadLetter, other: &DeadLetter) -> bool {
    (&one.operator, &one.replay.input, &one.replay.table, &one.replay.layout, one.truncated)
        == (&other.operator, &other.replay.input, &other.replay.table, &other.replay.layout, other.truncated)
}

/// Whether a letter would reach an operator that keeps the newest row of each key, and cannot tell that it is old.
pub fn may_overwrite(graph: &Graph, letter: &DeadLetter) -> bool {
    let Ok(Route { from, stream, reader, .. }) = find(graph, letter) else { return false };
    if reader.is_none() && matches!(graph.nodes[from].mode_of(stream), Mode::Upsert { .. }) {
        return true;
    }
    let first = reader.map_or(from, |(node, _)| node);
    let upserts = |node: &Node| node.kind != ADAPTER && matches!(node.mode(), Mode::Upsert { .. });
    graph.nodes.iter().enumerate().any(|(index, node)| upserts(node) && graph.upstream(index).contains(&first))
}

/// The route, or why there is none.
pub fn find<'a>(graph: &'a Graph, letter: &DeadLetter) -> Result<Route<'a>, String> {
    let (name, replay) = (&letter.operator, &letter.replay);
    // In a cluster, an operator with a key is several nodes.
    let parts = || graph.nodes.iter().enumerate().filter(|(_, node)| node.operator() == name);
    let reads = |edge: &Edge| Some(graph.stream_name(edge)) == replay.input;
    let Some((index, node)) =
        parts().find(|(_, node)| node.kind != MIRROR && node.inputs.iter().any(reads)).or(parts().next())
    else {
        return Err(format!("the pipeline no longer has `{name}`"));
    };
    let reader = match (&node.role, &replay.input) {
        (NodeRole::Source(_), input) if input.as_ref().is_none_or(|input| operator_of(input) == name) => None,
        (NodeRole::Source(_), _) | (_, None) => return Err(format!("`{name}` is now another kind of operator")),
        (_, Some(input)) if input == name => {
            return Err(format!("they are results that `{name}` could not finish, and their rows are gone"));
        }
        (_, Some(input)) => {
            // A stream that is gone was renamed. One that is still there has a new step after it, not to be bypassed.
            let is_gone = graph.nodes.iter().all(|node| input.split('.').next() != Some(&node.name));
            let edge = node.inputs.iter().find(|edge| graph.stream_name(edge) == *input);
            let edge = edge.or(node.inputs.first().filter(|_| is_gone && node.inputs.len() == 1));
            Some((index, *edge.ok_or_else(|| format!("`{name}` no longer reads `{input}`"))?))
        }
    };
    let table = match (&replay.table, &replay.input) {
        _ if reader.is_some() || node.tables.is_empty() => Some(0),
        (Some(table), _) => node.tables.iter().position(|own| own.name.to_string() == *table),
        (None, input) => node.tables.iter().position(|own| Some(format!("{name}.{}", own.name)) == *input),
    };
    let table = table.ok_or_else(|| format!("`{name}` no longer has their table"))?;
    let (from, stream) = reader.map_or((index, table), |(_, edge)| (edge.node, edge.stream));
    if matches!(graph.nodes[from].mode_of(stream), Mode::Retract { .. }) {
        return Err(format!("they are rows of `{}`, which may have changed since", graph.nodes[from].operator()));
    }
    let columns = graph.nodes[from].columns(stream);
    let source = graph.nodes[from].source_of(stream).filter(|_| graph.nodes[from].exchange.is_none());
    let has_format = source.is_some_and(|source| source.plan.reader.is_some());
    // What a source refused before decoding is no record, and half of one might pass for another.
    let was_refused = replay.layout.is_none() && replay.input.is_none() && has_format;
    if letter.truncated || was_refused {
        return Err(format!("`{}` could not read them whole", letter.source));
    } else if replay.layout.is_some() && !has_format {
        return Err(format!("`{}` no longer decodes records", graph.nodes[from].name));
    }
    let read = match (&node.role, reader) {
        (NodeRole::Processor(plan), Some((_, edge))) => plan.reads.get(&edge.port),
        _ => None,
    };
    let is_needed = |column: &usize| replay.input.is_some() && read.is_none_or(|read| read.contains(column));
    let needed = (0..columns.fields().len()).filter(is_needed).map(|column| columns.field(column).name().clone());
    Ok(Route { from, stream, source, reader, needed: needed.collect(), columns })
}

impl Route<'_> {
    /// The job that feeds `letters`. Those that do not fit today's columns go to `kept`, with that as their error.
    pub async fn prepare(
        &self,
        graph: &Graph,
        letters: &[(u64, DeadLetter)],
        kept: &mut Ranked,
    ) -> Result<Option<Replayed>> {
        let (mut letters, layout) = (letters.to_vec(), letters[0].1.replay.layout.clone());
        let raw =
            self.source.zip(layout).and_then(|(source, layout)| Some((source, source.plan.reader.as_ref()?, layout)));
        let Some((source, reader, layout)) = raw else {
            let lacking =
                letters.iter().enumerate().filter_map(|(index, (_, letter))| Some((index, self.lacks(letter)?)));
            let lacking = lacking.collect();
            drop_failed(&mut letters, lacking, kept);
            let decoded =
                decode(graph.json.decoder(&self.columns), &self.columns, &payloads(&letters, Vec::new())?).await?;
            let rows = passed(decoded, &mut letters, kept);
            return self.job(rows, letters);
        };

        // Today's metadata columns may be others, and are null where the letter has none.
        let fields = source.metadata.iter().map(|(field, _)| field.clone().with_nullable(true));
        let (fields, mut metadata) = (Arc::new(Schema::new(fields.collect::<Vec<Field>>())), Vec::new());
        if !source.metadata.is_empty() {
            let stored = letters.iter().map(|(_, letter)| letter.replay.metadata.as_ref());
            let stored = stored.map(|json| json.map_or(Ok(b"{}".to_vec()), |json| json.bytes()));
            let decoded = decode(graph.json.decoder(&fields), &fields, &stored.collect::<Result<Frames>>()?).await?;
            metadata = passed(decoded, &mut letters, kept).columns().to_vec();
        }
        let frames = payloads(&letters, layout.bytes()?)?;
        if self.reader.is_none() {
            let chunk = Chunk::frames(SPLIT, frames, Places::From(0)).metadata(metadata).table(self.stream);
            return Ok(Some(Replayed { node: self.from, work: Work::Chunk(chunk.into_inner().into()), letters }));
        }
        let decoded = decode(source.decoder(&**reader.format(), &source.schema), &source.schema, &frames).await?;
        let mut metadata = take_arrays(&metadata, &UInt32Array::from(decoded.frames.clone()), None)?;
        for (values, (_, field)) in metadata.iter_mut().zip(&source.metadata) {
            decoded.metadata.iter().filter(|(own, _)| own == field).for_each(|(_, own)| *values = own.clone());
        }
        let own = passed(decoded, &mut letters, kept);
        self.job(RecordBatch::try_new(self.columns.clone(), [own.columns(), &metadata].concat())?, letters)
    }

    fn lacks(&self, letter: &DeadLetter) -> Option<Error> {
        let keys: BTreeMap<String, IgnoredAny> = serde_json::from_slice(&letter.payload.bytes().ok()?).ok()?;
        let column = self.needed.iter().find(|column| !keys.contains_key(*column))?;
        Some(Error::invalid(format_args!("the row was kept before its stream had the column `{column}`")))
    }

    fn job(&self, rows: RecordBatch, letters: Ranked) -> Result<Option<Replayed>> {
        let work = match (self.reader, self.source) {
            _ if letters.is_empty() => return Ok(None),
            (Some((reader, edge)), _) => Work::Rows { reader, edge, rows },
            (None, source) => {
                let own = source.map_or(0, |source| source.schema.fields().len());
                let chunk =
                    Chunk::rows(SPLIT, rows.project(&Vec::from_iter(0..own))?, Places::From(0)).table(self.stream);
                Work::Chunk(chunk.metadata(rows.columns()[own..].to_vec()).into_inner().into())
            }
        };
        Ok(Some(Replayed { node: self.from, work, letters }))
    }
}

fn payloads(letters: &Ranked, layout: Vec<u8>) -> Result<Frames> {
    let frames = letters.iter().map(|(_, letter)| letter.payload.bytes()).collect::<Result<Frames>>()?;
    Ok(Frames::new(frames.bytes().clone(), frames.spans().to_vec(), layout.into()))
}

async fn decode(decoder: Result<Box<dyn Decoder>, PlanError>, columns: &SchemaRef, frames: &Frames) -> Result<Decoded> {
    match decoder {
        Ok(mut decoder) => retry!(SPLIT, decoder.decode(frames).await),
        Err(error) => {
            let failed = (0..frames.len()).map(|frame| (frame, Error::invalid(&error))).collect();
            Ok(Decoded::new(RecordBatch::new_empty(columns.clone()), Vec::new(), failed))
        }
    }
}

/// The rows, for which `letters` is left with one letter each.
fn passed(decoded: Decoded, letters: &mut Ranked, kept: &mut Ranked) -> RecordBatch {
    let without_row = (0..letters.len()).filter(|index| decoded.frames.binary_search(&(*index as u32)).is_err());
    let mut failed: BTreeMap<_, _> = without_row.map(|index| (index, Error::invalid("it holds no record"))).collect();
    failed.extend(decoded.failed);
    drop_failed(letters, failed, kept);
    decoded.rows
}

fn drop_failed(letters: &mut Ranked, mut failed: BTreeMap<usize, Error>, kept: &mut Ranked) {
    for (index, (rank, letter)) in std::mem::take(letters).into_iter().enumerate() {
        match failed.remove(&index) {
            Some(error) => kept.push((rank, letter.failed_again(error.to_string(), 1))),
            None => letters.push((rank, letter)),
        }
    }
}
