//! Columns that change while a pipeline runs.
//!
//! A source [tells](crate::Read::Columns) its new columns. The run commits, is planned again with them, and goes on.
//! A column keeps its place for good: new ones come last, and a dropped one stays, with nulls.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use crate::database::{self, ColumnInfo, Meaning};
use crate::schema::type_name;
use crate::{Error, Result};

/// In a schema's metadata, it says that the columns have changed since they were first found.
const EVOLVED: &str = "tailrace.evolved";

/// The most columns, nested ones included, that a file or a topic may grow to.
pub const MOST_COLUMNS: usize = 1000;

/// Whether these columns have changed since they were first found.
pub fn has_evolved(columns: &Schema) -> bool {
    columns.metadata().contains_key(EVOLVED)
}

/// `columns`, with the note that they [have evolved](has_evolved).
pub fn marked(columns: &Schema) -> SchemaRef {
    let mut columns = columns.clone();
    columns.metadata.insert(EVOLVED.to_owned(), String::new());
    Arc::new(columns)
}

/// Whether `wider` is another type that holds every value of `narrow`.
pub fn widens(narrow: &DataType, wider: &DataType) -> bool {
    use DataType::{Decimal128, Float32, Float64, Int32, Int64, List};
    let whole_digits = |precision: u8, scale: i8| i16::from(precision) - i16::from(scale);
    match (narrow, wider) {
        _ if narrow == wider => false,
        (Int32, Int64 | Float64) | (Float32, Float64) => true,
        (Int32, Decimal128(precision, scale)) => whole_digits(*precision, *scale) >= 10,
        (Int64, Decimal128(precision, scale)) => whole_digits(*precision, *scale) >= 19,
        (Decimal128(digits, fraction), Decimal128(precision, scale)) => {
            scale >= fraction && whole_digits(*precision, *scale) >= whole_digits(*digits, *fraction)
        }
        (List(narrow), List(wider)) => widens(narrow.data_type(), wider.data_type()),
        _ => false,
    }
}

/// The columns to plan with, when a source that gave `known` finds that it now has `found`. Both may be
/// [of tables](database::of_tables), and a table that is not found is then left out. It gives columns equal to `known`
/// if nothing has changed, and fails for a change that cannot be followed.
pub fn evolve(known: &Schema, found: &Schema) -> Result<SchemaRef> {
    let (Some(known_tables), Some(found)) = (database::tables(known), database::tables(found)) else {
        return evolve_table(known, found);
    };
    let mut found = indexmap::IndexMap::<_, _>::from_iter(found);
    let mut tables = Vec::new();
    for (name, columns) in known_tables {
        let Some(now) = found.shift_remove(&name) else { continue };
        let columns = evolve_table(&columns, &now).map_err(|error| error.context(format_args!("`{name}`")))?;
        tables.push((name, columns));
    }
    Ok(database::of_tables(tables.into_iter().chain(found)))
}

fn evolve_table(known: &Schema, found: &Schema) -> Result<SchemaRef> {
    let mut left = Vec::from_iter(found.fields().iter().map(|field| Some((field, ColumnInfo::of(field)))));
    let mut take = |is_it: &dyn Fn(&Field, &ColumnInfo) -> bool| {
        left.iter_mut().find_map(|slot| slot.take_if(|(field, info)| is_it(field, info)))
    };
    let infos = Vec::from_iter(known.fields().iter().map(|field| ColumnInfo::of(field)));
    let mut matched = Vec::from_iter(infos.iter().map(|own| own.id.and_then(|id| take(&|_, it| it.id == Some(id)))));
    for (field, slot) in known.fields().iter().zip(&mut matched).filter(|(_, slot)| slot.is_none()) {
        *slot = take(&|other, _| other.name() == field.name());
    }
    let mut fields = Vec::new();
    for ((field, info), now) in known.fields().iter().zip(infos).zip(matched) {
        match now {
            Some((now, now_info)) => fields.push(changed(field, info, now, now_info)?),
            // Another column was renamed to its name, and takes its place in the sinks.
            None if found.fields().find(field.name()).is_some() => {}
            None => fields.push(
                ColumnInfo { is_dropped: true, is_required: false, ..info }.on(Field::clone(field).with_nullable(true)),
            ),
        }
    }
    fields.extend(left.into_iter().flatten().map(|(field, _)| Field::clone(field).with_nullable(true)));
    let mut evolved = Schema::new_with_metadata(fields, known.metadata().clone());
    if let Some(key) = database::key(found) {
        check_key(known, &evolved, &key)?;
        evolved = database::with_key(evolved, key.iter().map(String::as_str));
    }
    Ok(if evolved.fields() == known.fields() { Arc::new(evolved) } else { marked(&evolved) })
}

