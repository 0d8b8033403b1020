//! How the input's columns meet the table's.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields, Schema};
use tailrace_core::database::ColumnInfo;
use tailrace_core::{Error, Result, Takes, Target, convert};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Kind, Type};

use super::plan::TablePlan;
use crate::catalog::{Column, Form, Table};
use crate::fault::Explain;

const MONEY_DIGITS: u8 = 19;
const FULL_TYPES: &str = "select attname::text, format_type(atttypid, atttypmod) from pg_attribute \
    where attrelid = $1 and attnum > 0 and not attisdropped";

pub(super) struct TargetLayout {
    pub plan: Arc<TablePlan>,
    pub target: Target,
    /// For each field of the target, its column and the type in which its values are sent.
    pub columns: Vec<(Column, Type)>,
    /// Among those.
    pub key: Vec<usize>,
    /// For a table with no key, the columns by which a delete finds its row, each with its full type.
    pub compared: Vec<(usize, String)>,
    /// The columns that are `not null` here because they are in the source.
    pub required: Vec<usize>,
    pub table: Table,
    /// The columns of the input that the target meets.
    pub projection: Vec<usize>,
    /// A row with unchanged values whose key is new is inserted, since the table is a log that stores their list.
    pub inserts_partial_rows: bool,
    /// `COPY` can do what `insert` does.
    pub takes_copy: bool,
}

impl TargetLayout {
    /// Meets the input with `table`, and fails if the server would refuse every row.
    pub async fn new(client: &Client, plan: &Arc<TablePlan>, table: Table) -> Result<Self> {
        let mut layout = Self::meet_columns(plan, table)?;
        if plan.takes == Takes::ChangesByRow {
            layout.compared = layout.find_compared(client).await?;
        }
        layout.explain(client, &layout.insert(&layout.all()), layout.columns.len()).await?;
        if plan.op.is_some() || plan.is_updating() && !layout.key.is_empty() {
            layout.explain(client, &layout.delete(&layout.given(&layout.key), &[]), layout.key.len()).await?;
        }
        Ok(layout)
    }

    fn meet_columns(plan: &Arc<TablePlan>, table: Table) -> Result<Self> {
        let names = Fields::from_iter(table.columns.iter().map(|at| Field::new(&at.name, DataType::Null, true)));
        let mut kept = Vec::new();
        for (index, field) in plan.written.fields().iter().enumerate() {
            match plan.column_for(field, &names)?.map(|column| &table.columns[column]) {
                Some(column) if column.is_generated && plan.key.contains(&index) => {
                    return Err(Error::fatal(format_args!(
                        "the key `{}` is a generated column of the table `{}`, so it cannot be written: make it a \
                         plain column there",
                        column.name, table.name
                    )));
                }
                Some(column) if column.is_generated => {}
                None if index >= plan.plain().len() || ColumnInfo::of(field).is_dropped => {}
                _ => kept.push(index),
            }
        }
        let written = Schema::new(Fields::from_iter(kept.iter().map(|index| plan.written.fields()[*index].clone())));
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
        let (key, others): (_, Vec<_>) =
            (0..columns.len()).partition(|field| plan.key.contains(&kept[target.columns()[*field]]));
        let required = others.into_iter().filter(|field| {
            let info = ColumnInfo::of(written.field(target.columns()[*field]));
            plan.may_alter() && info.is_required && !columns[*field].0.is_nullable
        });
        let takes_copy = table.form != Form::Other
            && !table.has_row_security
            && columns.iter().all(|(column, wire)| !column.is_array && (column.item == *wire || is_text(&column.item)));
        Ok(Self {
            plan: plan.clone(),
            required: required.collect(),
            projection: kept.iter().map(|index| plan.projection[*index]).collect(),
            inserts_partial_rows: kept.contains(&plan.plain().len()) && plan.op.is_none(),
            compared: Vec::new(),
            target,
            columns,
            key,
            table,
            takes_copy,
        })
    }

    /// A dropped column is left out, since the table keeps values that the source no longer knows.
    async fn find_compared(&self, client: &Client) -> Result<Vec<(usize, String)>> {
        let name = &self.table.name;
        if self.table.form == Form::Other {
            return Err(Error::fatal(format_args!(
                "`{name}` is a view or a foreign table, in which one of several equal rows cannot be deleted: write to \
                 a table, or name a `key`"
            )));
        }
        let types = client.query_typed(FULL_TYPES, &[(&self.table.oid, Type::OID)]).await;
        let types = types.trying(&format!("look at the table `{name}`"))?;
        let compared = types.iter().filter_map(|row| {
            let at = self.position(row.get(0))?;
            let column = &self.columns[at].0;
            // A cast to a length would cut a value that was refused to one that is stored.
            let kind = if column.item == Type::VARCHAR { column.type_sql() } else { row.get(1) };
            let field = self.plan.written.field(self.projection[self.target.columns()[at]]);
            (!ColumnInfo::of(field).is_dropped).then_some((at, kind))
        });
        Ok(compared.collect())
    }

    /// Has the server plan a statement, which is when it finds that a right or a key's unique index is missing.
    async fn explain(&self, client: &Client, statement: &str, parameters: usize) -> Result<()> {
        let (name, arguments) = (&self.table.name, vec!["null"; parameters].join(", "));
        let planning = format!("prepare trial as {statement}; explain execute trial({arguments}); deallocate trial");
        match client.batch_execute(&planning).await {
            Err(error) if error.code() == Some(&SqlState::INVALID_COLUMN_REFERENCE) => Err(Error::fatal(format_args!(
                "the table `{name}` has no primary key or unique index on exactly the columns of `key`: add one"
            ))),
            planned => planned.trying(&format!("write to the table `{name}`")),
        }
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    /// The columns that are not among `left_out`.
    pub fn without(&self, left_out: &[usize]) -> Vec<usize> {
        (0..self.columns.len()).filter(|column| !left_out.contains(column)).collect()
    }

    /// The written column of exactly this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|(column, _)| column.name == name)
    }

    /// Whether the table takes two spellings of this key column for one key, while the input tells them apart. A change
    /// of spelling then comes as a delete and an upsert, in either order.
    pub fn is_loose_key(&self, column: usize) -> bool {
        self.plan.is_updating() && self.columns[column].0.item.name() == "citext"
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
