//! What the server says of its tables. It takes a few queries, however many tables there are.

use std::collections::{BTreeMap, BTreeSet};

use mysql_async::Conn;
use tailrace_core::database::TableName;
use tailrace_core::{Error, Result};

use crate::fault::Explain;
use crate::labels;
use crate::name::{constant, list};
use crate::server::{text, texts};
use crate::shape::{Action, Column, Fill, ForeignKey, Shape};
use crate::sql_type::{Kind, SqlType};

const READING: &str = "read the catalog";

pub(crate) type Shapes = BTreeMap<TableName, Shape>;

/// Whether the server tells the names of tables apart by their case.
#[derive(Clone, Copy)]
pub(crate) struct Case {
    is_ignored: bool,
}

impl Case {
    pub async fn of(connection: &mut Conn) -> Result<Self> {
        Ok(Self { is_ignored: text(connection, "select @@lower_case_table_names").await.trying(READING)? != "0" })
    }

    pub fn fold(self, name: &str) -> String {
        if self.is_ignored { name.to_lowercase() } else { name.to_owned() }
    }

    pub fn table(self, schema: &str, table: &str) -> TableName {
        TableName { schema: self.fold(schema), table: self.fold(table) }
    }
}

/// The tables, with no views, that the user has some right to: in these databases, or else in all.
pub(crate) async fn names(connection: &mut Conn, case: Case, schemas: Option<&[String]>) -> Result<Vec<TableName>> {
    let among = schemas.map(|schemas| list(schemas.iter().map(|schema| constant(&case.fold(schema)))));
    let query = format!(
        "select table_schema, table_name from information_schema.tables where table_type = 'BASE TABLE'{}",
        among.map(|among| format!(" and table_schema in ({among})")).unwrap_or_default()
    );
    Ok(texts(connection, &query).await.trying(READING)?.iter().map(|row| case.table(&row[0], &row[1])).collect())
}

/// The shapes of those of these tables and views that are there. Each has the first of its possible keys.
pub(crate) async fn shapes(connection: &mut Conn, case: Case, names: &BTreeSet<TableName>) -> Result<Shapes> {
    let mut shapes = Shapes::new();
    if names.is_empty() {
        return Ok(shapes);
    }
    let schemas = list(BTreeSet::from_iter(names.iter().map(|name| constant(&name.schema))));
    let tables = list(BTreeSet::from_iter(names.iter().map(|name| constant(&name.table))));
    let among = |schema: &str| format!("{schema} in ({schemas}) and table_name in ({tables})");
    let (of_tables, of_constraints) = (among("table_schema"), among("constraint_schema"));

    let query = format!(
        "select table_schema, table_name, column_name, column_type, collation_name, srs_id, is_nullable, \
         column_default is not null, column_default like '0000-00-00%', extra, generation_expression \
         from information_schema.columns where {of_tables} order by ordinal_position"
    );
    for row in texts(connection, &query).await.trying(READING)? {
        let name = case.table(&row[0], &row[1]);
        if names.contains(&name) {
            let column = column(&row[2..]).map_err(|error| error.context(format_args!("`{name}`")))?;
            shapes.entry(name).or_default().columns.push(column);
        }
    }

    let query = format!(
        "select table_schema, table_name from information_schema.tables where {of_tables} and (engine is null \
         or engine in (select engine from information_schema.engines where transactions = 'YES'))"
    );
    for row in texts(connection, &query).await.trying(READING)? {
        shapes.entry(case.table(&row[0], &row[1])).and_modify(|shape| shape.is_transactional = true);
    }

    let query = format!(
        "select table_schema, table_name, index_name, column_name, sub_part from information_schema.statistics \
         where {of_tables} and non_unique = 0 order by 1, 2, index_name <> 'PRIMARY', 3, seq_in_index"
    );
    for parts in texts(connection, &query).await.trying(READING)?.chunk_by(|one, other| one[..3] == other[..3]) {
        let Some(shape) = shapes.get_mut(&case.table(&parts[0][0], &parts[0][1])) else { continue };
        let columns: Option<_> = parts.iter().map(|part| shape.find(&part[3])).collect();
        shape.unique.push(columns.unwrap_or_default());
        shape.unique.extend(parts.iter().any(|part| !part[4].is_empty()).then(Vec::new));
    }

    // Joining these two views takes the server far longer than reading each.
    let query = format!(
        "select constraint_schema, table_name, constraint_name, delete_rule, update_rule \
         from information_schema.referential_constraints where {of_constraints}"
    );
    let rules = texts(connection, &query).await.trying(READING)?;
    if !rules.is_empty() {
        let query = format!(
            "select table_schema, table_name, constraint_name, column_name, referenced_table_schema, \
             referenced_table_name, referenced_column_name from information_schema.key_column_usage \
             where {of_tables} and referenced_table_name is not null order by 1, 2, 3, ordinal_position"
        );
        add_foreign_keys(&mut shapes, case, &rules, &texts(connection, &query).await.trying(READING)?);
    }

    for (name, shape) in &mut shapes {
        let key = shape.possible_keys().next().cloned();
        shape.key = key.unwrap_or_default();
        for column in &mut shape.columns {
            labels::restore(connection, name, column).await?;
        }
    }
    Ok(shapes)
}

