//! Which of the surveyed tables can be followed, and the columns that the source then has.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::database::{self, TableName};
use tailrace_core::{Error, Result};

use super::plan::Cdc;
use super::publication::Publication;
use super::survey::{Found, Survey};
use crate::{catalog, selection};

pub(super) struct Choice {
    pub followed: Vec<Found>,
    /// The tables that a pattern matches and that cannot be followed, each with the reason.
    pub skipped: Vec<(TableName, String)>,
}

/// The name that a table has in positions.
pub(super) fn key_of(name: Option<&TableName>) -> String {
    name.map(|name| serde_json::json!([name.schema, name.table]).to_string()).unwrap_or_default()
}

/// The tables that a source gives, each with its columns.
pub(super) fn outputs(columns: &SchemaRef) -> Vec<(Option<TableName>, SchemaRef)> {
    match database::tables(columns) {
        Some(tables) => tables.into_iter().map(|(name, columns)| (Some(name), columns)).collect(),
        None => vec![(None, columns.clone())],
    }
}

impl Choice {
    /// `publication` is the one that is there, if any. At the first start, a table that is named must be followed.
    pub fn new(cdc: &Cdc, survey: Survey, publication: Option<&Publication>, is_first: bool) -> Result<Self> {
        if let Some(name) = survey.missing.first().filter(|_| is_first) {
            return Err(catalog::missing(name));
        }
        let (mut followed, mut skipped) = (Vec::new(), Vec::new());
        for found in survey.found {
            match (obstacle(cdc, &found, publication, is_first), found.name.clone()) {
                (Some(why), Some(name)) if !(found.is_named && is_first) => skipped.push((name, why)),
                (Some(why), _) => return Err(Error::fatal(why)),
                (None, _) => followed.push(found),
            }
        }
        Ok(Self { followed, skipped })
    }

    /// Fails if there is nothing to follow.
    pub fn require_some(&self) -> Result<()> {
        match self.skipped.first() {
            _ if !self.followed.is_empty() => Ok(()),
            Some((_, why)) => Err(Error::fatal(format_args!("none of its tables can be followed. The first: {why}"))),
            None => Err(Error::fatal("no table matches `tables`. A name keeps its capitals only in double quotes")),
        }
    }

    /// The columns of a source that had those `known`, and that still gives the tables that are `leaving`. A log
    /// has no use for keys, which may then change.
    pub fn columns(
        &self,
        known: Option<&SchemaRef>,
        leaving: Vec<(TableName, SchemaRef)>,
        has_keys: bool,
    ) -> Result<SchemaRef> {
        let known = BTreeMap::from_iter(known.map(outputs).unwrap_or_default());
        let mut tables = leaving;
        for Found { name, table, family, .. } in &self.followed {
            let before = known.get(name).and_then(|columns| database::key(columns));
            let key = match before.as_deref() {
                // Its updates fail until it has an identity again, so none is missed.
                Some(before) if family.harm(table).is_some() => before.iter().map(String::as_str).collect(),
                before => family.stream_key(table, before),
            };
            let columns = selection::columns_of(table)?;
            let columns = Arc::new(if has_keys { database::with_key(columns, key) } else { columns });
            match name {
                Some(name) => tables.push((name.clone(), columns)),
                None => return Ok(columns),
            }
        }
        Ok(database::of_tables(tables))
    }
}

/// Why a table cannot be followed. Once the one table of `table` is followed, less stands in the way.
fn obstacle(cdc: &Cdc, found: &Found, publication: Option<&Publication>, is_first: bool) -> Option<String> {
    let Found { table, family, name, .. } = found;
    let hidden = || family.hidden_rows(table).filter(|_| cdc.takes_snapshot);
    if name.is_none() {
        return match family.harm(table) {
            Some(harm) => is_first.then_some(harm),
            None => family.gap(table).or_else(|| hidden().filter(|_| is_first)),
        };
    }
    let columns = Vec::from_iter(table.columns.iter().filter(|it| !it.is_generated).map(|column| column.name.as_str()));
    let name = &table.name;
    let unpublished = || match publication.filter(|publication| !publication.is_own) {
        Some(theirs) => theirs.gap(found, &columns).or_else(|| theirs.harm(found)),
        None if family.is_owned => None,
        None => Some(format!(
            "the role does not own `{name}`, so it cannot publish it: have its owner add it to a `publication`"
        )),
    };
    let unreadable = || match () {
        () if columns.is_empty() => Some(format!("`{name}` has no column")),
        () if !family.is_readable => {
            Some(format!("the role may not read `{name}`: run `grant select on {name} to ROLE`"))
        }
        () => hidden(),
    };
    family.harm(table).or_else(|| family.gap(table)).or_else(unreadable).or_else(unpublished)
}
