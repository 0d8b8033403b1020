//! Alters a table so that it takes its input's columns.

use arrow::datatypes::Fields;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::Result;
use tailrace_core::database::ColumnInfo;
use tailrace_core::schema::loose_name;

use super::definitions::{self, Definition, ROW_INDEX, nullability};
use super::plan::{TablePlan, Writes};
use crate::fault::Explain;
use crate::name::{list, qualified, quoted, same_column};
use crate::server::texts;
use crate::shape::{Column, Shape};
use crate::sql_type::{Kind, Length, SqlType};

/// Renames, adds and widens columns, and lets them be null. It says whether there was anything to do.
pub(super) async fn alter(connection: &mut Conn, table: &TablePlan, shape: &Shape) -> Result<bool> {
    let (fields, wanted, mut added, mut changed) = (table.columns.fields(), Definition::all(table)?, vec![], vec![]);
    for (index, (wanted, own)) in wanted.iter().zip(columns_of(fields, shape)).enumerate() {
        let (info, is_in_key) = (ColumnInfo::of(&fields[index]), table.key.contains(&index));
        let Some((column, name)) = own else {
            // The rows that are there have no value for it until they are written again.
            added.extend((!info.is_dropped).then(|| format!("add {} {} null", quoted(&wanted.name), wanted.declared)));
            continue;
        };
        // A column that is not known to come from a database may be `not null` on purpose.
        let is_lifted = !column.is_nullable && !wanted.is_required && !info.system.is_empty() && !is_in_key;
        let wider =
            wider(&column.declared, wanted).or_else(|| collated(&column.declared, wanted).filter(|_| is_in_key));
        if !column.is_generated() && (is_lifted || wider.is_some() || *name != column.name) {
            changed.push((column, name, wider.unwrap_or(column.declared.clone()), !column.is_nullable && !is_lifted));
        }
    }
    if added.is_empty() && changed.is_empty() {
        return Ok(false);
    }

    let (name, doing) = (qualified(&table.name), format!("alter the table `{}` for its input's columns", table.name));
    let created = texts(connection, &format!("show create table {name}")).await.trying(&doing)?.concat().concat();
    let mut clauses = Vec::from_iter(changed.into_iter().map(|(column, name, declared, is_required)| {
        let (old, new, rest) = (quoted(&column.name), quoted(name), other_attributes(&created, column));
        format!("change {old} {new} {declared} {} {rest}", nullability(is_required))
    }));
    // An index on the whole of a short text cannot stay when that becomes a long one.
    if table.writes == Writes::WholeRows && !clauses.is_empty() && created.contains(&format!("KEY `{ROW_INDEX}`")) {
        let kept = wanted.into_iter().zip(fields).filter(|(_, field)| !ColumnInfo::of(field).is_dropped);
        clauses.push(format!("drop key {ROW_INDEX}"));
        clauses.extend(definitions::row_index(&Vec::from_iter(kept.map(|(it, _)| it))).map(|it| format!("add {it}")));
    }
    clauses.extend(added);
    connection.query_drop(format!("alter table {name} {}", list(clauses))).await.trying(&doing).map(|()| true)
}

/// Each field's column if it has one, and the name that the column is to have.
fn columns_of<'a>(fields: &'a Fields, shape: &'a Shape) -> Vec<Option<(&'a Column, &'a String)>> {
    let mut left = Vec::from_iter(shape.columns.iter().map(Some));
    let mut take = |is_it: &dyn Fn(&str) -> bool| left.iter_mut().find_map(|slot| slot.take_if(|it| is_it(&it.name)));
    // Renames come first, since a new field may have the name that an old one had.
    let mut found = Vec::from_iter(fields.iter().map(|field| {
        let former =
            ColumnInfo::of(field).former_names.into_iter().rev().filter(|_| shape.find(field.name()).is_none());
        former.into_iter().find_map(|former| take(&|name| same_column(name, &former))).map(|it| (it, field.name()))
    }));
    let is_alike = |one: &str, other: &str| loose_name(one) == loose_name(other);
    for is_same in [same_column, is_alike] {
        for (field, slot) in fields.iter().zip(&mut found).filter(|(_, slot)| slot.is_none()) {
            *slot = take(&|name| is_same(name, field.name())).map(|column| (column, &column.name));
        }
    }
    found
}

/// A key's type with the collation that it has in MySQL, if its own might take two of those keys for one.
fn collated(own: &SqlType, wanted: &Definition) -> Option<SqlType> {
    let (before, after) = (own.collation.as_ref()?, wanted.declared.collation.as_ref()?);
    let mut collated = own.clone();
    collated.collation = Some(after.clone());
    let is_needed = wanted.is_declared && before != after && !before.ends_with("_bin");
    (is_needed && own.charset() == collated.charset()).then_some(collated)
}

/// The type that a column must become to hold the wanted values too, if it is of their family and too narrow.
fn wider(own: &SqlType, wanted: &Definition) -> Option<SqlType> {
    let mut wider = wanted.declared.clone();
    let is_sized = matches!(own.kind, Kind::Text(_) | Kind::Binary(_) | Kind::DateTime(_) | Kind::Timestamp(_));
    match (own.kind, wider.kind) {
        _ if own.holds(&wider) || is_sized && !wanted.is_declared => return None,
        // Rows keep their labels until they are written again.
        (Kind::Enum, Kind::Enum) | (Kind::Set, Kind::Set) => {
            let is_gone = |label: &&String| !wider.labels.iter().any(|kept| same_column(kept, label));
            wider.labels.extend(Vec::from_iter(own.labels.iter().filter(is_gone).cloned()));
            return Some(wider);
        }
        _ if wider.holds(own) => return Some(wider),
        _ => {}
    }
    // Neither holds the other, as after a change of sign or from labels to text.
    let both = match (own.kind, wider.kind) {
        _ if !wanted.is_declared => return None,
        (Kind::Integer { bytes: ..8, .. }, Kind::Integer { bytes: ..8, .. }) => "bigint",
        (Kind::Integer { .. }, Kind::Integer { .. }) => "decimal(20,0)",
        (
            Kind::Text(Length::Fixed(one) | Length::Varying(one)),
            Kind::Text(Length::Fixed(other) | Length::Varying(other)),
        ) => &format!("varchar({}) collate utf8mb4_0900_bin", one.max(other)),
        (Kind::Text(_) | Kind::Enum | Kind::Set | Kind::Json, Kind::Text(_) | Kind::Enum | Kind::Set | Kind::Json) => {
            "longtext collate utf8mb4_0900_bin"
        }
        (Kind::Binary(_), Kind::Binary(_)) => "longblob",
        _ => return None,
    };
    SqlType::parse(both).filter(|both| !own.holds(both))
}

/// What `show create table` has for a column after its type and its `not null`, such as a default and a comment.
fn other_attributes<'a>(created: &'a str, column: &Column) -> &'a str {
    let start = format!("{} ", quoted(&column.name));
    let line = created.lines().find_map(|line| line.trim_start().strip_prefix(&start)).unwrap_or_default();
    let mut is_quoted = false;
    let first = line.char_indices().find(|(at, letter)| {
        is_quoted ^= *letter == '\'';
        let words = [" DEFAULT ", " ON UPDATE ", " AUTO_INCREMENT", " COMMENT ", " /*!80023 "];
        !is_quoted && words.iter().any(|word| line[*at..].starts_with(word))
    });
    first.map_or("", |(at, _)| line[at..].trim_end_matches(','))
}
