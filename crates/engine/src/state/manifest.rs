//! The snapshot of one epoch. Creating it is what decides the epoch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace_core::database::{self, Held};
use tailrace_core::{Error, Positions, Result, Unfinished};

use super::names::numbered;
use super::positions::PositionLog;
use super::seal;
use crate::keyed_state::{StoredKeyed, StoredStage};
use crate::replay::RequestProgress;
use crate::sink::StoredKeys;
use crate::sink::buffer::StoredBuffer;
use crate::store::damaged;
use crate::watermark::stored::StoredWatermarks;
use crate::{Node, Store};

pub const FOLDER: &str = "manifests";
/// Version 2 added runs of keyed state, and files of positions. Version 3 added the buffers of sinks.
pub const VERSION: u32 = 3;
const WITHOUT_BUFFERS: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub state_id: String,
    /// A random mark of the run that wrote it.
    pub owner: String,
    pub epoch: u64,
    /// Its run ended well, so no sink has anything left to finish.
    pub closed: bool,
    /// Some record has passed, so the pipeline is no longer new.
    pub proven: bool,
    /// Epochs that recent runs passed over when they took the state, and that so never count.
    pub voided: Vec<RangeInclusive<u64>>,
    /// The last epoch that was committed before the newest of those runs.
    pub resumed_epoch: u64,
    /// The first dead letter that no replay has taken.
    pub front: Front,
    /// By operator, the resets whose dead letters may yet be read again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rereads: BTreeMap<String, Reread>,
    /// By epoch, the dead letters that were read again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub removed: BTreeMap<u64, Removed>,
    /// What commands have asked its run to do with the dead letters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<RequestProgress>,
    #[serde(rename = "decider", skip_serializing_if = "Option::is_none")]
    pub deciding_sink: Option<DecidingSink>,
    /// Also those that the pipeline no longer has, which may come back.
    pub operators: BTreeMap<String, OperatorState>,
}

