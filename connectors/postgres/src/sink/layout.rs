//! How the input's columns meet the table's, and the statements that write them.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields, Schema};
use tailrace_core::{Error, Result, Target, convert};
use tokio_postgres::types::{Kind, Type};

use super::plan::Plan;
use crate::catalog::{Column, Form, Table};
use crate::name::list;

const MONEY_DIGITS: u8 = 19;

pub(super) struct TargetLayout {
    pub target: Target,
    /// For each field of the target, its column and the type in which its values are sent.
    pub columns: Vec<(Column, Type)>,
    /// Among those.
    pub key: Vec<usize>,
    pub table: Table,
    /// The columns of the input that the target meets.
    pub projection: Vec<usize>,
    /// A row with unchanged values whose key is new is inserted, since the table is a log that stores their list.
    pub inserts_partial_rows: bool,
    /// See [`Plan::applies_changes`].
    pub applies_changes: bool,
    takes_copy: bool,
}

impl TargetLayout {
    pub fn new(plan: &Plan, table: Table) -> Result<Self> {
        let has_list = plan.unchanged.is_some()
            && plan.written.fields().last().is_some_and(|list| table.column(list.name()).is_ok());
        let count = plan.projection.len() - usize::from(plan.unchanged.is_some() && !has_list);
        let (projection, written) =
            (plan.projection[..count].to_vec(), Schema::new(plan.written.fields()[..count].to_vec()));
        let mut fields = Vec::new();
        for column in table.columns.iter().filter(|column| !column.is_generated) {
            let given = convert::find(written.fields(), &column.name)?;
            let given = given.map_or(&DataType::Null, |index| written.field(index).data_type());
            let field = Field::new(&column.name, field_type(column, given), column.is_nullable);
            fields.push(if column.has_default { Target::defaulted(field) } else { field });
        }
        let owner = format!("the table `{}`", table.name);
        let meet = |fields: Fields| Target::new(&written, &fields, &owner).map_err(Error::fatal);
        meet(fields.clone().into())?;
        // A row that deletes has only its key, and a trigger may fill a null, so nulls are the server's to refuse.
        let target = meet(fields.into_iter().map(|field| field.with_nullable(true)).collect())?;

        let column = |field: &Field| {
            let column = &table.columns[table.column(field.name())?];
            Ok((column.clone(), wire_type(column, field.data_type())))
        };
        let columns: Vec<_> = target.schema().fields().iter().map(|field| column(field)).collect::<Result<_>>()?;
        let key = (0..columns.len()).filter(|field| plan.key.contains(&target.columns()[*field])).collect();
        let takes_copy = !plan.applies_changes
            && table.form != Form::Other
            && !table.has_row_security
            && columns.iter().all(|(column, wire)| !column.is_array && (column.item == *wire || is_text(&column.item)));
        let inserts_partial_rows = has_list && plan.op.is_none();
        Ok(Self {
            target,
            columns,
            key,
            table,
            projection,
            inserts_partial_rows,
            applies_changes: plan.applies_changes,
            takes_copy,
        })
    }

    pub fn all(&self) -> Vec<usize> {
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

    /// The columns that are not among `left_out`.
    pub fn without(&self, left_out: &[usize]) -> Vec<usize> {
        (0..self.columns.len()).filter(|column| !left_out.contains(column)).collect()
    }

    /// Inserts whole rows. Where a key is there already, only the columns `replaced` change.
    pub fn insert(&self, replaced: &[usize]) -> String {
        let (table, all) = (&self.table.sql, self.all());
        let insert = format!("insert into {table} ({}) overriding system value {}", self.names(&all), self.given(&all));
        match self.assignments(replaced, "excluded") {
            _ if self.key.is_empty() => insert,
            changes if changes.is_empty() => format!("{insert} on conflict ({}) do nothing", self.names(&self.key)),
            changes => format!("{insert} on conflict ({}) do update set {changes}", self.names(&self.key)),
        }
    }

    /// Sets these columns, which include the key, in the rows that are there, and counts those rows.
    pub fn update(&self, columns: &[usize]) -> String {
        let (table, given) =
            (&self.table.sql, format!("({}) as changed ({})", self.given(columns), self.names(columns)));
        let meet = self.meet(&[]);
        match self.assignments(columns, "changed") {
            changes if changes.is_empty() => format!("select from {table} as stored, {given} where {meet}"),
            changes => format!("update {table} as stored set {changes} from {given} where {meet}"),
        }
    }

    /// The condition that a `stored` row has the key of a `changed` one, in which the columns `nulls` are null. Unlike
    /// `is not distinct from`, it can use an index.
    fn meet(&self, nulls: &[usize]) -> String {
        let terms = self.key.iter().map(|column| match (self.columns[*column].0.sql(), nulls.contains(column)) {
            (name, true) => format!(" and stored.{name} is null"),
            (name, false) => format!(" and stored.{name} = changed.{name}"),
        });
        format!("true{}", String::from_iter(terms))
    }

    /// Inserts or replaces rows that `on conflict` cannot find, since their key is empty or has these `nulls`.
    pub fn upsert_by_nulls(&self, nulls: &[usize]) -> String {
        let (table, all, meet) = (&self.table.sql, self.all(), self.meet(nulls));
        let names = self.names(&all);
        let update = match self.assignments(&all, "changed") {
            changes if changes.is_empty() => String::new(),
            changes => format!(", updated as (update {table} as stored set {changes} from changed where {meet})"),
        };
        format!(
            "with changed ({names}) as ({}){update} insert into {table} ({names}) overriding system value \
             select * from changed where not exists (select from {table} as stored where {meet})",
            self.given(&all)
        )
    }

    /// Deletes rows whose key is empty or has these `nulls`.
    pub fn delete_by_nulls(&self, nulls: &[usize]) -> String {
        let (table, key) = (&self.table.sql, &self.key);
        if key.is_empty() {
            return format!("delete from {table}");
        }
        let (given, names, meet) = (self.given(key), self.names(key), self.meet(nulls));
        format!("delete from {table} as stored using ({given}) as changed ({names}) where {meet}")
    }

    fn assignments(&self, columns: &[usize], from: &str) -> String {
        let others = columns.iter().filter(|column| !self.key.contains(column));
        list(others.map(|column| format!("{0} = {from}.{0}", self.columns[*column].0.sql())))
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
        // Text would be read by the server's locale, in which a point may separate thousands.
        (&Type::MONEY, ..) if given.is_numeric() && !column.is_array => {
            DataType::Decimal128(MONEY_DIGITS, column.money_scale.cast_signed())
        }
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
        Type::NUMERIC | Type::MONEY if matches!(field, DataType::Decimal128(_, 0..)) => Type::NUMERIC,
        _ => Type::TEXT,
    }
}

/// Whether its binary form is its text.
fn is_text(kind: &Type) -> bool {
    [Type::TEXT, Type::VARCHAR, Type::BPCHAR].contains(kind) || matches!(kind.kind(), Kind::Enum(_))
}
