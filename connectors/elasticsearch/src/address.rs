//! Where each row goes: the line before its document in a bulk request, which names its index and id.

use arrow::datatypes::Schema;
use serde::Serialize;
use tailrace_core::format::{Encoded, Encoding};
use tailrace_core::framing::Framing;
use tailrace_core::{Batch, Error, Input, PlanError, Result};

use super::id::Id;
use super::template::Template;
use crate::options::{Action, Elasticsearch};

const INDEX_BYTES: usize = 255;
const ID_BYTES: usize = 512;

pub(super) struct Addressing {
    action: Action,
    index: Template,
    /// Whether `index` itself begins with a dot. A row's value must not lead to the server's own indices.
    is_hidden: bool,
    id: Option<Id>,
}

/// The addresses of one batch. Rows of one id in one index have the same line.
pub(super) struct Addresses {
    /// One for each row. It is only a line end for those that have failed.
    pub lines: Encoded,
    pub failed: Vec<(usize, Error)>,
}

#[derive(Serialize)]
struct Address<'a> {
    _index: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    _id: Option<&'a str>,
}

impl Addressing {
    pub fn plan(options: &Elasticsearch, input: &Input) -> Result<Self, PlanError> {
        if input.mode.is_updating() && options.action == Action::Create {
            let error = PlanError::new("its input is updating, and `create` never replaces a document").at("action");
            return Err(error.hint("remove it, or add `changelog: true` to get each change as a document"));
        }
        let (id, input) = (Id::plan(options.id.as_deref().unwrap_or_default(), input)?, &input.schema);
        let index = Template::parse(&options.index, input).map_err(|error| error.at("index"))?;
        let (example, is_hidden) =
            (index.example(input).map_err(|error| error.at("index"))?, options.index.starts_with('.'));
        check_index(&example, is_hidden).map_err(|error| PlanError::new(error).at("index"))?;
        Ok(Self { action: options.action, index, is_hidden, id })
    }

    pub fn has_ids(&self) -> bool {
        self.id.is_some()
    }

    /// The columns of the id, if a row replaces the document that has it.
    pub fn key(&self) -> Option<Vec<usize>> {
        self.id.as_ref().filter(|_| self.action == Action::Index).map(|id| id.columns.clone())
    }

    /// The columns that tell the documents of an updating input apart. A row that moves to another index is then a
    /// delete and an insert. Those come in any order, so they must never have one address.
    pub fn key_of_changes(&self) -> Result<Vec<usize>, PlanError> {
        let mut key = self.key().unwrap_or_default();
        match Vec::from_iter(self.index.columns().filter(|(column, _)| !key.contains(column)))[..] {
            [] => {}
            [(column, false)] => key.push(column),
            _ => {
                let error = PlanError::new(
                    "its input is updating, so `index` can use only one column that is not in `id`, with no pattern",
                );
                return Err(error
                    .hint("compute the name in a query, and write `index: \"{that_column}\"`")
                    .at("index"));
            }
        }
        Ok(key)
    }

    /// The columns that go into a document: all but `_id` and `_index`, which the server refuses there.
    pub fn document_columns(&self, input: &Schema) -> Result<Vec<usize>, PlanError> {
        let mut columns = Vec::new();
        for (column, field) in input.fields().iter().enumerate() {
            let hint = match field.name().as_str() {
                "_id" if self.id.as_ref().is_none_or(|id| id.columns != [column]) => "set `id: _id`, or rename it",
                "_index" if self.index.columns().all(|(used, _)| used != column) => {
                    "set `index: \"{_index}\"`, or rename it"
                }
                "_id" | "_index" => continue,
                _ => {
                    columns.push(column);
                    continue;
                }
            };
            return Err(PlanError::new(format_args!("no document may have a field `{}`", field.name())).hint(hint));
        }
        Ok(columns)
    }

    pub fn of(&self, batch: &Batch) -> Result<Addresses> {
        let rows = batch.rows();
        let opening: &[u8] = match self.action {
            _ if batch.deletes() => b"{\"delete\":",
            Action::Create => b"{\"create\":",
            Action::Index => b"{\"index\":",
        };
        let (indexes, ids) = (self.index.fill(rows)?, self.id.as_ref().map(|id| id.fill(rows)).transpose()?);
        let (mut index, mut id, mut failed) = (String::new(), String::new(), Vec::new());
        let mut line = |row, out: &mut Vec<u8>| {
            indexes.write(row, &mut index).map_err(|error| error.context("it has no index"))?;
            check_index(&index, self.is_hidden)?;
            if let Some(ids) = &ids {
                ids.write(row, &mut id).map_err(|error| error.context("it has no id"))?;
                // The server would refuse the whole request.
                if !(1..=ID_BYTES).contains(&id.len()) {
                    return Err(Error::invalid(format_args!("its `id` has {} bytes, not 1 to {ID_BYTES}", id.len())));
                }
            }
            out.extend_from_slice(opening);
            let address = Address { _index: &index, _id: ids.is_some().then_some(&id) };
            serde_json::to_writer(&mut *out, &address).map_err(Error::invalid)?;
            out.push(b'}');
            Ok(())
        };
        let mut lines = Encoding::new(Some(Framing::Lines), 64 * rows.num_rows());
        for row in 0..rows.num_rows() {
            lines.record(|out| {
                failed.extend(line(row, out).err().map(|error| (row, error)));
                Ok(())
            });
        }
        Ok(Addresses { lines: lines.finish().0, failed })
    }
}

/// The server's own rules, and with them that a name is never an expression, such as `<logs-{now/d}>`.
fn check_index(name: &str, is_hidden: bool) -> Result<()> {
    let is_forbidden = |c: &char| c.is_uppercase() || c.is_control() || r#"\/*?"<>| ,#:"#.contains(*c);
    let reason = match (name.chars().next(), name.chars().find(is_forbidden)) {
        _ if name.len() > INDEX_BYTES => {
            return Err(Error::invalid(format_args!("the name of its index is over {INDEX_BYTES} bytes long")));
        }
        (None, _) => "is empty".to_owned(),
        (Some(first), _) if "-_+".contains(first) || (first == '.' && !is_hidden) => format!("begins with `{first}`"),
        (_, Some(c)) if c.is_uppercase() => "has a capital letter".to_owned(),
        (_, Some(c)) => format!("has {c:?} in it"),
        _ => return Ok(()),
    };
    Err(Error::invalid(format_args!("{name:?} cannot be the name of an index, since it {reason}")))
}
