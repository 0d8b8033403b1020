//! How the input's columns meet a table's.

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use tailrace_core::database::ColumnInfo;
use tailrace_core::schema::loose_name;
use tailrace_core::{Error, PlanError, Result, Target};

use super::catalog::{Column, Table, TableName};
use super::{types, widening};

pub(super) struct TableLayout {
    target: Target,
    /// The table's names for the columns of `partition_by`.
    pub keys: Vec<String>,
    /// The columns that the table must gain.
    pub added: Vec<Column>,
    /// Those that need a wider type, with that type.
    pub widened: Vec<Column>,
    /// The `varchar` and `char` columns, by index in the target, with their lengths. Hive would cut longer text.
    lengths: Vec<(usize, usize)>,
}

/// The table for `input`, should there be none. `keys` are the indexes of the columns of `partition_by`.
pub(super) fn new_table(input: &Schema, keys: &[usize], name: &TableName, location: &str) -> Result<Table, PlanError> {
    let all = input.fields().iter().map(|field| types::column_for(field)).collect::<Result<Vec<_>, _>>()?;
    for (index, column) in all.iter().enumerate() {
        if let Some(first) = all[..index].iter().position(|other| other.name == column.name) {
            let (first, second) = (input.field(first).name(), input.field(index).name());
            let error = PlanError::new(format_args!("Hive cannot tell the columns `{first}` and `{second}` apart"));
            return Err(error.hint("rename one in a query"));
        }
    }
    let columns: Vec<_> = (0..all.len()).filter(|index| !keys.contains(index)).map(|at| all[at].clone()).collect();
    let keys: Vec<_> = keys.iter().map(|index| all[*index].clone()).collect();
    Ok(Table::new(name, location, &columns, &keys))
}

/// `input`, in which a renamed column has the name that the table knows. Hive finds a file's columns by name, so after a
/// rename it would read null from the older files.
fn with_former_names(input: &Schema, table: &Table) -> Schema {
    let columns = [table.columns(), table.keys()].concat();
    let is_in_table = |name: &String| columns.iter().any(|column| loose_name(&column.name) == loose_name(name));
    let is_in_input = |name: &String| input.fields().iter().any(|field| loose_name(field.name()) == loose_name(name));
    let named = |field: &FieldRef| {
        let mut former = ColumnInfo::of(field).former_names.into_iter().rev();
        match former.find(|name| is_in_table(name) && !is_in_input(name)) {
            Some(name) if !is_in_table(field.name()) => Field::clone(field).with_name(name).into(),
            _ => field.clone(),
        }
    };
    Schema::new(Fields::from_iter(input.fields().iter().map(named)))
}

impl TableLayout {
    /// The layout once `table` is altered for `input`, whose columns may have evolved.
    pub(super) fn new(
        input: &Schema,
        keys: &[usize],
        name: &TableName,
        table: &Table,
        has_evolved: bool,
    ) -> Result<Self, PlanError> {
        let (input, may_alter) = (&with_former_names(input, table), has_evolved || table.is_own());
        let is_alike = |column: &Column, field: &Field| loose_name(&column.name) == loose_name(field.name());
        let table_keys = table.keys();
        let key_names: Vec<String> = table_keys.iter().map(|key| key.name.clone()).collect();
        if keys.len() != table_keys.len()
            || !table_keys.iter().zip(keys).all(|(key, at)| is_alike(key, input.field(*at)))
        {
            return Err(match key_names.is_empty() {
                true => PlanError::new(format_args!("{name} has no partitions")).hint("remove `partition_by`"),
                false => PlanError::new(format_args!("{name} has other partition columns"))
                    .hint(format_args!("write `partition_by: [{}]`", key_names.join(", "))),
            });
        }

        let (mut columns, mut widened, mut added) = (table.columns(), Vec::new(), Vec::new());
        // A source widens integers to doubles only if it has given none that those would round. It cannot vouch for
        // the rows of other writers.
        let may_round = has_evolved && table.is_own();
        for column in columns.iter_mut().filter(|_| may_alter) {
            let Some(field) = input.fields().iter().find(|field| is_alike(column, field)) else { continue };
            if let Some(wider) = widening::widened(column, field, may_round)? {
                column.kind.clone_from(&wider.kind);
                widened.push(wider);
            }
        }
        columns.extend(table_keys);
        for field in input.fields().iter().filter(|field| !columns.iter().any(|column| is_alike(column, field))) {
            if !field.is_nullable() && !may_alter {
                let message = format!("{name} has no column `{}`, and only a nullable one is added", field.name());
                return Err(PlanError::new(message).hint("let it be null, or add it with `ALTER TABLE … CASCADE`"));
            }
            added.push(types::column_for(field)?);
        }
        columns.extend(added.iter().cloned());
        columns.retain(|column| input.fields().iter().any(|field| is_alike(column, field)));

        let field = |Column { name: column, kind }: &Column| match types::arrow_type(kind) {
            Some(kind) => Ok(Field::new(column, kind, true)),
            None => Err(PlanError::new(format_args!("cannot write the column `{column}` of {name}, which is {kind}"))
                .hint("leave it out in a query")),
        };
        let fields = columns.iter().map(field).collect::<Result<Fields, _>>()?;
        let target = Target::new(input, &fields, &name.to_string())?;
        let length =
            |column: &Column| Some((target.schema().index_of(&column.name).ok()?, types::max_length(&column.kind)?));
        let lengths = columns.iter().filter_map(length).collect();
        Ok(Self { target, keys: key_names, added, widened, lengths })
    }

    /// The columns that are written, with the table's names and types.
    pub(super) fn schema(&self) -> &SchemaRef {
        self.target.schema()
    }

    /// The rows that the table can hold, and the index that each had. The others go to `reject`.
    pub(super) fn fit(&self, rows: &RecordBatch, reject: impl Fn(usize, Error)) -> Result<(RecordBatch, Vec<usize>)> {
        let fitted = self.target.fit(rows)?;
        fitted.failed.into_iter().for_each(|(row, error)| reject(row, error));
        let (mut rows, mut kept) = (fitted.rows, fitted.kept);
        for (index, max_length) in &self.lengths {
            let is_short = |text: &str| text.len() <= *max_length || text.chars().count() <= *max_length;
            let fits: Vec<_> =
                rows.column(*index).as_string::<i32>().iter().map(|text| text.is_none_or(is_short)).collect();
            if fits.contains(&false) {
                let name = self.schema().field(*index).name();
                let error =
                    Error::invalid(format_args!("column `{name}`: the text is over {max_length} characters long"));
                kept.iter().zip(&fits).filter(|(_, fits)| !**fits).for_each(|(row, _)| reject(*row, error.clone()));
                kept = kept.into_iter().zip(&fits).filter_map(|(row, fits)| fits.then_some(row)).collect();
                rows = filter_record_batch(&rows, &BooleanArray::from(fits))?;
            }
        }
        Ok((rows, kept))
    }
}
