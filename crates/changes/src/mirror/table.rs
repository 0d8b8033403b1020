//! What a mirror stores of a table besides its rows, and the forms of its keys and rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use tailrace_core::database::ColumnInfo;
use tailrace_core::row::{self, EncodedRows};
use tailrace_core::{Error, Result, changes, evolution};

use super::Mirrored;
use crate::items;
use crate::pending::Pending;

const VERSION: i64 = 1;

pub(super) struct Table {
    /// Its keys begin with this number, and have it as their time.
    pub id: i64,
    pub generation: i64,
    /// No key of a generation before this one is left.
    pub swept: i64,
    /// Whether it has ever had a row.
    pub has_rows: bool,
    /// See [`RunLinks::rebuilds`](tailrace_core::host::RunLinks::rebuilds).
    pub rebuilds: i64,
    /// See [`RunLinks::refills`](tailrace_core::host::RunLinks::refills).
    pub refills: i64,
    /// It differs from what is stored.
    pub is_changed: bool,
    key_fields: Fields,
    /// The columns that its rows have had. The last are today's.
    versions: Vec<Fields>,
}

impl Table {
    pub fn new(id: i64, rebuilds: i64, planned: &Mirrored) -> Self {
        let (key_fields, versions) = (planned.key_fields(), vec![stored_fields(planned)]);
        Self {
            id,
            generation: 0,
            swept: 0,
            has_rows: false,
            rebuilds,
            refills: 0,
            is_changed: true,
            key_fields,
            versions,
        }
    }

    /// Goes on with the planned columns. It gives `None` if the key is another, so that the stored keys mean nothing.
    pub fn resumed(mut self, planned: &Mirrored) -> Option<Self> {
        let fields = stored_fields(planned);
        if self.versions.last() != Some(&fields) {
            self.versions.push(fields);
            self.is_changed = true;
        }
        (self.key_fields == planned.key_fields()).then_some(self)
    }

    pub fn clear(&mut self) {
        self.generation += 1;
        self.swept += i64::from(!self.has_rows);
        self.is_changed = true;
    }

    pub fn version(&self) -> i64 {
        self.versions.len() as i64 - 1
    }

    pub fn fields(&self) -> &Fields {
        &self.versions[self.versions.len() - 1]
    }

    /// The columns of the rows of a version.
    pub fn fields_of(&self, version: i64) -> Result<&Fields> {
        self.versions.get(version as usize).ok_or_else(damaged)
    }

    /// Today's columns of `rows`.
    fn encode(&self, rows: &RecordBatch) -> Result<EncodedRows> {
        let kept = self.fields().iter().zip(rows.columns()).filter(|(field, _)| !field.data_type().is_null());
        row::encode(&Vec::from_iter(kept.map(|(_, column)| column.clone())), rows.num_rows())
    }

    pub fn encode_keys(&self, rows: &RecordBatch, key: &[usize]) -> Result<EncodedRows> {
        let columns = key.iter().zip(&self.key_fields).map(|(at, field)| cast(rows.column(*at), field.data_type()));
        row::encode(&columns.collect::<Result<Vec<_>, _>>()?, rows.num_rows())
    }

    /// Adds each of `rows` as a pending change. `key` has the columns of the table's key.
    pub fn push_changes(&self, rows: &RecordBatch, key: Option<&[usize]>, pending: &mut Pending) -> Result<()> {
        let (values, keys) = (self.encode(rows)?, key.map(|key| self.encode_keys(rows, key)).transpose()?);
        let lists = changes::unchanged(rows.schema_ref()).map(|column| rows.column(column).as_list::<i32>());
        let (mut key, mut head) = (Vec::new(), Vec::new());
        for (index, &weight) in changes::weights(rows).unwrap_or_default().iter().enumerate() {
            key.clear();
            items::put_number(&mut key, self.id);
            if keys.is_none() {
                items::put_number(&mut key, self.version());
            }
            key.extend_from_slice(keys.as_ref().unwrap_or(&values).row(index));
            let names = lists.filter(|lists| weight > 0 && lists.is_valid(index)).map(|lists| lists.value(index));
            let names = names.iter().flat_map(|names| names.as_string::<i32>().iter().flatten());
            let unchanged =
                names.filter_map(|name| self.fields().find(name)).filter(|(_, it)| !it.data_type().is_null());
            let unchanged = Vec::from_iter(unchanged.map(|(column, _)| column as i64));
            head.clear();
            let numbers = [self.generation, self.version(), unchanged.len() as i64].into_iter().chain(unchanged);
            numbers.for_each(|number| items::put_number(&mut head, number));
            pending.push(&key, &[&head, values.row(index)], weight);
        }
        Ok(())
    }

