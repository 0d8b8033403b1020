//! The source's instance, which hands the feed's rows to the engine.

use std::sync::Arc;

use arrow::array::Int64Array;
use async_trait::async_trait;
use tailrace_core::{Chunk, Context, Error, Places, Read, Result, Source};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Settings;
use super::feed::{Feed, Item};
use super::position::Position;
use super::selection::Converted;
use crate::catalog::Table;

const ITEMS_AHEAD: usize = 4;

pub struct Running {
    settings: Arc<Settings>,
    cx: Context,
    /// As `open` found it, for the first feed.
    table: Option<Table>,
    /// That after the last chunk. A feed that has failed starts again from here.
    position: Option<Position>,
    feed: Option<(mpsc::Receiver<Result<Item>>, AbortOnDropHandle<()>)>,
    /// What the engine's limit has left of the last rows.
    rest: Option<Item>,
}

impl Running {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self { settings, cx: Context::detached(""), table: None, position: None, feed: None, rest: None }
    }

    async fn next(&mut self) -> Result<Item> {
        if let Some(rest) = self.rest.take() {
            return Ok(rest);
        }
        let (items, _) = self.feed.get_or_insert_with(|| {
            let (items, receiver) = mpsc::channel(ITEMS_AHEAD);
            let (position, is_new) = (self.position.clone().unwrap_or_default(), self.position.is_none());
            let feed = Feed { settings: self.settings.clone(), cx: self.cx.clone(), position, is_new, items };
            (receiver, AbortOnDropHandle::new(tokio::spawn(feed.run(self.table.take()))))
        });
        let item = items.recv().await.unwrap_or_else(|| Err(Error::fatal("its reader has stopped")));
        item.inspect_err(|_| self.feed = None)
    }

    fn chunk(&mut self, mut rows: Converted, mut position: Position, limit: usize) -> Result<Chunk> {
        if rows.places.len() > limit {
            let first = rows.take(limit);
            self.rest = Some(Item::Rows(std::mem::replace(&mut rows, first), position.clone()));
        }
        let file = position.reading.as_mut().and_then(|reading| reading.file.as_mut());
        let file = file.ok_or_else(|| Error::fatal("it has rows of no file"))?;
        file.row = rows.last_place().unwrap_or(file.row);
        let count = rows.places.len();
        let mut chunk = Chunk::rows(file.path.as_str(), rows.rows, Places::Listed(rows.places));
        if self.settings.is_cdc {
            chunk =
                chunk.metadata(vec![Arc::new(Int64Array::from_value(if file.is_deletion { -1 } else { 1 }, count))]);
        }
        chunk = match file.is_deletion {
            // Each had its dead letter when it was added, so there is nothing to take away.
            true => chunk.skipped(rows.rejected.len()),
            false => rows.rejected.into_iter().fold(chunk, Chunk::reject),
        };
        Ok(self.position.insert(position).after(chunk, self.settings.is_cdc))
    }
}

#[async_trait]
impl Source for Running {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.cx, self.position) = (cx.clone(), Position::stored(&cx.positions)?);
        if let Some(position) = self.position.as_mut().filter(|_| self.settings.is_cdc && !cx.copy_again.is_empty()) {
            position.start_over();
        }
        self.table = Some(self.settings.load().await?);
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        Ok(match self.next().await? {
            Item::Rows(rows, position) => Read::Chunk(self.chunk(rows, position, limit.max(1))?),
            Item::News(chunk, None) => Read::Chunk(*chunk),
            Item::News(chunk, Some(position)) => {
                Read::Chunk(self.position.insert(position).after(*chunk, self.settings.is_cdc))
            }
            Item::Columns(columns) => Read::Columns(columns),
            Item::End => Read::End,
        })
    }

    async fn close(&mut self) {
        self.feed = None;
    }
}
