//! `mode: poll`: the rows beyond a bookmark, in the order of the cursor and then the key.
//!
//! A poll notes the highest row, waits for the transactions that could still commit a lower one, and then reads up to
//! that row.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tailrace_core::options::Period;
use tailrace_core::{Context, Error, PlanError, Read, Result, Source, SourcePlan};
use tokio::time::{Instant, sleep};

use super::plan::{Plan, subject};
use super::position::{self, Position};
use super::scan::{self, Bookmark, Query, Scan};
use super::stragglers::Stragglers;
use crate::catalog::Table;
use crate::fault::Explain;
use crate::name::list;
use crate::selection::Selection;
use crate::server::Connection;

const POLLING: &str = "poll the table";

struct Polling {
    plan: Arc<Plan>,
    cursor: String,
    interval: Duration,
    grace: Duration,
    ends: bool,
}

struct Poll {
    polling: Arc<Polling>,
    cx: Context,
    position: Option<Position<Bookmark>>,
    open: Option<Open>,
}

struct Open {
    connection: Connection,
    selection: Selection,
    order: Vec<usize>,
    subject: String,
    bookmark: Bookmark,
    stragglers: Stragglers,
    polled: Option<Instant>,
    scan: Option<Scan>,
}

pub(super) fn plan(
    plan: Arc<Plan>,
    cursor: String,
    interval: Option<Period>,
    grace: Option<Period>,
    ends: bool,
) -> Result<SourcePlan, PlanError> {
    let (interval, grace) = (interval.unwrap_or(Period::seconds(1)).0, grace.unwrap_or(Period::seconds(30)).0);
    if interval.is_zero() {
        return Err(PlanError::new("it must be more than 0").at("interval"));
    }
    let polling = Arc::new(Polling { plan, cursor, interval, grace, ends });
    let probed = polling.clone();
    let make = move || Poll { polling: polling.clone(), cx: Context::detached(""), position: None, open: None };
    Ok(SourcePlan::new(make).ends(ends).probe(move || {
        let polling = probed.clone();
        async move { polling.order(&polling.plan.probe().await?.1).map(drop) }
    }))
}

impl Polling {
    fn order(&self, table: &Table) -> Result<Vec<usize>> {
        let (cursor, key) = (table.column(&self.cursor)?, self.plan.key(table)?);
        if key.is_empty() {
            return Err(Error::fatal(format_args!(
                "`{}` has no primary key to tell rows with equal cursors apart: name such columns in `key`",
                table.name
            )));
        }
        Ok([cursor].into_iter().chain(key.into_iter().filter(|column| *column != cursor)).collect())
    }
}

impl Poll {
    async fn connect(&mut self) -> Result<Open> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let (connection, selection) = self.polling.plan.connect(&self.cx).await?;
        let order = self.polling.order(&selection.table)?;
        let (subject, stragglers) = (subject(&selection.table, &order), Stragglers::new(self.polling.grace));
        let bookmark = position::resume(&self.cx, self.position.as_ref(), &subject)?.unwrap_or_default();
        Ok(Open { connection, selection, order, subject, bookmark, stragglers, polled: None, scan: None })
    }
}

impl Open {
    async fn warn_of_unread_rows(&self, operator: &str) -> Result<()> {
        let (table, cursor) = (&self.selection.table, &self.selection.table.columns[self.order[0]]);
        let query = format!("select exists (select from {} where {} is null)", table.sql, cursor.sql());
        if cursor.is_nullable && self.connection.query_one(&query, &[]).await.trying(POLLING)?.get(0) {
            tracing::warn!("{operator}: rows whose `{}` is null are not read until it has a value", cursor.name);
        }
        Ok(())
    }

    /// The key of the highest new row, once no lower one can still be committed.
    async fn settled(&mut self, cx: &Context) -> Result<Option<Vec<String>>> {
        let (selection, order) = (&self.selection, &self.order[..]);
        let query = Query { selection, order, through: None };
        let highest = format!(
            "select {} {} and {} is not null order by {} limit 1",
            selection.names(order),
            query.rows_after(&self.bookmark.after),
            selection.names(&order[..1]),
            list(order.iter().map(|column| selection.names([column]) + " desc")),
        );
        let Some(highest) = self.connection.texts(&highest).await.trying(POLLING)?.pop() else { return Ok(None) };
        let highest = (0..order.len()).map(|index| highest.get(index).map(String::from).ok_or_else(scan::no_key));
        let highest = highest.collect::<Result<Vec<_>>>()?;
        self.stragglers.wait(&self.connection, &selection.table, &cx.operator).await?;
        Ok(Some(highest))
    }

    /// Starts to read the new rows, if there are any, or gives the columns that the source needs first.
    async fn poll(&mut self, plan: &Plan, cx: &Context) -> Result<Option<SchemaRef>> {
        // The columns are checked after the rows are found, since a row may come with an `alter table`. They are
        // checked after a failure too, which such a change explains.
        let settled = self.settled(cx).await;
        if let Some(columns) = plan.outgrown(Some(&self.connection), cx).await? {
            return Ok(Some(columns));
        }
        let Some(highest) = settled? else { return Ok(None) };
        let query = Query { selection: &self.selection, order: &self.order, through: Some(&highest) };
        match Scan::start(&self.connection, query, &self.bookmark, cx).await {
            Ok(scan) => self.scan = Some(scan),
            Err(error) => return plan.outgrown(Some(&self.connection), cx).await?.ok_or(error).map(Some),
        }
        Ok(None)
    }
}

#[async_trait]
impl Source for Poll {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        if self.polling.plan.outgrown(None, cx).await?.is_some() {
            return Ok(());
        }
        let open = self.connect().await?;
        open.warn_of_unread_rows(&cx.operator).await?;
        self.open = Some(open);
        Ok(())
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        let polling = &self.polling;
        polling.plan.check(cx, |table| polling.order(table)).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        if self.open.is_none()
            && let Some(columns) = self.polling.plan.outgrown(None, &self.cx).await?
        {
            return Ok(Read::Columns(columns));
        }
        let mut open = self.connect().await?;
        let mut scan = loop {
            match (open.scan.take(), open.polled) {
                (Some(scan), _) if !scan.has_ended => break scan,
                (_, Some(_)) if self.polling.ends => return Ok(Read::End),
                (_, Some(polled)) => sleep(self.polling.interval.saturating_sub(polled.elapsed())).await,
                (_, None) => {}
            }
            open.polled = Some(Instant::now());
            if let Some(columns) = open.poll(&self.polling.plan, &self.cx).await? {
                return Ok(Read::Columns(columns));
            }
        };
        let chunk = scan.read(&self.polling.plan.gatherer, &open.selection, &self.cx, limit).await?;
        let chunk = position::save(chunk, &open.subject, &scan.bookmark)?;
        self.position = Some(Position { subject: open.subject.clone(), at: scan.bookmark.clone() });
        self.open = Some(Open { bookmark: scan.bookmark.clone(), scan: Some(scan), ..open });
        Ok(Read::Chunk(chunk))
    }

    async fn close(&mut self) {
        self.open = None;
    }
}
