//! A table and its partitions, as the metastore describes them.

use std::fmt;

use tailrace_core::PlanError;

use super::thrift::{Struct, Value};

/// What the metastore's database holds of a name.
pub(super) const MAX_NAME_LENGTH: usize = 128;
/// The metastore would note the size of a partition's first files, and query planners would go on trusting it.
pub(super) const NO_STATISTICS: (&str, &str) = ("DO_NOT_UPDATE_STATS", "true");

/// The parameter of a table that a sink has created.
const CREATED_BY: (&str, &str) = ("created_by", "tailrace");
const EXTERNAL: &str = "EXTERNAL_TABLE";
const INPUT_FORMAT: &str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat";
const OUTPUT_FORMAT: &str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat";
const SERDE: &str = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe";

// The fields of the structs of `hive_metastore.thrift`.

pub(super) mod table {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const STORAGE: i16 = 7;
    pub const KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const KIND: i16 = 12;
}

pub(super) mod storage {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const BUCKETS: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const BUCKET_COLUMNS: i16 = 8;
    pub const SORT_COLUMNS: i16 = 9;
    pub const PARAMETERS: i16 = 10;
    pub const IN_SUBFOLDERS: i16 = 12;
}

pub(super) mod serde {
    pub const LIBRARY: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

pub(super) mod column {
    pub const NAME: i16 = 1;
    pub const KIND: i16 = 2;
}

mod partition {
    pub const VALUES: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const TABLE: i16 = 3;
    pub const STORAGE: i16 = 6;
    pub const PARAMETERS: i16 = 7;
}

pub(super) struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub(super) fn parse(text: &str) -> Result<Self, PlanError> {
        let (database, table) = text.split_once('.').unwrap_or(("default", text));
        let is_name = |name: &str| {
            (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if !is_name(database) || !is_name(table) {
            return Err(PlanError::new(format_args!("`{text}` is not the name of a table"))
                .hint(format_args!("write `DATABASE.NAME`, each of up to {MAX_NAME_LENGTH} letters, digits and `_`")));
        }
        Ok(Self { database: database.to_lowercase(), table: table.to_lowercase() })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the table `{}.{}`", self.database, self.table)
    }
}

/// A name and a type, in Hive's spelling.
#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub kind: String,
}

impl Column {
    pub(super) fn read(value: &Value) -> Self {
        Self { name: value.fields().text(column::NAME).into(), kind: value.fields().text(column::KIND).into() }
    }

    pub(super) fn to_struct(&self) -> Struct {
        Struct::new().with(column::NAME, &*self.name).with(column::KIND, &*self.kind)
    }
}

#[derive(Clone)]
pub(super) struct Table(pub Struct);

impl Table {
    /// An external table of Parquet files.
    pub(super) fn new(name: &TableName, location: &str, columns: &[Column], keys: &[Column]) -> Self {
        let serde = Struct::new()
            .with(serde::LIBRARY, SERDE)
            .with(serde::PARAMETERS, Value::properties(&[("serialization.format", "1")]));
        let storage = Struct::new()
            .with(storage::COLUMNS, Value::structs(columns.iter().map(Column::to_struct)))
            .with(storage::LOCATION, location)
            .with(storage::INPUT_FORMAT, INPUT_FORMAT)
            .with(storage::OUTPUT_FORMAT, OUTPUT_FORMAT)
            .with(storage::BUCKETS, -1)
            .with(storage::SERDE, serde)
            .with(storage::BUCKET_COLUMNS, Value::texts([]))
            .with(storage::SORT_COLUMNS, Value::structs([]))
            .with(storage::PARAMETERS, Value::properties(&[]));
        let parameters = Value::properties(&[("EXTERNAL", "TRUE"), NO_STATISTICS, CREATED_BY]);
        let owner = std::env::var("USER").unwrap_or_else(|_| "tailrace".to_owned());
        let table = Struct::new()
            .with(table::NAME, &*name.table)
            .with(table::DATABASE, &*name.database)
            .with(table::OWNER, &*owner)
            .with(table::STORAGE, storage)
            .with(table::KEYS, Value::structs(keys.iter().map(Column::to_struct)))
            .with(table::PARAMETERS, parameters)
            .with(table::KIND, EXTERNAL);
        Self(table)
    }

    fn storage(&self) -> &Struct {
        self.0.fields(table::STORAGE)
    }

    pub(super) fn location(&self) -> &str {
        self.storage().text(storage::LOCATION)
    }

