//! Field ids for a file that has none, because it was written for Hive and added to the table later.

use arrow::datatypes::{DataType, Field, Fields};
use serde::Deserialize;
use tailrace_core::{Error, Result};

use crate::spec::arrow::{id_of, with_id};
use crate::spec::metadata::TableMetadata;

const PROPERTY: &str = "schema.name-mapping.default";
/// No column of a table has this id.
const UNMAPPED: i32 = -1;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Mapped {
    #[serde(default)]
    names: Vec<String>,
    field_id: Option<i32>,
    fields: Option<Vec<Mapped>>,
}

/// A file's `fields`, with the ids that they have or that the table's name mapping gives them.
pub fn identified(fields: &Fields, table: &TableMetadata) -> Result<Fields> {
    if fields.iter().any(|field| id_of(field).is_some()) {
        return Ok(fields.clone());
    }
    let Some(mapping) = table.property(PROPERTY) else {
        return Err(Error::fatal(format_args!("its columns have no field ids, and the table has no `{PROPERTY}`")));
    };
    let mapping: Vec<Mapped> = serde_json::from_str(mapping)
        .map_err(|error| Error::fatal(format_args!("the table's `{PROPERTY}` is not valid: {error}")))?;
    Ok(fields.iter().map(|field| mapped(field, field.name(), &mapping)).collect())
}

fn mapped(field: &Field, name: &str, mapping: &[Mapped]) -> Field {
    let found = mapping.iter().find(|mapped| mapped.names.iter().any(|own| own == name));
    let inner = found.and_then(|found| found.fields.as_deref()).unwrap_or_default();
    let kind = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|it| mapped(it, it.name(), inner)).collect()),
        DataType::List(item) => DataType::List(mapped(item, "element", inner).into()),
        DataType::Map(entry, is_sorted) if let DataType::Struct(pair) = entry.data_type() => {
            let pair = pair.iter().zip(["key", "value"]).map(|(field, name)| mapped(field, name, inner));
            DataType::Map(Field::clone(entry).with_data_type(DataType::Struct(pair.collect())).into(), *is_sorted)
        }
        kind => kind.clone(),
    };
    with_id(field.clone().with_data_type(kind), found.and_then(|found| found.field_id).unwrap_or(UNMAPPED))
}
