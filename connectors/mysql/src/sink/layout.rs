//! How the input's columns meet one table's, and rows as the constants that write them.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields, Schema, SchemaRef};
use tailrace_core::convert::{self, Failures};
use tailrace_core::database::{ColumnInfo, TableName};
use tailrace_core::{Batch, Error, Result, Target, schema};

use super::definitions::is_required;
use super::plan::{TablePlan, Writes};
use crate::literals::Literals;
use crate::name::{list, qualified, quoted, same_column};
use crate::shape::{Column, Fill, SYSTEM, Shape};
use crate::sql_type::Kind;

pub(super) struct TargetLayout {
    pub name: TableName,
    pub writes: Writes,
    pub is_of_database: bool,
    pub has_foreign_keys: bool,
    /// The columns of the input that are written, and their fields, with JSON for what is nested.
    projection: Vec<usize>,
    written: SchemaRef,
    target: Target,
    /// For each field of the target, its column and whether a null stands for the zero date.
    columns: Vec<(Column, bool)>,
    /// Among those, the columns that a row is found by.
    pub key: Vec<usize>,
    /// What comes before the rows of an insert, and after them if they replace others.
    pub insert: String,
    pub on_duplicate: String,
}

/// The rows of a batch that fit the table.
pub(super) struct Encoded {
    pub layout: Arc<TargetLayout>,
    pub batch: Batch,
    /// For each field of the target.
    pub values: Vec<Literals>,
    /// For each row, its index in the batch.
    origins: Vec<usize>,
    /// The rows to write.
    pub rows: Vec<usize>,
}

impl TargetLayout {
    pub fn new(table: &TablePlan, shape: Shape) -> Result<Self> {
        let name = &table.name;
        if !shape.is_transactional {
            return Err(Error::fatal(format_args!(
                "the table `{name}` has no transactions: run `alter table {name} engine = InnoDB`"
            )));
        }
        let (projection, written) = written(table, &shape);
        let target = target(&written, &shape, name)?;
        let (mut columns, mut key) = (Vec::new(), Vec::new());
        for (field, given) in target.schema().fields().iter().zip(target.columns()) {
            let (column, input) = (&shape.columns[shape.require(name, field.name())?], projection[*given]);
            let (given, is_date) = (table.columns.field(input), column.declared.has_date() && !column.is_nullable);
            let is_whole_row = table.writes == Writes::WholeRows;
            key.extend((is_whole_row || table.key.contains(&input)).then_some(columns.len()));
            columns.push((column.clone(), is_date && ColumnInfo::of(given).system == SYSTEM && is_required(given)));
        }

        let names = Vec::from_iter(columns.iter().map(|(column, _)| quoted(&column.name)));
        let insert = format!("insert into {} ({}) values ", qualified(name), list(&names));
        let mut on_duplicate = String::new();
        if !table.key.is_empty() {
            let own = Vec::from_iter(key.iter().filter_map(|at| shape.find(&columns[*at].0.name)));
            let is_own = |index: &Vec<usize>| index.len() == own.len() && index.iter().all(|it| own.contains(it));
            if own.len() < table.key.len() || !shape.unique.iter().any(is_own) {
                let key = list(table.key.iter().map(|column| table.columns.field(*column).name()));
                return Err(Error::fatal(format_args!(
                    "the table `{name}` has no unique index on ({key}), by which a row replaces another: add one"
                )));
            }
            on_duplicate = replacing(name, &columns, &key, shape.unique.len() > 1);
        }
        let (name, has_foreign_keys) = (name.clone(), !shape.foreign_keys.is_empty());
        let TablePlan { writes, is_of_database, .. } = *table;
        Ok(Self {
            name,
            writes,
            is_of_database,
            has_foreign_keys,
            projection,
            written,
            target,
            columns,
            key,
            insert,
            on_duplicate,
        })
    }

    /// Rejects the rows that do not fit. A delete that does not fit names a row that is not there.
    pub fn encode(self: &Arc<Self>, batch: &Batch) -> Result<Encoded> {
        let (input, mut failures, mut values) = (batch.rows(), Failures::new(), Vec::new());
        let is_needed =
            |field: usize| !batch.deletes() || self.key.iter().any(|at| self.target.columns()[*at] == field);
        let arrays =
            self.written.fields().iter().zip(&self.projection).enumerate().map(
                |(at, (field, column))| match is_needed(at) {
                    true => convert::convert(input.column(*column), field, field.name(), &mut failures),
                    false => Ok(arrow::array::new_null_array(field.data_type(), input.num_rows())),
                },
            );
        let options = RecordBatchOptions::new().with_row_count(Some(input.num_rows()));
        let written =
            RecordBatch::try_new_with_options(self.written.clone(), arrays.collect::<Result<_>>()?, &options)?;
        let (fitted, mut unfit) = (self.target.fit(&written)?, Failures::new());
        for (array, (column, has_zero_dates)) in fitted.rows.columns().iter().zip(&self.columns) {
            values.push(Literals::new(array, column, *has_zero_dates, &mut unfit)?);
        }
        failures.extend(fitted.failed.into_iter().map(|(row, error)| (row, error.to_string())));
        failures.extend(unfit.into_iter().map(|(row, why)| (fitted.kept[row], why)));
        let rows = (0..fitted.kept.len()).filter(|row| !failures.contains_key(&fitted.kept[*row])).collect();
        if !batch.deletes() {
            failures.into_iter().for_each(|(row, why)| batch.reject(row, self.refusal(Error::invalid(why))));
        }
        Ok(Encoded { layout: self.clone(), batch: batch.clone(), values, origins: fitted.kept, rows })
    }

