//! `mode: snapshot`: one query, which is taken up again at its bookmark if it is cut off.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tailrace_core::{Context, Read, Result, Source, SourcePlan};

use super::plan::{Plan, subject};
use super::position::{self, Position};
use super::scan::{Bookmark, Query, Scan};
use crate::selection::Selection;
use crate::server::Connection;

struct Snapshot {
    plan: Arc<Plan>,
    /// Sorting is worth its cost only to one that resumes.
    is_ordered: bool,
    cx: Context,
    position: Option<Position<Bookmark>>,
    open: Option<Open>,
    outgrown: Option<SchemaRef>,
}

struct Open {
    _connection: Connection,
    selection: Selection,
    subject: String,
    scan: Scan,
}

pub(super) fn plan(plan: Arc<Plan>, is_ordered: bool) -> SourcePlan {
    let probed = plan.clone();
    let make = move || Snapshot {
        plan: plan.clone(),
        is_ordered,
        cx: Context::detached(""),
        position: None,
        open: None,
        outgrown: None,
    };
    SourcePlan::new(make).ends(true).probe(move || {
        let plan = probed.clone();
        async move { plan.key(&plan.probe().await?.1).map(drop) }
    })
}

impl Snapshot {
    async fn connect(&mut self) -> Result<Open> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let (connection, selection) = self.plan.connect(&self.cx).await?;
        let order = if self.is_ordered { self.plan.key(&selection.table)? } else { Vec::new() };
        let subject = subject(&selection.table, &order);
        let from = position::resume(&self.cx, self.position.as_ref(), &subject)?.unwrap_or_default();
        let query = Query { selection: &selection, order: &order, through: None };
        let scan = Scan::start(&connection, query, &from, &self.cx).await?;
        Ok(Open { _connection: connection, selection, subject, scan })
    }
}

#[async_trait]
impl Source for Snapshot {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.cx, self.outgrown) = (cx.clone(), self.plan.outgrown(None, cx).await?);
        if self.outgrown.is_some() {
            return Ok(());
        }
        let open = self.connect().await?;
        if let (name, rows @ 1..) = (&cx.operator, open.scan.bookmark.rows) {
            tracing::info!("{name}: going on after the {rows} rows of earlier runs; `--reset {name}` reads them again");
        }
        self.open = Some(open);
        Ok(())
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        let plan = &self.plan;
        plan.check(cx, |table| plan.key(table)).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        if let Some(columns) = self.outgrown.take() {
            return Ok(Read::Columns(columns));
        }
        let mut open = self.connect().await?;
        if open.scan.has_ended {
            return Ok(Read::End);
        }
        let chunk = open.scan.read(&self.plan.gatherer, &open.selection, &self.cx, limit).await?;
        let chunk = position::save(chunk, &open.subject, &open.scan.bookmark)?;
        self.position = Some(Position { subject: open.subject.clone(), at: open.scan.bookmark.clone() });
        self.open = Some(open);
        Ok(Read::Chunk(chunk))
    }

    async fn close(&mut self) {
        self.open = None;
    }
}
