//! Equality delete files, which name rows by the values of some columns.
//!
//! A table may have more deleted keys than fit in memory. So the data file's keys are hashed, a block at a time, and
//! the deleted ones stream past each block.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use roaring::RoaringBitmap;
use tailrace_core::row::{self, EncodedRows};
use tailrace_core::{Error, Result};

use super::Deletes;
use crate::catalog::Table;
use crate::data::read::{Reader, all_rows};
use crate::scan::FileTask;
use crate::spec::manifest::{Content, DataFile};
use crate::spec::metadata::TableMetadata;
use crate::spec::schema::{Field, Type};

const BLOCK_BYTES: usize = 32 << 20;
/// About what a key of a block takes besides its bytes: its offset, its position and its slot in the hash table.
const KEY_OVERHEAD_BYTES: usize = 56;
/// A delete file with more keys than this is not cached.
const CACHED_BYTES: usize = 8 << 20;

/// The keys of some rows of a file.
#[derive(Default)]
pub struct Keys {
    batches: Vec<(EncodedRows, Vec<u64>)>,
    pub size_bytes: usize,
}

impl Keys {
    fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.batches.iter().flat_map(|(keys, positions)| keys.iter().zip(positions.iter().copied()))
    }

    /// The next keys of a file: about `size_bytes` of them, or fewer at its end.
    async fn read(reader: &mut Reader, columns: &KeyColumns, size_bytes: usize) -> Result<Self> {
        let mut all = Self::default();
        while all.size_bytes < size_bytes
            && let Some(batch) = reader.next().await?
        {
            let values = columns.paths.iter().map(|path| nested(batch.rows.columns(), path));
            let keys = row::encode(&values.collect::<Result<Vec<_>>>()?, batch.positions.len())?;
            all.size_bytes += keys.iter().map(|key| key.len() + KEY_OVERHEAD_BYTES).sum::<usize>();
            all.batches.push((keys, batch.positions));
        }
        Ok(all)
    }
}

/// Removes from `rows` the positions of those that the task's equality deletes name.
pub async fn apply(cache: &Deletes, table: &Table, task: &FileTask, rows: &mut RoaringBitmap) -> Result<()> {
    let mut by_ids = BTreeMap::<&[i32], Vec<&DataFile>>::new();
    for delete in task.deletes.iter().filter(|delete| delete.file.content == Content::EqualityDeletes) {
        by_ids.entry(&delete.file.equality_ids).or_default().push(&delete.file);
    }
    for (ids, files) in by_ids {
        if rows.is_empty() {
            break;
        }
        let columns = KeyColumns::new(ids, &table.metadata);
        let columns = columns.map_err(|error| error.context(format_args!("`{}`", files[0].path)))?;
        let mut data = Reader::of_rows(table, &task.data.file, &columns.fields, rows.clone()).await?;
        loop {
            let block = Keys::read(&mut data, &columns, BLOCK_BYTES).await?;
            if block.batches.is_empty() {
                break;
            }
            let mut is_deleted = HashMap::<_, _>::from_iter(block.iter().map(|(key, _)| (key, false)));
            for file in &files {
                mark(cache, table, file, &columns, &mut is_deleted).await?;
            }
            *rows -= RoaringBitmap::from_iter(block.iter().filter(|(key, _)| is_deleted[key]).map(|(_, at)| at as u32));
        }
    }
    Ok(())
}

async fn mark(
    cache: &Deletes,
    table: &Table,
    file: &DataFile,
    columns: &KeyColumns,
    is_deleted: &mut HashMap<&[u8], bool>,
) -> Result<()> {
    let mut mark = |keys: &Keys| {
        for (key, _) in keys.iter() {
            if let Some(is_deleted) = is_deleted.get_mut(key) {
                *is_deleted = true;
            }
        }
    };
    if let Some(keys) = cache.keys.get(&file.path) {
        mark(&keys);
        return Ok(());
    }
    let mut reader = Reader::of_rows(table, file, &columns.fields, all_rows(file)?).await?;
    if let Some(id) = file.equality_ids.iter().find(|id| !reader.has(**id)) {
        return Err(Error::fatal(format_args!(
            "`{}` is damaged: it lacks the field {id} that it deletes by",
            file.path
        )));
    }
    let mut keys = Keys::read(&mut reader, columns, CACHED_BYTES).await?;
    if keys.size_bytes < CACHED_BYTES {
        mark(&keys);
        cache.keys.insert(file.path.clone(), Arc::new(keys));
        return Ok(());
    }
    while !keys.batches.is_empty() {
        mark(&keys);
        keys = Keys::read(&mut reader, columns, CACHED_BYTES).await?;
    }
    Ok(())
}

/// The columns that hold some fields, less all else that is nested in them.
struct KeyColumns {
    fields: Vec<Field>,
    /// For each field, the indexes that lead to it.
    paths: Vec<Vec<usize>>,
}

impl KeyColumns {
    /// A delete still applies after its column was dropped, so any of the table's schemas may have the field.
    fn new(ids: &[i32], table: &TableMetadata) -> Result<Self> {
        if ids.is_empty() {
            return Err(Error::fatal("its manifest does not name the columns that it deletes by"));
        }
        let mut columns = Self { fields: Vec::new(), paths: Vec::new() };
        for id in ids {
            let mut schemas = std::iter::once(table.schema()).chain(table.schemas.iter().rev());
            let Some((schema, path)) = schemas.find_map(|schema| Some((schema, schema.path(*id)?))) else {
                return Err(Error::fatal(format_args!("it deletes by the field {id}, which the table never had")));
            };
            columns.paths.push(graft(&mut columns.fields, &schema.fields, &path));
        }
        Ok(columns)
    }
}

/// Adds to `fields` the one at `path` of `schema`, and the structs that hold it. Gives its path in `fields`.
fn graft(fields: &mut Vec<Field>, schema: &[Field], path: &[usize]) -> Vec<usize> {
    let (field, rest) = (&schema[path[0]], &path[1..]);
    let index = fields.iter().position(|own| own.id == field.id).unwrap_or_else(|| {
        let kind = if rest.is_empty() { field.kind.clone() } else { Type::Struct(Vec::new()) };
        let other = if rest.is_empty() { field.other.clone() } else { Default::default() };
        fields.push(Field { other, ..Field::new(field.id, &field.name, false, kind) });
        fields.len() - 1
    });
    match &mut fields[index].kind {
        Type::Struct(inner) if !rest.is_empty() => [vec![index], graft(inner, field.kind.children(), rest)].concat(),
        _ => vec![index],
    }
}

/// The values at `path`, which are null under a null struct.
fn nested(columns: &[ArrayRef], path: &[usize]) -> Result<ArrayRef> {
    let column = &columns[path[0]];
    match column.as_struct_opt().filter(|_| path.len() > 1) {
        Some(outer) if outer.null_count() > 0 => Ok(nullif(&nested(outer.columns(), &path[1..])?, &is_null(outer)?)?),
        Some(outer) => nested(outer.columns(), &path[1..]),
        None => Ok(column.clone()),
    }
}
