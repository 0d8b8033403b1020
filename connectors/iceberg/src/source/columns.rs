//! The source's columns, and how they follow the table's.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as Column, Fields, Schema as Columns, SchemaRef};
use tailrace_core::convert::{canonical_type, wider};
use tailrace_core::database::{self, ColumnInfo, Meaning};
use tailrace_core::schema::{INFERRED, json, map};
use tailrace_core::{Error, Result, evolution};
use xxhash_rust::xxh3::xxh3_64;

use crate::data::constants::default_of;
use crate::spec::arrow::to_field;
use crate::spec::metadata::TableMetadata;
use crate::spec::schema::{Field, Schema, Type};

pub fn of_table(table: &TableMetadata) -> Result<SchemaRef> {
    let schema = table.schema();
    // A column of the type `unknown` has only nulls, and may get any type later.
    let typed = schema.fields.iter().filter(|field| !matches!(&field.kind, Type::Other(name) if name == "unknown"));
    let columns = Fields::from_iter(typed.map(|field| column(field, table)));
    if columns.is_empty() {
        return Err(Error::fatal("the table has no columns"));
    }
    let columns = Columns::new(columns).with_metadata([(INFERRED, "")]);
    let name = |id: &i32| Some(schema.fields.iter().find(|field| field.id == *id)?.name.as_str());
    // A stream's key cannot be nested, so such a table has none.
    let key = schema.identifier_field_ids.iter().map(name).collect::<Option<Vec<_>>>();
    Ok(Arc::new(database::with_key(columns, key.unwrap_or_default())))
}

fn column(field: &Field, table: &TableMetadata) -> Column {
    let innermost = std::iter::successors(Some(&field.kind), |kind| match kind {
        Type::List(element) => Some(&element.kind),
        _ => None,
    });
    let meaning = match innermost.last() {
        Some(Type::Uuid) => Some(Meaning::Uuid),
        Some(Type::Time) => Some(Meaning::Time),
        Some(Type::Timestamp | Type::TimestampNs) => Some(Meaning::LocalTimestamp),
        _ => None,
    };
    let (id, system, is_required) = (Some(column_id(field.id, table)), "iceberg".to_owned(), field.required);
    let info = ColumnInfo { id, system, meaning, is_required, ..ColumnInfo::default() };
    info.on(Column::new(&field.name, column_type(field), true))
}

fn column_type(field: &Field) -> DataType {
    let nested = |field: &Field| Column::new(&field.name, column_type(field), true);
    match &field.kind {
        Type::Uuid => DataType::Utf8,
        Type::Struct(fields) => DataType::Struct(fields.iter().map(nested).collect()),
        Type::List(element) => DataType::new_list(column_type(element), true),
        // The keys of a stream's map cannot be nested.
        Type::Map(pair) if pair[0].kind.is_nested() => {
            DataType::new_list(DataType::Struct(pair.iter().map(nested).collect()), true)
        }
        Type::Map(pair) => map(column_type(&pair[0]), column_type(&pair[1])),
        // A type that is not supported, such as `variant`, fails only the pipelines that read its column.
        _ => to_field(field).map_or_else(|_| json(), |field| canonical_type(field.data_type())),
    }
}

/// Every table numbers its fields from 1. So a column's id also holds a hash of the table's UUID, and the columns of a
/// table that takes this one's place are matched by name.
fn column_id(field_id: i32, table: &TableMetadata) -> i64 {
    let hash = xxh3_64(table.table_uuid.as_bytes()) >> 33;
    (hash << 32 | u64::from(field_id.cast_unsigned())).cast_signed()
}

/// The field id in a column's id, if the column is of this table.
pub fn field_id(column: i64, table: &TableMetadata) -> Option<i32> {
    Some(column as i32).filter(|id| column_id(*id, table) == column)
}

/// The columns that a source needs in place of the `known` ones, if the table's have changed. Unless it
/// `uses_identifiers`, a change of the identifier fields is no error.
pub fn evolved(known: &SchemaRef, table: &TableMetadata, uses_identifiers: bool) -> Result<Option<SchemaRef>> {
    let (mut before, mut now) = (Columns::clone(known), Columns::clone(&*of_table(table)?));
    if !uses_identifiers {
        now = Columns::new(now.fields);
    }
    // Nested fields are matched by name, and one that is gone stays, with nulls.
    let [mut old, mut new] = [&before, &now].map(|all| Vec::from_iter(all.fields.iter().map(|it| Column::clone(it))));
    for old in old.iter_mut().filter(|old| old.data_type().is_nested()) {
        if let Some(new) = evolution::successor(old, &now.fields).map(|index| &mut new[index])
            && std::mem::discriminant(old.data_type()) == std::mem::discriminant(new.data_type())
        {
            let both = wider(old.data_type(), new.data_type());
            old.set_data_type(both.clone());
            new.set_data_type(both);
        }
    }
    (before.fields, now.fields) = (old.into(), new.into());
    let evolved = evolution::evolve(&before, &now)?;
    Ok((evolved != *known).then(|| evolution::marked(&evolved)))
}

/// Whether rows that were read with the `old` schema look different with the `new` one, other than by wider types, new
/// names of columns and new columns of nulls.
pub fn changes_old_rows(old: &Schema, new: &Schema) -> bool {
    fn by_id<'a>(fields: &'a [Field], is_nested: bool, all: &mut BTreeMap<i32, (&'a Field, bool)>) {
        for field in fields {
            all.insert(field.id, (field, is_nested));
            by_id(field.kind.children(), true, all);
        }
    }
    let (mut before, mut now) = (BTreeMap::new(), BTreeMap::new());
    by_id(&old.fields, false, &mut before);
    by_id(&new.fields, false, &mut now);
    let is_lost = |(id, (old, is_nested)): (&i32, &(&Field, bool))| {
        now.get(id).is_none_or(|(new, _)| *is_nested && new.name != old.name)
    };
    before.iter().any(is_lost) || now.iter().any(|(id, (new, _))| !before.contains_key(id) && default_of(new).is_some())
}
