//! A table's columns and keys at one moment. A source stores them, since the binlog has neither.

use arrow::datatypes::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};
use tailrace_core::database::{self, ColumnInfo, TableName};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::name::{list, qualified, quoted, same_column};
use crate::sql_type::{Kind, SqlType};

/// See [`ColumnInfo::system`].
pub(crate) const SYSTEM: &str = "mysql";
/// Ends the declared type of a column that is null downstream only where it has the zero date.
pub(crate) const NOT_NULL: &str = " not null";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub columns: Vec<Column>,
    /// The columns of each unique index, the primary key first. An empty one is on prefixes or expressions.
    pub unique: Vec<Vec<usize>>,
    /// The columns that a source tells the rows apart by.
    pub key: Vec<usize>,
    pub foreign_keys: Vec<ForeignKey>,
    /// It is a view, or its engine has transactions.
    pub is_transactional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    /// MySQL has no such number, so it is made from the column's first name, and kept when that changes.
    pub id: i64,
    pub name: String,
    pub declared: SqlType,
    pub is_nullable: bool,
    pub default: Fill,
    /// The labels that [could not be read](crate::labels).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread_labels: Vec<usize>,
}

/// What a column has in a row that gives it no value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fill {
    Nothing,
    ZeroDate,
    Value,
    AutoIncrement,
    Generated(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ForeignKey {
    pub columns: Vec<usize>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub on_delete: Option<Action>,
    pub on_update: Option<Action>,
}

/// What a foreign key does to the rows whose parent changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Cascade,
    SetNull,
}

impl Column {
    /// A number that JSON carries exactly.
    pub fn id_for(name: &str) -> i64 {
        (xxh3_64(name.as_bytes()) >> 12).cast_signed()
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.default, Fill::Generated(_))
    }

    fn field(&self, dates_as_text: bool) -> Field {
        let is_text = dates_as_text && self.declared.has_date();
        let has_zero_dates = !self.is_nullable && self.default == Fill::ZeroDate && !is_text;
        let info = ColumnInfo {
            id: Some(self.id),
            system: SYSTEM.to_owned(),
            declared: self.declared.to_string() + if has_zero_dates { NOT_NULL } else { "" },
            meaning: self.declared.meaning().filter(|_| !is_text),
            is_required: !self.is_nullable && !has_zero_dates,
            ..ColumnInfo::default()
        };
        info.on(Field::new(&self.name, if is_text { DataType::Utf8 } else { self.declared.arrow() }, true))
    }
}

impl Shape {
    pub fn find(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_column(&column.name, name))
    }

    pub fn require(&self, table: &TableName, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| {
            let known = list(self.columns.iter().map(|column| &column.name));
            Error::fatal(format_args!("the table `{table}` has no column `{name}`, but has {known}"))
        })
    }

    /// The unique indexes that have no nulls, the primary key first.
    pub fn possible_keys(&self) -> impl Iterator<Item = &Vec<usize>> {
        let is_required = |column: &usize| !self.columns[*column].is_nullable;
        self.unique.iter().filter(move |columns| !columns.is_empty() && columns.iter().all(is_required))
    }

    /// Whether no two rows are equal in these columns. With none, whole rows are counted instead.
    pub fn can_be_key(&self, columns: &[usize]) -> bool {
        columns.is_empty() || self.possible_keys().any(|key| key.iter().all(|column| columns.contains(column)))
    }

    /// Its columns as a source gives them.
    pub fn schema(&self, dates_as_text: bool) -> Schema {
        let fields = Vec::from_iter(self.columns.iter().map(|column| column.field(dates_as_text)));
        let key = self.key.iter().map(|column| self.columns[*column].name.as_str());
        database::with_key(Schema::new(fields).with_metadata([(INFERRED, "")]), key)
    }

    /// These columns, for a statement.
    pub fn names(&self, columns: &[usize]) -> String {
        list(columns.iter().map(|column| quoted(&self.columns[*column].name)))
    }

    /// A query of [cells](crate::cell::Cell), with null for the columns that are not wanted.
    pub fn select(&self, table: &TableName, is_wanted: impl Fn(usize) -> bool) -> String {
        let values = self.columns.iter().enumerate().map(|(index, column)| match column.declared.kind {
            _ if !is_wanted(index) => "null".to_owned(),
            Kind::Enum | Kind::Set | Kind::Bit(_) => format!("cast({} as unsigned)", quoted(&column.name)),
            _ => quoted(&column.name),
        });
        format!("select {} from {}", list(values), qualified(table))
    }
}
