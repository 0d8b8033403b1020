//! A table as an updating stream: each time it is read, its changes are how it differs from the time before.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use parking_lot::Mutex;
use tailrace_changes::{Emitter, Expiry, Incremental, KeyStep, Multiset, Pending, items};
use tailrace_core::{Adopt, Error, Feed, Mode, Output, Result, Stage, TableView, row, schema};

use super::shares::{Share, share};
use crate::join::Scanned;
use crate::lower::{Lowering, Needed, only};
use crate::message::refusal;
use crate::step::assemble;

/// The rows that were read last, as a list of items.
type Newest = Arc<Mutex<Arc<Vec<u8>>>>;

pub(super) fn lower(lowering: &mut Lowering, scanned: &Scanned, needed: &Needed) -> datafusion_common::Result<Feed> {
    let table = &scanned.table;
    if table.plan.lookup.is_some() {
        let why = "is asked by key, so only an append-only stream can look rows up in it, with `join` or `left join`";
        return Err(refusal(scanned.refusal(why, "look them up earlier, or make it a source with `mode: cdc`")));
    }
    share(lowering, Share::Table(table.name.clone()), needed, |lowering, wanted| {
        let (schema, newest) = (only(&table.schema, wanted), Newest::default());
        let kept = Fields::from_iter(wanted.iter().map(|column| schema.fields()[*column].clone()));
        let fingerprint = format!("the rows of ({}) in `{}`", schema::describe(&kept), table.name);
        lowering.views.push(Arc::new(View {
            name: table.name.clone(),
            schema: schema.clone(),
            newest: newest.clone(),
        }));
        stage(lowering, &schema, fingerprint, newest)
    })
}

/// What a `select` with no `from` reads.
pub(super) fn one_row(lowering: &mut Lowering) -> datafusion_common::Result<Feed> {
    let mut rows = Vec::new();
    items::put(&mut rows, &[], 1);
    let make = |lowering: &mut Lowering, _: &Needed| {
        stage(lowering, &Schema::empty(), "one row".to_owned(), Arc::new(Mutex::new(rows.into())))
    };
    share(lowering, Share::Table(String::new()), &Needed::new(), make)
}

fn stage(
    lowering: &mut Lowering,
    schema: &Schema,
    fingerprint: String,
    newest: Newest,
) -> datafusion_common::Result<Feed> {
    let stage = tailrace_changes::Stage { columns: schema.fields().clone(), fingerprint, expiry: Expiry::Never };
    let plan =
        stage.plan(Mode::Retract { key: None }, move || Differences { newest: newest.clone(), seen: Arc::default() });
    Ok(lowering.add(Stage::new(plan.map_err(refusal)?, Vec::new())))
}

struct View {
    name: String,
    schema: SchemaRef,
    newest: Newest,
}

impl TableView for View {
    fn table(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> Vec<usize> {
        (0..self.schema.fields().len()).filter(|column| !self.schema.field(*column).data_type().is_null()).collect()
    }

    fn prepare(&self, rows: &RecordBatch) -> Result<Adopt, (Option<usize>, Error)> {
        let own = assemble(&self.schema, rows.num_rows(), |column| Ok(rows.column(column).clone()));
        let encoded = own.and_then(|own| row::encode(own.columns(), own.num_rows())).map_err(|error| (None, error))?;
        let (mut list, newest) = (Vec::new(), self.newest.clone());
        encoded.iter().for_each(|row| items::put(&mut list, &[row], 1));
        Ok(Box::new(move || *newest.lock() = list.into()))
    }
}

struct Differences {
    newest: Newest,
    seen: Arc<Vec<u8>>,
}

impl Incremental for Differences {
    fn take(&mut self, _port: usize, _rows: &RecordBatch, _pending: &mut Pending, _out: &mut Output) -> Result<()> {
        Err(Error::fatal("a table reads no stream"))
    }

    fn is_due(&mut self, _is_last: bool) -> bool {
        let before = std::mem::replace(&mut self.seen, self.newest.lock().clone());
        !Arc::ptr_eq(&before, &self.seen)
    }

    async fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let mut rows = Multiset::open(step.old);
        let old = rows.all(&mut step.pages).await?;
        let mut changes =
            Vec::from_iter(items::iter(&old).map(|(row, weight)| (row, -weight)).chain(items::iter(&self.seen)));
        items::consolidate(&mut changes);
        rows.apply(&changes, &mut step.pages, &mut |_, _, _| ()).await?;
        for (row, weight) in changes {
            out.push(&[row], weight);
            out.pace().await?;
        }
        step.new.extend_from_slice(rows.root());
        Ok(())
    }
}
