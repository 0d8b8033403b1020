//! Deletes the files that the sink wrote and that no snapshot has.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tailrace_core::Result;
use tokio::sync::Mutex;

use crate::catalog::Table;
use crate::commit::current::Current;
use crate::commit::{CONCURRENCY, Committer, names};
use crate::scan;
use crate::spec::manifest::Status;
use crate::spec::metadata::Snapshot;

/// Deletes what only the `expired` snapshots had. Once the sink has committed rows in this run, it also sweeps the
/// folders for what a crash or a failed commit left, and then gives `true`.
pub async fn collect(committer: &Committer, current: &Mutex<Current>, expired: &[Arc<Snapshot>]) -> Result<bool> {
    let (table, settled_names) = {
        let mut current = current.lock().await;
        if expired.is_empty() && current.settled_names.is_none() {
            return Ok(false);
        }
        (current.refresh(committer).await?, current.settled_names)
    };
    // By their names, since engines spell the URL of one file in several ways.
    let (mut garbage, folders) =
        (HashMap::new(), [names::data_folder, names::metadata_folder].map(|of| of(&table.metadata)));
    each_file(&table, expired, |url| {
        let name = names::name_of(url);
        if names::is_ours(url) && folders.iter().any(|folder| url == format!("{folder}/{name}")) {
            garbage.insert(name.to_owned(), url.to_owned());
        }
    })
    .await?;
    for (folder, count) in folders.iter().filter_map(|folder| Some((folder, settled_names?))) {
        let listed = table.storage.list(folder, &committer.names.prefix(&table.metadata)).await?.into_iter();
        let settled = listed.filter(|name| committer.names.is_before(&table.metadata, name, count));
        garbage.extend(settled.map(|name| (name.clone(), format!("{folder}/{name}"))));
    }
    each_file(&table, &table.metadata.snapshots, |url| drop(garbage.remove(names::name_of(url)))).await?;

    committer.cx.check_owner().await?;
    let (count, storage) = (garbage.len(), &table.storage);
    let deleting = stream::iter(garbage.into_values()).map(|url| async move { storage.delete(&url).await });
    deleting.buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
    tracing::info!("{}: upkeep: deleted {count} files of {}", committer.cx.operator, table.address);
    Ok(settled_names.is_some())
}

/// Calls `visit` with each file that these snapshots need. A manifest that several share is read once.
async fn each_file(table: &Table, snapshots: &[Arc<Snapshot>], mut visit: impl FnMut(&str)) -> Result<()> {
    let mut seen = HashSet::new();
    for some in snapshots.chunks(CONCURRENCY) {
        some.iter().for_each(|snapshot| visit(&snapshot.manifest_list));
        let lists = futures::future::try_join_all(some.iter().map(|snapshot| scan::manifests(table, snapshot))).await?;
        let new = Vec::from_iter(lists.into_iter().flatten().filter(|manifest| seen.insert(manifest.path.clone())));
        new.iter().for_each(|manifest| visit(&manifest.path));
        let reading = stream::iter(new).map(|manifest| async move { scan::entries(table, &manifest).await });
        let mut reading = reading.buffer_unordered(CONCURRENCY);
        while let Some(entries) = reading.try_next().await? {
            entries.iter().filter(|entry| entry.status != Status::Deleted).for_each(|entry| visit(&entry.file.path));
        }
    }
    Ok(())
}
