//! Rows of a parcel, straight into their table.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::SinkExt;
use tailrace_core::{Error, Takes};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::parcel::{Array, Parcel};
use super::refusal::Refusal;

/// Adds rows in the fastest way, which fails for a key that is there.
pub(super) async fn append(client: &Client, parcel: &Parcel, rows: &[usize]) -> Result<(), Refusal> {
    let (layout, all) = (&parcel.layout, parcel.layout.all());
    if !layout.takes_copy {
        return execute(client, &layout.insert_new(&layout.given(&all)), parcel.arrays(&all, rows)).await.map(drop);
    }
    let mut copying = pin!(client.copy_in(layout.copy().as_str()).await?);
    copying.send(parcel.copy(rows)).await?;
    copying.finish().await?;
    Ok(())
}

/// Inserts, replaces and deletes rows by their keys.
pub(super) async fn apply(client: &Client, parcel: &Parcel, rows: &[usize]) -> Result<(), Refusal> {
    for round in parcel.rounds(rows, &parcel.layout.key) {
        apply_latest(client, parcel, &round).await?;
    }
    Ok(())
}

async fn apply_latest(client: &Client, parcel: &Parcel, rows: &[usize]) -> Result<(), Refusal> {
    let (layout, key, all) = (&parcel.layout, &parcel.layout.key, &parcel.layout.all());
    let (mut deleted, mut written) = parcel.latest(rows, key);
    if layout.plan.takes == Takes::ChangesByKey {
        for (nulls, rows) in parcel.take_by_nulls(&mut deleted, key) {
            execute(client, &layout.delete(&layout.given(key), &nulls), parcel.arrays(key, &rows)).await?;
        }
        for (nulls, rows) in parcel.take_by_nulls(&mut written, key) {
            execute(client, &layout.upsert_by_nulls(&nulls), parcel.arrays(all, &rows)).await?;
        }
    }
    let mut partial = BTreeMap::<_, Vec<_>>::new();
    for row in written.extract_if(.., |row| !parcel.unchanged(*row).is_empty()) {
        partial.entry(parcel.unchanged(row)).or_default().push(row);
    }
    if !deleted.is_empty() {
        execute(client, &layout.delete(&layout.given(key), &[]), parcel.arrays(key, &deleted)).await?;
    }
    for (unchanged, rows) in partial {
        update(client, parcel, &rows, unchanged).await?;
    }
    if !written.is_empty() {
        execute(client, &layout.insert(all), parcel.arrays(all, &written)).await?;
    }
    Ok(())
}

/// Writes rows that all leave the columns `unchanged` as they are stored.
async fn update(client: &Client, parcel: &Parcel, rows: &[usize], unchanged: &[usize]) -> Result<(), Refusal> {
    let (layout, given) = (&parcel.layout, parcel.layout.without(unchanged));
    if execute(client, &layout.update(&given), parcel.arrays(&given, rows)).await? == rows.len() as u64 {
        return Ok(());
    }
    if !layout.inserts_partial_rows {
        let column = &layout.columns[unchanged[0]].0.name;
        let reason =
            format!("it leaves `{column}` unchanged, but the table has no row with its key to keep the value from");
        return Err(Error::invalid(reason).into());
    }
    execute(client, &layout.insert(&[]), parcel.arrays(&layout.all(), rows)).await.map(drop)
}

/// The statement has no name, so the server keeps nothing for each of a thousand tables.
async fn execute(client: &Client, statement: &str, arrays: Vec<(Array<'_>, Type)>) -> Result<u64, Refusal> {
    Ok(client.execute_typed(statement, &parameters(&arrays)).await?)
}

pub(super) fn parameters<'a>(arrays: &'a [(Array<'a>, Type)]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    arrays.iter().map(|(array, kind)| (array as _, kind.clone())).collect()
}
