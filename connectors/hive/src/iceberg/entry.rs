//! What a metastore holds of an Iceberg table.

use std::collections::HashSet;

use tailrace_core::{Error, Result};

use crate::catalog::{Column, NO_STATISTICS, Table, TableName, column, serde, storage, table};
use crate::thrift::Value;

pub(super) const METADATA_LOCATION: &str = "metadata_location";
const PREVIOUS_LOCATION: &str = "previous_metadata_location";
const TABLE_TYPE: (&str, &str) = ("table_type", "ICEBERG");

/// Iceberg gives its tables these, since they need no class that an engine might lack.
const INPUT_FORMAT: &str = "org.apache.hadoop.mapred.FileInputFormat";
const OUTPUT_FORMAT: &str = "org.apache.hadoop.mapred.FileOutputFormat";
const SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";

/// One version of a table.
pub struct Entry {
    /// Its metadata file.
    pub metadata_location: String,
    /// Names and types, in Hive's spelling.
    pub columns: Vec<(String, String)>,
    /// The parameters to set, or with `None` to remove. Others stay as they are.
    pub parameters: Vec<(&'static str, Option<String>)>,
}

pub(super) fn metadata_location<'a>(name: &TableName, table: &'a Table) -> Result<&'a str> {
    let parameter = |key| table.0.property(table::PARAMETERS, key);
    let is_iceberg = parameter(TABLE_TYPE.0).is_some_and(|kind| kind.eq_ignore_ascii_case(TABLE_TYPE.1));
    parameter(METADATA_LOCATION).filter(|_| is_iceberg).ok_or_else(|| {
        Error::fatal(format_args!("in the metastore, {name} is not an Iceberg table: name another with `table`"))
    })
}

/// The table's metadata file, if that came right after `previous`.
pub(super) fn successor<'a>(Table(table): &'a Table, previous: &str) -> Option<&'a str> {
    let parameter = |key| table.property(table::PARAMETERS, key);
    parameter(METADATA_LOCATION).filter(|_| parameter(PREVIOUS_LOCATION) == Some(previous))
}

impl Entry {
    pub(super) fn new_table(&self, name: &TableName, folder: &str) -> Table {
        let Table(plain) = Table::new(name, folder, &[], &[]);
        let stored = plain.fields(table::STORAGE).clone();
        let serde = stored.fields(storage::SERDE).clone().with(serde::LIBRARY, SERDE);
        let stored = stored.with(storage::INPUT_FORMAT, INPUT_FORMAT).with(storage::OUTPUT_FORMAT, OUTPUT_FORMAT);
        self.altered(&Table(plain.with(table::STORAGE, stored.with(storage::SERDE, serde))), true)
    }

    /// `old` with this entry in it. Without `has_columns` it keeps its own columns.
    pub(super) fn altered(&self, Table(old): &Table, has_columns: bool) -> Table {
        let own = [
            (TABLE_TYPE.0, Some(TABLE_TYPE.1)),
            (METADATA_LOCATION, Some(self.metadata_location.as_str())),
            (PREVIOUS_LOCATION, old.property(table::PARAMETERS, METADATA_LOCATION)),
            (NO_STATISTICS.0, Some(NO_STATISTICS.1)),
            ("COLUMN_STATS_ACCURATE", None),
        ];
        let set = Vec::from_iter(self.parameters.iter().map(|(key, value)| (*key, value.as_deref())).chain(own));
        let kept = old.properties(table::PARAMETERS).filter(|(key, _)| set.iter().all(|(other, _)| other != key));
        let parameters = Vec::from_iter(kept.chain(set.iter().filter_map(|(key, value)| Some((*key, (*value)?)))));
        let new = old.clone().with(table::PARAMETERS, Value::properties(&parameters));
        if !has_columns {
            return Table(new);
        }
        let stored = old.fields(table::STORAGE);
        // Hive cannot hold two names that differ only in case.
        let mut names = HashSet::new();
        let columns = self.columns.iter().filter(|(name, _)| names.insert(name.to_lowercase())).map(|(name, kind)| {
            let wanted = Column { name: name.to_lowercase(), kind: kind.clone() };
            let own = stored.list(storage::COLUMNS).iter().find(|own| Column::read(own).name == wanted.name);
            // A column's comment stays.
            own.map_or_else(|| wanted.to_struct(), |own| own.fields().clone().with(column::KIND, &**kind))
        });
        Table(new.with(table::STORAGE, stored.clone().with(storage::COLUMNS, Value::structs(columns))))
    }
}
