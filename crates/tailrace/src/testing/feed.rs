//! A source that plays back records from memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tailrace_core::format::{Encoding, Format};
use tailrace_core::framing::Reader;
use tailrace_core::host::{Opaque, PlannedSource};
use tailrace_core::{
    Chunk, Context, Delivery, Error, Frames, Mode, Places, Read, Rejected, Result, Source, SourcePlan, async_trait,
};

use crate::builder::Writing;
use crate::{Configure, Record, Spec};

pub(super) const TYPE: &str = "feed";
/// The split's name in a dead letter's position.
const SPLIT: &str = "given";
const PLAYED: &str = "played";
const CHUNK_RECORDS: usize = 1024;
const APPEND_ONLY: &str =
    "it is append-only, so it cannot be given deletes. For an `upsert`, give rows with its `op` column";

/// Records for a source, from iterators, with waits between them. It ends after the last.
///
/// It is a source itself, and what [`Test::given`](super::Test::given) puts in the place of another.
#[derive(Clone, Default)]
#[must_use]
pub struct Feed(Vec<FeedStep>);

#[derive(Clone)]
enum FeedStep {
    Rows(Result<RecordBatch>),
    Items(Vec<Item>),
    Deletes(Feed),
}

#[derive(Clone)]
enum Item {
    /// A row, whatever the source's format.
    Json(Arc<[u8]>),
    /// A record in the source's format.
    Raw(Arc<[u8]>),
    Wait(Duration),
}

impl Feed {
    /// Rows of a serde type. They meet the source's columns by name, as JSON objects would.
    pub fn rows<T: Record>(rows: impl IntoIterator<Item = T>) -> Self {
        let writing = Writing::of_type().map_err(Error::fatal);
        Self(vec![FeedStep::Rows(writing.and_then(|writing| writing.write(Vec::from_iter(rows).iter())))])
    }

    /// Rows as JSON objects, whatever the source's format. One that does not fit the columns fails.
    pub fn json(rows: impl IntoIterator<Item = Value>) -> Self {
        Self::of(rows.into_iter().map(|row| Item::Json(row.to_string().into_bytes().into())))
    }

    /// One row, as the text of a JSON object.
    pub(super) fn json_text(row: &str) -> Self {
        Self::of([Item::Json(row.as_bytes().into())])
    }

    /// Records for the source's format to decode, each as one message. A feed's own format is JSON.
    pub fn raw(records: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self::of(records.into_iter().map(|record| Item::Raw(record.as_ref().into())))
    }

    /// Deletes these rows from an updating source, whose other rows are inserts or updates. If the source has a key,
    /// they need hold only that.
    pub fn deletes(rows: Self) -> Self {
        Self(vec![FeedStep::Deletes(rows)])
    }

    /// Goes on with `next`.
    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    /// Gives nothing for a while. In a [`Test`](super::Test) that takes no real time.
    pub fn wait(self, time: Duration) -> Self {
        self.then(Self::of([Item::Wait(time)]))
    }

    fn of(items: impl IntoIterator<Item = Item>) -> Self {
        Self(vec![FeedStep::Items(Vec::from_iter(items))])
    }

    /// `weights` is the source's column for them, if it is updating.
    async fn items(&self, json: &dyn Format, weights: Option<&str>) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for part in &self.0 {
            match part {
                FeedStep::Items(more) => items.extend_from_slice(more),
                FeedStep::Deletes(rows) => {
                    let weights = weights.ok_or_else(|| Error::fatal(APPEND_ONLY))?;
                    for item in Box::pin(rows.items(json, None)).await? {
                        items.push(item.deleting(weights)?);
                    }
                }
                FeedStep::Rows(rows) => {
                    let (rows, mut out) = (rows.clone().map_err(Error::fatal)?, Encoding::new(None, 0));
                    json.encoder(&rows.schema()).map_err(Error::fatal)?.encode(&rows, &mut out).await?;
                    let (encoded, failed) = out.finish();
                    failed.first().map_or(Ok(()), |(_, error)| Err(Error::fatal(error)))?;
                    items.extend(encoded.iter().map(|row| Item::Json(row.into())));
                }
            }
        }
        Ok(items)
    }

    /// The columns of a source that would have found them in its input.
    pub(super) async fn infer(&self, json: &dyn Format, reader: Option<&Reader>) -> Result<SchemaRef> {
        if let Some(FeedStep::Rows(rows)) = self.0.iter().find(|part| matches!(part, FeedStep::Rows(_))) {
            return rows.clone().map(|rows| rows.schema());
        }
        let inserts = self.0.iter().filter(|part| !matches!(part, FeedStep::Deletes(_)));
        let items = Self(inserts.cloned().collect()).items(json, None).await?;
        let rows: Frames = items.iter().filter_map(|item| item.record(false)).collect();
        let raw: Frames = items.iter().filter_map(|item| item.record(true)).collect();
        match reader {
            _ if !rows.is_empty() => json.infer(&[rows]),
            Some(reader) if !raw.is_empty() => reader.format().infer(&[raw]),
            _ => Err(Error::fatal("it is given no rows to tell its columns from: add a `schema`")),
        }
    }

    pub(super) fn plan(self, playing: Playing) -> SourcePlan {
        let reader = playing.reader.clone().unwrap_or_else(|| Reader::new(playing.json.clone()));
        let (feed, columns, mode) = (Arc::new(self), Arc::new(Schema::empty()), playing.mode.clone());
        let playback = Playback { feed, playing, columns, items: VecDeque::new(), played: 0, place: 1 };
        let plan = SourcePlan::new(move || playback.clone())
            .frames(reader)
            .guarantee(Delivery::ExactlyOnce, "it goes on from the last committed record")
            .ends(true);
        PlannedSource { mode, ..plan.into_inner() }.into()
    }
}

