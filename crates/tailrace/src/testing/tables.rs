//! A test of a source with `tables`, whose rows are given by table, as in `shop.orders`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use tailrace_core::database::{self, TableName};
use tailrace_core::format::Format;
use tailrace_core::host::{Opaque, PlannedSource};
use tailrace_core::{Batch, Context, Error, Read, Result, Sink, SinkPlan, Source, async_trait};
use tailrace_engine::{SinkNode, SourceTable};

use super::Feed;
use super::feed::Playing;
use crate::builder::Assembly;

/// The schema of a table that a test names without one.
const SCHEMA: &str = "public";

/// The feeds that a test gives the tables of a source.
pub(super) fn given<'a>(source: &str, given: &'a BTreeMap<String, Feed>) -> Vec<(TableName, &'a Feed)> {
    let tables = given.iter().filter_map(|(name, feed)| {
        let name = name.strip_prefix(source)?.strip_prefix('.')?;
        let (schema, table) = name.split_once('.').unwrap_or((SCHEMA, name));
        Some((TableName { schema: schema.to_owned(), table: table.to_owned() }, feed))
    });
    tables.collect()
}

/// Each table has the columns of its rows, and the first of them is its key.
pub(super) async fn infer(
    source: &str,
    tables: Vec<(TableName, &Feed)>,
    assembly: &Assembly,
    json: &dyn Format,
) -> Result<SchemaRef> {
    let mut found = Vec::new();
    for (name, feed) in tables {
        let columns = feed.infer(json, None).await.map_err(|error| error.context(&name.table))?;
        let own = columns.fields().iter().filter(|field| !assembly.is_metadata(source, field.name()));
        let columns = Schema::new(Vec::from_iter(own.cloned()));
        let key = columns.fields().first().map(|field| field.name().clone());
        found.push((name, database::with_key(columns, key.as_deref()).into()));
    }
    if found.is_empty() {
        return Err(Error::fatal(format_args!("give rows to each table that is read, as in `{source}.orders`")));
    }
    Ok(database::of_tables(found))
}

/// Has a source play each table's feed, one after the other.
pub(super) fn stand_in(
    plan: &mut PlannedSource,
    tables: &[SourceTable],
    feeds: Vec<&Feed>,
    playing: impl Fn(&SourceTable) -> Playing,
) {
    let parts = tables
        .iter()
        .zip(feeds)
        .map(|(table, feed)| (feed.clone().plan(playing(table)).into_inner(), table.source.schema.clone()));
    let parts = Vec::from_iter(parts);
    let Some((first, _)) = parts.first().cloned() else { return };
    let make = move || {
        let parts = parts.iter().enumerate().map(|(index, (plan, columns))| (index, (plan.make)(), columns.clone()));
        Box::new(Tables(parts.collect())) as Box<dyn Source>
    };
    *plan = PlannedSource { make: Arc::new(make), mode: plan.mode.clone(), has_tables: true, ..first };
}

/// Each with its index and its columns.
struct Tables(VecDeque<(usize, Box<dyn Source>, SchemaRef)>);

#[async_trait]
impl Source for Tables {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        for (_, source, columns) in &mut self.0 {
            let mut cx = cx.clone();
            cx.schema = columns.clone();
            source.open(&cx).await?;
        }
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        while let Some((index, source, _)) = self.0.front_mut() {
            if let Read::Chunk(chunk) = source.read(limit).await? {
                return Ok(Read::Chunk(chunk.table(*index)));
            }
            self.0.pop_front();
        }
        Ok(Read::End)
    }
}

/// Has a sink that takes all tables of a source take their rows and keep none. A test has nothing to say of a plain copy.
pub(super) fn discard(sink: &mut SinkNode) {
    let mut tables = sink.plan.tables.to_vec();
    tables.iter_mut().for_each(|table| table.writer = None);
    sink.plan = SinkPlan::new(|| Discard).single().into_inner();
    sink.plan.tables = tables.into();
}

struct Discard;

#[async_trait]
impl Sink for Discard {
    async fn write(&mut self, _batch: &Batch) -> Result<()> {
        Ok(())
    }
}
