//! Tables in a Hive metastore, which holds the location of each one's current metadata file.
//!
//! A commit writes a new file, and then has the metastore swap the location if that is still the old one.

use std::sync::Arc;

use async_trait::async_trait;
use tailrace_core::{Error, PlanError, Result};
use tailrace_file::s3;
use tailrace_hive::iceberg::{Entry, IcebergTables};

use super::{Address, Backend, Purpose, Table, Version, metadata_file};
use crate::spec::metadata::{NewTable, TableMetadata};
use crate::spec::schema::Type;
use crate::spec::update::Update;
use crate::storage::{Location, Storage};

/// What every metastore's database holds of a parameter.
const MAX_TEXT_BYTES: usize = 4000;

pub struct HiveCatalog {
    tables: Arc<IcebergTables>,
    url: String,
    /// As Hadoop spells it.
    warehouse: Option<String>,
    storage: Storage,
}

/// The metastore opens a table's folder itself. It takes a bare path to be in HDFS, and knows S3 as `s3a`.
fn for_hadoop(location: &Location) -> String {
    match location {
        Location::Disk(path) => format!("file:{}", path.display()),
        Location::Bucket(url) => url.replacen("s3://", "s3a://", 1),
    }
}

impl HiveCatalog {
    pub fn plan(url: &str, warehouse: Option<Location>, storage: Storage) -> Result<Self, PlanError> {
        let tables = IcebergTables::new(url).map_err(|error| error.at("url"))?.into();
        Ok(Self { tables, url: url.to_owned(), warehouse: warehouse.as_ref().map(for_hadoop), storage })
    }

    /// Connections are shared by all threads, so they live on none of the workers'. A call that is no longer awaited
    /// still ends, and so gives up its lock.
    async fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        address: &Address,
        call: impl FnOnce(Arc<IcebergTables>, String) -> F,
    ) -> Result<T> {
        s3::spawn(call(self.tables.clone(), address.0.clone()))?.await.map_err(Error::fatal)?
    }

    async fn fetch(&self, address: &Address, known: Option<&Table>) -> Result<Option<Table>> {
        let mut missed = None;
        loop {
            let file = self.call(address, |tables, name| async move { tables.metadata_location(&name).await }).await?;
            let Some(file) = file else { return Ok(None) };
            if let Some(known) = known.filter(|known| known.version.file == file) {
                return Ok(Some(known.clone()));
            } else if let Some(metadata) = metadata_file::read(&self.storage, &file).await? {
                return Ok(Some(self.table(address, file, metadata)));
            } else if missed.replace(file.clone()).is_some_and(|missed| missed == file) {
                return Err(Error::fatal(format_args!(
                    "the metastore has the table `{address}` at {file}, and there is no such file. If the table was \
                     deleted, drop it from the metastore too"
                )));
            }
        }
    }

    fn table(&self, address: &Address, file: String, metadata: TableMetadata) -> Table {
        let version = Arc::new(Version { file, tag: None, token: None });
        Table { address: address.clone(), metadata: metadata.into(), storage: self.storage.clone(), version }
    }

    /// Writes a metadata file that nothing names yet, and gives what the metastore is to hold.
    async fn write(&self, metadata: &TableMetadata, number: u64) -> Result<Entry> {
        let own = || format!("{}/metadata", metadata.location.trim_end_matches('/'));
        let folder = metadata.property("write.metadata.path").map_or_else(own, |it| it.trim_end_matches('/').into());
        let (ending, bytes) = metadata_file::encode(metadata)?;
        let file = format!("{folder}/{number:05}-{}{ending}", uuid::Uuid::new_v4());
        self.storage.put(&file, bytes).await?;
        Ok(entry(metadata, file))
    }
}

