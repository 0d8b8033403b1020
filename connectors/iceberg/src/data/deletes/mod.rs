//! The rows that delete files take away.
//!
//! All three kinds become one bitmap of positions for each data file. So a reader can skip the deleted rows, and what a
//! snapshot did to a file is the difference of two bitmaps.

mod equality;
mod position;
mod vector;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use roaring::{RoaringBitmap, RoaringTreemap};
use tailrace_core::Result;

use super::read::all_rows;
use crate::catalog::Table;
use crate::scan::FileTask;
use crate::spec::manifest::{Content, Entry};

/// The memory of each of the two caches.
const CACHE_BYTES: u64 = 32 << 20;
const CACHED_FILES: usize = 4096;
const FILES_AT_ONCE: usize = 4;

/// Keeps the delete files that were read last, since one may apply to many data files. It serves one version of a
/// table.
pub struct Deletes {
    positions: Cache<String, Arc<position::Targets>, BySize>,
    keys: Cache<String, Arc<equality::Keys>, BySize>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<position::Targets>> for BySize {
    fn weight(&self, path: &String, targets: &Arc<position::Targets>) -> u64 {
        targets.iter().fold(path.len(), |size, (path, rows)| size + path.len() + rows.serialized_size()) as u64
    }
}

impl Weighter<String, Arc<equality::Keys>> for BySize {
    fn weight(&self, path: &String, keys: &Arc<equality::Keys>) -> u64 {
        (path.len() + keys.size_bytes) as u64
    }
}

/// The positions in the data file at `path` that these position delete files and deletion vectors name. Equality
/// deletes among them are passed over.
pub async fn positions(table: &Table, path: &str, deletes: &[Arc<Entry>]) -> Result<RoaringTreemap> {
    Ok(RoaringTreemap::from_bitmaps([(0, Deletes::new().positions(table, path, deletes).await?)]))
}

impl Deletes {
    pub fn new() -> Self {
        fn cache<T: Clone>() -> Cache<String, T, BySize>
        where
            BySize: Weighter<String, T>,
        {
            // One shard, since each would have only its part of the memory for a large file.
            let mut options = quick_cache::OptionsBuilder::new();
            let options = options.shards(1).estimated_items_capacity(CACHED_FILES).weight_capacity(CACHE_BYTES).build();
            let options = options.expect("both capacities are set");
            Cache::with_options(options, BySize, Default::default(), Default::default())
        }
        Self { positions: cache(), keys: cache() }
    }

    /// The positions of the rows of a task's data file that none of its deletes takes away.
    pub async fn live_rows(&self, table: &Table, task: &FileTask) -> Result<RoaringBitmap> {
        self.without(table, task, all_rows(&task.data.file)?).await
    }

    /// The same among `rows`.
    pub async fn without(&self, table: &Table, task: &FileTask, mut rows: RoaringBitmap) -> Result<RoaringBitmap> {
        rows -= self.positions(table, &task.data.file.path, &task.deletes).await?;
        equality::apply(self, table, task, &mut rows).await?;
        Ok(rows)
    }

    async fn positions(&self, table: &Table, path: &str, deletes: &[Arc<Entry>]) -> Result<RoaringBitmap> {
        let files = deletes.iter().map(|delete| &delete.file).filter(|file| file.content == Content::PositionDeletes);
        let reads = Vec::from_iter(files.map(|file| async move {
            if !file.is_deletion_vector() {
                let targets = self.positions.get_or_insert_async(&file.path, position::read(table, file)).await?;
                Ok(targets.get(path).cloned().unwrap_or_default())
            } else if file.only_target() == Some(path) {
                vector::read(table, file).await
            } else {
                vector::check_target(file).map(|()| RoaringBitmap::new())
            }
        }));
        let reads = stream::iter(reads).buffered(FILES_AT_ONCE);
        reads.try_fold(RoaringBitmap::new(), |all, rows| std::future::ready(Ok(all | rows))).await
    }
}
