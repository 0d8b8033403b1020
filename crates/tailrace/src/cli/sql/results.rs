//! The sink of `tailrace sql`. Unlike `stdout`, it prints an updating result whole, draws tables, and ends the run well
//! when no more rows are wanted.

use std::io::{self, Write};

use bytes::Bytes;
use indicatif::{HumanCount, ProgressDrawTarget, ProgressStyle};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{FormatOption, Writer};
use tailrace_core::framing::Framing;
use tailrace_core::host::Opaque;
use tailrace_core::{
    Batch, Context, Cut, Error, PlanError, Planning, Result, Saved, Sink, SinkPlan, Takes, async_trait,
};
use tokio_util::sync::CancellationToken;

use super::table;
use crate::cli::Console;

pub(super) const TYPE: &str = "results";
/// A table's widths depend on all its rows, so a long result is several tables.
const PAGE_ROWS: usize = 1000;
/// With its frame, a table that is redrawn fits a terminal of 24 lines.
const REDRAWN_ROWS: usize = 18;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// As their format writes them.
    Records,
    Table,
    /// A table on a terminal, where an updating result is redrawn as it changes.
    LiveTable,
}

/// How the results are to be printed.
#[derive(Clone)]
pub(super) struct Output {
    pub style: Style,
    pub limit: Option<usize>,
    /// Cancelled when no more rows are wanted.
    pub done: CancellationToken,
    pub console: Console,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Options {
    /// For a table it must be JSON.
    format: Option<FormatOption>,
}

impl Output {
    pub fn plan(&self, options: &Options, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let (input, format) = (cx.changes()?, cx.format(options.format.as_ref(), Some("json"))?);
        if let Some(writing) = format.file_writing(&input.schema)? {
            return Ok(super::whole_file::plan(self, writing, &input));
        }
        let (is_updating, writer) =
            (input.mode.is_updating(), Writer::new(format, &input.schema, Some(Framing::default()))?);
        let redraws = is_updating && self.style == Style::LiveTable;
        let results = Results {
            output: self.clone(),
            header: writer.header().clone(),
            redraws,
            columns: Vec::new(),
            undrawn: Vec::new(),
            is_any_drawn: false,
            wanted: self.limit.unwrap_or(usize::MAX),
        };
        let mut plan =
            SinkPlan::new(move || results.clone()).encoded(writer).single().overlaps().ephemeral().into_inner();
        if is_updating {
            plan.takes = if redraws { Takes::EachResult } else { Takes::LastResult };
        }
        Ok(plan.into())
    }
}

#[derive(Clone)]
struct Results {
    output: Output,
    /// What the format begins with.
    header: Bytes,
    /// Whether each result replaces the one before it.
    redraws: bool,
    columns: Vec<String>,
    /// The rows of the next table, as JSON.
    undrawn: Vec<Bytes>,
    is_any_drawn: bool,
    /// How many more rows are wanted.
    wanted: usize,
}

impl Results {
    async fn print(&mut self, bytes: Bytes) -> Result<()> {
        let write = move || io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush());
        match tokio::task::spawn_blocking(write).await.map_err(Error::fatal)? {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.wanted = 0,
            written => written.map_err(|error| Error::fatal(error).context("cannot write to standard output"))?,
        }
        if self.wanted == 0 {
            self.output.done.cancel();
        }
        Ok(())
    }

    /// Prints the first `count` rows that are not yet drawn.
    async fn draw(&mut self, count: usize) -> Result<()> {
        let rows = Vec::from_iter(self.undrawn.drain(..count));
        for page in rows.chunks(PAGE_ROWS) {
            self.draw_page(page).await?;
        }
        Ok(())
    }

    async fn draw_page(&mut self, rows: &[Bytes]) -> Result<()> {
        self.is_any_drawn = true;
        self.print((table::draw(&self.columns, rows)? + "\n").into()).await
    }

    /// The console's bar does the drawing, so that messages appear above the table.
    fn redraw(&self) -> Result<()> {
        let (count, shown) = (self.undrawn.len(), self.undrawn.len().min(REDRAWN_ROWS));
        let title = match shown < count {
            true => format!("so far, the first {shown} of {} rows:", HumanCount(count as u64)),
            false => "so far:".to_owned(),
        };
        self.output
            .console
            .bar
            .set_message(format!("{title}\n{}", table::draw(&self.columns, &self.undrawn[..shown])?));
        Ok(())
    }
}

#[async_trait]
impl Sink for Results {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.columns = cx.schema.fields().iter().map(|field| field.name().clone()).collect();
        if self.redraws {
            let bar = &self.output.console.bar;
            bar.set_style(ProgressStyle::with_template("{msg}").map_err(Error::fatal)?);
            bar.set_draw_target(ProgressDrawTarget::stdout());
        }
        self.print(self.header.clone()).await
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let (bytes, records) = (batch.encoded().bytes(), batch.encoded().iter().take(self.wanted));
        self.wanted -= records.len();
        if self.output.style == Style::Records {
            let size_bytes: usize = records.map(<[u8]>::len).sum();
            return self.print(bytes.slice(..size_bytes)).await;
        }
        self.undrawn.extend(records.map(|record| bytes.slice_ref(record)));
        if self.redraws {
            return Ok(());
        }
        let unfilled_page = if self.wanted == 0 { 0 } else { self.undrawn.len() % PAGE_ROWS };
        self.draw(self.undrawn.len() - unfilled_page).await
    }

    async fn clear(&mut self) -> Result<()> {
        self.undrawn.clear();
        self.wanted = self.output.limit.unwrap_or(usize::MAX);
        Ok(())
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        if self.redraws && !cut.last {
            self.redraw()?;
        } else if self.output.style != Style::Records {
            if std::mem::take(&mut self.redraws) {
                self.output.console.bar.finish_and_clear();
            }
            self.draw(self.undrawn.len()).await?;
            // With no rows at all, the columns are still worth seeing.
            if cut.last && !self.is_any_drawn {
                self.draw_page(&[]).await?;
            }
        }
        Ok(Saved::default())
    }
}
