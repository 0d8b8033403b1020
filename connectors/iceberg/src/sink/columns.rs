//! A table's columns: those that it is created with, and how they follow the input's.

use std::collections::BTreeMap;

use arrow::datatypes::{self as arrow_types, DataType, Fields, TimeUnit};
use tailrace_core::convert::{canonical_type, find, item_of, pair_of};
use tailrace_core::database::{ColumnInfo, Meaning};
use tailrace_core::schema::type_name;
use tailrace_core::{PlanError, evolution};

use crate::spec::schema::{Field, Schema, Type};

/// For each id that a source has for a column, the id of that column in the table.
pub type SourceIds = BTreeMap<i64, i32>;

/// A key whose columns cannot be null becomes the table's identifier, by which other engines know it.
pub fn new_schema(input: &arrow_types::Schema, key: Option<&[usize]>) -> Result<Schema, PlanError> {
    let mut fields = new_fields(input.fields(), "")?;
    number(&mut fields, &mut 0);
    let identifies = |column: &usize| {
        let (field, kind) = (input.field(*column), &fields[*column].kind);
        (!field.is_nullable() || ColumnInfo::of(field).is_required)
            && !(kind.is_nested() || matches!(kind, Type::Float | Type::Double))
    };
    let key = key.filter(|key| key.iter().all(identifies)).unwrap_or_default();
    key.iter().for_each(|column| fields[*column].required = true);
    Ok(Schema { schema_id: 0, identifier_field_ids: key.iter().map(|column| fields[*column].id).collect(), fields })
}

fn new_fields(columns: &Fields, path: &str) -> Result<Vec<Field>, PlanError> {
    columns.iter().map(|column| new_field(column, path)).collect()
}

/// Its ids are 0.
fn new_field(column: &arrow_types::Field, path: &str) -> Result<Field, PlanError> {
    let (name, is_local) = (column.name(), ColumnInfo::of(column).meaning == Some(Meaning::LocalTimestamp));
    Ok(Field::new(0, name, false, new_type(&canonical_type(column.data_type()), is_local, &format!("{path}{name}"))?))
}

fn new_type(kind: &DataType, is_local: bool, path: &str) -> Result<Type, PlanError> {
    let inner = |name, required, inner: &arrow_types::Field| {
        Ok::<_, PlanError>(Field::new(0, name, required, new_type(inner.data_type(), is_local, path)?))
    };
    Ok(match kind {
        DataType::Boolean => Type::Boolean,
        DataType::Int32 => Type::Int,
        DataType::Int64 => Type::Long,
        DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Decimal128(precision, scale) => Type::Decimal(*precision, *scale),
        DataType::Date32 => Type::Date,
        DataType::Binary => Type::Binary,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            let error =
                PlanError::new(format_args!("the column `{path}` has nanoseconds, which Iceberg's format 2 lacks"));
            return Err(error.hint("cast it in a query: to `timestamp`, which drops them, or to `text`"));
        }
        DataType::Timestamp(..) if is_local => Type::Timestamp,
        DataType::Timestamp(..) => Type::Timestamptz,
        DataType::Struct(fields) if fields.is_empty() => {
            let error = PlanError::new(format_args!("the column `{path}` has no fields, which Parquet cannot hold"));
            return Err(error.hint("give it the type `json`, or leave it out in a query"));
        }
        DataType::Struct(fields) => Type::Struct(new_fields(fields, &format!("{path}."))?),
        _ if let Some((key, value)) = pair_of(kind) => {
            Type::Map([inner("key", true, key)?, inner("value", false, value)?].into())
        }
        _ if let Some(item) = item_of(kind) => Type::List(inner("element", false, item)?.into()),
        _ => Type::String,
    })
}

/// Gives ids in the order in which catalogs do: to a struct's fields before those within them.
fn number(fields: &mut [Field], last_id: &mut i32) {
    for field in fields.iter_mut().filter(|field| field.id == 0) {
        *last_id += 1;
        field.id = *last_id;
    }
    fields.iter_mut().for_each(|field| number(children(&mut field.kind), last_id));
}

fn children(kind: &mut Type) -> &mut [Field] {
    match kind {
        Type::Struct(fields) => fields,
        Type::List(element) => std::slice::from_mut(element),
        Type::Map(pair) => &mut pair[..],
        _ => &mut [],
    }
}

