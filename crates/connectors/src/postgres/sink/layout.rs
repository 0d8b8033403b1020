//! How the input's columns meet the table's, and the statements that write them.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields};
use tailrace_core::{Error, Result, Target, convert};
use tokio_postgres::types::{Kind, Type};

use super::Plan;
use crate::postgres::catalog::{Column, Form, Table};
use crate::postgres::name::list;

pub(super) struct Layout {
    pub target: Target,
    /// For each field of the target, its column and the type in which its values are sent.
    pub columns: Vec<(Column, Type)>,
    /// Among those.
    pub key: Vec<usize>,
    pub table: Table,
    takes_copy: bool,
}

impl Layout {
    pub fn new(plan: &Plan, table: Table) -> Result<Self> {
        let mut fields = Vec::new();
        for column in table.columns.iter().filter(|column| !column.is_generated) {
            let given = convert::find(plan.written.fields(), &column.name)?;
            let given = given.map_or(&DataType::Null, |index| plan.written.field(index).data_type());
            let field = Field::new(&column.name, field_type(column, given), column.is_nullable);
            fields.push(if column.has_default { Target::defaulted(field) } else { field });
        }
        let owner = format!("the table `{}`", table.name);
        let meet = |fields: Fields| Target::new(&plan.written, &fields, &owner).map_err(Error::fatal);
        meet(fields.clone().into())?;
        // A row that deletes has only its key, and a trigger may fill a null, so nulls are the server's to refuse.
        let target = meet(fields.into_iter().map(|field| field.with_nullable(true)).collect())?;

        let column = |field: &Field| {
            let column = &table.columns[table.column(field.name())?];
            Ok((column.clone(), wire_type(column, field.data_type())))
        };
        let columns: Vec<_> = target.schema().fields().iter().map(|field| column(field)).collect::<Result<_>>()?;
        let key = (0..columns.len()).filter(|field| plan.key.contains(&target.columns()[*field])).collect();
        let takes_copy = table.form != Form::Other
            && !table.has_row_security
            && columns.iter().all(|(column, wire)| !column.is_array && (column.item == *wire || is_text(&column.item)));
        Ok(Self { target, columns, key, table, takes_copy })
    }

    fn all(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    fn names(&self, columns: &[usize]) -> String {
        list(columns.iter().map(|column| self.columns[*column].0.sql()))
    }

    /// A query of the rows that come as one array for each of these columns.
    fn given(&self, columns: &[usize]) -> String {
        let columns = || (1..).zip(columns.iter().map(|column| &self.columns[*column]));
        format!(
            "select {} from unnest({}) as given({})",
            list(columns().map(|(at, (column, _))| format!("c{at}::{}", column.type_sql()))),
            list(columns().map(|(at, (_, wire))| format!("${at}::pg_catalog.{}[]", wire.name()))),
            list(columns().map(|(at, _)| format!("c{at}"))),
        )
    }

    /// The fastest way in, where it can do what `insert` does.
    pub fn copy(&self) -> Option<String> {
        let statement = format!("copy {} ({}) from stdin (format binary)", self.table.sql, self.names(&self.all()));
        (self.takes_copy && self.key.is_empty()).then_some(statement)
    }

    pub fn insert(&self) -> String {
        let (table, all) = (&self.table.sql, self.all());
        let insert = format!("insert into {table} ({}) overriding system value {}", self.names(&all), self.given(&all));
        let others = all.iter().filter(|column| !self.key.contains(column));
        match list(others.map(|column| format!("{0} = excluded.{0}", self.columns[*column].0.sql()))) {
            _ if self.key.is_empty() => insert,
            changes if changes.is_empty() => format!("{insert} on conflict ({}) do nothing", self.names(&self.key)),
            changes => format!("{insert} on conflict ({}) do update set {changes}", self.names(&self.key)),
        }
    }

    pub fn delete(&self) -> String {
        format!("delete from {} where ({}) in ({})", self.table.sql, self.names(&self.key), self.given(&self.key))
    }
}

/// What values of the type `given` are converted to for a column.
fn field_type(column: &Column, given: &DataType) -> DataType {
    match convert::item_of(given) {
        Some(item) if column.is_array && convert::item_of(item.data_type()).is_some() => {
            DataType::new_list(field_type(column, item.data_type()), true)
        }
        Some(item) if column.is_array => DataType::new_list(item_type(column, item.data_type()), true),
        // Text may spell an array.
        _ if column.is_array && given.is_string() => DataType::Utf8,
        _ if column.is_array => DataType::new_list(column.item_type(), true),
        _ => item_type(column, given),
    }
}

fn item_type(column: &Column, given: &DataType) -> DataType {
    match (&column.item, column.item_type(), given) {
        (&Type::INT2, ..) => DataType::Int16,
        (&Type::JSON | &Type::JSONB, ..) if !given.is_string() && !given.is_null() && !column.is_array => given.clone(),
        (&Type::NUMERIC, DataType::Utf8, _) if given.is_integer() => DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0),
        (&Type::NUMERIC, DataType::Utf8, _) if given.is_numeric() => given.clone(),
        (&Type::INTERVAL, _, DataType::Interval(_) | DataType::Duration(_)) => given.clone(),
        (_, usual, _) => usual,
    }
}

/// A type that has no binary form here is sent as text, which the statement casts.
fn wire_type(column: &Column, field: &DataType) -> Type {
    match column.item {
        _ if column.is_array => Type::TEXT,
        Type::BOOL | Type::INT2 | Type::INT4 | Type::INT8 | Type::FLOAT4 | Type::FLOAT8 | Type::BYTEA => {
            column.item.clone()
        }
        Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::UUID | Type::JSON | Type::JSONB => column.item.clone(),
        Type::NUMERIC if matches!(field, DataType::Decimal128(_, 0..)) => Type::NUMERIC,
        _ => Type::TEXT,
    }
}

/// Whether its binary form is its text.
fn is_text(kind: &Type) -> bool {
    [Type::TEXT, Type::VARCHAR, Type::BPCHAR].contains(kind) || matches!(kind.kind(), Kind::Enum(_))
}
