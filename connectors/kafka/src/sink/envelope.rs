//! What a message takes from its row beside the value: the key, the headers and the timestamp.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema, TimeUnit, TimestampMillisecondType};
use indexmap::IndexMap;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use tailrace_core::format::Encoder;
use tailrace_core::{Batch, Error, PlanError, Result, schema};

use super::key::{Key, Keys};
use super::spelled::{self, Spelled};

/// The columns, by their indexes.
pub(super) struct Envelope {
    pub key: Option<Key>,
    headers: Vec<(String, usize)>,
    timestamp: Option<usize>,
    /// Each row is a partition's number and the value itself.
    pub is_addressed: bool,
}

/// Those columns of one batch, as they are sent.
pub(super) struct Envelopes<'a> {
    keys: Option<Keys<'a>>,
    headers: Vec<(&'a str, Spelled<'a>)>,
    times_ms: Option<ArrayRef>,
    addressed: Option<(&'a Int32Array, &'a BinaryArray)>,
}

pub(super) type Record<'a> = BaseRecord<'a, [u8], [u8], usize>;

fn plain_column(input: &Schema, name: &str) -> Result<usize, PlanError> {
    let index = schema::column(input, name)?;
    spelled::check(input.field(index)).map(|()| index)
}

impl Envelope {
    pub fn new(
        input: &Schema,
        key: Option<Key>,
        headers: &IndexMap<String, String>,
        timestamp: Option<&str>,
    ) -> Result<Self, PlanError> {
        let header = |(name, column): (&String, &String)| match plain_column(input, column) {
            Ok(index) => Ok((name.clone(), index)),
            Err(error) => Err(error.at(name).at("headers")),
        };
        Ok(Self {
            key,
            headers: headers.iter().map(header).collect::<Result<_, _>>()?,
            timestamp: timestamp
                .map(|name| schema::time_column(input, name))
                .transpose()
                .map_err(|error| error.at("timestamp"))?,
            is_addressed: false,
        })
    }

    pub fn addressed() -> Self {
        Self { key: None, headers: Vec::new(), timestamp: None, is_addressed: true }
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// A tombstone has only a key, since a delete need hold nothing else.
    pub async fn of<'a>(&'a self, batch: &'a Batch, encoder: &mut Option<Box<dyn Encoder>>) -> Result<Envelopes<'a>> {
        let rows = batch.rows();
        let keys = match &self.key {
            Some(key) => Some(key.of(rows, encoder).await?),
            None => None,
        };
        if batch.deletes() {
            return Ok(Envelopes { keys, headers: Vec::new(), times_ms: None, addressed: None });
        }
        let header = |(name, index): &'a (String, usize)| Ok((name.as_str(), Spelled::new(rows, *index)?));
        let milliseconds = |index| cast(rows.column(index), &DataType::Timestamp(TimeUnit::Millisecond, None));
        Ok(Envelopes {
            keys,
            headers: self.headers.iter().map(header).collect::<Result<_>>()?,
            times_ms: self.timestamp.map(milliseconds).transpose()?,
            addressed: self.is_addressed.then(|| (rows.column(0).as_primitive(), rows.column(1).as_binary())),
        })
    }
}

impl Envelopes<'_> {
    /// Puts one row's key, headers and timestamp on its message.
    pub fn fill<'a>(&'a self, row: usize, mut record: Record<'a>) -> Result<Record<'a>> {
        if let Some((partitions, values)) = self.addressed {
            return Ok(record.partition(partitions.value(row)).payload(values.value(row)));
        }
        if let Some(keys) = &self.keys {
            record.key = keys.get(row)?;
        }
        for (name, values) in &self.headers {
            let headers = record.headers.take().unwrap_or_else(|| OwnedHeaders::new_with_capacity(self.headers.len()));
            record.headers = Some(headers.insert(Header { key: name, value: values.get(row)? }));
        }
        if let Some(times) = self.times_ms.as_ref().filter(|times| times.is_valid(row)) {
            // librdkafka takes 0 to mean now, and brokers refuse less.
            match times.as_primitive::<TimestampMillisecondType>().value(row) {
                ..=0 => return Err(Error::invalid("a message's timestamp must be after the start of 1970")),
                time => record.timestamp = Some(time),
            }
        }
        Ok(record)
    }
}