    /// Whether a sink created it, so that its types are only those of an earlier input.
    pub(super) fn is_own(&self) -> bool {
        self.0.property(table::PARAMETERS, CREATED_BY.0) == Some(CREATED_BY.1)
    }

    /// The columns in the files.
    pub(super) fn columns(&self) -> Vec<Column> {
        self.storage().list(storage::COLUMNS).iter().map(Column::read).collect()
    }

    /// The columns that name partitions.
    pub(super) fn keys(&self) -> Vec<Column> {
        self.0.list(table::KEYS).iter().map(Column::read).collect()
    }

    /// Why Parquet files that are put in its folder would not be read, or would be read wrongly.
    pub(super) fn objection(&self) -> Option<String> {
        let (kind, storage) = (self.0.text(table::KIND), self.storage());
        let parameter = |key| self.0.property(table::PARAMETERS, key);
        let is_set = |key| parameter(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let spark_format = parameter("spark.sql.sources.provider").filter(|it| !it.to_lowercase().contains("parquet"));
        Some(if is_set("transactional") {
            "is an ACID table, whose files only Hive's transactions may write".to_owned()
        } else if kind == "MANAGED_TABLE" {
            "is a managed table, whose files belong to Hive".to_owned()
        } else if kind != EXTERNAL {
            format!("is a {}", kind.to_lowercase().replace('_', " "))
        } else if let Some(handler) = parameter("storage_handler").or(parameter("table_type")).or(spark_format) {
            format!("is kept by {handler}, which would not see the files")
        } else if let Some(objection) = format_objection(storage) {
            objection
        } else if !storage.list(storage::BUCKET_COLUMNS).is_empty()
            || storage.is(storage::IN_SUBFOLDERS, true)
            || parameter("spark.sql.sources.schema.numBuckets").is_some()
        {
            "is bucketed, and the sink does not sort rows into buckets".to_owned()
        } else if is_set("parquet.column.index.access") {
            "finds columns by position (`parquet.column.index.access`), not by name".to_owned()
        } else {
            return None;
        })
    }

    /// The same table with the types of the `widened` columns, and with `added` after its own.
    pub(super) fn altered(&self, widened: &[Column], added: &[Column]) -> Self {
        let own = self.storage().list(storage::COLUMNS).iter().map(|own| {
            match widened.iter().find(|wider| wider.name == own.fields().text(column::NAME)) {
                Some(wider) => own.fields().clone().with(column::KIND, &*wider.kind),
                None => own.fields().clone(),
            }
        });
        let columns = Value::structs(own.chain(added.iter().map(Column::to_struct)));
        Self(self.0.clone().with(table::STORAGE, self.storage().clone().with(storage::COLUMNS, columns)))
    }

    /// A partition in the subfolder `name`, stored as the table is.
    pub(super) fn partition(&self, name: &str, values: &[String]) -> Partition {
        let location = format!("{}/{name}", self.location().trim_end_matches('/'));
        let partition = Struct::new()
            .with(partition::VALUES, Value::texts(values.iter().map(String::as_str)))
            .with(partition::DATABASE, self.0.text(table::DATABASE))
            .with(partition::TABLE, self.0.text(table::NAME))
            .with(partition::STORAGE, self.storage().clone().with(storage::LOCATION, &*location))
            .with(partition::PARAMETERS, Value::properties(&[]));
        Partition(partition)
    }
}

/// Hudi's tables, and the manifests of Delta's, have Parquet's SerDe, but an input format that reads only the files
/// which their own logs list.
fn format_objection(storage: &Struct) -> Option<String> {
    let (library, input) = (storage.fields(storage::SERDE).text(serde::LIBRARY), storage.text(storage::INPUT_FORMAT));
    if !library.ends_with("ParquetHiveSerDe") {
        return Some(format!("is not stored as Parquet, but by {library}"));
    }
    let is_plain = [".MapredParquetInputFormat", ".DeprecatedParquetInputFormat"].iter().any(|it| input.ends_with(it));
    (!is_plain).then(|| format!("is read by {input}, which would not see the files"))
}

pub(super) struct Partition(pub Struct);

impl Partition {
    /// Why Parquet files that are put in its folder would not be read.
    pub(super) fn objection(&self) -> Option<String> {
        format_objection(self.0.fields(partition::STORAGE))
    }

    pub(super) fn has_values(&self, values: &[String]) -> bool {
        self.0.list(partition::VALUES).iter().map(Value::text).eq(values.iter().map(String::as_str))
    }

    pub(super) fn location(&self) -> &str {
        self.0.fields(partition::STORAGE).text(storage::LOCATION)
    }
}