/// `schema` with the input's new columns, wider types and new names. `last_id` is the highest that the table has given.
pub fn follow(
    schema: &Schema,
    input: &arrow_types::Schema,
    ids: &SourceIds,
    last_id: &mut i32,
) -> Result<Schema, PlanError> {
    let mut fields = schema.fields.clone();
    rename(&mut fields, input.fields(), ids);
    follow_fields(&mut fields, input.fields(), "")?;
    for column in input.fields() {
        let (info, Some(index)) = (ColumnInfo::of(column), position(&fields, input.fields(), column.name())?) else {
            continue;
        };
        let (field, own) = (&mut fields[index], new_field(column, "")?.kind);
        field.required &= !info.is_dropped || schema.identifier_field_ids.contains(&field.id);
        // All of a database's values may need the wider type, so they are not left to fail one by one.
        if !info.system.is_empty() && evolution::has_evolved(input) && is_narrower_number(&field.kind, &own) {
            let (name, now, kind) = (column.name(), type_name(column.data_type()), &field.kind);
            return Err(PlanError::new(format_args!(
                "the column `{name}` is now {now}, and Iceberg cannot change its {kind} to that"
            ))
            .hint("rename the table's column so that a new one is added, or write a new table with `--fresh`"));
        }
    }
    number(&mut fields, last_id);
    Ok(Schema { fields, ..schema.clone() })
}

fn is_narrower_number(kind: &Type, than: &Type) -> bool {
    match (kind, than) {
        (Type::List(one), Type::List(other)) => is_narrower_number(&one.kind, &other.kind),
        (Type::Decimal(_, scale), Type::Decimal(_, other)) => scale < other,
        (Type::Int | Type::Long, Type::Decimal(..)) => true,
        (Type::Int | Type::Long | Type::Decimal(..), Type::Double | Type::String) => true,
        _ => false,
    }
}

/// A field takes the name of the column that it was known to be for. If none was, its name must have left the input.
fn rename(fields: &mut [Field], columns: &Fields, ids: &SourceIds) {
    let mut names = BTreeMap::new();
    for column in columns {
        let info = ColumnInfo::of(column);
        let mut former = fields.iter().filter(|field| info.former_names.contains(&field.name));
        let is_new = fields.iter().all(|field| field.name != *column.name());
        let field = match info.id.and_then(|id| ids.get(&id)) {
            Some(id) => former.find(|field| field.id == *id),
            None => former.find(|field| is_new && columns.find(&field.name).is_none()),
        };
        names.extend(field.map(|field| (field.id, column.name())));
    }
    for field in fields {
        if let Some(name) = names.get(&field.id) {
            field.name.clone_from(name);
        } else if names.values().any(|name| **name == field.name) {
            // The source dropped it, and gave its name to another column.
            (field.name, field.required) = (format!("{}_{}", field.name, field.id), false);
        }
    }
}

fn follow_fields(fields: &mut Vec<Field>, columns: &Fields, path: &str) -> Result<(), PlanError> {
    for column in columns {
        match position(fields, columns, column.name())? {
            Some(index) => widen(&mut fields[index].kind, column.data_type(), &format!("{path}{}.", column.name()))?,
            None => fields.push(new_field(column, path)?),
        }
    }
    Ok(())
}

/// Makes the changes of type that Iceberg allows. A value that fits no other type is left to fail.
fn widen(kind: &mut Type, column: &DataType, path: &str) -> Result<(), PlanError> {
    match (&mut *kind, &canonical_type(column)) {
        (Type::Int, DataType::Int64) => *kind = Type::Long,
        (Type::Float, DataType::Float64) => *kind = Type::Double,
        (Type::Decimal(precision, scale), DataType::Decimal128(digits, fraction)) if *fraction <= *scale => {
            *precision = (*precision).max((digits + (*scale - fraction).cast_unsigned()).min(38));
        }
        (Type::Struct(fields), DataType::Struct(columns)) => follow_fields(fields, columns, path)?,
        (Type::Map(pair), column) if let Some((_, value)) = pair_of(column) => {
            widen(&mut pair[1].kind, value.data_type(), path)?
        }
        (Type::List(element), DataType::List(item)) => widen(&mut element.kind, item.data_type(), path)?,
        _ => {}
    }
    Ok(())
}

/// Which field is for the column of this name. One that spells another of `columns` exactly is not.
pub fn position(fields: &[Field], columns: &Fields, name: &str) -> Result<Option<usize>, PlanError> {
    if let Some(exact) = fields.iter().position(|field| field.name == name) {
        return Ok(Some(exact));
    }
    let free = Vec::from_iter((0..fields.len()).filter(|index| columns.find(&fields[*index].name).is_none()));
    let names = free.iter().map(|index| arrow_types::Field::new(&fields[*index].name, DataType::Null, true));
    Ok(find(&names.collect(), name).map_err(PlanError::new)?.map(|found| free[found]))
}
