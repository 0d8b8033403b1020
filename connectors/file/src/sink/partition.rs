//! Which folder each row belongs in, named as Hive names it.
//!
//! Rows are grouped by the bytes of their keys, and a name is spelled once for each group.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{BuildHasherDefault, Hasher};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use tailrace_core::format::WAS_INTEGER;
use tailrace_core::{Error, PlanError, Result, schema};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What file systems allow for one name.
const MAX_NAME_BYTES: usize = 255;
/// With this many names of the longest kind, a path still fits in 4,096 bytes.
const MAX_COLUMNS: usize = 12;
const TIMESTAMP: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
const SPELLING: FormatOptions<'static> =
    FormatOptions::new().with_display_error(false).with_timestamp_format(TIMESTAMP).with_timestamp_tz_format(TIMESTAMP);

/// The columns of `partition_by`.
pub(super) struct Partitioning {
    /// Each one's index and name.
    columns: Vec<(usize, String)>,
    keys: RowConverter,
}

/// The rows of a batch that share a folder.
pub(super) struct PartitionRows {
    /// Such as `year=2024/region=north/`, or why these rows can have none.
    pub folder: Result<String>,
    pub rows: Vec<u32>,
}

impl Partitioning {
    pub(super) fn new(input: &Schema, names: &[String]) -> Result<Self, PlanError> {
        let mut columns = Vec::new();
        for (position, name) in names.iter().enumerate() {
            let index = schema::column(input, name).map_err(|error| error.at(position))?;
            let (name, kind) = (input.field(index).name(), input.field(index).data_type());
            let refuse = |why: &str, hint: &str| {
                Err(PlanError::new(format_args!("cannot partition by `{name}`: {why}")).hint(hint).at(position))
            };
            if columns.iter().any(|(other, _)| *other == index) {
                return refuse("it is listed twice", "remove one");
            }
            if name.starts_with(['.', '_']) {
                return refuse("readers pass over folders that start with `.` or `_`", "rename it in a query");
            }
            if !names_a_folder(kind) {
                return refuse(&format!("its type is {}", schema::type_name(kind)), "make text of it in a query");
            }
            if input.field(index).metadata().contains_key(WAS_INTEGER) {
                let why = "it has widened for a fraction, so the folder for `7` would be named `7.0`";
                return refuse(why, "cast it to `bigint` or to `text` in a query");
            }
            columns.push((index, name.clone()));
        }
        if columns.len() > MAX_COLUMNS {
            return Err(PlanError::new(format_args!("there can be at most {MAX_COLUMNS} partition columns")));
        }
        if !columns.is_empty() && columns.len() == input.fields().len() {
            return Err(PlanError::new("no column is left for the files").hint("partition by fewer columns"));
        }
        let fields = columns.iter().map(|(index, _)| SortField::new(input.field(*index).data_type().clone()));
        Ok(Self { keys: RowConverter::new(fields.collect()).map_err(PlanError::new)?, columns })
    }

    /// The columns that go into the files.
    pub(super) fn other_columns(&self, input: &Schema) -> Vec<usize> {
        (0..input.fields().len()).filter(|index| self.columns.iter().all(|(other, _)| other != index)).collect()
    }

    /// Sorts rows into folders. Each part keeps their order.
    pub(super) fn split(&self, batch: &RecordBatch) -> Result<Vec<PartitionRows>> {
        if self.columns.is_empty() {
            return Ok(vec![PartitionRows { folder: Ok(String::new()), rows: (0..batch.num_rows() as u32).collect() }]);
        }
        let values: Vec<ArrayRef> = self.columns.iter().map(|(index, _)| batch.column(*index).clone()).collect();
        let formatters = values.iter().map(|column| ArrayFormatter::try_new(column, &SPELLING));
        let formatters = formatters.collect::<Result<Vec<_>, _>>()?;
        let nulls: Vec<_> = values.iter().map(Array::logical_nulls).collect();
        let folder_of = |row: usize| {
            let mut folder = String::new();
            for (((_, name), formatter), nulls) in self.columns.iter().zip(&formatters).zip(&nulls) {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                let value = (!is_null).then(|| formatter.value(row).try_to_string()).transpose();
                value
                    .map_err(Error::invalid)
                    .and_then(|value| push_name(&mut folder, name, value.as_deref()))
                    .map_err(|error| error.context(format_args!("partition column `{name}`")))?;
            }
            Ok(folder)
        };

        let keys = self.keys.convert_columns(&values)?;
        let mut parts: Vec<PartitionRows> = Vec::new();
        let mut known: HashMap<&[u8], usize, BuildHasherDefault<KeyHasher>> = HashMap::default();
        let (mut last_key, mut part): (&[u8], usize) = (&[], 0);
        for (row, key) in keys.iter().enumerate() {
            if key.data() != last_key {
                last_key = key.data();
                part = *known.entry(last_key).or_insert_with(|| {
                    parts.push(PartitionRows { folder: folder_of(row), rows: Vec::new() });
                    parts.len() - 1
                });
            }
            parts[part].rows.push(row as u32);
        }
        Ok(parts)
    }
}

fn names_a_folder(kind: &DataType) -> bool {
    match kind {
        DataType::Dictionary(_, values) => names_a_folder(values),
        DataType::Boolean | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => true,
        _ => kind.is_numeric() || kind.is_temporal(),
    }
}

fn push_name(folder: &mut String, column: &str, value: Option<&str>) -> Result<()> {
    let too_long = || Error::invalid(format_args!("the value makes a folder name of over {MAX_NAME_BYTES} bytes"));
    match value {
        Some(text @ ("" | NULL)) => {
            return Err(Error::invalid(format_args!(
                "a folder for the text '{text}' would be read back as null: replace it in a query, \
                 as with `nullif({column}, '{text}')`"
            )));
        }
        Some(text) if text.len() > MAX_NAME_BYTES => return Err(too_long()),
        _ => {}
    }
    let start = folder.len();
    push_escaped(folder, column);
    folder.push('=');
    push_escaped(folder, value.unwrap_or(NULL));
    if folder.len() - start > MAX_NAME_BYTES {
        return Err(too_long());
    }
    folder.push('/');
    Ok(())
}

/// Unlike in a URL, spaces and letters beyond ASCII stay as they are: Hive would not decode the latter.
fn push_escaped(folder: &mut String, text: &str) {
    for letter in text.chars() {
        if letter.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(letter) {
            let _ = write!(folder, "%{:02X}", letter as u8);
        } else {
            folder.push(letter);
        }
    }
}

/// Hashes a short key in one call, where the standard hasher would be most of the cost of a row.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn write(&mut self, key: &[u8]) {
        self.0 = xxhash_rust::xxh3::xxh3_64(key);
    }

    fn write_usize(&mut self, _length: usize) {}

    fn finish(&self) -> u64 {
        self.0
    }
}