fn changed(field: &Field, info: ColumnInfo, now: &Field, mut now_info: ColumnInfo) -> Result<Field> {
    let (before, after) = (field.data_type(), now.data_type());
    let is_number = |kind: &DataType, info: &ColumnInfo| kind.is_numeric() || info.meaning == Some(Meaning::Numeric);
    let kind = match after {
        _ if before == after || widens(before, after) => after,
        DataType::Utf8 if is_number(after, &now_info) && is_number(before, &info) && !before.is_floating() => after,
        // The column keeps its wider type, and so do the sinks.
        _ if widens(after, before) || before.is_string() && is_number(before, &info) && after.is_numeric() => {
            (now_info.declared, now_info.meaning) = (info.declared.clone(), info.meaning.clone());
            before
        }
        _ => {
            let (name, before, after) = (now.name(), type_name(before), type_name(after));
            return Err(Error::fatal(format_args!("the column `{name}` was {before} and is now {after}")));
        }
    };
    (now_info.former_names, now_info.is_fixed) = (info.former_names, info.is_fixed);
    if now.name() != field.name() {
        now_info.former_names.push(field.name().clone());
    }
    now_info.former_names.retain(|name| name != now.name());
    let nullable = field.is_nullable() || now.is_nullable();
    Ok(now_info.on(now.clone().with_data_type(kind.clone()).with_nullable(nullable)))
}

/// A key may be renamed, and its integers or digits widened.
fn check_key(known: &Schema, evolved: &Schema, key: &[String]) -> Result<()> {
    let Some(before) = database::key(known) else { return Ok(()) };
    let is_same = |(before, now): (&String, &String)| {
        let (Ok(old), Ok(new)) = (known.field_with_name(before), evolved.field_with_name(now)) else { return false };
        (before == now || ColumnInfo::of(new).former_names.contains(before))
            && key_type(old.data_type()) == key_type(new.data_type())
    };
    if before.len() == key.len() && before.iter().zip(key).all(is_same) {
        return Ok(());
    }
    let describe = |columns: &Schema, key: &[String]| {
        let fields = key.iter().filter_map(|name| Some(columns.fields().find(name)?.1.clone()));
        crate::schema::describe(&fields.collect())
    };
    let (before, now) = (describe(known, &before), describe(evolved, key));
    Err(Error::fatal(format_args!("its key was ({before}) and is now ({now})")))
}

/// The type in which a key's column is stored, so that it can widen.
pub fn key_type(kind: &DataType) -> DataType {
    match kind {
        DataType::Int32 => DataType::Int64,
        DataType::Float32 => DataType::Float64,
        DataType::Decimal128(..) => DataType::Decimal256(76, 38),
        other => other.clone(),
    }
}

/// `known`, with the further columns and the wider types that a [decoder](crate::format::Decoded::columns) needs.
/// A column that the decoder had [pruned](crate::schema::pruned) stays as it is. It fails past [`MOST_COLUMNS`].
pub fn grow(known: &Schema, needed: &Schema) -> Result<SchemaRef> {
    let own = |field: &FieldRef| match known.fields().find(field.name()) {
        Some((_, known)) if field.data_type().is_null() => known.clone(),
        _ => field.clone(),
    };
    let fields = Fields::from_iter(needed.fields().iter().map(own));
    let count = |fields: &Fields| fields.iter().map(|field| count_columns(field.data_type())).sum::<usize>();
    if count(&fields) > count(known.fields()).max(MOST_COLUMNS) {
        return Err(Error::fatal(format_args!(
            "its records keep bringing new fields, and would need over {MOST_COLUMNS} columns. Give the source a \
             `schema`, in which an object whose keys vary has the type `map(text, TYPE)` or `json`"
        )));
    }
    Ok(marked(&Schema::new_with_metadata(fields, needed.metadata().clone())))
}

