//! The option `partition_by`, and the partition that each row belongs to.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{is_null, nullif};
use arrow::datatypes as arrow_types;
use indexmap::IndexMap;
use tailrace_core::schema::type_name;
use tailrace_core::{Error, PlanError, Result, row, schema};

use crate::spec::metadata::TableMetadata;
use crate::spec::partition::{PartitionField, PartitionSpec};
use crate::spec::schema::Schema;
use crate::spec::transform::Transform;
use crate::spec::value::{Literal, Partition};

const FORMS: &str = "write a column, `year(column)`, `month(column)`, `day(column)`, `hour(column)`, `bucket(N, column)` or `truncate(N, column)`";

/// One item of `partition_by`.
#[derive(Clone, PartialEq)]
pub struct Term {
    /// In the input.
    column: usize,
    transform: Transform,
}

/// `new_schema` has a field for each column of `input`.
pub fn parse(written: &[String], input: &arrow_types::Schema, new_schema: &Schema) -> Result<Vec<Term>, PlanError> {
    let mut terms = Vec::<Term>::new();
    for text in written {
        let (name, transform) = match input.fields().find(text) {
            Some(_) => (text.as_str(), Transform::Identity),
            None => parse_call(text)?,
        };
        let column = schema::column(input, name)?;
        if transform.result_type(&new_schema.fields[column].kind).is_none() {
            let kind = type_name(input.field(column).data_type());
            return Err(PlanError::new(format_args!("`{text}` cannot partition by a column of {kind}")));
        }
        let family = |transform: &Transform| match transform {
            Transform::Year | Transform::Month | Transform::Day => Transform::Hour,
            other => other.clone(),
        };
        if terms.iter().any(|term| term.column == column && family(&term.transform) == family(&transform)) {
            let error = PlanError::new(format_args!("`{text}` repeats an earlier partition by `{name}`"));
            return Err(error.hint("keep the finer one: readers prune by coarser times with it too"));
        }
        terms.push(Term { column, transform });
    }
    Ok(terms)
}

fn parse_call(text: &str) -> Result<(&str, Transform), PlanError> {
    let Some((function, rest)) = text.split_once('(') else { return Ok((text, Transform::Identity)) };
    let Some(arguments) = rest.trim_end().strip_suffix(')') else {
        let error = PlanError::new(format_args!("`{text}` has no closing parenthesis"));
        return Err(error.hint("in a list, put an item with a comma in quotes, as in `[\"bucket(16, id)\"]`"));
    };
    let unknown = || PlanError::new(format_args!("`{text}` is no partition transform")).hint(FORMS);
    let with_number = |transform: fn(i32) -> Transform| {
        let (number, name) = arguments.split_once(',').ok_or_else(unknown)?;
        Ok((name.trim(), transform(number.trim().parse().ok().filter(|number| *number > 0).ok_or_else(unknown)?)))
    };
    // Spark's names end in `s`.
    let transform = match function.trim().to_ascii_lowercase().trim_end_matches('s') {
        "bucket" => return with_number(Transform::Bucket),
        "truncate" => return with_number(Transform::Truncate),
        "identity" => Transform::Identity,
        "year" => Transform::Year,
        "month" => Transform::Month,
        "day" => Transform::Day,
        "hour" => Transform::Hour,
        _ => return Err(unknown()),
    };
    Ok((arguments.trim(), transform))
}

/// The spec for these terms in a table that has had `specs`. `field_ids` has the id in `schema` of each input column.
pub fn spec(
    terms: &[Term],
    (schema, field_ids): (&Schema, &[i32]),
    specs: &[PartitionSpec],
    mut last_id: i32,
) -> Result<PartitionSpec> {
    let (known, mut fields) =
        (Vec::from_iter(specs.iter().flat_map(|spec| &spec.fields)), Vec::<PartitionField>::new());
    for Term { column, transform } in terms {
        let source = schema.field(field_ids[*column]).ok_or_else(|| Error::fatal("a partition's column is missing"))?;
        if transform.result_type(&source.kind).is_none() {
            let (name, kind) = (&source.name, &source.kind);
            return Err(Error::fatal(format_args!("its column `{name}` is {kind}, which `{transform}` does not take")));
        }
        if let Some(same) = known.iter().rfind(|field| field.source_id == source.id && field.transform == *transform) {
            fields.push(PartitionField::clone(same));
            continue;
        }
        let mut name = match transform {
            Transform::Identity => source.name.clone(),
            Transform::Bucket(count) => format!("{}_bucket_{count}", source.name),
            Transform::Truncate(width) => format!("{}_trunc_{width}", source.name),
            time => format!("{}_{time}", source.name),
        };
        let columns = schema.fields.iter().filter(|field| field.id != source.id).map(|field| &field.name);
        let taken = Vec::from_iter(columns.chain(known.iter().copied().chain(&fields).map(|field| &field.name)));
        while taken.contains(&&name) {
            name.push('_');
        }
        last_id += 1;
        fields.push(PartitionField { source_id: source.id, field_id: last_id, name, transform: transform.clone() });
    }
    let same = specs.iter().find(|spec| spec.fields == fields).map(|spec| spec.spec_id);
    let spec_id = same.unwrap_or_else(|| specs.iter().map(|spec| spec.spec_id + 1).max().unwrap_or(0));
    Ok(PartitionSpec { spec_id, fields })
}

/// Numbers the partitions that rows belong to, under a table's current spec.
#[derive(Default)]
pub struct Partitions(IndexMap<Vec<u8>, Partition, ahash::RandomState>);

impl Partitions {
    /// The number for each of `rows`, which have the table's current columns.
    pub fn assign(&mut self, table: &TableMetadata, rows: &RecordBatch) -> Result<Vec<usize>> {
        if table.spec().fields.is_empty() {
            return Ok(vec![self.0.insert_full(Vec::new(), Vec::new()).0; rows.num_rows()]);
        }
        let values = table.spec().fields.iter().map(|field| field.transform.apply(&source(table, field, rows)?));
        let values = values.collect::<Result<Vec<_>>>()?;
        let (keys, mut numbers) = (row::encode(&values, rows.num_rows())?, Vec::with_capacity(rows.num_rows()));
        for (index, key) in keys.iter().enumerate() {
            let number = match numbers.last() {
                Some(last) if keys.row(index - 1) == key => Some(*last),
                _ => self.0.get_index_of(key),
            };
            numbers.push(match number {
                Some(number) => number,
                None => {
                    let partition = values.iter().map(|values| Literal::at(values, index)).collect::<Result<_>>()?;
                    self.0.insert_full(key.to_vec(), partition).0
                }
            });
        }
        Ok(numbers)
    }

    /// By their numbers.
    pub fn into_values(self) -> impl Iterator<Item = Partition> {
        self.0.into_values()
    }
}

fn source(table: &TableMetadata, field: &PartitionField, rows: &RecordBatch) -> Result<ArrayRef> {
    let path = table.schema().path(field.source_id).unwrap_or_default();
    let Some((first, rest)) = path.split_first() else {
        return Ok(arrow::array::new_null_array(&arrow_types::DataType::Int64, rows.num_rows()));
    };
    rest.iter().try_fold(rows.column(*first).clone(), |parent, index| {
        let child = parent.as_struct().column(*index);
        Ok(if parent.null_count() > 0 { nullif(child, &is_null(&parent)?)? } else { child.clone() })
    })
}
