//! Where a table's current metadata is found, and how a commit replaces it.

mod hive;
mod metadata_file;
mod options;
mod path;
mod rest;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tailrace_core::database::TableName;
use tailrace_core::{Error, PlanError, Planning, Result};

use crate::spec::metadata::{NewTable, TableMetadata};
use crate::spec::update::Update;
use crate::storage::Storage;
use options::Naming;
pub use options::{CatalogOptions, Whereabouts};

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
    version: Arc<Version>,
}

/// What a catalog knows a table's metadata by.
#[derive(PartialEq, Eq)]
struct Version {
    file: String,
    /// The file's entity tag, or that of the REST catalog's answer.
    tag: Option<String>,
    /// What a REST catalog wants as the bearer token of this table's commits.
    token: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Reading,
    /// A table that cannot be written is refused, but nothing is changed.
    Checking,
    Writing,
}

/// One kind of catalog, with the methods of [`Catalog`].
#[async_trait]
trait Backend: Send + Sync {
    fn claim(&self, address: &Address) -> String;

    async fn load(&self, address: &Address, purpose: Purpose) -> Result<Option<Table>>;

    async fn reload(&self, known: &Table, purpose: Purpose) -> Result<Option<Table>>;

    /// `None` if the table exists.
    async fn create(&self, address: &Address, new: NewTable) -> Result<Option<Table>>;

    async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Table>>;
}

/// Clones are cheap, and share their connections.
#[derive(Clone)]
pub struct Catalog {
    backend: Arc<dyn Backend>,
    naming: Arc<Naming>,
    purpose: Purpose,
}

impl Catalog {
    /// Checks the options. Nothing is tried yet.
    pub fn plan(cx: &Planning<'_>, options: Whereabouts<'_>) -> Result<Self, PlanError> {
        let (backend, naming) = options.plan(cx)?;
        Ok(Self { backend, naming: naming.into(), purpose: Purpose::Reading })
    }

    /// The same for a sink. It refuses a table that can only be read, and fixes a version hint that a crash left behind.
    pub fn writing(self) -> Self {
        Self { purpose: Purpose::Writing, ..self }
    }

    /// `path` or `table`, whichever names the table, and its value as the user wrote it.
    pub fn option(&self) -> (&'static str, &str) {
        (self.naming.option(), &self.naming.written)
    }

    /// The address that the options give, with `{table}` and `{schema}` filled in for one of a database's tables.
    pub fn address(&self, table: Option<&TableName>) -> Result<Address, PlanError> {
        self.naming.fill(table, self.purpose).map(Address).map_err(|error| error.at(self.naming.option()))
    }

    /// The table in words that are the same for every operator, however its path is spelled.
    pub fn claim(&self, address: &Address) -> String {
        format!("the Iceberg table {}", self.backend.claim(address))
    }

    /// As [`inspect`](Self::inspect), for a caller that needs no table.
    pub async fn probe(&self, address: &Address) -> Result<()> {
        self.inspect(address).await.map(drop)
    }

    /// As [`load`](Self::load), for `check --connect`. It changes nothing, and also tries one of the table's files,
    /// since a REST catalog's answer says nothing of whether those can be reached.
    pub async fn inspect(&self, address: &Address) -> Result<Option<Table>> {
        let purpose = if self.purpose == Purpose::Writing { Purpose::Checking } else { Purpose::Reading };
        let Some(table) = self.backend.load(address, purpose).await? else { return Ok(None) };
        let list = table.metadata.current_snapshot().map(|snapshot| &snapshot.manifest_list);
        if let Some(file) = list.into_iter().chain([&table.version.file]).find(|file| !file.is_empty()) {
            table.storage.get_range(file, 0..1).await?;
        }
        Ok(Some(table))
    }

    /// `None` if there is no such table.
    pub async fn load(&self, address: &Address) -> Result<Option<Table>> {
        self.backend.load(address, self.purpose).await
    }

    /// The table as it is now. It is cheap if that is still `known`, and fails if the table is gone.
    pub async fn reload(&self, known: &Table) -> Result<Table> {
        self.backend.reload(known, self.purpose).await?.ok_or_else(|| gone(&known.address))
    }

    /// Creates an empty table of format 2. If another has just created it, it gives that table.
    pub async fn create(&self, address: &Address, new: NewTable) -> Result<Table> {
        match self.backend.create(address, new).await? {
            Some(table) => Ok(table),
            None => self.load(address).await?.ok_or_else(|| {
                Error::fatal(format_args!("cannot create the table `{address}`: a view or the like has that name"))
            }),
        }
    }

    /// Applies updates that were made for `base`, all or none. It gives `None` if another commit came first, and these
    /// surely were not applied. After an unavailable error they may have been, or may yet be.
    pub async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Table>> {
        base.storage.check_writable()?;
        self.backend.commit(base, updates).await
    }
}

fn gone(address: &Address) -> Error {
    Error::fatal(format_args!("the table `{address}` is gone: it was dropped, renamed or moved during this run"))
}
