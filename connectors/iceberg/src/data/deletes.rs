//! The rows that delete files take away.

use std::sync::Arc;

use roaring::RoaringTreemap;
use tailrace_core::Result;

use crate::catalog::Table;
use crate::spec::manifest::Entry;

/// The positions in the data file at `path` that these position delete files and deletion vectors name. Equality deletes
/// among them are passed over.
pub async fn positions(table: &Table, path: &str, deletes: &[Arc<Entry>]) -> Result<RoaringTreemap> {
    todo!()
}
