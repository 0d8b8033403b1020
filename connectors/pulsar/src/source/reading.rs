//! The source's instance: a session that is made anew whenever the partitions change or something goes wrong.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tailrace_core::{BoxFuture, Chunk, Commit, Context, Positions, Read, Result, Source, SplitState};
use tokio::time::{Instant, timeout};

use super::partition::Partition;
use super::position::{Position, VERSION};
use super::session::{Known, Session};
use super::{Plan, subscription};

/// How often it looks up from waiting, at the splits that are ahead and at new partitions.
const ROUND: Duration = Duration::from_millis(100);
/// If nothing comes for this long while a partition is behind, its messages may have expired, so it asks again.
const STALL: Duration = Duration::from_secs(30);

pub(super) struct Reading {
    plan: Arc<Plan>,
    cx: Context,
    /// It is kept here because a read may be dropped at any await.
    connecting: Option<BoxFuture<Result<Session>>>,
    session: Option<Session>,
    known: Known,
    /// The engine has yet to hear of this session's partitions.
    is_new: bool,
    /// The partition whose messages go first, so that each has its turn.
    next: usize,
    heard_at: Instant,
    committed: Positions,
}

impl Reading {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (connecting, session, known, is_new, next, committed) = Default::default();
        let (cx, heard_at) = (Context::detached(""), Instant::now());
        Self { plan, cx, connecting, session, known, is_new, next, heard_at, committed }
    }

    async fn connect(&mut self) -> Result<()> {
        let connecting = self.connecting.get_or_insert_with(|| {
            let (plan, cx, known) = (self.plan.clone(), self.cx.clone(), self.known.clone());
            Box::pin(async move { Session::open(&plan, &cx, &known).await })
        });
        let connected = connecting.await;
        self.connecting = None;
        (self.session, self.is_new, self.heard_at) = (Some(connected?), true, Instant::now());
        Ok(())
    }

    fn disconnect(&mut self) -> Option<Session> {
        let session = self.session.take()?;
        self.known.extend(session.partitions.iter().map(|it| (it.name.clone(), it.progress.clone())));
        Some(session)
    }

    /// The broker takes one consumer at a time, so the old ones leave first.
    fn renew(&mut self) {
        let (old, plan, cx, known) = (self.disconnect(), self.plan.clone(), self.cx.clone(), self.known.clone());
        self.connecting = Some(Box::pin(async move {
            futures::future::OptionFuture::from(old.map(Session::close)).await;
            Session::open(&plan, &cx, &known).await
        }));
    }

    /// What there is to give without waiting.
    fn poll(&mut self, limit: usize) -> Result<Option<Read>> {
        let Self { plan, cx, session: Some(session), .. } = self else { return Ok(None) };
        if std::mem::take(&mut self.is_new) {
            let chunk = Chunk::empty("").position(VERSION.0, VERSION.1);
            let chunk = if cx.keeps_state() { chunk.holds(subscription::held(plan, cx)) } else { chunk };
            return Ok(Some(Read::Chunk(session.partitions.iter().fold(chunk, |chunk, it| it.tell(chunk)))));
        }
        while let Ok(event) = session.client.events.try_recv() {
            session.take(event)?;
        }
        let (partitions, ahead) = (&mut session.partitions, cx.splits_ahead());
        for partition in partitions.iter_mut() {
            // One that is caught up goes on, or it would never learn of new messages and be taken for idle.
            match partition.state() {
                SplitState::Behind if ahead.contains(&partition.name) => self.heard_at = Instant::now(),
                SplitState::Ended => {}
                _ => partition.consumer.refill(),
            }
        }
        if partitions.iter().all(|partition| partition.state() == SplitState::Ended) {
            return Ok(Some(Read::End));
        }
        let mut turns = (0..partitions.len()).map(|step| (self.next + step) % partitions.len());
        let Some(index) = turns.find(|index| partitions[*index].has_messages()) else { return Ok(None) };
        (self.next, self.heard_at) = (index + 1, Instant::now());
        let chunk = partitions[index].gather(plan, cx, limit)?;
        acknowledge(&mut partitions[index], &self.committed)?;
        Ok(Some(Read::Chunk(chunk)))
    }

    async fn wait(&mut self) -> Result<()> {
        let Some(session) = &mut self.session else { return self.connect().await };
        let is_behind = session.partitions.iter().any(|partition| partition.state() == SplitState::Behind);
        if is_behind && self.heard_at.elapsed() > STALL {
            self.renew();
        } else if let Ok(Some(event)) = timeout(ROUND, session.client.events.recv()).await {
            session.take(event)?;
        }
        Ok(())
    }
}

fn acknowledge(partition: &mut Partition, committed: &Positions) -> Result<()> {
    partition.acknowledge(&Position::stored(committed, &partition.name)?.unwrap_or_default());
    Ok(())
}

#[async_trait]
impl Source for Reading {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.cx, self.committed) = (cx.clone(), cx.positions.clone());
        self.connect().await
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        let mut partitions = cx.positions.keys().filter(|key| *key != VERSION.0);
        partitions.try_for_each(|partition| Position::stored(&cx.positions, partition).map(drop))
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        loop {
            if self.session.as_ref().is_some_and(Session::has_grown) {
                self.renew();
            }
            if let Some(read) = self.poll(limit).inspect_err(|_| drop(self.disconnect()))? {
                return Ok(read);
            }
            self.wait().await.inspect_err(|_| drop(self.disconnect()))?;
        }
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        self.committed.clone_from(&commit.positions);
        let mut partitions = self.session.iter_mut().flat_map(|session| &mut session.partitions);
        partitions.try_for_each(|partition| acknowledge(partition, &commit.positions))
    }

    async fn close(&mut self) {
        self.connecting = None;
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }
}
