//! The columns and the tables that the sink creates.

use arrow::datatypes::{DataType, Field};
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::{Error, Result, convert};

use super::plan::{TablePlan, Writes};
use crate::name::{constant, list, qualified, quoted};
use crate::shape::{NOT_NULL, SYSTEM};
use crate::sql_type::{Kind, Length, SqlType};

/// It tells any two texts apart, as the pipeline does.
const EXACT: &str = "collate utf8mb4_0900_bin";
/// An index has at most 3,072 bytes, and a character at most four.
const INDEX_CHARACTERS: usize = 768;
/// Of the index by which a table with no key finds the rows to delete.
pub(super) const ROW_INDEX: &str = "tailrace_rows";
const ROW_INDEX_COLUMNS: usize = 8;
const ROW_INDEX_PREFIX: u32 = 64;

/// The column that is created for a field.
pub(super) struct Definition {
    pub name: String,
    pub declared: SqlType,
    pub is_required: bool,
    /// Its type is that of a column in MySQL, rather than a guess at what its values need.
    pub is_declared: bool,
}

impl Definition {
    pub fn all(table: &TablePlan) -> Result<Vec<Self>> {
        let fields = table.columns.fields().iter().enumerate();
        fields.map(|(index, field)| Self::new(field, table, table.key.contains(&index))).collect()
    }

    fn new(field: &Field, table: &TablePlan, is_key: bool) -> Result<Self> {
        let info = ColumnInfo::of(field);
        let own = info.declared.strip_suffix(NOT_NULL).unwrap_or(&info.declared);
        let is_carried = |own: &SqlType| own.arrow() == *field.data_type() || field.data_type().is_string();
        let own = SqlType::parse(own).filter(|own| info.system == SYSTEM && is_carried(own));
        let is_required = is_required(field) || is_key && table.writes == Writes::Replacements;
        let (is_declared, guess) = (own.is_some(), type_for(field, &info, is_key.then(|| key_characters(table))));
        let unfit = || Error::fatal(format_args!("MySQL has no type for the column `{}`", field.name()));
        let declared = own.or_else(|| SqlType::parse(&guess)).ok_or_else(unfit)?;
        Ok(Self { name: field.name().clone(), declared, is_required, is_declared })
    }
}

/// Whether the column that a field comes from is `not null`.
pub(super) fn is_required(field: &Field) -> bool {
    let info = ColumnInfo::of(field);
    let has_zero_dates = info.system == SYSTEM && info.declared.ends_with(NOT_NULL);
    !field.is_nullable() || !info.is_dropped && (info.is_required || has_zero_dates)
}

/// How long each text in a table's key can be. A column of any other type takes as much as eight characters.
fn key_characters(table: &TablePlan) -> usize {
    let is_text =
        |column: &&usize| matches!(table.columns.field(**column).data_type(), DataType::Utf8 | DataType::Binary);
    let texts = table.key.iter().filter(is_text).count();
    INDEX_CHARACTERS.saturating_sub(8 * (table.key.len() - texts)) / texts.max(1)
}

fn type_for(field: &Field, info: &ColumnInfo, key_characters: Option<usize>) -> String {
    // MySQL would drop a label's last spaces.
    let can_be_label = |label: &String| !label.ends_with(' ') && label.chars().count() <= 255;
    let name = match (convert::canonical_type(field.data_type()), &info.meaning) {
        _ if matches!(field.data_type(), DataType::Time32(_) | DataType::Time64(_)) => "time(6)",
        (DataType::Boolean, _) => "tinyint(1)",
        (DataType::Int32, _) => "int",
        (DataType::Int64, _) => "bigint",
        (DataType::Float32, _) => "float",
        (DataType::Float64, _) => "double",
        (DataType::Decimal128(digits, scale), _) => return format!("decimal({digits},{})", scale.min(30)),
        (DataType::Date32, _) => "date",
        // A `timestamp` ends in 2038.
        (DataType::Timestamp(..), _) => "datetime(6)",
        (DataType::Binary, _) => return key_characters.map_or("longblob".to_owned(), |it| format!("varbinary({it})")),
        (DataType::Utf8, Some(Meaning::Uuid)) => return format!("char(36) {EXACT}"),
        (DataType::Utf8, Some(Meaning::Numeric)) => "decimal(65,30)",
        (DataType::Utf8, Some(Meaning::Time)) => "time(6)",
        (DataType::Utf8, Some(Meaning::Enum { labels, .. }))
            if !labels.is_empty() && labels.iter().all(can_be_label) =>
        {
            return format!("enum({}) {EXACT}", Vec::from_iter(labels.iter().map(|label| constant(label))).join(","));
        }
        _ if let Some(characters) = key_characters => return format!("varchar({characters}) {EXACT}"),
        (DataType::Utf8, Some(Meaning::Json)) | (DataType::LargeUtf8, _) => "json",
        (kind, _) if kind.is_nested() => "json",
        _ => return format!("longtext {EXACT}"),
    };
    name.to_owned()
}

pub(super) fn create_table(table: &TablePlan) -> Result<String> {
    let columns = Definition::all(table)?;
    let define = |it: &Definition| format!("{} {} {}", quoted(&it.name), it.declared, nullability(it.is_required));
    let mut parts = Vec::from_iter(columns.iter().map(define));
    if !table.key.is_empty() {
        let key = table.key.iter().map(|column| &columns[*column]);
        let constraint = if key.clone().all(|column| column.is_required) { "primary key" } else { "unique" };
        let part = |column: &Definition| match column.declared.kind {
            Kind::Text(Length::Large(bytes)) | Kind::Binary(Length::Large(bytes)) => {
                format!("{}({})", quoted(&column.name), key_characters(table).min(bytes as usize / 4))
            }
            _ => quoted(&column.name),
        };
        parts.push(format!("{constraint} ({})", list(key.map(part))));
    }
    parts.extend(row_index(&columns).filter(|_| table.writes == Writes::WholeRows));
    Ok(format!("create table if not exists {} ({}) engine = InnoDB", qualified(&table.name), list(parts)))
}

pub(super) fn nullability(is_required: bool) -> &'static str {
    if is_required { "not null" } else { "null" }
}

/// Without it, each delete from a table with no key would read the whole table.
pub(super) fn row_index(columns: &[Definition]) -> Option<String> {
    let parts = columns.iter().filter_map(|column| match column.declared.kind {
        Kind::Json | Kind::Geometry | Kind::Vector(_) => None,
        Kind::Text(length) | Kind::Binary(length) => {
            let (Length::Fixed(most) | Length::Varying(most) | Length::Large(most)) = length;
            (most > 0).then(|| format!("{}({})", quoted(&column.name), most.min(ROW_INDEX_PREFIX - 1)))
        }
        _ => Some(quoted(&column.name)),
    });
    Some(list(parts.take(ROW_INDEX_COLUMNS)))
        .filter(|parts| !parts.is_empty())
        .map(|it| format!("key {ROW_INDEX} ({it})"))
}
