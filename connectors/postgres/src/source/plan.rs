//! The source's options, settled.

use std::sync::Arc;

use tailrace_core::framing::{MessageOptions, Messages, Reader};
use tailrace_core::options::{List, Size};
use tailrace_core::{Context, Delivery, PlanError, Planning, Result, SourcePlan};

use crate::catalog::Table;
use crate::decoder;
use crate::fault::Explain;
use crate::name::{TableName, list};
use crate::selection::{self, Columns, Selection};
use crate::server::{Connection, Server};

/// What every mode has.
pub(super) struct Plan {
    pub server: Server,
    pub table: TableName,
    pub key: Option<List<String>>,
    pub max_record_size: Size,
    /// Only gathers records and keeps their size limit.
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
        let mut messages = MessageOptions::default();
        messages.max_record_size = max_record_size;
        Ok(Arc::new(Self { server, table, key, max_record_size, gatherer: messages.plan(cx, Some("json"))? }))
    }

    pub fn complete(
        self: &Arc<Self>,
        source: SourcePlan,
        columns: Columns,
        cx: &mut Planning<'_>,
    ) -> Result<SourcePlan, PlanError> {
        let plan = self.clone();
        let discover = move || {
            let plan = plan.clone();
            async move { selection::discover(&plan.server, &plan.table, columns).await }
        };
        let source = source.frames(Reader::new(decoder::format(cx)?)).discover(discover);
        Ok(source.guarantee(Delivery::ExactlyOnce, "its position is kept in state"))
    }

    pub async fn connect(&self, cx: &Context) -> Result<(Connection, Selection)> {
        let connection = self.server.connect().await?;
        let selection = Selection::new(&connection, &self.table, &cx.schema).await?;
        selection.warn_of_new_columns(&cx.operator, &cx.schema);
        Ok((connection, selection))
    }

    /// Finds the table, and sees that some of it may be read.
    pub async fn probe(&self) -> Result<(Connection, Table)> {
        let connection = self.server.connect().await?;
        let table = Table::require(&connection, &self.table).await?;
        let query = format!("select from {} limit 0", table.sql);
        connection.batch_execute(&query).await.trying(&format!("read the table `{}`", self.table))?;
        Ok((connection, table))
    }

    pub fn key(&self, table: &Table) -> Result<Vec<usize>> {
        match &self.key {
            Some(names) => names.iter().map(|name| table.column(name)).collect(),
            None => Ok(table.key.clone()),
        }
    }

    pub fn messages(&self, selection: &Selection, limit: usize) -> Messages {
        self.gatherer.messages(limit).layout(selection.layout.clone())
    }
}

/// What a position in the table is good for, when its rows are read in this order.
pub(super) fn subject(table: &Table, order: &[usize]) -> String {
    match list(order.iter().map(|column| &table.columns[*column].name)) {
        order if order.is_empty() => format!("{} with no key", table.sql),
        order => format!("{} by {order}", table.sql),
    }
}