    /// Today's columns for rows that have only these keys.
    pub fn decode_keys(&self, keys: Vec<&[u8]>, key: &[usize]) -> Result<Vec<ArrayRef>> {
        let mut columns =
            Vec::from_iter(self.fields().iter().map(|field| new_null_array(field.data_type(), keys.len())));
        for (column, values) in key.iter().zip(row::decode(&self.key_fields, keys)?) {
            columns[*column] = cast(&values, columns[*column].data_type())?;
        }
        Ok(columns)
    }

    /// A row of any version, with today's columns.
    pub fn convert(&self, version: i64, bytes: &[u8]) -> Result<Vec<u8>> {
        if version == self.version() {
            return Ok(bytes.to_vec());
        }
        let old = self.fields_of(version)?;
        let mut columns = Vec::from_iter(self.fields().iter().map(|field| new_null_array(field.data_type(), 1)));
        for (field, values) in old.iter().zip(row::decode(old, [bytes])?) {
            if let Some(column) = evolution::successor(field, self.fields())
                && let Ok(values) = widened(&values, columns[column].data_type())
            {
                columns[column] = values;
            }
        }
        Ok(row::encode(&columns, 1)?.row(0).to_vec())
    }

    /// `new`, with these columns as they are in `old`.
    pub fn fill(&self, mut new: &[u8], mut old: &[u8], columns: &[usize]) -> Result<Vec<u8>> {
        let mut filled = Vec::new();
        for (column, field) in self.fields().iter().enumerate() {
            let field = std::slice::from_ref(field);
            let (own, kept) = (row::first_columns(field, new)?, row::first_columns(field, old)?);
            filled.extend_from_slice(if columns.contains(&column) { kept } else { own });
            (new, old) = (&new[own.len()..], &old[kept.len()..]);
        }
        Ok(filled)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for number in [VERSION, self.id, self.generation, self.swept, self.has_rows.into(), self.rebuilds, self.refills]
        {
            items::put_number(&mut bytes, number);
        }
        for fields in [&self.key_fields].into_iter().chain(&self.versions) {
            let stream = StreamWriter::try_new(Vec::new(), &Schema::new(fields.clone()))?.into_inner()?;
            items::put_bytes(&mut bytes, &[&stream]);
        }
        Ok(bytes)
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let [version, id, generation, swept, has_rows, rebuilds, refills] =
            [(); 7].map(|()| items::take_number(&mut bytes));
        if version != VERSION {
            return Err(Error::fatal("its state is from a newer tailrace: use the one that wrote it"));
        }
        let mut versions = Vec::new();
        while !bytes.is_empty() {
            versions.push(StreamReader::try_new(items::take_bytes(&mut bytes), None)?.schema().fields().clone());
        }
        let key_fields = if versions.len() > 1 { versions.remove(0) } else { return Err(damaged()) };
        Ok(Self {
            id,
            generation,
            swept,
            has_rows: has_rows == 1,
            rebuilds,
            refills,
            is_changed: false,
            key_fields,
            versions,
        })
    }
}

/// Nested fields are matched by name, and a new one is null.
fn widened(values: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    match kind.is_nested() {
        true => {
            tailrace_core::convert::convert(values, &Field::new("", kind.clone(), true), "", &mut Default::default())
        }
        false => Ok(cast(values, kind)?),
    }
}

/// Only what tells a column and its bytes, so that no other change makes a new version.
fn stored_fields(planned: &Mirrored) -> Fields {
    let fields = planned.columns.fields().iter().map(|field| {
        let info = ColumnInfo { id: ColumnInfo::of(field).id, ..ColumnInfo::default() };
        info.on(Field::new(field.name(), field.data_type().clone(), true))
    });
    fields.collect()
}

fn damaged() -> Error {
    Error::fatal("its stored list of columns is damaged")
}
