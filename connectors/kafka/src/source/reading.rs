//! The source's instance: a consumer that is made anew whenever the partitions change or something goes wrong.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use tailrace_core::{Chunk, Commit, Context, Error, Positions, Read, Rejected, Result, Source, SplitState};
use tokio::time::{Instant, timeout_at};

use super::metadata::Metadata;
use super::partitions::{Partition, Partitions, is_own};
use super::plan::{OnGap, Plan};
use super::selection::Extent;
use super::tombstones;
use crate::aside::{Aside, aside, discard};
use crate::cluster::own_name;
use crate::fetcher::{self, Fetcher};
use crate::watch::{Watch, serve};

/// How often it looks up from the messages, at the lag, the splits that are ahead and the client's errors.
const ROUND: Duration = Duration::from_millis(100);
const METADATA_BYTES: usize = 1 << 20;

pub(super) struct Reading {
    plan: Arc<Plan>,
    cx: Context,
    partitions: Partitions,
    /// It is kept here because a read may be dropped at any await.
    connecting: Option<Aside<(BaseConsumer<Watch>, Vec<Extent>)>>,
    session: Option<Session>,
    /// Why a broker refused the last consumer's position.
    refusal: Option<String>,
    committed: Positions,
}

struct Session {
    fetcher: Fetcher,
    /// Its first chunk goes out even with no news, which tells the engine that the brokers are back.
    is_new: bool,
    has_reported: bool,
    next_round: Instant,
    next_refresh: Instant,
    listing: Option<Aside<Vec<(String, i32)>>>,
}

/// What came of a look at the fetched messages.
enum Found {
    Chunk(Box<Chunk>),
    /// Something that the engine need not hear of.
    Little,
    Nothing,
}

impl Reading {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (partitions, committed) = Default::default();
        Self { plan, cx: Context::detached(""), partitions, connecting: None, session: None, refusal: None, committed }
    }

    fn check_use(&self, cx: &Context) -> Result<()> {
        if self.plan.has_key && !Metadata::new(&cx.metadata).marks_tombstones() {
            return Err(Error::fatal("a lookup table cannot apply tombstones, as `key` asks: make it a source"));
        }
        Ok(())
    }

    async fn connect(&mut self) -> Result<()> {
        let (plan, cx) = (self.plan.clone(), &self.cx);
        let connecting = self.connecting.get_or_insert_with(|| {
            let positions = (!self.partitions.has_begun()).then(|| cx.positions.clone());
            let config = fetcher::config(&plan.cluster, &plan.group.clone().unwrap_or_else(|| own_name(cx)));
            aside(move || {
                let consumer = plan.cluster.client(&config)?;
                let extents = match positions {
                    Some(positions) => plan.first_survey(&consumer, &positions)?,
                    None => plan.selection.survey(&consumer)?,
                };
                Ok((consumer, extents))
            })
        });
        let connected = connecting.await;
        self.connecting = None;
        let ((consumer, extents), plan) = (connected?, &self.plan);
        match (extents.is_empty(), plan.ends()) {
            (true, true) => return Err(Error::fatal("no topic matches `topic`")),
            (true, false) => tracing::warn!("{}: no topic matches `topic` yet", cx.operator),
            (false, _) => {}
        }
        for Extent { topic, number, high, until, .. } in extents.iter().filter(|it| it.until > Some(it.high)) {
            let (until, operator) = (until.unwrap_or_default(), &cx.operator);
            tracing::warn!("{operator}: `{topic}/{number}` ends at offset {high}; waiting for it to reach {until}");
        }
        let has_gap = self.partitions.adopt(&extents, plan, cx)?;
        match (self.refusal.take().filter(|_| !has_gap), plan.on_gap) {
            (Some(refusal), OnGap::Stop) => {
                return Err(Error::fatal(format_args!("{refusal}. To go on all the same, run the pipeline again")));
            }
            (Some(refusal), OnGap::Skip) => tracing::warn!("{}: {refusal}; going on", cx.operator),
            (None, _) => {}
        }
        if plan.ends() && cx.metrics.work_total.get() == 0 {
            cx.metrics.work_total.set(self.partitions.lag());
        }
        let unread = self.partitions.iter().filter(|partition| partition.state() != SplitState::Ended);
        let starts = unread.map(|partition| (&*partition.topic, partition.number, Offset::Offset(partition.next)));
        let (fetcher, now) = (Fetcher::new(consumer, starts)?, Instant::now());
        let next_refresh = now + plan.refresh;
        self.session =
            Some(Session { fetcher, is_new: true, has_reported: false, next_round: now, next_refresh, listing: None });
        Ok(())
    }

    fn disconnect(&mut self) {
        self.session.take().map(discard);
    }

    fn gather(&mut self, limit: usize) -> Result<Found> {
        let Self { plan, cx, partitions, session: Some(Session { fetcher, .. }), .. } = self else {
            return Ok(Found::Little);
        };
        let Some(first) = fetcher.peek() else { return Ok(Found::Nothing) };
        let (event, offset) = (first.event(), first.offset());
        if let Some(code) = event.filter(|code| *code != Code::PartitionEOF) {
            // librdkafka may have passed over what it could not read, so only a new consumer is certain to miss nothing.
            let what = format!("read partition {} of `{}`", first.partition(), first.topic());
            let reason = first.description();
            let error = fetcher.consumer().context().failure(what, code, reason);
            self.disconnect();
            if code != Code::AutoOffsetReset {
                return Err(error);
            }
            self.refusal = Some(error.to_string());
            return Ok(Found::Little);
        }
        let stray = || Error::fatal("the broker sent a partition that was not asked for");
        let partition = partitions.get(first.topic(), first.partition()).ok_or_else(stray)?;
        let chunk = if event.is_some() {
            // This takes it past transaction markers and aborted messages.
            partition.reach(offset);
            fetcher.advance();
            Chunk::empty(partition.name.clone())
        } else {
            messages(fetcher, partition, plan, cx, limit)?
        };
        partition.hear_high(fetcher.high(&partition.topic, partition.number));
        Ok(if partition.has_news() { Found::Chunk(partition.tell(chunk).into()) } else { Found::Little })
    }

    fn measure(&mut self) {
        let (metrics, lag) = (&self.cx.metrics, self.partitions.lag());
        self.partitions.measure(lag, &self.cx);
        metrics.work_done.set(metrics.work_total.get().saturating_sub(lag));
    }
}

