//! The names of the sink's files, by which upkeep knows what it may delete.
//!
//! A name is `tailrace-OWNER-EPOCH-RUN-NUMBER.EXTENSION`. `OWNER` stands for the sink's state and the table's UUID, since
//! a renamed table shares its folder with a new one of its old name. `EPOCH` is the one that the run resumed from, and
//! `RUN` is random. Files lie right in `data/` and `metadata/`, so no value of a row is ever part of a path.

use std::sync::atomic::{AtomicU64, Ordering};

use tailrace_core::{Context, row};

use crate::spec::metadata::TableMetadata;

const PREFIX: &str = "tailrace-";

pub struct Names {
    pub writer: String,
    epoch: u64,
    run: String,
    next: AtomicU64,
}

impl Names {
    pub fn new(cx: &Context, epoch: u64) -> Self {
        let writer = format!("{:016x}", row::hash(format!("{}/{}", cx.state_id, cx.operator).as_bytes()));
        Self { writer, epoch, run: format!("{:08x}", fastrand::u32(..)), next: AtomicU64::new(0) }
    }

    /// What the names begin with that all runs with this state give in a table.
    pub fn prefix(&self, table: &TableMetadata) -> String {
        format!("{PREFIX}{:016x}-", row::hash(format!("{}/{}", self.writer, table.table_uuid).as_bytes()))
    }

    pub fn data_file(&self, table: &TableMetadata) -> String {
        self.next_in(table, data_folder, ".parquet")
    }

    pub fn delete_file(&self, table: &TableMetadata) -> String {
        self.next_in(table, data_folder, "-deletes.parquet")
    }

    pub fn manifest(&self, table: &TableMetadata) -> String {
        self.next_in(table, metadata_folder, ".avro")
    }

    pub fn manifest_list(&self, table: &TableMetadata) -> String {
        self.next_in(table, metadata_folder, "-list.avro")
    }

    fn next_in(&self, table: &TableMetadata, folder: fn(&TableMetadata) -> String, ending: &str) -> String {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        format!("{}/{}{}-{}-{number}{ending}", folder(table), self.prefix(table), self.epoch, self.run)
    }

    /// How many names this run has given.
    pub fn count(&self) -> u64 {
        self.next.load(Ordering::Relaxed)
    }

    /// Whether an earlier run gave this name, or this run as one of its first `count`.
    pub fn is_before(&self, table: &TableMetadata, name: &str, count: u64) -> bool {
        let judge = || {
            let (epoch, rest) = name.strip_prefix(&self.prefix(table))?.split_once('-')?;
            let (run, rest) = rest.split_once('-')?;
            let number: u64 = rest.split(['-', '.']).next()?.parse().ok()?;
            Some(epoch.parse::<u64>().ok()? < self.epoch || (run == self.run && number < count))
        };
        judge().unwrap_or(false)
    }
}

pub fn data_folder(table: &TableMetadata) -> String {
    folder(table, "data")
}

pub fn metadata_folder(table: &TableMetadata) -> String {
    folder(table, "metadata")
}

fn folder(table: &TableMetadata, kind: &str) -> String {
    match table.property(&format!("write.{kind}.path")) {
        Some(path) => path.trim_end_matches('/').to_owned(),
        None => format!("{}/{kind}", table.location.trim_end_matches('/')),
    }
}

/// The last part of a URL.
pub fn name_of(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

/// Whether an `iceberg` sink wrote the file.
pub fn is_ours(url: &str) -> bool {
    let owner = name_of(url).strip_prefix(PREFIX).and_then(|rest| rest.split('-').next());
    owner.is_some_and(|owner| owner.len() == 16 && u64::from_str_radix(owner, 16).is_ok())
}
