//! The `debezium` format: change events, in the encodings of Kafka Connect's JSON and Avro converters.
//!
//! An event has an `op`, and the row `before` and `after` it. Its values are those of Connect, so a decimal is bytes and
//! a time is a number, and only the event's schema says so. Avro is translated to and from Connect's JSON, so the code
//! here knows one encoding.

mod options;
mod read;
mod write;

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use tailrace_core::format::{ChangeFormats, Decoder, Encoder, Format, FormatOption};
use tailrace_core::framing::{Charset, Scanner, Scanning};
use tailrace_core::{BoxFuture, Frames, Input, Mode, Operator, PlanError, Planning, Result, SourcePlan, schema};

use crate::avro::connect::Converter;
pub(crate) use options::Debezium;
use options::Settings;
use read::{EventDecoder, Placeholder, Refusing};
use write::{EventEncoder, Origin, Part};

/// The field of metadata that makes a source a log, and the column that makes a sink's input one.
const OP: &str = "op";

impl Operator for Debezium {
    const TYPE: &'static str = "debezium";
    type Plan = Arc<dyn Format>;

    fn plan(self, cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        if self.placeholder.is_empty() {
            return Err(PlanError::new("every empty value would be taken for an unchanged one").at("placeholder"));
        }
        let avro = Converter::plan(&self.registry, cx)?;
        if avro.is_some() && self.include_schema.is_some() {
            let error = PlanError::new("`include_schema` is for JSON, and with a `registry` the events are Avro");
            return Err(error.at_key("include_schema"));
        }
        let settings = Settings {
            key: self.key.0,
            decimals: self.decimals,
            time_units: self.time_units,
            placeholder: Placeholder::new(&self.placeholder),
            includes_schema: self.include_schema.unwrap_or(true),
            json: cx.format(Some(&FormatOption::Name("json".to_owned())), None)?,
            avro,
            warned: Default::default(),
        };
        Ok(Arc::new(DebeziumFormat { settings: Arc::new(settings), origin: Origin::default(), part: Part::Appended }))
    }
}

struct DebeziumFormat {
    settings: Arc<Settings>,
    origin: Origin,
    part: Part,
}

impl Format for DebeziumFormat {
    fn extension(&self) -> &str {
        if self.settings.avro.is_some() { "avro" } else { self.settings.json.extension() }
    }

    fn infer(&self, samples: &[Frames]) -> Result<SchemaRef> {
        read::infer(&self.settings, samples)
    }

    fn metadata(&self) -> Vec<Field> {
        read::metadata_fields()
    }

    fn mode(&self, columns: &Schema, metadata: &[&str]) -> Result<Mode, PlanError> {
        let Settings { key, time_units, .. } = &*self.settings;
        // An inferred column may be yet to come.
        let is_declared = !columns.metadata().contains_key(schema::INFERRED);
        if let Some(name) = time_units.keys().find(|name| is_declared && columns.fields().find(name).is_none()) {
            let error = PlanError::new(format_args!("the source has no column `{name}`"));
            return Err(error.suggest(name, columns.fields().iter().map(|it| it.name())).at_key(name).at("time_units"));
        }
        match (key.is_empty(), metadata.contains(&OP)) {
            (true, true) => Ok(Mode::Append),
            (true, false) => Err(PlanError::new("it needs a `key`, to tell which row an event changes").hint(
                "write `format: {type: debezium, key: id}`, or add `metadata: {op: op}` to get each event as a row",
            )),
            (false, true) => Err(PlanError::new("with the metadata `op` the source is a log, which has no `key`")
                .hint("remove one of the two")
                .at_key("key")),
            (false, false) if metadata.contains(&SourcePlan::UNCHANGED) => {
                let error = PlanError::new("with a `key` the rows are whole, so there is no `unchanged`");
                Err(error.hint("remove that metadata").at_key("key"))
            }
            (false, false) => Ok(Mode::Upsert { key: schema::columns(columns, key).map_err(|error| error.at("key"))? }),
        }
    }

    fn charset(&self) -> Charset<'_> {
        if self.settings.avro.is_some() { Charset::Binary } else { Charset::Unicode }
    }

    fn scanner(&self, scanning: &Scanning<'_>) -> Result<Option<Box<dyn Scanner>>> {
        if self.settings.avro.is_some() { Ok(None) } else { self.settings.json.scanner(scanning) }
    }

    fn decoder(&self, schema: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        self.source_decoder(schema, &[]).map(|_| Box::new(Refusing) as _)
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        Ok(Box::new(EventEncoder::new(&self.settings, &self.origin, self.part, schema)?))
    }

    fn probe(&self) -> Option<BoxFuture<Result<()>>> {
        self.settings.avro.as_ref().map(Converter::probe)
    }

    fn source_decoder(&self, schema: &SchemaRef, metadata: &[&str]) -> Result<Box<dyn Decoder>, PlanError> {
        Ok(Box::new(EventDecoder::new(&self.settings, schema, metadata)?))
    }

    fn reads_changes(&self) -> bool {
        true
    }

    fn for_changes(&self, topic: &str, input: &Input) -> Option<ChangeFormats> {
        let origin = Origin { topic: Some(topic.to_owned()), table: input.table.clone() };
        let of = |part| Arc::new(Self { settings: self.settings.clone(), origin: origin.clone(), part });
        let rows = of(if input.mode.is_updating() { Part::Upserts } else { Part::Appended });
        Some(ChangeFormats { rows, deletes: of(Part::Deletes), keys: of(Part::Keys) })
    }
}