    fn refusal(&self, error: Error) -> Error {
        if self.is_of_database { error.context(format_args!("`{}`", self.name)) } else { error }
    }
}

impl Encoded {
    pub fn reject(&self, row: usize, error: Error) {
        self.batch.reject(self.origins[row], self.layout.refusal(error));
    }

    /// The columns that a row is found by, with their values.
    pub fn key(&self) -> Vec<(&Column, &Literals)> {
        self.layout.key.iter().map(|at| (&self.layout.columns[*at].0, &self.values[*at])).collect()
    }

    /// Whether a unique index would not find the row that this one replaces.
    pub fn has_null_key(&self, row: usize) -> bool {
        self.layout.key.is_empty() || self.layout.key.iter().any(|at| self.values[*at].is_null(row))
    }

    pub fn row_bytes(&self, row: usize) -> usize {
        self.values.iter().map(|values| values.get(row).len() + 1).sum::<usize>() + 2
    }
}

/// The server computes a generated column by itself, and a dropped one need have no place.
fn written(table: &TablePlan, shape: &Shape) -> (Vec<usize>, SchemaRef) {
    let (mut projection, mut fields) = (Vec::new(), Vec::new());
    for (index, field) in table.columns.fields().iter().enumerate() {
        let is_alike = |column: &&Column| schema::loose_name(&column.name) == schema::loose_name(field.name());
        let column = shape.columns.iter().find(|column| same_column(&column.name, field.name()));
        let column = column.or_else(|| shape.columns.iter().find(is_alike));
        if column.map_or(ColumnInfo::of(field).is_dropped, Column::is_generated) {
            continue;
        }
        let takes_json = column.is_some_and(|column| column.declared.kind == Kind::Json);
        let is_json = field.data_type().is_nested() || takes_json && !field.data_type().is_string();
        fields.push(Field::new(field.name(), if is_json { schema::json() } else { field.data_type().clone() }, true));
        projection.push(index);
    }
    (projection, Arc::new(Schema::new(fields)))
}

fn target(written: &Schema, shape: &Shape, name: &TableName) -> Result<Target> {
    let mut fields = Vec::new();
    for column in shape.columns.iter().filter(|column| !column.is_generated()) {
        let given = convert::find(written.fields(), &column.name)?;
        let given = given.map_or(&DataType::Null, |index| written.field(index).data_type());
        let kind = match column.declared.kind {
            Kind::Integer { .. } | Kind::Bit(_) if *given == DataType::Boolean => DataType::Boolean,
            Kind::Bit(1) => DataType::Int32,
            Kind::Decimal(digits, _) if given.is_numeric() && digits > DECIMAL128_MAX_PRECISION => given.clone(),
            Kind::Decimal(..) | Kind::Date | Kind::DateTime(_) | Kind::Timestamp(_) if given.is_string() => {
                DataType::Utf8
            }
            Kind::Vector(_) if *given == DataType::Binary => DataType::Binary,
            Kind::Vector(_) => DataType::Utf8,
            _ => column.declared.arrow(),
        };
        let field = Field::new(&column.name, kind, column.is_nullable);
        fields.push(if column.default == Fill::Nothing { field } else { Target::defaulted(field) });
    }
    let owner = format!("the table `{name}`");
    let meet = |fields: Fields| Target::new(written, &fields, &owner).map_err(Error::fatal);
    meet(fields.clone().into())?;
    // A row that deletes has only its key, and a trigger may fill a null, so nulls are the server's to refuse.
    meet(fields.into_iter().map(|field| field.with_nullable(true)).collect())
}

/// MySQL updates the row that is met in any unique index. If there are others, the first assignment overflows where that
/// row has another key, which fails the statement. The key is assigned too, since its collation may ignore case.
fn replacing(table: &TableName, columns: &[(Column, bool)], key: &[usize], has_other_indexes: bool) -> String {
    let names = |at: usize| {
        let name = quoted(&columns[at].0.name);
        (format!("{}.{name}", qualified(table)), format!("tailrace_new.{name}"))
    };
    let mut assignments = Vec::from_iter((0..columns.len()).map(names).map(|(old, new)| format!("{old} = {new}")));
    if has_other_indexes {
        let is_same = Vec::from_iter(key.iter().map(|at| names(*at)).map(|(old, new)| format!("{old} <=> {new}")));
        let (old, new) = names(0);
        assignments[0] = format!("{old} = if(exp(if({}, 0, 1000)) > 0, {new}, {new})", is_same.join(" and "));
    }
    format!(" as tailrace_new on duplicate key update {}", list(assignments))
}