/// Takes the messages of one partition that are next in line.
fn messages(
    fetcher: &mut Fetcher,
    partition: &mut Partition,
    plan: &Plan,
    cx: &Context,
    limit: usize,
) -> Result<Chunk> {
    let (mut values, mut metadata) = (plan.reader.messages(limit), Metadata::new(&cx.metadata));
    let (origin, mut skipped, mut rejected) = (fetcher.peek().map(|first| first.origin()), 0, None);
    let reads_tombstones = metadata.marks_tombstones() || plan.reader.format().reads_changes();
    for _ in 0..limit.max(1) {
        let Some(message) = fetcher.peek().filter(|next| Some(next.origin()) == origin && next.event().is_none())
        else {
            break;
        };
        let offset = message.offset();
        if (partition.next..partition.bound()).contains(&offset) {
            let is_tombstone = reads_tombstones && message.value().is_none();
            let tombstone = is_tombstone.then(|| tombstones::frame(message.key().unwrap_or_default()));
            let check = || match is_tombstone && plan.has_key && message.key().is_none() {
                true => Err(Error::invalid("the tombstone has no key")),
                false => metadata.check(message),
            };
            match message.value().or(tombstone.as_deref()).map(|value| (value, check())) {
                None => skipped += 1,
                Some((value, Err(flaw))) => rejected = Some(Rejected::new(offset as u64, value.to_vec(), flaw)),
                Some((value, Ok(()))) => {
                    if values.push(offset as u64, value) {
                        metadata.push(message)?;
                    }
                }
            }
        }
        partition.reach(offset + 1);
        fetcher.advance();
        if values.is_full() || rejected.is_some() || metadata.size_bytes >= METADATA_BYTES {
            break;
        }
    }
    let chunk = values.into_chunk(partition.name.clone()).skipped(skipped);
    Ok(rejected.into_iter().fold(chunk.metadata(metadata.finish(&partition.topic, partition.number)), Chunk::reject))
}

