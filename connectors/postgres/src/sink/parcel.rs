//! One batch, encoded, from which any of its rows can be sent.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use bytes::{BufMut, Bytes, BytesMut};
use tailrace_core::changes::weight_of_op;
use tailrace_core::convert::Failures;
use tailrace_core::{Error, Result, Takes};
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cells::{Cells, Encoding};
use super::changes;
use super::layout::TargetLayout;

const COPY_HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: i16 = -1;

pub(super) struct Parcel {
    pub layout: Arc<TargetLayout>,
    columns: Vec<Cells>,
    /// The rows of `columns` that can be sent, in order.
    pub rows: Vec<usize>,
    /// For each row of `columns`, its index in the batch.
    pub origins: Vec<usize>,
    /// For each row of `columns`, whether it deletes. It is empty if none can.
    deletes: Vec<bool>,
    /// For each row of `columns`, the columns whose stored values it keeps. It is empty if none keeps any.
    unchanged: Vec<Vec<usize>>,
}

/// Some rows of a column, as a statement's array.
pub(super) struct Array<'a>(&'a Cells, &'a [usize]);

impl Parcel {
    /// Also gives the rows of the batch that cannot be sent.
    pub fn new(layout: &Arc<TargetLayout>, batch: &RecordBatch) -> Result<(Self, Vec<(usize, Error)>)> {
        let plan = &layout.plan;
        let (fitted, mut failures) = (layout.target.fit(&batch.project(&layout.projection)?)?, Failures::new());
        let mut columns = Vec::new();
        for (array, (column, wire)) in fitted.rows.columns().iter().zip(&layout.columns) {
            columns
                .push(Encoding { name: &column.name, json: &plan.json, failures: &mut failures }.encode(array, wire)?);
        }
        // No null equals another, so such rows would pile up. In an updating input, null is a key like any other.
        for key in layout.key.iter().filter(|_| !plan.is_updating()) {
            for row in (0..fitted.kept.len()).filter(|row| columns[*key].is_null(*row)) {
                failures
                    .entry(row)
                    .or_insert_with(|| format!("the key `{}` has no value", layout.columns[*key].0.name));
            }
        }
        let mut deletes = Vec::new();
        if let Some(op) = plan.op {
            let ops = cast(batch.column(op), &DataType::Utf8)?;
            let ops: Vec<_> = ops.as_string::<i32>().iter().collect();
            for (row, origin) in fitted.kept.iter().enumerate() {
                let weight = weight_of_op(ops[*origin]);
                if let Err(reason) = weight {
                    failures.insert(row, reason.to_owned());
                }
                deletes.push(weight == Ok(-1));
            }
        }
        let unchanged =
            plan.unchanged.map(|lists| changes::unchanged(batch.column(lists), &fitted.kept, layout, &columns));
        let unchanged = unchanged.transpose()?.unwrap_or_default();
        let rows = (0..fitted.kept.len()).filter(|row| !failures.contains_key(row)).collect();
        let mut failed = fitted.failed;
        failed.extend(failures.into_iter().map(|(row, reason)| (fitted.kept[row], Error::invalid(reason))));
        Ok((Self { layout: layout.clone(), columns, rows, origins: fitted.kept, deletes, unchanged }, failed))
    }

