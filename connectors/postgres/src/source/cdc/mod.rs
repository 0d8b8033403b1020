//! `mode: cdc`: a copy of each table, and then the changes that follow in the server's log.
//!
//! The positions in state say where a run goes on. The slot only makes the server keep its log from there, so it is
//! told of a position once that is committed.
//!
//! Whatever is read from the tables is ahead of the log: a copy, a value that the log leaves out, the catalog. So after
//! such a read the source says that it is unfinished, until the log has passed that moment. No commit then shows a state
//! that never was, and no read needs a snapshot that matches a place in the log.

mod boundaries;
mod capture;
mod changes;
mod choice;
mod chunks;
mod copier;
mod family;
mod feed;
mod feedback;
mod followed;
mod follower;
mod generated;
mod held;
mod log;
mod login;
mod lookups;
mod moment;
mod plan;
mod progress;
mod publication;
mod session;
mod shape;
mod slot;
mod survey;
mod tables;
mod tuple;
mod values;
mod wanted;

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tailrace_core::{BoxFuture, Commit, Context, Error, PlanError, Read, Result, Source, SourcePlan};
use tokio::sync::watch;

use crate::fault::Explain;
use crate::name;
use capture::Capture;
use choice::Choice;
use feedback::Feedback;
pub(super) use plan::Cdc;
use progress::LogPosition;
use session::Session;
use tables::Tables;
pub(super) use wanted::Wanted;

const REMOVING: Duration = Duration::from_secs(3);

struct Changes {
    cdc: Arc<Cdc>,
    feedback: Feedback,
    is_announced: watch::Sender<bool>,
    /// A publication that is of no use after this run.
    temporary: Option<String>,
    idle: Option<Capture>,
    /// Each commit drops a `read`, so the work in hand lives here, and the next `read` takes it up.
    reading: Option<BoxFuture<(Capture, Result<Read>)>>,
}

pub(super) fn plan(cdc: Cdc) -> Result<SourcePlan, PlanError> {
    if cdc.server.config.get_hosts().len() > 1 {
        return Err(PlanError::new("`cdc` takes one host, since a slot is one server's").at("url"));
    }
    cdc.slot.as_deref().map(slot::check_name).transpose().map_err(|error| error.at("slot"))?;
    cdc.publication.as_deref().map(name::check).transpose().map_err(|error| error.at("publication"))?;
    let claim = cdc.slot.as_ref().map(|slot| format!("the slot {slot} at {}", cdc.server.address()));
    let cdc = Arc::new(cdc);
    let [made, probed, discovered, planned, retired] = [(); 5].map(|()| cdc.clone());
    let make = move || {
        let (feedback, is_announced) = (Feedback::default(), watch::Sender::new(false));
        Changes { cdc: made.clone(), feedback, is_announced, temporary: None, idle: None, reading: None }
    };
    let source = SourcePlan::new(make)
        .commits()
        .ends(cdc.ends)
        .probe(move || probe(probed.clone()))
        .discover(move || discover(discovered.clone()))
        .has_tables(!cdc.wanted.is_one_table())
        .changes(move |columns, metadata| planned.plan_mode(columns, metadata))
        .begins_with_snapshot(cdc.takes_snapshot)
        .clears(cdc.takes_snapshot)
        .retires(move |held| {
            let cdc = retired.clone();
            async move { held::release(&cdc, &held).await }
        });
    Ok(claim.into_iter().fold(source, SourcePlan::claims))
}

async fn choose(cdc: &Arc<Cdc>) -> Result<(Tables, Choice)> {
    let mut tables = Tables::connect(cdc, &Context::detached("")).await?;
    let (choice, _) = tables.choose(cdc.publication.as_deref(), true).await?;
    choice.require_some().map(|()| (tables, choice))
}

async fn discover(cdc: Arc<Cdc>) -> Result<SchemaRef> {
    choose(&cdc).await?.1.columns(None, Vec::new(), true)
}

async fn probe(cdc: Arc<Cdc>) -> Result<()> {
    let (tables, choice) = choose(&cdc).await?;
    choice.skipped.iter().for_each(|(name, why)| tracing::warn!("`{name}` would not be followed: {why}"));
    if let Wanted::Table(name) = &cdc.wanted {
        let query = format!("select from {} limit 0", name.sql());
        tables.connection.batch_execute(&query).await.trying(&format!("read the table `{name}`"))?;
    }
    Session::open(&cdc.server, &tables.connection).await.map(drop)
}

#[async_trait]
impl Source for Changes {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let capture = Capture::new(self.cdc.clone(), cx, self.feedback.clone(), self.is_announced.subscribe())?;
        if !cx.keeps_state() && self.cdc.publication.is_none() {
            self.temporary = Some(capture.publication().to_owned());
        }
        self.idle.insert(capture).open().await
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        let mut capture = Capture::new(self.cdc.clone(), cx, Feedback::default(), self.is_announced.subscribe())?;
        capture.check().await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        if let Some(mut capture) = self.idle.take() {
            self.reading = Some(Box::pin(async move {
                let read = capture.read(limit).await;
                (capture, read)
            }));
        }
        let (capture, read) = self.reading.as_mut().ok_or_else(|| Error::fatal("it is not open"))?.await;
        (self.idle, self.reading) = (Some(capture), None);
        read
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        if let Some(lsn) = LogPosition::committed(&commit.positions) {
            self.feedback.committed(lsn);
            self.is_announced.send_replace(true);
        }
        Ok(())
    }

    async fn close(&mut self) {
        self.feedback.finish().await;
        (self.idle, self.reading) = (None, None);
        if let Some(name) = self.temporary.take() {
            // It does no harm if it stays.
            let removing = async { publication::remove(&*self.cdc.server.connect().await?, &name).await };
            drop(tokio::time::timeout(REMOVING, removing).await);
        }
    }
}