/// The columns and the parameters are for tools that list tables. Engines read only the metadata file.
fn entry(metadata: &TableMetadata, metadata_location: String) -> Entry {
    let snapshot = metadata.current_snapshot();
    let total = |name: &str| snapshot.and_then(|snapshot| snapshot.summary.get(name)).cloned();
    let fitting = |json: serde_json::Result<String>| json.ok().filter(|it| it.len() <= MAX_TEXT_BYTES && it.is_ascii());
    let spec = Some(metadata.spec()).filter(|spec| !spec.is_unpartitioned());
    let parameters = vec![
        ("uuid", Some(metadata.table_uuid.clone())),
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
        ("snapshot-count", Some(metadata.snapshots.len().to_string())),
        ("current-snapshot-id", snapshot.map(|snapshot| snapshot.snapshot_id.to_string())),
        ("current-snapshot-timestamp-ms", snapshot.map(|snapshot| snapshot.timestamp_ms.to_string())),
        ("current-snapshot-summary", snapshot.and_then(|snapshot| fitting(serde_json::to_string(&snapshot.summary)))),
        ("current-schema", fitting(serde_json::to_string(metadata.schema()))),
        ("default-partition-spec", spec.and_then(|spec| fitting(serde_json::to_string(spec)))),
    ];
    let columns = metadata.schema().fields.iter().map(|field| (field.name.clone(), hive_type(&field.kind))).collect();
    Entry { metadata_location, columns, parameters }
}

fn hive_type(kind: &Type) -> String {
    match kind {
        Type::Boolean | Type::Int | Type::Float | Type::Double | Type::Date => kind.to_string(),
        Type::Long => "bigint".to_owned(),
        Type::Decimal(precision, scale) => format!("decimal({precision},{scale})"),
        Type::Timestamp | Type::Timestamptz | Type::TimestampNs | Type::TimestamptzNs => "timestamp".to_owned(),
        Type::Time | Type::String | Type::Uuid => "string".to_owned(),
        Type::Fixed(_) | Type::Binary | Type::Other(_) => "binary".to_owned(),
        Type::List(element) => format!("array<{}>", hive_type(&element.kind)),
        Type::Map(pair) => format!("map<{},{}>", hive_type(&pair[0].kind), hive_type(&pair[1].kind)),
        Type::Struct(fields) => {
            let plain = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            let fields = fields.iter().map(|field| format!("{}:{}", plain(&field.name), hive_type(&field.kind)));
            format!("struct<{}>", Vec::from_iter(fields).join(","))
        }
    }
}

#[async_trait]
impl Backend for HiveCatalog {
    fn claim(&self, address: &Address) -> String {
        format!("`{address}` at {}", self.url)
    }

    async fn load(&self, address: &Address, _: Purpose) -> Result<Option<Table>> {
        self.fetch(address, None).await
    }

    async fn reload(&self, known: &Table, _: Purpose) -> Result<Option<Table>> {
        self.fetch(&known.address, Some(known)).await
    }

    async fn create(&self, address: &Address, new: NewTable) -> Result<Option<Table>> {
        let warehouse = self.warehouse.clone();
        let folder = self.call(address, |tables, name| async move { tables.folder(&name, warehouse.as_deref()).await });
        let folder = folder.await?;
        if Location::parse(&folder).is_err() {
            return Err(Error::fatal(format_args!(
                "the metastore would put the table `{address}` at {folder}, which is neither on this machine nor in \
                 S3: name another folder with `catalog.warehouse`"
            )));
        }
        let metadata = TableMetadata::new(&folder, new);
        let entry = self.write(&metadata, 0).await?;
        let file = entry.metadata_location.clone();
        if self.call(address, |tables, name| async move { tables.create(&name, &folder, &entry).await }).await? {
            return Ok(Some(self.table(address, file, metadata)));
        }
        // The metastore may have repeated our own call.
        let found = self.fetch(address, None).await?;
        if found.as_ref().is_none_or(|found| found.metadata.table_uuid != metadata.table_uuid) {
            metadata_file::delete(&self.storage, &[file]).await;
        }
        Ok(found)
    }

    async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Table>> {
        let old = base.version.file.clone();
        let number = metadata_file::name(&old).split_once('-').and_then(|(number, _)| number.parse::<u32>().ok());
        let (metadata, old_files) = metadata_file::advance(&base.metadata, &old, updates);
        let entry = self.write(&metadata, number.map_or(0, |number| u64::from(number) + 1)).await?;
        let file = entry.metadata_location.clone();
        let is_locking = !metadata_file::is_set(&base.metadata, "engine.hive.lock-enabled", "false");
        let swap =
            self.call(&base.address, |tables, name| async move { tables.swap(&name, &old, &entry, is_locking).await });
        if swap.await? {
            metadata_file::delete(&self.storage, &old_files).await;
            return Ok(Some(self.table(&base.address, file, metadata)));
        }
        metadata_file::delete(&self.storage, &[file]).await;
        Ok(None)
    }
}