    /// Rows that each delete their key. Their other values are dropped, since one that the table cannot hold must not
    /// keep an older row there. A key that it cannot hold has no row to delete. With no key, all values count.
    pub fn of_deletes(layout: &Arc<TargetLayout>, batch: &RecordBatch) -> Result<Self> {
        let finds_row = |column: usize| layout.plan.takes == Takes::ChangesByRow || layout.plan.key.contains(&column);
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).enumerate();
        let keys = columns.map(|(column, (field, values))| match finds_row(column) {
            true => (field.name(), values.clone()),
            false => (field.name(), new_null_array(field.data_type(), values.len())),
        });
        let (parcel, _) = Self::new(layout, &RecordBatch::try_from_iter(keys)?)?;
        Ok(Self { deletes: vec![true; parcel.origins.len()], ..parcel })
    }

    pub fn is_delete(&self, row: usize) -> bool {
        self.deletes.get(row) == Some(&true)
    }

    pub fn is_null(&self, row: usize, column: usize) -> bool {
        self.columns[column].is_null(row)
    }

    pub fn has_null_key(&self, row: usize) -> bool {
        self.layout.key.iter().any(|column| self.is_null(row, *column))
    }

    /// A column that the source is known to require, and in which a row has a null even so.
    pub fn null_in_required(&self) -> Option<&str> {
        let lacks = |row: usize, column: usize| {
            self.is_null(row, column) && !self.is_delete(row) && !self.unchanged(row).contains(&column)
        };
        let column = self.layout.required.iter().find(|column| self.rows.iter().any(|row| lacks(*row, **column)))?;
        Some(&self.layout.columns[*column].0.name)
    }

    /// What a row is known by when its epoch is written again.
    pub fn hash(&self, row: usize) -> i64 {
        let seed = 2 * self.layout.plan.index as u64 + u64::from(self.is_delete(row));
        self.columns.iter().fold(seed, |hash, cells| xxh3_64_with_seed(cells.get(row), hash)).cast_signed()
    }

    pub fn size_bytes(&self) -> usize {
        let indexes = size_of::<usize>() * self.origins.len() * (self.columns.len() + 2);
        indexes + self.columns.iter().map(Cells::size_bytes).sum::<usize>()
    }

    /// Takes those of `rows` whose key is empty or holds a null, by the columns that are null.
    pub fn take_by_nulls(&self, rows: &mut Vec<usize>, key: &[usize]) -> BTreeMap<Vec<usize>, Vec<usize>> {
        let nulls = |row: usize| key.iter().copied().filter(move |column| self.columns[*column].is_null(row));
        let mut taken = BTreeMap::<_, Vec<_>>::new();
        for row in rows.extract_if(.., |row| key.is_empty() || nulls(*row).next().is_some()) {
            taken.entry(nulls(row).collect()).or_default().push(row);
        }
        taken
    }

    /// The data of a binary COPY.
    pub fn copy(&self, rows: &[usize]) -> Bytes {
        let row_bytes = 3 + self.columns.iter().map(Cells::size_bytes).sum::<usize>() / self.origins.len().max(1);
        let mut data = Vec::with_capacity(COPY_HEADER.len() + 2 + rows.len() * row_bytes);
        data.extend_from_slice(COPY_HEADER);
        for row in rows {
            data.put_i16(self.columns.len() as i16);
            self.columns.iter().for_each(|cells| data.extend_from_slice(cells.get(*row)));
        }
        data.put_i16(COPY_TRAILER);
        data.into()
    }

    /// The columns whose stored values `row` keeps.
    pub fn unchanged(&self, row: usize) -> &[usize] {
        self.unchanged.get(row).map_or(&[], Vec::as_slice)
    }

    fn key_of(&self, row: usize, key: &[usize]) -> Cow<'_, [u8]> {
        match key {
            [only] => Cow::Borrowed(self.columns[*only].get(row)),
            _ => key.iter().flat_map(|column| self.columns[*column].get(row)).copied().collect(),
        }
    }

    /// Splits `rows` into rounds, in each of which only the last row of a key matters. A row that keeps values comes a
    /// round after the row that may have set them.
    pub fn rounds<'a>(&self, rows: &'a [usize], key: &[usize]) -> Vec<Cow<'a, [usize]>> {
        if self.unchanged.is_empty() {
            return vec![rows.into()];
        }
        let (mut rounds, mut last) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for row in rows {
            let unchanged = self.unchanged(*row);
            let (round, before) = last.entry(self.key_of(*row, key)).or_insert((0, unchanged));
            *round += usize::from(!unchanged.is_empty() && unchanged != *before);
            *before = unchanged;
            rounds.resize(rounds.len().max(*round + 1), Vec::new());
            rounds[*round].push(*row);
        }
        rounds.into_iter().map(Cow::Owned).collect()
    }

    /// The last of `rows` for each key, since one statement may not meet a key twice: those that delete, and the rest.
    pub fn latest(&self, rows: &[usize], key: &[usize]) -> (Vec<usize>, Vec<usize>) {
        if key.is_empty() {
            return rows.iter().partition(|row| self.is_delete(**row));
        }
        let (mut seen, mut latest) = (HashSet::with_capacity(rows.len()), rows.to_vec());
        latest.reverse();
        latest.retain(|row| seen.insert(self.key_of(*row, key)));
        latest.into_iter().rev().partition(|row| self.is_delete(*row))
    }

    /// Some rows as the parameters of a statement: an array for each of `columns`.
    pub fn arrays<'a>(&'a self, columns: &[usize], rows: &'a [usize]) -> Vec<(Array<'a>, Type)> {
        let array = |column: &usize| (Array(&self.columns[*column], rows), array_of(&self.layout.columns[*column].1));
        columns.iter().map(array).collect()
    }
}

fn array_of(wire: &Type) -> Type {
    match *wire {
        Type::BOOL => Type::BOOL_ARRAY,
        Type::INT2 => Type::INT2_ARRAY,
        Type::INT4 => Type::INT4_ARRAY,
        Type::INT8 => Type::INT8_ARRAY,
        Type::FLOAT4 => Type::FLOAT4_ARRAY,
        Type::FLOAT8 => Type::FLOAT8_ARRAY,
        Type::NUMERIC => Type::NUMERIC_ARRAY,
        Type::BYTEA => Type::BYTEA_ARRAY,
        Type::DATE => Type::DATE_ARRAY,
        Type::TIMESTAMP => Type::TIMESTAMP_ARRAY,
        Type::TIMESTAMPTZ => Type::TIMESTAMPTZ_ARRAY,
        Type::UUID => Type::UUID_ARRAY,
        Type::JSON => Type::JSON_ARRAY,
        Type::JSONB => Type::JSONB_ARRAY,
        _ => Type::TEXT_ARRAY,
    }
}

impl ToSql for Array<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let Kind::Array(item) = kind.kind() else { return Err("expected an array".into()) };
        let (dimensions, may_hold_nulls, first_index) = (1, 1, 1);
        for word in [dimensions, may_hold_nulls, item.oid(), self.1.len().try_into()?, first_index] {
            out.put_u32(word);
        }
        self.1.iter().for_each(|row| out.extend_from_slice(self.0.get(*row)));
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values", self.1.len())
    }
}
