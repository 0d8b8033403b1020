//! The source's options, settled.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::framing::{MessageOptions, Reader};
use tailrace_core::options::{List, Size};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Context, Delivery, PlanError, Planning, Result, SourcePlan};

use super::position;
use super::scan::Bookmark;
use crate::catalog::Table;
use crate::decoder;
use crate::fault::Explain;
use crate::name::{TableName, list};
use crate::selection::{self, Selection};
use crate::server::{Connection, Server};

/// What `snapshot` and `poll` have.
pub(super) struct Plan {
    pub server: Server,
    pub table: TableName,
    pub key: Option<List<String>>,
    pub gatherer: Reader,
}

impl Plan {
    pub fn new(
        server: Server,
        table: TableName,
        key: Option<List<String>>,
        max_record_size: Size,
        cx: &mut Planning<'_>,
    ) -> Result<Arc<Self>, PlanError> {
        Ok(Arc::new(Self { server, table, key, gatherer: gatherer(max_record_size, cx)? }))
    }

    pub fn complete(self: &Arc<Self>, source: SourcePlan, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let plan = self.clone();
        let discover = move || {
            let plan = plan.clone();
            async move { selection::discover(&plan.server, &plan.table).await }
        };
        gives_rows(source.discover(discover), cx)
    }

    pub async fn connect(&self, cx: &Context) -> Result<(Connection, Selection)> {
        let connection = self.server.connect().await?;
        let selection = Selection::new(&connection, &self.table, &cx.schema).await?;
        Ok((connection, selection))
    }

    /// The columns that the source needs in place of its own, if it follows the table's and they have changed.
    pub async fn outgrown(&self, client: Option<&Connection>, cx: &Context) -> Result<Option<SchemaRef>> {
        let table = match client {
            _ if !cx.follows_columns => return Ok(None),
            Some(client) => Table::require(client, &self.table).await?,
            None => Table::require(&*self.server.connect().await?, &self.table).await?,
        };
        selection::evolved(cx, &selection::columns_of(&table)?)
    }

    /// Finds the table, and sees that some of it may be read.
    pub async fn probe(&self) -> Result<(Connection, Table)> {
        let connection = self.server.connect().await?;
        let table = Table::require(&connection, &self.table).await?;
        let query = format!("select from {} limit 0", table.sql);
        connection.batch_execute(&query).await.trying(&format!("read the table `{}`", self.table))?;
        Ok((connection, table))
    }

    /// Fails if the source could not go on from its position, when it reads the rows in this `order`.
    pub async fn check(&self, cx: &Context, order: impl FnOnce(&Table) -> Result<Vec<usize>>) -> Result<()> {
        let table = Table::require(&*self.server.connect().await?, &self.table).await?;
        position::resume::<Bookmark>(cx, None, &subject(&table, &order(&table)?))?;
        // Columns that were found, and not declared, follow the table's.
        if cx.schema.metadata().contains_key(INFERRED) { Ok(()) } else { Selection::of(table, &cx.schema).map(drop) }
    }

    pub fn key(&self, table: &Table) -> Result<Vec<usize>> {
        match &self.key {
            Some(names) => names.iter().map(|name| table.column(name)).collect(),
            None => Ok(table.key.clone()),
        }
    }
}

/// What only gathers records and keeps their size limit.
pub(super) fn gatherer(max_record_size: Size, cx: &mut Planning<'_>) -> Result<Reader, PlanError> {
    let mut messages = MessageOptions::default();
    messages.max_record_size = max_record_size;
    messages.plan(cx, Some("json"))
}

/// What every mode says of its records.
pub(super) fn gives_rows(source: SourcePlan, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
    Ok(source
        .frames(Reader::new(decoder::format(cx)?))
        .guarantee(Delivery::ExactlyOnce, "its position is kept in state"))
}

/// What a position in the table is good for, when its rows are read in this order.
pub(super) fn subject(table: &Table, order: &[usize]) -> String {
    match list(order.iter().map(|column| &table.columns[*column].name)) {
        order if order.is_empty() => format!("{} with no key", table.sql),
        order => format!("{} by {order}", table.sql),
    }
}
