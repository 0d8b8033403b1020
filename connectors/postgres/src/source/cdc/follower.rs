//! Takes the log a batch at a time, and makes sure that it still has all that became of the tables.

use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{Chunk, Context, Result};
use tokio::time::{Instant, timeout_at};

use super::changes::{Reader, has_unknown_label};
use super::followed::is_updating;
use super::log::{Log, Message};
use super::lookups::Lookups;
use super::plan::Cdc;
use super::progress::Progress;
use super::shape::Gap;
use super::tables::Tables;
use super::{boundaries, chunks, generated, moment, tuple};

const BATCH_BYTES: usize = 1 << 20;
/// How long a change waits for others.
const LINGER: Duration = Duration::from_millis(5);
/// How long news of a position waits for a change, and how often the catalog is looked at while none comes.
const QUIET: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    cdc: Arc<Cdc>,
    cx: Context,
    log: Log,
    reader: Reader,
    lookups: Lookups,
    /// The transactions that were given since the catalog was last looked at. Any of them may have altered a table.
    pub unchecked: Vec<u32>,
}

#[derive(Default)]
struct Batch {
    messages: Vec<Message>,
    /// The transactions that it has changes of.
    xids: Vec<u32>,
    has_columns: bool,
    /// It ends before a transaction that the snapshot of the look-ups did not see.
    is_past_snapshot: bool,
}

impl Follower {
    pub fn new(cdc: &Arc<Cdc>, cx: &Context, log: Log) -> Self {
        let lookups = Lookups::new(cdc.clone());
        Self { cdc: cdc.clone(), cx: cx.clone(), log, reader: Reader::default(), lookups, unchecked: Vec::new() }
    }

    /// The chunks of the next changes, which may be none. The batch ends when the log has reached `end`.
    pub async fn read(
        &mut self,
        tables: &mut Tables,
        progress: &mut Progress,
        limit: usize,
        end: Option<u64>,
    ) -> Result<Vec<Chunk>> {
        let batch = self.receive(tables, progress, limit, end).await?;
        self.unchecked.extend(&batch.xids);
        let is_left = tables.leaves_at.is_some_and(|lsn| lsn <= progress.log.lsn);
        let has_ended = end
            .zip(batch.messages.last())
            .is_some_and(|(end, last)| matches!(last, Message::Reached(lsn) if *lsn >= end));
        if batch.has_columns || is_left || has_ended || tables.version.due <= Instant::now() {
            self.check(tables, progress, is_left).await?;
        }
        if tables.outgrown.is_some() {
            return Ok(Vec::new());
        }
        let (mut chunks, mut is_newer) = (Vec::new(), false);
        let changes = self.reader.read(&batch.messages, tables, progress)?;
        let has_unknown = |tables: &Tables, index: &usize| has_unknown_label(&changes[index], &tables.followed[*index]);
        let followed = tables.followed.clone();
        if changes.keys().any(|index| has_unknown(tables, index)) {
            // It is new, or else it has been renamed since.
            self.check(tables, progress, false).await?;
            if tables.outgrown.is_some() {
                return Ok(Vec::new());
            }
            for index in Vec::from_iter(changes.keys().filter(|index| has_unknown(tables, index))) {
                tables.make_up_for(
                    &followed[*index],
                    &Gap::Rows("a label of an enum was renamed".to_owned()),
                    progress,
                )?;
            }
        }
        for (index, mut changes) in changes {
            let (followed, connection) = (&followed[index], &tables.connection);
            if let Some(position) = progress.table(&followed.key).filter(|_| !followed.converges()) {
                boundaries::sift(&mut changes, &position.boundaries, connection, followed.table()).await?;
            }
            generated::fill(&mut changes, followed, connection).await?;
            if followed.converges() {
                is_newer |= self.lookups.fill(&mut changes, followed, &batch.xids).await?;
            }
            chunks.extend(chunks::of_changes(&self.cdc, &self.cx, followed, &changes, &mut progress.log.records));
        }
        self.settle_lookups(tables, progress, is_newer, batch.is_past_snapshot).await?;
        Ok(chunks)
    }

