//! Where a table's current metadata is found, and how a commit replaces it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::database::TableName;
use tailrace_core::{PlanError, Planning, Result};
use tailrace_file::S3Options;

use crate::spec::metadata::{NewTable, TableMetadata};
use crate::spec::update::Update;
use crate::storage::Storage;

/// The catalog that knows the table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct CatalogOptions {}

/// The options that say where an operator's table is.
pub struct Whereabouts<'a> {
    pub path: Option<&'a str>,
    pub catalog: Option<&'a CatalogOptions>,
    pub table: Option<&'a str>,
    pub s3: &'a S3Options,
}

/// Names one table in a [`Catalog`]. The sink's state stores it, and messages show it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address(String);

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A table as of one moment. Clones are cheap.
#[derive(Clone)]
pub struct Table {
    pub address: Address,
    pub metadata: Arc<TableMetadata>,
    pub storage: Storage,
}

/// Clones are cheap, and share their connections.
#[derive(Clone)]
pub struct Catalog {}

impl Catalog {
    /// Checks the options. Nothing is tried yet.
    pub fn plan(cx: &Planning<'_>, options: Whereabouts<'_>) -> Result<Self, PlanError> {
        todo!()
    }

    /// `path` or `table`, whichever names the table, and its value as the user wrote it.
    pub fn option(&self) -> (&'static str, &str) {
        todo!()
    }

    /// The address that the options give, with `{table}` and `{schema}` filled in for one of a database's tables.
    pub fn address(&self, table: Option<&TableName>) -> Result<Address, PlanError> {
        todo!()
    }

    /// For `check --connect`. It changes nothing.
    pub async fn probe(&self, address: &Address) -> Result<()> {
        todo!()
    }

    /// `None` if there is no such table.
    pub async fn load(&self, address: &Address) -> Result<Option<Table>> {
        todo!()
    }

    /// The table as it is now. It is cheap if that is still `known`, and fails if the table is gone.
    pub async fn reload(&self, known: &Table) -> Result<Table> {
        todo!()
    }

    /// Creates an empty table of format 2. If another has just created it, it gives that table.
    pub async fn create(&self, address: &Address, new: NewTable) -> Result<Table> {
        todo!()
    }

    /// Applies updates that were made for `base`, all or none. It gives `None` if another commit came first, and these
    /// surely were not applied. After an unavailable error they may have been, or may yet be.
    pub async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Table>> {
        todo!()
    }
}
