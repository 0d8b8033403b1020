//! A message's key, made of some columns of its row.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use tailrace_core::format::{Encoded, Encoder, FormatOption, Writer};
use tailrace_core::{Error, Input, PlanError, Planning, Result, schema};

use super::spelled::{self, Spelled};
use crate::key_format;

/// The key of a result that has at most one row.
const NO_COLUMNS: &[u8] = b"{}";

pub(super) struct Key {
    pub columns: Vec<usize>,
    /// `None` for one column's plain text, and for no columns.
    writer: Option<Writer>,
}

/// The keys of one batch.
pub(super) enum Keys<'a> {
    Constant,
    Plain(Spelled<'a>),
    /// The keys that could be encoded, and for each row, the index of its key or the reason that it has none.
    Encoded(Encoded, Vec<Result<usize>>),
}

impl Key {
    /// The key that `names` give, or else that of an updating input.
    pub fn plan(
        cx: &mut Planning<'_>,
        input: &Input,
        names: &[String],
        format: Option<FormatOption>,
        topic: &str,
    ) -> Result<Option<Self>, PlanError> {
        let columns = match (names, input.mode.key()) {
            ([], Some([])) => return Ok(Some(Self { columns: Vec::new(), writer: None })),
            ([], Some(key)) => key.to_vec(),
            ([], None) if input.mode.is_updating() => {
                let error = PlanError::new("its input is updating and has no key, so no message can replace another");
                let hint = "set `key` to columns that identify a row, or add `changelog: true` to get each change";
                return Err(error.hint(hint).at("input"));
            }
            ([], None) => return format.map_or(Ok(None), |_| Err(key_format::without_key())),
            _ => schema::columns(&input.schema, names).map_err(|error| error.at("key"))?,
        };
        let writer = match key_format::plan(cx, format, columns.len(), Some(topic))? {
            Some(format) => {
                Some(Writer::of_columns(format, &input.schema, columns.clone(), None).map_err(key_format::blame)?)
            }
            None => {
                let hint = "make text of it in a query, or set `key_format: json`";
                spelled::check(input.schema.field(columns[0])).map_err(|error| error.hint(hint).at("key"))?;
                None
            }
        };
        Ok(Some(Self { columns, writer }))
    }

    /// The same row has the same key only with the same spelling.
    pub fn spelling(&self) -> &str {
        self.writer.as_ref().map_or("plain text", |writer| writer.format().extension())
    }

    /// `encoder` is the instance's own, and is made when it is first needed.
    pub async fn of<'a>(&self, rows: &'a RecordBatch, encoder: &mut Option<Box<dyn Encoder>>) -> Result<Keys<'a>> {
        let Some(writer) = &self.writer else {
            return self.columns.first().map_or(Ok(Keys::Constant), |it| Spelled::new(rows, *it).map(Keys::Plain));
        };
        let encoder = match encoder {
            Some(encoder) => encoder,
            None => encoder.insert(writer.encoder()?),
        };
        let (encoded, failed) = writer.encode(&mut **encoder, rows, 32 * rows.num_rows()).await?;
        let (mut failed, mut indexes) = (BTreeMap::<usize, Error>::from_iter(failed), 0..);
        let index = |row| failed.remove(&row).map_or_else(|| Ok(indexes.next().unwrap_or_default()), Err);
        Ok(Keys::Encoded(encoded, (0..rows.num_rows()).map(index).collect()))
    }
}

impl Keys<'_> {
    pub fn get(&self, row: usize) -> Result<Option<&[u8]>> {
        match self {
            Self::Constant => Ok(Some(NO_COLUMNS)),
            Self::Plain(values) => values.get(row),
            Self::Encoded(keys, indexes) => indexes[row].clone().map(|index| Some(keys.get(index))),
        }
    }
}
