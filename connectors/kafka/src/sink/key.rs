//! A message's key, made of some columns of its row.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tailrace_core::database::ColumnInfo;
use tailrace_core::format::{Encoded, Encoder, Format, Writer};
use tailrace_core::{Error, Input, Mode, PlanError, Result, schema};

use super::spelled::{self, Spelled};
use crate::key_format;

/// The key of a result that has at most one row.
const NO_COLUMNS: &[u8] = b"{}";

pub(super) struct Key {
    pub columns: Vec<usize>,
    /// `None` for one column's plain text, and for no columns.
    writer: Option<Writer>,
}

/// The format of keys that are neither plain text nor those of change events.
pub(super) struct KeyFormat {
    pub format: Arc<dyn Format>,
    /// Whether the pipeline names it, which makes it the format of every key.
    pub is_set: bool,
}

/// The keys of one batch.
pub(super) enum Keys<'a> {
    Constant,
    Plain(Spelled<'a>),
    Encoded(Records),
}

/// The records that could be encoded, and for each row, the index of its record or the reason that it has none.
pub(super) struct Records(Encoded, Vec<Result<usize>>);

impl Key {
    /// The key that `names` give, or else that of an updating input. `of_events` is the default format, if the values
    /// are change events.
    pub fn plan(
        input: &SchemaRef,
        mode: &Mode,
        names: &[String],
        format: &KeyFormat,
        of_events: Option<Arc<dyn Format>>,
        topic: &str,
    ) -> Result<Option<Self>, PlanError> {
        let columns = match (names, mode.key()) {
            ([], Some([])) if of_events.is_some() => {
                let error = PlanError::new("its input has at most one row and no key, and a change event needs one");
                return Err(error.hint("add a constant column in the query, and name it in `key`").at("input"));
            }
            ([], Some([])) => return Ok(Some(Self { columns: Vec::new(), writer: None })),
            ([], Some(key)) => key.to_vec(),
            ([], None) if mode.is_updating() => {
                let error = PlanError::new("its input is updating and has no key, so no message can replace another");
                let hint = "set `key` to columns that identify a row, or add `changelog: true` to get each change";
                return Err(error.hint(hint).at("input"));
            }
            ([], None) => return if format.is_set { Err(key_format::without_key()) } else { Ok(None) },
            _ => schema::columns(input, names).map_err(|error| error.at("key"))?,
        };
        let writer = |format| Writer::of_columns(format, input, columns.clone(), None);
        let writer = match of_events.filter(|_| !format.is_set) {
            Some(of_events) => writer(of_events)?,
            None if format.is_set || columns.len() > 1 => {
                let own = format.format.for_changes(topic, &Input::new(0, input.clone())).map(|events| events.keys);
                let own = own.or_else(|| format.format.for_keys(topic));
                writer(own.unwrap_or_else(|| format.format.clone())).map_err(key_format::blame)?
            }
            None => {
                let hint = "make text of it in a query, or set `key_format: json`";
                spelled::check(input.field(columns[0])).map_err(|error| error.hint(hint).at("key"))?;
                return Ok(Some(Self { columns, writer: None }));
            }
        };
        for column in columns.iter().map(|column| input.field(*column)).filter(|_| mode.is_updating()) {
            if let Some(former) = ColumnInfo::of(column).former_names.last() {
                let error = PlanError::new(format_args!(
                    "the key's column `{former}` is now `{}`, so no message would replace an earlier one of its key",
                    column.name()
                ));
                return Err(error.hint("rename the column back, or write to a new topic with `--fresh`").at("input"));
            }
        }
        Ok(Some(Self { columns, writer: Some(writer) }))
    }

    /// The same row has the same key only with the same spelling.
    pub fn spelling(&self) -> String {
        match self.writer.as_ref().map(Writer::format) {
            Some(format) if format.reads_changes() => format!("those of events in {}", format.extension()),
            Some(format) => format.extension().to_owned(),
            None => "plain text".to_owned(),
        }
    }

    /// `encoder` is the instance's own, and is made when it is first needed.
    pub async fn of<'a>(&self, rows: &'a RecordBatch, encoder: &mut Option<Box<dyn Encoder>>) -> Result<Keys<'a>> {
        let Some(writer) = &self.writer else {
            return self.columns.first().map_or(Ok(Keys::Constant), |it| Spelled::new(rows, *it).map(Keys::Plain));
        };
        Records::encode(writer, encoder, rows).await.map(Keys::Encoded)
    }
}

impl Records {
    /// `encoder` is made when it is first needed.
    pub async fn encode(writer: &Writer, encoder: &mut Option<Box<dyn Encoder>>, rows: &RecordBatch) -> Result<Self> {
        let encoder = match encoder {
            Some(encoder) => encoder,
            None => encoder.insert(writer.encoder()?),
        };
        let (encoded, failed) = writer.encode(&mut **encoder, rows, 32 * rows.num_rows()).await?;
        let (mut failed, mut indexes) = (BTreeMap::<usize, Error>::from_iter(failed), 0..);
        let index = |row| failed.remove(&row).map_or_else(|| Ok(indexes.next().unwrap_or_default()), Err);
        Ok(Self(encoded, (0..rows.num_rows()).map(index).collect()))
    }

    pub fn get(&self, row: usize) -> Result<&[u8]> {
        self.1[row].clone().map(|index| self.0.get(index))
    }
}

impl Keys<'_> {
    pub fn get(&self, row: usize) -> Result<Option<&[u8]>> {
        match self {
            Self::Constant => Ok(Some(NO_COLUMNS)),
            Self::Plain(values) => values.get(row),
            Self::Encoded(keys) => keys.get(row).map(Some),
        }
    }
}