fn count_columns(kind: &DataType) -> usize {
    match kind {
        DataType::Struct(fields) => fields.iter().map(|field| count_columns(field.data_type())).sum(),
        DataType::List(item) => count_columns(item.data_type()),
        _ => 1,
    }
}

/// `grown` with each column that has widened as it was `before`, and [fixed](ColumnInfo::is_fixed). A database's
/// columns cannot be held back so, since all of their values may need the wider type.
pub fn without_widening(before: &Fields, grown: &Fields) -> Fields {
    fn held_back(old: &Field, new: &Field) -> Field {
        let kind = match (old.data_type(), new.data_type()) {
            (DataType::Struct(old), DataType::Struct(new)) => DataType::Struct(without_widening(old, new)),
            (DataType::List(old), DataType::List(new)) => DataType::List(held_back(old, new).into()),
            (narrow, wide) if narrow != wide && ColumnInfo::of(new).system.is_empty() => {
                return ColumnInfo { is_fixed: true, ..ColumnInfo::of(old) }.on(old.clone());
            }
            (_, same) => same.clone(),
        };
        new.clone().with_data_type(kind)
    }
    let own =
        |new: &FieldRef| before.find(new.name()).map_or_else(|| Field::clone(new), |(_, old)| held_back(old, new));
    grown.iter().map(own).collect()
}

/// `columns` without those that were dropped, in each table if they are of tables.
pub fn without_dropped(columns: &Schema) -> SchemaRef {
    if let Some(tables) = database::tables(columns) {
        return database::of_tables(tables.into_iter().map(|(name, columns)| (name, without_dropped(&columns))));
    }
    let live = columns.fields().iter().filter(|field| !ColumnInfo::of(field).is_dropped);
    Arc::new(Schema::new_with_metadata(Fields::from_iter(live.cloned()), columns.metadata().clone()))
}

/// The column of `columns` that `field` has become.
pub fn successor(field: &Field, columns: &Fields) -> Option<usize> {
    let id = ColumnInfo::of(field).id;
    let by_id = id.and_then(|_| columns.iter().position(|other| ColumnInfo::of(other).id == id));
    by_id.or_else(|| Some(columns.find(field.name())?.0))
}

/// Each difference in words, such as "`coupon` was added".
pub fn differences(before: &Schema, after: &Schema) -> Vec<String> {
    let (Some(old), Some(new)) = (database::tables(before), database::tables(after)) else {
        return column_differences("", before.fields(), after.fields());
    };
    let mut old = std::collections::BTreeMap::from_iter(old);
    let mut found = Vec::from_iter(new.iter().flat_map(|(name, columns)| match old.remove(name) {
        Some(before) => column_differences(&format!("{name}."), before.fields(), columns.fields()),
        None => vec![format!("the table `{name}` was added")],
    }));
    found.extend(old.keys().map(|name| format!("the table `{name}` is gone")));
    found
}

fn column_differences(path: &str, before: &Fields, after: &Fields) -> Vec<String> {
    if before == after {
        return Vec::new();
    }
    let mut earlier = vec![None; after.len()];
    before.iter().for_each(|old| successor(old, after).into_iter().for_each(|index| earlier[index] = Some(old)));
    let mut found = Vec::new();
    for (new, old) in after.iter().zip(earlier) {
        let (name, is_dropped) = (format!("{path}{}", new.name()), ColumnInfo::of(new).is_dropped);
        let Some(old) = old.filter(|old| is_dropped || !ColumnInfo::of(old).is_dropped) else {
            found.push(format!("`{name}` was added"));
            continue;
        };
        if old.name() != new.name() {
            found.push(format!("`{path}{}` was renamed to `{}`", old.name(), new.name()));
        }
        match (old.data_type(), new.data_type()) {
            _ if is_dropped && !ColumnInfo::of(old).is_dropped => found.push(format!("`{name}` was dropped")),
            (DataType::Struct(old), DataType::Struct(new)) => {
                found.extend(column_differences(&format!("{name}."), old, new));
            }
            (old, new) if old != new => {
                found.push(format!("`{name}` went from {} to {}", type_name(old), type_name(new)))
            }
            _ => {}
        }
    }
    found
}