/// The shape of one table or view.
pub(crate) async fn require(connection: &mut Conn, case: Case, name: &TableName) -> Result<Shape> {
    let name = case.table(&name.schema, &name.table);
    shapes(connection, case, &BTreeSet::from([name.clone()])).await?.remove(&name).ok_or_else(|| missing(&name))
}

pub(crate) fn missing(name: &TableName) -> Error {
    Error::fatal(format_args!("the table `{name}` does not exist, or this user has no right to it"))
}

/// The server's guess of how many rows a table has.
pub(crate) async fn estimate(connection: &mut Conn, name: &TableName) -> Result<Option<u64>> {
    let (schema, table) = (constant(&name.schema), constant(&name.table));
    let query = format!(
        "select table_rows from information_schema.tables where table_schema = {schema} and table_name = {table}"
    );
    Ok(text(connection, &query).await.trying(READING)?.parse().ok())
}

fn column(row: &[String]) -> Result<Column> {
    let [name, kind, collation, srid, is_nullable, has_default, is_zero, extra, expression] = row else {
        return Err(Error::fatal("the catalog is not as MySQL's"));
    };
    let more = [("srid", srid), ("collate", collation)].into_iter().filter(|(_, value)| !value.is_empty());
    let declared = more.fold(kind.clone(), |text, (word, value)| format!("{text} {word} {value}"));
    let unknown = || Error::fatal(format_args!("the column `{name}` has the type `{kind}`, which is not known"));
    let mut declared = SqlType::parse(&declared).ok_or_else(unknown)?;
    if matches!(declared.kind, Kind::Enum | Kind::Set) {
        declared.collation.get_or_insert_with(|| "binary".to_owned());
    }
    let default = match () {
        () if !expression.is_empty() => Fill::Generated(expression.clone()),
        () if extra.contains("auto_increment") => Fill::AutoIncrement,
        () if is_zero == "1" && declared.has_date() => Fill::ZeroDate,
        () if has_default == "1" => Fill::Value,
        () => Fill::Nothing,
    };
    let (id, is_nullable) = (Column::id_for(name), is_nullable == "YES");
    Ok(Column { id, name: name.clone(), declared, is_nullable, default, unread_labels: Vec::new() })
}

fn add_foreign_keys(shapes: &mut Shapes, case: Case, rules: &[Vec<String>], columns: &[Vec<String>]) {
    let action = |rule: &str| match rule {
        "CASCADE" => Some(Action::Cascade),
        "SET NULL" => Some(Action::SetNull),
        _ => None,
    };
    let rules = BTreeMap::from_iter(rules.iter().map(|row| (&row[..3], (action(&row[3]), action(&row[4])))));
    for parts in columns.chunk_by(|one, other| one[..3] == other[..3]) {
        let first = &parts[0];
        let Some(shape) = shapes.get_mut(&case.table(&first[0], &first[1])) else { continue };
        let Some(columns) = parts.iter().map(|part| shape.find(&part[3])).collect() else { continue };
        let (on_delete, on_update) = rules.get(&first[..3]).copied().unwrap_or_default();
        let (parent, parent_columns) = (case.table(&first[4], &first[5]), parts.iter().map(|part| part[6].clone()));
        let parent_columns = parent_columns.collect();
        shape.foreign_keys.push(ForeignKey { columns, parent, parent_columns, on_delete, on_update });
    }
}
