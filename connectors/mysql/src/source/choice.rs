//! The tables that a source reads.

use std::collections::BTreeSet;

use mysql_async::Conn;
use tailrace_core::database::TableName;
use tailrace_core::options::List;
use tailrace_core::{Error, PlanError, Result};

use crate::catalog::{self, Case};
use crate::name::{self, list};
use crate::sink::EPOCH_TABLE;

const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];
/// The working tables of gh-ost and pt-online-schema-change, and a sink's own table.
const PASSED_OVER: [&str; 6] = ["_*_gho", "_*_ghc", "_*_del", "_*_new", "_*_old", EPOCH_TABLE];

pub(super) enum Choice {
    One(TableName),
    Many { patterns: Vec<TableName>, excluded: Vec<TableName> },
}

impl Choice {
    pub fn new(
        table: Option<String>,
        tables: Option<List<String>>,
        exclude: List<String>,
        database: Option<&str>,
    ) -> Result<Self, PlanError> {
        let parse_all = |names: &[String], option: &str| {
            let names = names.iter().enumerate();
            names.map(|(at, name)| name::parse(name, database).map_err(|error| error.at(at).at(option))).collect()
        };
        match (table, tables) {
            (Some(table), None) => name::parse(&table, database).map(Self::One).map_err(|error| error.at("table")),
            (None, Some(tables)) if tables.is_empty() => Err(PlanError::new("`tables` is empty").at("tables")),
            (None, Some(tables)) => {
                let (patterns, excluded): (Result<_, _>, Result<_, _>) =
                    (parse_all(&tables, "tables"), parse_all(&exclude, "exclude"));
                Ok(Self::Many { patterns: patterns?, excluded: excluded? })
            }
            (Some(_), Some(_)) => Err(PlanError::new("it takes `table` or `tables`, not both").at_key("tables")),
            (None, None) => {
                Err(PlanError::new("`table` is missing").hint("add `table: orders`, or `tables: [shop.*]` for several"))
            }
        }
    }

    pub fn has(&self, case: Case, name: &TableName) -> bool {
        let is_like = |pattern: &TableName| {
            matches(&case.fold(&pattern.schema), &name.schema) && matches(&case.fold(&pattern.table), &name.table)
        };
        // What a wildcard passes over can still be asked for by name.
        let is_passed_over = |pattern: &TableName| {
            pattern.schema.contains('*') && SYSTEM_DATABASES.contains(&name.schema.as_str())
                || pattern.table.contains('*') && PASSED_OVER.iter().any(|pattern| matches(pattern, &name.table))
        };
        match self {
            Self::One(own) => case.table(&own.schema, &own.table) == *name,
            Self::Many { patterns, excluded } => {
                patterns.iter().any(|pattern| is_like(pattern) && !is_passed_over(pattern))
                    && !excluded.iter().any(is_like)
            }
        }
    }

    /// Those that there are now. A single `table` is given without asking.
    pub async fn names(&self, connection: &mut Conn, case: Case) -> Result<BTreeSet<TableName>> {
        let patterns = match self {
            Self::One(own) => return Ok(BTreeSet::from([case.table(&own.schema, &own.table)])),
            Self::Many { patterns, .. } => patterns,
        };
        let schemas = Vec::from_iter(patterns.iter().map(|pattern| pattern.schema.clone()));
        let schemas = Some(&schemas[..]).filter(|schemas| !schemas.iter().any(|schema| schema.contains('*')));
        let names = catalog::names(connection, case, schemas).await?;
        Ok(names.into_iter().filter(|name| self.has(case, name)).collect())
    }

    /// Fails at a first run if `found` lacks a table that is named in full, or is empty.
    pub fn check_found(&self, case: Case, found: &BTreeSet<TableName>) -> Result<()> {
        let Self::Many { patterns, .. } = self else { return Ok(()) };
        let named = patterns.iter().filter(|pattern| !pattern.to_string().contains('*'));
        let mut named = named.map(|name| case.table(&name.schema, &name.table));
        match named.find(|name| self.has(case, name) && !found.contains(name)) {
            Some(name) => Err(catalog::missing(&name)),
            None if found.is_empty() => Err(Error::fatal(format_args!(
                "no table that this user has a right to matches {}",
                list(patterns.iter().map(|pattern| format!("`{pattern}`")))
            ))),
            None => Ok(()),
        }
    }
}

/// `*` stands for any characters.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between.and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))).is_some()
}