    /// Waits until all that the log has given can be seen, and surveys the catalog if that has changed.
    pub async fn check(&mut self, tables: &mut Tables, progress: &mut Progress, surveys: bool) -> Result<()> {
        if !tables.version.is_current(&tables.connection, &std::mem::take(&mut self.unchecked)).await? || surveys {
            self.reader.places.clear();
            tables.survey(progress, true).await?;
        }
        Ok(())
    }

    async fn settle_lookups(
        &mut self,
        tables: &Tables,
        progress: &mut Progress,
        is_newer: bool,
        is_past_snapshot: bool,
    ) -> Result<()> {
        let (until, taken) = (&mut progress.log.looked_up_until, self.lookups.moment.as_ref());
        if is_newer && until.is_none_or(|until| taken.is_none_or(|moment| until < moment.lsn)) {
            *until = Some(moment::mark(&tables.connection).await?);
        }
        if let Some(moment) = taken.filter(|moment| is_past_snapshot && until.is_some_and(|until| moment.lsn <= until))
            && !self.log.has_more_of(moment).await?
        {
            *until = None;
        }
        let is_open = until.is_some_and(|until| until > progress.log.lsn);
        if is_past_snapshot || !is_open || progress.is_copying() { self.lookups.end_snapshot().await } else { Ok(()) }
    }

    async fn receive(&mut self, tables: &Tables, progress: &Progress, limit: usize, end: Option<u64>) -> Result<Batch> {
        let (mut batch, mut rows, mut size_bytes, mut lacking) = (Batch::default(), 0, 0, 0);
        let log = &progress.log;
        // Results wait for a batch that ends between transactions, or at one of these places.
        let awaited = [log.copied_until, log.looked_up_until, end, tables.leaves_at].into_iter().flatten();
        let awaited = awaited.filter(|lsn| *lsn > log.lsn).min().unwrap_or(u64::MAX);
        let mut deadline = if self.unchecked.is_empty() { Instant::now() + QUIET } else { tables.version.due };
        let (mut xid, mut is_listed, looks_up) = (self.reader.transaction.xid, false, is_updating(&self.cx));
        while rows < limit && size_bytes < BATCH_BYTES && lacking < self.lookups.limit {
            let message = match self.log.is_ready() {
                true => self.log.next().await?,
                false if let Ok(message) = timeout_at(deadline, self.log.next()).await => message?,
                false => break,
            };
            let mut is_last = false;
            match &message {
                None => continue,
                Some(Message::Begin(next))
                    if self.lookups.moment.as_ref().is_some_and(|moment| !moment.sees(next.xid)) =>
                {
                    self.log.put_back(Message::Begin(*next));
                    batch.is_past_snapshot = true;
                    break;
                }
                Some(Message::Begin(next)) => (xid, is_listed) = (next.xid, false),
                Some(Message::Reached(lsn)) if *lsn <= log.lsn => continue,
                Some(Message::Reached(lsn)) => {
                    let is_half_full = rows * 2 > limit || size_bytes * 2 > BATCH_BYTES;
                    is_last = *lsn >= awaited || is_half_full || log.is_mid_transaction();
                    batch.messages.pop_if(|last| matches!(last, Message::Reached(_)));
                }
                Some(Message::Columns(..)) => batch.has_columns = true,
                Some(change @ (Message::Row(..) | Message::Truncate(_))) => {
                    if rows == 0 {
                        deadline = deadline.min(Instant::now() + LINGER);
                    }
                    if !std::mem::replace(&mut is_listed, true) {
                        batch.xids.push(xid);
                    }
                    rows += 1;
                    if let Message::Row(tag, _, body) = change {
                        size_bytes += body.len();
                        lacking += usize::from(looks_up && *tag == b'U' && tuple::has_unchanged(body));
                    }
                }
            }
            batch.messages.extend(message);
            if is_last || self.log.awaits_commit() {
                break;
            }
        }
        Ok(batch)
    }
}
