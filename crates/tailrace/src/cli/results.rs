//! The sink of `tailrace sql`. Unlike `stdout`, it draws tables, and ends the run well when no more rows are wanted.

use std::io::{self, Write};

use bytes::Bytes;
use comfy_table::{Cell, CellAlignment, Table, presets};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use tailrace_core::{Batch, Context, Cut, Error, Result, Saved, Sink, async_trait};
use tokio_util::sync::CancellationToken;

/// A table's widths depend on all its rows, so a long result is several tables.
const PAGE_ROWS: usize = 1000;

#[derive(Clone)]
pub(super) struct Results {
    /// What the format begins with.
    header: Bytes,
    /// `None` where records are written as they are.
    page: Option<Page>,
    /// How many more rows are wanted.
    wanted: usize,
    stop: CancellationToken,
}

#[derive(Clone, Default)]
struct Page {
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
    is_any_drawn: bool,
}

impl Results {
    /// For a table, the rows must come encoded as JSON.
    pub fn new(header: Bytes, is_table: bool, limit: Option<usize>, stop: CancellationToken) -> Self {
        Self { header, page: is_table.then(Page::default), wanted: limit.unwrap_or(usize::MAX), stop }
    }

    async fn print(&mut self, bytes: Bytes) -> Result<()> {
        let write = move || io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush());
        match tokio::task::spawn_blocking(write).await.map_err(Error::fatal)? {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.wanted = 0,
            written => written.map_err(|error| Error::fatal(error).context("cannot write to standard output"))?,
        }
        if self.wanted == 0 {
            self.stop.cancel();
        }
        Ok(())
    }
}

impl Page {
    fn add(&mut self, record: &[u8]) -> Result<()> {
        let cells: IndexMap<String, &RawValue> = serde_json::from_slice(record).map_err(Error::fatal)?;
        self.rows.push(cells.values().map(|value| cell(value.get())).collect());
        Ok(())
    }

    fn draw(&mut self) -> Bytes {
        let mut table = Table::new();
        table.load_style(presets::UTF8_FULL_CONDENSED);
        table.set_header(self.columns.iter().map(|name| harmless(name))).add_rows(std::mem::take(&mut self.rows));
        self.is_any_drawn = true;
        format!("{table}\n").into()
    }
}

fn cell(json: &str) -> Cell {
    match serde_json::from_str::<String>(json) {
        Ok(text) => Cell::new(harmless(&text)),
        Err(_) if json.starts_with(['{', '[']) => Cell::new(harmless(json)),
        Err(_) => Cell::new(json).set_alignment(CellAlignment::Right),
    }
}

/// Text that a terminal shows, and does not obey.
fn harmless(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

#[async_trait]
impl Sink for Results {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        if let Some(page) = &mut self.page {
            page.columns = cx.schema.fields().iter().map(|field| field.name().clone()).collect();
        }
        self.print(self.header.clone()).await
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let records = batch.encoded().iter().take(self.wanted);
        self.wanted -= records.len();
        let mut drawn = Vec::new();
        let Some(page) = &mut self.page else {
            let size_bytes: usize = records.map(<[u8]>::len).sum();
            return self.print(batch.encoded().bytes().slice(..size_bytes)).await;
        };
        for record in records {
            page.add(record)?;
            if page.rows.len() == PAGE_ROWS {
                drawn.extend(page.draw());
            }
        }
        self.print(drawn.into()).await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        // With no rows at all, the columns are still worth seeing.
        let is_due = |page: &&mut Page| !page.rows.is_empty() || (cut.last && !page.is_any_drawn);
        if let Some(table) = self.page.as_mut().filter(is_due).map(Page::draw) {
            self.print(table).await?;
        }
        Ok(Saved::default())
    }
}
