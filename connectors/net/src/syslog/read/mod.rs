//! The `syslog` format: messages of RFC 3164 and RFC 5424, from a socket or from the files that rsyslog writes.

mod bsd_time;
mod parse;
mod scanner;
mod structured_data;

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{Decoded, Decoder, Format};
use tailrace_core::framing::{Multiline, Scanner, Scanning};
use tailrace_core::zone::Zone;
use tailrace_core::{Error, Frames, Operator, PlanError, Planning, Result, schema};

use bsd_time::Calendar;
use parse::Message;
use scanner::SyslogScanner;

const COLUMNS: [&str; 9] =
    ["time", "facility", "severity", "hostname", "app_name", "proc_id", "message_id", "structured_data", "message"];

/// Syslog messages of RFC 3164 or RFC 5424, and the lines of a syslog server's files. To write them, use the `syslog`
/// sink.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Syslog {
    /// The zone of RFC 3164 times, such as `Europe/Berlin`. The default is UTC.
    timezone: Option<String>,
    /// The year of RFC 3164 times. By default it is the latest year in which a time is at most a week after its file
    /// was last written, or after its message arrived.
    #[schemars(range(min = 1970, max = 9999))]
    year: Option<i32>,
}

impl Operator for Syslog {
    const TYPE: &'static str = "syslog";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let zone = Zone::of_option(self.timezone.as_deref())?.unwrap_or(Zone::UTC);
        Ok(Arc::new(SyslogFormat { zone, year: self.year, multiline: None }))
    }
}

#[derive(Clone)]
struct SyslogFormat {
    zone: Zone,
    year: Option<i32>,
    multiline: Option<Multiline>,
}

fn data_type(column: &str) -> DataType {
    match column {
        "time" => schema::timestamp(),
        "structured_data" => schema::json(),
        _ => DataType::Utf8,
    }
}

impl Format for SyslogFormat {
    fn extension(&self) -> &str {
        "log"
    }

    fn schema(&self) -> Option<SchemaRef> {
        Some(Arc::new(Schema::new(COLUMNS.map(|name| Field::new(name, data_type(name), true)).to_vec())))
    }

    fn scanner(&self, scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        Ok(Some(Box::new(SyslogScanner::resume(self.multiline.as_ref(), scanning.state))))
    }

    fn for_multiline(&self, multiline: &Multiline) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Self { multiline: Some(multiline.clone()), ..self.clone() }))
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        for field in schema.fields() {
            let (name, kind) = (field.name(), data_type(field.name()));
            if !COLUMNS.contains(&name.as_str()) {
                return Err(PlanError::new(format_args!("a syslog message has no `{name}`")).suggest(name, COLUMNS));
            }
            if *field.data_type() != kind && !field.data_type().is_null() {
                let error = PlanError::new(format_args!("syslog's `{name}` is a {}", schema::type_name(&kind)));
                return Err(error.hint("give it that type, and cast it in a query"));
            }
        }
        Ok(Box::new(SyslogDecoder { format: self.clone(), schema: schema.clone() }))
    }
}

struct SyslogDecoder {
    format: SyslogFormat,
    schema: SchemaRef,
}

/// The value of any column but `time`.
fn text<'a>(message: &'a Message<'_>, column: &str) -> Option<&'a str> {
    match column {
        "facility" => message.facility,
        "severity" => message.severity,
        "hostname" => message.hostname,
        "app_name" => message.app_name,
        "proc_id" => message.proc_id,
        "message_id" => message.message_id,
        "structured_data" => message.structured_data.as_deref(),
        _ => Some(message.text),
    }
}

fn array(messages: &[Message<'_>], column: &str) -> ArrayRef {
    let texts = messages.iter().map(|message| text(message, column));
    match column {
        "time" => {
            let times = TimestampMicrosecondArray::from_iter(messages.iter().map(|message| message.time_micros));
            Arc::new(times.with_data_type(schema::timestamp()))
        }
        "structured_data" => Arc::new(LargeStringArray::from_iter(texts)),
        _ => Arc::new(StringArray::from_iter(texts)),
    }
}

#[async_trait]
impl Decoder for SyslogDecoder {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let (fields, SyslogFormat { zone, year, .. }) = (self.schema.fields(), &self.format);
        let calendar = Calendar { zone: *zone, year: *year, written: scanner::day_written(frames.layout()) };
        let lacks = |message: &Message<'_>, column: &str| match column {
            "time" => message.time_micros.is_none(),
            _ => text(message, column).is_none(),
        };
        Decoded::by_frame(
            &self.schema,
            frames,
            |frame| {
                let message = parse::message(frame, &calendar)?;
                match fields.iter().find(|field| !field.is_nullable() && lacks(&message, field.name())) {
                    Some(field) => Err(Error::invalid(format_args!(
                        "the column `{}` is `not null`, but has no value",
                        field.name()
                    ))),
                    None => Ok(message),
                }
            },
            |messages| fields.iter().map(|field| array(&messages, field.name())).collect(),
        )
    }
}
