//! What the server knows of a table.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, Fields};
use tailrace_core::{Error, PlanError, Result, convert};
use tokio_postgres::{Client, Row, Statement};

use super::column::COLUMNS;
pub(super) use super::column::Column;
use super::fault::Explain;
use super::name::TableName;

const RELATIONS: &str = "select oid, format('%s.%I', relnamespace::regnamespace, relname), relkind::text, relrowsecurity, \
    relkind = 'r' and exists (select from pg_inherits where inhparent = pg_class.oid) from pg_class where oid = any ($1)";
/// The best first, which is the one that the log has of a deleted row.
const KEYS: &str = "select indrelid, (indkey::int2[])[0:indnkeyatts - 1] from pg_index \
    where indrelid = any ($1) and indisunique and indisvalid and indpred is null and indexprs is null \
    order by indisreplident desc, indisprimary desc, indnkeyatts, indexrelid";

/// The ids of the table `$1`, of its partitions and of the tables that inherit from it, at any depth.
pub(super) const FAMILY: &str = "with recursive family (member) as (select $1::oid union \
    select inhrelid from pg_inherits join family on inhparent = member) select member from family";

#[derive(Clone)]
pub(super) struct Table {
    pub name: TableName,
    pub oid: u32,
    /// Its name with its schema, for a statement.
    pub sql: String,
    pub form: Form,
    pub has_row_security: bool,
    /// Other tables inherit from it, and their rows may repeat its key.
    pub has_children: bool,
    pub columns: Vec<Column>,
    /// The columns that tell its rows apart, if there are such.
    pub key: Vec<usize>,
    shape: Shape,
}

/// Each column's name, type and length.
type Shape = Vec<(String, u32, i32)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    Partitioned,
    /// A view or a foreign table.
    Other,
}

impl Table {
    pub async fn find(client: &Client, name: &TableName) -> Result<Option<Self>> {
        let doing = &format!("look at the table `{name}`");
        let oid = client.query_one("select to_regclass($1)::oid", &[&name.sql()]).await.trying(doing)?;
        let Some(oid) = oid.get::<_, Option<u32>>(0) else { return Ok(None) };
        let select = format!("select * from {}", name.sql());
        let shape = shape_of(&client.prepare(&select).await.trying(doing)?);
        let Some(table) = Self::find_all(client, vec![(oid, name.clone())]).await?.pop() else { return Ok(None) };
        if shape != shape_of(&client.prepare(&select).await.trying(doing)?) {
            return Err(Error::unavailable(format_args!("the table `{name}` is being altered")));
        }
        Ok(Some(Self { shape, ..table }))
    }

    /// Those of these tables that exist, in their order. It takes no lock, so none of them can be [held](Self::hold).
    pub async fn find_all(client: &Client, wanted: Vec<(u32, TableName)>) -> Result<Vec<Self>> {
        let oids = Vec::from_iter(wanted.iter().map(|(oid, _)| *oid));
        let ask = async |query: &str| {
            Ok::<_, Error>(by_table(client.query(query, &[&oids]).await.trying("look at its tables")?))
        };
        let (mut relations, mut columns, mut keys) = futures::try_join!(ask(RELATIONS), ask(COLUMNS), ask(KEYS))?;
        let tables = wanted.into_iter().filter_map(|(oid, name)| {
            let found = relations.remove(&oid)?.pop()?;
            let columns = Vec::from_iter(columns.remove(&oid).unwrap_or_default().iter().map(Column::of));
            let required =
                |number: i16| columns.iter().position(|column| column.number == number && !column.is_nullable);
            let indexes = keys.remove(&oid).unwrap_or_default();
            let key = indexes.iter().find_map(|index| index.get::<_, Vec<i16>>(1).into_iter().map(required).collect());
            let form = match found.get(2) {
                "r" => Form::Plain,
                "p" => Form::Partitioned,
                _ => Form::Other,
            };
            let (sql, has_row_security, has_children, key) =
                (found.get(1), found.get(3), found.get(4), key.unwrap_or_default());
            Some(Self { name, oid, sql, form, has_row_security, has_children, columns, key, shape: Shape::new() })
        });
        Ok(tables.collect())
    }

    /// A table that is gone, whose last changes have these fields and this key.
    pub fn of_fields(name: TableName, oid: u32, fields: &Fields, key: Vec<usize>) -> Self {
        let (sql, columns) = (name.sql(), fields.iter().map(|field| Column::of_field(field)).collect());
        Self {
            name,
            oid,
            sql,
            form: Form::Plain,
            has_row_security: false,
            has_children: false,
            columns,
            key,
            shape: Shape::new(),
        }
    }

    /// Fails if its columns have changed since it was found. In a transaction, they then cannot until that ends.
    pub async fn hold(&self, client: &Client) -> Result<()> {
        let doing = &format!("look at the table `{}`", self.name);
        match shape_of(&client.prepare(&format!("select * from {}", self.sql)).await.trying(doing)?) == self.shape {
            true => Ok(()),
            false => Err(Error::unavailable(format_args!("the table `{}` was altered", self.name))),
        }
    }

    pub async fn require(client: &Client, name: &TableName) -> Result<Self> {
        Self::find(client, name).await?.ok_or_else(|| missing(name))
    }

    /// The column of this name, or else the one that is loosely the same.
    pub fn column(&self, name: &str) -> Result<usize> {
        let fields: Fields = self.columns.iter().map(|column| Field::new(&column.name, DataType::Null, true)).collect();
        convert::find(&fields, name)?.ok_or_else(|| {
            let error = PlanError::new(format_args!("the table `{}` has no column `{name}`", self.name));
            Error::fatal(error.suggest(name, self.columns.iter().map(|column| &column.name)))
        })
    }

    /// Its columns, in types that hold all of their values.
    pub fn fields(&self) -> Fields {
        self.columns.iter().map(|column| column.field(self.oid)).collect()
    }
}

/// Rows by the table whose id is their first value.
pub(super) fn by_table(rows: Vec<Row>) -> BTreeMap<u32, Vec<Row>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| grouped.entry(row.get(0)).or_default().push(row));
    grouped
}

pub(super) fn missing(name: &TableName) -> Error {
    let has_capitals = name.to_string().to_ascii_lowercase() != name.to_string() && !name.to_string().contains('"');
    let hint = if has_capitals { " (a name keeps its capitals only in double quotes)" } else { "" };
    Error::fatal(format_args!("there is no table `{name}`{hint}"))
}

fn shape_of(query: &Statement) -> Shape {
    query.columns().iter().map(|at| (at.name().to_owned(), at.type_().oid(), at.type_modifier())).collect()
}
