//! The sink's options, settled for each of its tables.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use tailrace_core::{Input, PlanError, SinkTable, Takes, schema};

use super::partitioning::{self, Term};
use super::{IcebergSink, columns};
use crate::catalog::{Address, Catalog};
use crate::spec::metadata::Properties;
use crate::spec::schema::Schema;
use crate::upkeep::Policy;

pub struct Plan {
    pub catalog: Catalog,
    pub tables: Vec<TablePlan>,
    pub commit_interval: Duration,
    pub memory_bytes: usize,
    pub policy: Policy,
    pub properties: Properties,
}

pub struct TablePlan {
    pub address: Address,
    pub input: SchemaRef,
    pub takes: Takes,
    /// Among the input's columns. An append-only input may have one too.
    pub key: Option<Vec<usize>>,
    /// The columns that it is created with, which are in the input's order.
    pub new_schema: Schema,
    pub partition_by: Option<Vec<Term>>,
}

pub fn tables(options: &IcebergSink, catalog: &Catalog, inputs: &[Input]) -> Result<Vec<TablePlan>, PlanError> {
    let (mut tables, mut taken) = (Vec::new(), BTreeMap::new());
    for input in inputs {
        let address = catalog.address(input.table.as_ref())?;
        let name = input.table.as_ref().map(ToString::to_string).unwrap_or_default();
        if let Some(other) = taken.insert(address.clone(), name.clone()) {
            let error = PlanError::new(format_args!("`{other}` and `{name}` would both go to {address}"));
            return Err(error
                .hint("add `{schema}` and `{table}` to it, or `exclude` one of them")
                .at(catalog.option().0));
        }
        tables.push(TablePlan::new(options, address, input).map_err(|mut error| {
            if input.table.is_some() {
                error.message = format!("in the table `{name}`, {}", error.message);
            }
            error
        })?);
    }
    Ok(tables)
}

impl TablePlan {
    fn new(options: &IcebergSink, address: Address, input: &Input) -> Result<Self, PlanError> {
        let key = match &options.key {
            Some(key) if key.is_empty() => return Err(PlanError::new("`key` names no column").at("key")),
            Some(key) => Some(schema::columns(&input.schema, key).map_err(|error| error.at("key"))?),
            None => input.mode.key().map(<[usize]>::to_vec),
        };
        let takes = match key {
            _ if !input.mode.is_updating() => Takes::Appends,
            Some(_) => Takes::ChangesByKey,
            None if input.table.is_some() => Takes::ChangesByRow,
            None => {
                let hint = "name the columns that tell its rows apart in `key`, or add `changelog: true` to append \
                    each change";
                let error = PlanError::new("its input is updating, and has no key to find a row by");
                return Err(error.hint(hint).at("input"));
            }
        };
        let new_schema = columns::new_schema(&input.schema, key.as_deref()).map_err(|error| error.at("input"))?;
        let terms = options.partition_by.as_ref().map(|terms| partitioning::parse(terms, &input.schema, &new_schema));
        let partition_by = terms.transpose().map_err(|error| error.at("partition_by"))?;
        Ok(Self { address, input: input.schema.clone(), takes, key, new_schema, partition_by })
    }

    /// What the engine is told of it.
    pub fn sink_table(&self, input: &Input) -> SinkTable {
        match (self.takes, self.key.clone()) {
            (Takes::ChangesByKey, Some(key)) => SinkTable::new(input).applies_changes(key),
            (Takes::ChangesByRow, _) => SinkTable::new(input).applies_rows(),
            (_, Some(key)) => SinkTable::new(input).key(key),
            (_, None) => SinkTable::new(input),
        }
    }
}