/// The sink whose transaction decides an epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecidingSink {
    pub sink: String,
    /// The generation that holds if the transaction did not commit. Once that is deleted, it did.
    pub fallback: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorState {
    /// Its role and type, such as `file sink`.
    pub kind: String,
    /// The user dropped its state, and it has not yet been opened since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fresh: bool,
    /// As it is stored, only those that are not in the files of `position_log`.
    #[serde(skip_serializing_if = "Positions::is_empty")]
    pub positions: Positions,
    #[serde(skip_serializing_if = "PositionLog::is_empty")]
    pub position_log: PositionLog,
    /// A source's inferred columns, as an empty Arrow IPC stream in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inferred: Option<String>,
    /// The same for a source with tables, compressed with Zstandard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tables: Option<String>,
    /// What a source keeps in its service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    /// The tables that a source is to copy again, by their [keys](table_key).
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub copy_again: BTreeSet<String>,
    /// How often the results before an adapter were rebuilt.
    #[serde(skip_serializing_if = "is_zero")]
    pub rebuilds: u64,
    /// How often the stages after an adapter's mirror were emptied, to be filled from it.
    #[serde(skip_serializing_if = "is_zero")]
    pub refills: u64,
    /// What a source was in the middle of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
    /// For an operator that reads or gives an updating stream, the digest of what decides its results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    /// One value for each instance.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub saved: Vec<Value>,
    /// The last epoch in which a transactional sink had rows. Its service must still hold that number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_commit: Option<u64>,
    #[serde(rename = "clock", skip_serializing_if = "Option::is_none")]
    pub watermarks: Option<StoredWatermarks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyed: Option<StoredKeyed>,
    /// What a stateful sink has in the state store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sink_tables: Option<StoredStage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<Missed>,
    /// What a sink with a key has written since the oldest dead letter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<StoredKeys>,
    /// The rows that wait in a sink's buffer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer: Option<StoredBuffer>,
    #[serde(rename = "attachments", skip_serializing_if = "BTreeSet::is_empty")]
    pub state_files: BTreeSet<String>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// What a manifest calls one of the streams of a source.
pub fn table_key(source: &Node, stream: usize) -> String {
    source.tables.get(stream).map_or_else(String::new, |table| table.name.to_string())
}

impl Manifest {
    /// The streams of a source whose tables it is to copy again.
    pub fn copy_again(&self, source: &Node) -> BTreeSet<usize> {
        let Some(state) = self.operators.get(&source.name).filter(|state| !state.copy_again.is_empty()) else {
            return BTreeSet::new();
        };
        (0..source.tables.len().max(1))
            .filter(|stream| state.copy_again.contains(&table_key(source, *stream)))
            .collect()
    }

    /// The epoch that the sinks saved their values for. A run's first manifest bears a later number, which is void.
    pub fn committed_epoch(&self) -> u64 {
        if self.voided.last().is_some_and(|voided| voided.contains(&self.epoch)) {
            self.resumed_epoch
        } else {
            self.epoch
        }
    }

    /// Whether what was written for an epoch is committed.
    pub fn counts(&self, epoch: u64) -> bool {
        epoch <= self.epoch && !self.voided.iter().any(|voided| voided.contains(&epoch))
    }

    pub fn operator(&mut self, name: &str) -> &mut OperatorState {
        self.operators.entry(name.to_owned()).or_default()
    }

    /// An earlier release would drop the rows of a buffer, so it must refuse a manifest that has any.
    pub fn version(&self) -> u32 {
        if self.operators.values().any(|state| state.buffer.is_some()) { VERSION } else { WITHOUT_BUFFERS }
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        let mut stored = self.clone();
        stored.operators.values_mut().for_each(|state| state.positions = state.position_log.inline(&state.positions));
        serde_json::to_vec(&stored).map_err(Error::fatal)
    }
}

impl OperatorState {
    pub fn has_positions(&self) -> bool {
        !self.positions.is_empty() || !self.position_log.is_empty()
    }

    /// Sets a position, or with `None`, drops it.
    pub fn move_position(&mut self, key: String, value: Option<Value>) {
        self.position_log.note_change(&key);
        match value {
            Some(value) => self.positions.insert(key, value),
            None => self.positions.remove(&key),
        }
    }

    pub fn has_saved(&self) -> bool {
        self.saved.iter().any(|value| !value.is_null())
    }

    pub fn has_inferred(&self) -> bool {
        self.inferred.is_some() || self.tables.is_some()
    }

    pub fn keep_inferred(&mut self, schema: &Schema) -> Result<()> {
        let stream = StreamWriter::try_new(Vec::new(), schema)?.into_inner()?;
        (self.inferred, self.tables) = match database::tables(schema) {
            Some(_) => (None, Some(BASE64_STANDARD.encode(zstd::encode_all(&stream[..], 0)?))),
            None => (Some(BASE64_STANDARD.encode(stream)), None),
        };
        Ok(())
    }

    pub fn inferred_schema(&self) -> Result<Option<SchemaRef>> {
        let Some(text) = self.inferred.as_ref().or(self.tables.as_ref()) else { return Ok(None) };
        let stream = BASE64_STANDARD.decode(text).map_err(Error::fatal)?;
        let stream = if self.inferred.is_some() { stream } else { zstd::decode_all(&stream[..])? };
        Ok(Some(StreamReader::try_new(stream.as_slice(), None)?.schema()))
    }
}

pub fn name(generation: u64) -> String {
    format!("{FOLDER}/{generation:020}")
}

/// The newest manifest and its generation. An older one is never a fallback: sinks may have gone past it.
pub async fn latest(store: &dyn Store) -> Result<Option<(u64, Manifest)>> {
    let mut vanished = None;
    loop {
        let Some((generation, name)) = numbered(store, FOLDER).await?.pop() else { return Ok(None) };
        match read(store, generation).await? {
            Some(manifest) => return Ok(Some((generation, manifest))),
            None if vanished == Some(generation) => return Err(damaged(store, &name, "cannot be read")),
            // A running pipeline has replaced it since the listing.
            None => vanished = Some(generation),
        }
    }
}

/// If a manifest is in doubt, the one that holds unless its transaction committed.
pub async fn fallback(store: &dyn Store, manifest: &Manifest) -> Result<Option<Manifest>> {
    match &manifest.deciding_sink {
        Some(deciding_sink) => read(store, deciding_sink.fallback).await,
        None => Ok(None),
    }
}

/// The newest manifest that is known to hold, for a reader beside the run.
pub async fn certain(store: &dyn Store) -> Result<Option<Manifest>> {
    let Some((_, manifest)) = latest(store).await? else { return Ok(None) };
    Ok(fallback(store, &manifest).await?.or(Some(manifest)))
}

async fn read(store: &dyn Store, generation: u64) -> Result<Option<Manifest>> {
    let name = name(generation);
    let parse = |(_, content): (u32, bytes::Bytes)| serde_json::from_slice(&content);
    let manifest = seal::read_up_to(VERSION, store, &name).await?.map(parse).transpose();
    manifest.map_err(|error| damaged(store, &name, format_args!("is no manifest ({error})")))
}

/// A place among the dead letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Front {
    pub epoch: u64,
    /// How many of that epoch's are before it.
    pub(crate) taken: usize,
}

/// Says that the records of one source, or the results of one processor, are made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reread {
    /// The last epoch before the reset.
    pub after: u64,
    /// Operators that the records may not reach again, since a step before them has kept its state.
    pub except: BTreeSet<String>,
}

/// The letters that were removed from one epoch's object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Removed {
    /// The start and the end of each run of indexes, in order.
    pub(crate) ranges: Vec<(usize, usize)>,
    /// How many letters the object has.
    pub(crate) of: usize,
}

impl Removed {
    pub fn contains(&self, index: usize) -> bool {
        let next = self.ranges.partition_point(|(_, end)| *end <= index);
        self.ranges.get(next).is_some_and(|(start, _)| *start <= index)
    }

    pub fn is_all(&self) -> bool {
        self.ranges == [(0, self.of)]
    }

    pub(crate) fn add(&mut self, indexes: impl Iterator<Item = usize>) {
        self.ranges.extend(indexes.map(|index| (index, index + 1)));
        self.ranges.sort_unstable();
        self.ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
    }
}

/// The times up to which rows are missing from an operator's state. See [`Time::missed`](tailrace_core::Time::missed).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Missed {
    pub event_time: i64,
    pub processing_time: i64,
}

impl Default for Missed {
    fn default() -> Self {
        Self { event_time: i64::MIN, processing_time: i64::MIN }
    }
}
