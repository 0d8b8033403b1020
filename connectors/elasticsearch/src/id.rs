//! A document's id, made of some columns of its row.

use arrow::array::{Array, RecordBatch};
use tailrace_core::{Error, Input, PlanError, Result, schema};

use super::template::{Filled, Template};

pub(super) struct Id {
    pub columns: Vec<usize>,
    templates: Vec<Template>,
    /// Each row of an updating input must have an id, also the one whose key is null or empty.
    takes_any_value: bool,
}

/// The ids of one batch.
pub(super) struct Ids<'a> {
    columns: Vec<(&'a dyn Array, Filled<'a>)>,
    takes_any_value: bool,
}

impl Id {
    /// The columns that `names` give, or else the key of an updating input.
    pub fn plan(names: &[String], input: &Input) -> Result<Option<Self>, PlanError> {
        let columns = match (names, input.mode.key()) {
            ([], Some(key)) => key.to_vec(),
            ([], None) if input.mode.is_updating() => {
                let error = PlanError::new("its input is updating and has no key, so no document can replace another");
                let hint = "set `id` to columns that identify a row, or add `changelog: true` to get each change";
                return Err(error.hint(hint).at("input"));
            }
            ([], None) => return Ok(None),
            _ => schema::columns(&input.schema, names).map_err(|error| error.at("id"))?,
        };
        let templates = columns.iter().map(|column| Template::of_column(*column, &input.schema));
        let templates = templates.collect::<Result<_, _>>().map_err(|error| error.at("id"))?;
        Ok(Some(Self { columns, templates, takes_any_value: input.mode.is_updating() }))
    }

    pub fn fill<'a>(&'a self, rows: &'a RecordBatch) -> Result<Ids<'a>> {
        let columns = self.columns.iter().zip(&self.templates);
        let columns = columns.map(|(column, template)| Ok((rows.column(*column).as_ref(), template.fill(rows)?)));
        Ok(Ids { columns: columns.collect::<Result<_>>()?, takes_any_value: self.takes_any_value })
    }
}

impl Ids<'_> {
    /// Replaces `out` with one row's id: one column's text, or else a JSON list of texts and nulls.
    pub fn write(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.columns[..] {
            [(_, text)] if !self.takes_any_value => return text.write(row, out),
            [(values, text)] if values.is_valid(row) => {
                text.write(row, out)?;
                // Text that looks like a list goes into one, so that no two keys share an id.
                if !(out.is_empty() || out.starts_with("[\"") || out == "[null]") {
                    return Ok(());
                }
            }
            _ => {}
        }
        let texts = self
            .columns
            .iter()
            .map(|(values, text)| values.is_valid(row).then(|| text.write(row, out).map(|()| out.clone())).transpose());
        *out = serde_json::to_string(&texts.collect::<Result<Vec<_>>>()?).map_err(Error::invalid)?;
        Ok(())
    }
}
