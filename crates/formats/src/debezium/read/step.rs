//! What reads a row: one step for each column, made for one schema.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Fields};
use tailrace_core::convert::pair_of;
use tailrace_core::schema::{is_misspelling, loose_name, type_name};
use tailrace_core::{Error, Result};

use super::kind::{Kind, Row};
use super::scalar::Scalar;
use super::tokens::{self, NULL};
use crate::debezium::options::{Settings, Unit};
use crate::node::{Members, Node, child_path};
use crate::values::{Column, excerpt};

pub(super) struct Step {
    /// Its name is the whole path, for messages.
    column: Field,
    how: How,
}

enum How {
    Pruned,
    Scalar(Scalar),
    List(Box<Step>),
    Map(Box<Step>),
    Row(RowStep),
}

pub(super) struct RowStep {
    pub steps: Vec<Step>,
    exact: HashMap<String, usize, ahash::RandomState>,
    /// Only columns that somebody typed meet fields loosely.
    loose: Option<HashMap<String, usize, ahash::RandomState>>,
}

/// For each column, the text of its value, if the row has that field.
pub(super) type Values<'a> = Vec<Option<&'a str>>;

/// What reading a row found besides its values.
#[derive(Default)]
pub(super) struct Notes {
    /// The first field that has a value and no inferred column.
    pub unread: Option<String>,
}

/// What all the steps of a source share.
#[derive(Clone, Copy)]
pub(super) struct Resolving<'a> {
    pub settings: &'a Settings,
    pub is_inferred: bool,
}

impl Resolving<'_> {
    pub fn row(self, types: Option<&Row>, columns: &Fields, path: &str) -> RowStep {
        let indexes = |name: fn(&str) -> String| columns.iter().map(|it| name(it.name())).zip(0..).collect();
        let (exact, loose): (HashMap<_, _, _>, _) =
            (indexes(str::to_owned), (!self.is_inferred).then(|| indexes(loose_name)));
        let step = |column: &Field| {
            let is_alike = |name: &String| {
                !self.is_inferred && !exact.contains_key(name) && loose_name(name) == loose_name(column.name())
            };
            let kind =
                types.and_then(|row| row.get(column.name()).or_else(|| Some(row.iter().find(|it| is_alike(it.0))?.1)));
            let path = child_path(path, column.name());
            let unit = self.settings.time_units.get(&path).copied();
            self.step(kind.unwrap_or(&Kind::Unknown), column.clone().with_name(path), unit)
        };
        RowStep { steps: columns.iter().map(|column| step(column)).collect(), exact, loose }
    }

    fn step(self, kind: &Kind, column: Field, unit: Option<Unit>) -> Step {
        let item = |item: &Field| {
            let kind = if let Kind::List(kind) | Kind::Map(kind) = kind { kind } else { &Kind::Unknown };
            Box::new(self.step(kind, item.clone().with_name(format!("{}[]", column.name())), unit))
        };
        let how = match column.data_type() {
            DataType::Null => How::Pruned,
            DataType::List(field) => How::List(item(field)),
            map if let Some((_, value)) = pair_of(map) => How::Map(item(value)),
            DataType::Struct(fields) => {
                How::Row(self.row(if let Kind::Row(row) = kind { Some(row) } else { None }, fields, column.name()))
            }
            _ => How::Scalar(Scalar::new(kind, column.clone(), self.settings.decimals, unit)),
        };
        Step { column, how }
    }
}

impl RowStep {
    /// Puts the fields of an object in the order of the columns.
    pub fn values<'a>(&self, json: &'a str, notes: &mut Notes) -> Result<Values<'a>> {
        let (mut members, mut values) = (tokens::members(json)?, vec![None; self.steps.len()]);
        let mut is_repeated = false;
        members.retain(|(name, value)| match self.exact.get(&**name) {
            Some(column) => {
                is_repeated |= values[*column].replace(*value).is_some();
                false
            }
            None => true,
        });
        if is_repeated {
            return Err(Error::invalid("the row has a field twice"));
        }
        let Some(loose) = &self.loose else {
            // Where a column is pruned, nothing would read a new one.
            if let Some((name, _)) = members.iter().find(|(_, value)| *value != NULL)
                && !self.steps.iter().any(Step::is_pruned)
            {
                notes.unread.get_or_insert_with(|| excerpt(name.as_bytes()));
            }
            return Ok(values);
        };
        if values.contains(&None) {
            members.retain(|(name, value)| {
                loose.get(&loose_name(name)).map(|column| values[*column].get_or_insert(*value)).is_none()
            });
            self.check_spelling(&values, &members)?;
        }
        Ok(values)
    }

    fn check_spelling(&self, values: &Values<'_>, spare: &tokens::Members<'_>) -> Result<()> {
        for (column, _) in self.exact.iter().filter(|(_, at)| values[**at].is_none() && !self.steps[**at].is_pruned()) {
            if let Some((name, _)) = spare.iter().find(|(name, _)| is_misspelling(name, column)) {
                return Err(Error::invalid(format_args!(
                    "the row has `{name}` and no `{column}`: correct the `schema`, or name both in it if both are meant"
                )));
            }
        }
        Ok(())
    }

    /// Adds a row. After an error the columns must be cut back.
    pub fn read(&self, values: &Values<'_>, rows: &mut Members, notes: &mut Notes) -> Result<()> {
        for ((step, value), node) in self.steps.iter().zip(values).zip(&mut rows.children) {
            step.read(value.unwrap_or(NULL), node, notes)?;
        }
        rows.rows += 1;
        Ok(())
    }
}

impl Step {
    pub fn is_pruned(&self) -> bool {
        matches!(self.how, How::Pruned)
    }

    #[inline]
    fn read(&self, json: &str, node: &mut Node, notes: &mut Notes) -> Result<()> {
        match (&self.how, node) {
            (How::Pruned, _) => {}
            _ if json == NULL && !self.column.is_nullable() => return Err(Column::required(self.column.name())),
            (_, node) if json == NULL => node.push_null(),
            (How::Scalar(scalar), Node::Scalar(column)) => scalar.read(json, column)?,
            (How::Row(row), Node::Struct(members)) if json.starts_with('{') => {
                row.read(&row.values(json, notes)?, members, notes)?;
            }
            (How::List(item), Node::List(list)) if json.starts_with('[') => {
                let mut count = 0;
                for json in tokens::items(json)? {
                    item.read(json, &mut list.items, notes)?;
                    count += 1;
                }
                list.end_row(count).ok_or_else(|| self.misfit(json))?;
            }
            (How::Map(value), Node::List(list)) if json.starts_with('{') => {
                let (entries, mut seen) = (tokens::members(json)?, HashSet::new());
                let Node::Struct(pairs) = &mut list.items else { return Err(self.misfit(json)) };
                for (key, entry) in &entries {
                    let ([Node::Scalar(keys), values], true) = (&mut pairs.children[..], seen.insert(key)) else {
                        return Err(self.misfit(json));
                    };
                    keys.push_str(key)?;
                    value.read(entry, values, notes)?;
                    pairs.rows += 1;
                }
                list.end_row(entries.len()).ok_or_else(|| self.misfit(json))?;
            }
            _ => return Err(self.misfit(json)),
        }
        Ok(())
    }

    #[cold]
    fn misfit(&self, json: &str) -> Error {
        let (name, value, kind) = (self.column.name(), excerpt(json.as_bytes()), type_name(self.column.data_type()));
        Error::invalid(format_args!("the column `{name}`: `{value}` is not of the type {kind}"))
    }
}
