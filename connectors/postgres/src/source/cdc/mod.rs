//! `mode: cdc`: a snapshot, and then the changes that follow it in the server's log.
//!
//! The position in state says where a run goes on. The slot only makes the server keep its log from there, so it is
//! told of a position once that is committed.

mod boundaries;
mod capture;
mod feedback;
mod fitness;
mod follower;
mod log;
mod login;
mod mode;
mod plan;
mod publication;
mod session;
mod slot;
mod tuple;

use std::sync::Arc;

use async_trait::async_trait;
use tailrace_core::{BoxFuture, Chunk, Commit, Context, Error, PlanError, Read, Result, Source, SourcePlan};

use super::plan::Plan;
use super::position;
use crate::name;
use capture::Capture;
use feedback::Feedback;
use fitness::Family;
use follower::CdcPosition;
pub(super) use mode::columns;
use plan::Cdc;
use publication::Publication;
use session::Session;

struct Changes {
    cdc: Arc<Cdc>,
    feedback: Feedback,
    /// A publication that is of no use after this run.
    temporary: Option<String>,
    idle: Option<Capture>,
    /// Each commit drops a `read`, so the work in hand lives here, and the next `read` takes it up.
    reading: Option<BoxFuture<(Capture, Result<Chunk>)>>,
}

pub(super) fn plan(
    plan: Arc<Plan>,
    takes_snapshot: bool,
    slot: Option<String>,
    publication: Option<String>,
) -> Result<SourcePlan, PlanError> {
    if plan.server.config.get_hosts().len() > 1 {
        return Err(PlanError::new("`cdc` takes one host, since a slot is one server's").at("url"));
    }
    slot.as_deref().map(slot::check_name).transpose().map_err(|error| error.at("slot"))?;
    publication.as_deref().map(name::check).transpose().map_err(|error| error.at("publication"))?;
    let claim = slot.as_ref().map(|slot| format!("the slot {slot} at {}", plan.server.address()));
    let cdc = Arc::new(Cdc { plan, takes_snapshot, slot, publication });
    let (probed, planned) = (cdc.clone(), cdc.clone());
    let make =
        move || Changes { cdc: cdc.clone(), feedback: Feedback::default(), temporary: None, idle: None, reading: None };
    let source = SourcePlan::new(make).commits().probe(move || probe(probed.clone()));
    let source = source.changes(move |columns, metadata| planned.plan_mode(columns, metadata));
    let source = source.begins_with_snapshot(takes_snapshot);
    Ok(claim.into_iter().fold(source, SourcePlan::claims))
}

async fn probe(cdc: Arc<Cdc>) -> Result<()> {
    let (connection, table) = cdc.plan.probe().await?;
    let family = Family::find(&connection, &table).await?;
    family.check(&connection).await?;
    cdc.plan.key.iter().try_for_each(|key| mode::check_key(key, &family))?;
    if cdc.takes_snapshot {
        fitness::check_sees_all_rows(&connection, &table).await?;
    }
    if let Some(name) = &cdc.publication
        && let Some(found) = Publication::find(&connection, name, &family, &[]).await?
    {
        found.check_complete(name)?;
        found.check_harmless(name, &family)?;
    }
    Session::open(&cdc.plan.server, &connection).await.map(drop)
}

#[async_trait]
impl Source for Changes {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let capture = self.idle.get_or_insert_with(|| Capture::new(self.cdc.clone(), cx, self.feedback.clone()));
        if !cx.keeps_state() && self.cdc.publication.is_none() {
            self.temporary = Some(capture.first_names().1);
        }
        if let Some(progress) = position::peek::<CdcPosition>(&cx.positions) {
            self.feedback.committed(progress.lsn);
        }
        capture.open().await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        if let Some(mut capture) = self.idle.take() {
            self.reading = Some(Box::pin(async move {
                let chunk = capture.read(limit).await;
                (capture, chunk)
            }));
        }
        let (capture, chunk) = self.reading.as_mut().ok_or_else(|| Error::fatal("it is not open"))?.await;
        (self.idle, self.reading) = (Some(capture), None);
        chunk.map(Read::Chunk)
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        if let Some(progress) = position::peek::<CdcPosition>(&commit.positions) {
            self.feedback.committed(progress.lsn);
        }
        Ok(())
    }

    async fn close(&mut self) {
        self.feedback.finish().await;
        (self.idle, self.reading) = (None, None);
        if let Some(name) = self.temporary.take() {
            publication::remove(&self.cdc.plan.server, &name).await;
        }
    }
}