impl Configure for Feed {
    fn into_spec(self) -> Spec {
        Spec::planned_as(TYPE, move |cx| {
            let json = cx.format(None, Some("json"))?;
            Ok(self.clone().plan(Playing { json, reader: None, metadata: Vec::new(), mode: Mode::Append }))
        })
    }
}

impl Item {
    fn deleting(self, weights: &str) -> Result<Self> {
        let Self::Json(row) = self else { return Err(Error::fatal("a delete must be a row, not raw text or a wait")) };
        let mut cells: IndexMap<String, Box<RawValue>> = serde_json::from_slice(&row).map_err(Error::fatal)?;
        cells.insert(weights.to_owned(), to_raw_value(&-1).map_err(Error::fatal)?);
        Ok(Self::Json(serde_json::to_vec(&cells).map_err(Error::fatal)?.into()))
    }

    fn record(&self, raw: bool) -> Option<&[u8]> {
        match (self, raw) {
            (Self::Json(record), false) | (Self::Raw(record), true) => Some(record),
            _ => None,
        }
    }
}

/// What a feed takes over from the source that it stands for.
#[derive(Clone)]
pub(super) struct Playing {
    pub json: Arc<dyn Format>,
    pub reader: Option<Reader>,
    /// The columns that come from metadata. In an updating stream, the last holds the weights.
    pub metadata: Vec<Field>,
    pub mode: Mode,
}

#[derive(Clone)]
struct Playback {
    feed: Arc<Feed>,
    playing: Playing,
    /// The source's, and then those from metadata.
    columns: SchemaRef,
    items: VecDeque<Item>,
    played: usize,
    /// The next record's, from 1.
    place: u64,
}

impl Playback {
    fn pass(&mut self, count: usize) {
        self.place += self.items.drain(..count).filter(|item| !matches!(item, Item::Wait(_))).count() as u64;
        self.played += count;
    }

    async fn decode(&self, frames: &Frames) -> Result<Chunk> {
        let decoded = self.playing.json.decoder(&self.columns).map_err(Error::fatal)?.decode(frames).await?;
        let own = self.columns.fields().len() - self.playing.metadata.len();
        let places = Places::Listed(decoded.frames.iter().map(|index| self.place + u64::from(*index)).collect());
        let chunk = Chunk::rows(SPLIT, decoded.rows.project(&Vec::from_iter(0..own))?, places);
        let chunk = chunk.metadata(decoded.rows.columns()[own..].to_vec());
        Ok(decoded.failed.into_iter().fold(chunk, |chunk, (index, error)| {
            chunk.reject(Rejected::new(self.place + index as u64, frames.get(index).to_vec(), error))
        }))
    }
}

#[async_trait]
impl Source for Playback {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let metadata = self.playing.metadata.iter().cloned().map(Arc::new);
        self.columns = Arc::new(Schema::new(Vec::from_iter(cx.schema.fields().iter().cloned().chain(metadata))));
        let weights = self.playing.metadata.last().filter(|_| self.playing.mode.is_updating());
        self.items = self.feed.items(&*self.playing.json, weights.map(|field| field.name().as_str())).await?.into();
        let played = cx.positions.get(PLAYED).and_then(Value::as_u64).unwrap_or(0);
        self.pass(self.items.len().min(played as usize));
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        while let Some(&Item::Wait(time)) = self.items.front() {
            tokio::time::sleep(time).await;
            self.pass(1);
        }
        let Some(first) = self.items.front() else { return Ok(Read::End) };
        let is_raw = matches!(first, Item::Raw(_));
        let alike = self.items.iter().map_while(|item| item.record(is_raw));
        let frames: Frames = alike.take(limit.min(CHUNK_RECORDS)).collect();
        let count = frames.len();
        let chunk = if is_raw {
            let nulls = self.playing.metadata.iter().map(|field| new_null_array(field.data_type(), count));
            Chunk::frames(SPLIT, frames, Places::From(self.place)).metadata(nulls.collect())
        } else {
            self.decode(&frames).await?
        };
        self.pass(count);
        Ok(Read::Chunk(chunk.position(PLAYED, self.played)))
    }
}