impl Session {
    /// Says whether the consumer is still the right one.
    fn look_up(&mut self, partitions: &mut Partitions, plan: &Arc<Plan>, cx: &Context) -> Result<bool> {
        let (consumer, now) = (self.fetcher.consumer().clone(), Instant::now());
        self.next_round = now + ROUND;
        serve(&consumer);
        consumer.context().check_trust()?;
        if consumer.context().was_down() {
            return Ok(false);
        }
        let (ahead, mut pause, mut resume) = (cx.splits_ahead(), TopicPartitionList::new(), TopicPartitionList::new());
        for partition in partitions.iter_mut() {
            partition.hear_high(self.fetcher.high(&partition.topic, partition.number));
            let rests = match partition.state() {
                SplitState::Behind => ahead.contains(&partition.name),
                // Paused, it would never learn of new messages, and would be taken for idle.
                SplitState::CaughtUp => false,
                _ => true,
            };
            if std::mem::replace(&mut partition.is_paused, rests) != rests {
                let (list, next) = (if rests { &mut pause } else { &mut resume }, Offset::Offset(partition.next));
                list.add_partition_offset(&partition.topic, partition.number, next).map_err(Error::fatal)?;
            }
        }
        if pause.count() > 0 {
            consumer.pause(&pause).map_err(Error::fatal)?;
        }
        if resume.count() > 0 {
            // Pausing dropped what had been fetched, so the place to go on from is not left to librdkafka.
            let sought = consumer.seek_partitions(resume.clone(), Duration::ZERO);
            if sought.and_then(|_| consumer.resume(&resume)).is_err() {
                return Ok(false);
            }
        }

        if let Some(listed) = self.listing.as_mut().and_then(Aside::now) {
            (self.listing, self.next_refresh) = (None, now + plan.refresh);
            let is_same = |mut listed: Vec<(String, i32)>| {
                listed.retain(|(topic, number)| is_own(topic, *number, cx));
                listed.len() == partitions.iter().count()
                    && listed.iter().all(|(topic, number)| partitions.get(topic, *number).is_some())
            };
            return Ok(listed.is_ok_and(is_same));
        }
        if self.listing.is_none() && !plan.ends() && now >= self.next_refresh {
            let plan = plan.clone();
            self.listing = Some(aside(move || plan.selection.list(&consumer)));
        }
        Ok(true)
    }
}

#[async_trait]
impl Source for Reading {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.check_use(cx)?;
        self.cx = cx.clone();
        self.connect().await
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        self.check_use(cx)?;
        let (plan, positions) = (self.plan.clone(), cx.positions.clone());
        let extents = aside(move || plan.probe(Some(&positions))).await?;
        self.partitions.adopt(&extents, &self.plan, cx).map(drop)
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        loop {
            let Some(session) = &mut self.session else {
                self.connect().await?;
                continue;
            };
            if Instant::now() >= session.next_round {
                if !session.look_up(&mut self.partitions, &self.plan, &self.cx)? {
                    self.disconnect();
                    continue;
                }
                let news = self.partitions.news(std::mem::take(&mut session.is_new));
                self.measure();
                if let Some(chunk) = news {
                    return Ok(Read::Chunk(chunk));
                }
            }
            if self.plan.ends() && self.partitions.iter().all(|partition| partition.state() == SplitState::Ended) {
                self.measure();
                return Ok(Read::End);
            }
            match (self.gather(limit)?, &mut self.session) {
                (Found::Chunk(chunk), _) => return Ok(Read::Chunk(*chunk)),
                (Found::Nothing, Some(session)) => {
                    drop(timeout_at(session.next_round, session.fetcher.arrival()).await)
                }
                _ => tokio::task::yield_now().await,
            }
        }
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        let has_moved = self.committed != commit.positions;
        self.committed.clone_from(&commit.positions);
        if let Some(session) = self.session.as_mut().filter(|session| has_moved || !session.has_reported) {
            let offsets = self.partitions.offsets(&self.committed);
            // The group's offsets are only for others to look at, so nothing waits for them.
            session.has_reported =
                offsets.count() > 0 && session.fetcher.consumer().commit(&offsets, CommitMode::Async).is_ok();
        }
        Ok(())
    }

    async fn close(&mut self) {
        if self.cx.workers > 1 {
            self.partitions.measure(0, &self.cx);
        }
        let Some(session) = self.session.take() else { return };
        let offsets = self.partitions.offsets(&self.committed);
        let leave = move || {
            let session = session;
            match offsets.count() {
                0 => Ok(()),
                _ => session.fetcher.consumer().commit(&offsets, CommitMode::Sync).map_err(Error::fatal),
            }
        };
        aside(leave).linger().await;
    }
}
