//! Finds each record's writer, and keeps the steps for each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use bytes::Bytes;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Error, Frames, PlanError, Result, async_trait};

use super::resolve::resolve;
use super::step::{Schemas, Step};
use crate::avro::binary::{Cursor, put_sized};
use crate::avro::options::SINGLE_OBJECT;
use crate::avro::schema::{READER, Schema};
use crate::avro::settings::Settings;
use crate::node::Node;
use crate::registry::{split_id, without_header};
use crate::waiting::wait_for;
use crate::widening;

/// Steps are forgotten past this many writers, and made again as they are needed.
const MAX_WRITERS: usize = 256;

/// How a record names its writer's schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Writer {
    /// A container file's.
    Layout(Bytes),
    /// It does not.
    Bare,
    Fingerprint(u64),
    Id(u32),
}

struct Plan {
    writer: Arc<Schema>,
    step: Step,
    /// Whether a record is [bytes with no length](Schema::is_bytes).
    is_raw: bool,
    /// The writer's own columns, if the decoder follows them and they would change its own.
    wider: Option<Fields>,
}

pub(in crate::avro) struct AvroDecoder {
    settings: Arc<Settings>,
    columns: SchemaRef,
    reader: Option<Arc<Schema>>,
    rows: Node,
    plans: HashMap<Writer, Result<Plan>, ahash::RandomState>,
    follows: bool,
}

impl AvroDecoder {
    pub fn new(settings: &Arc<Settings>, columns: &SchemaRef) -> Result<Self, PlanError> {
        let reader = columns.metadata().get(READER).map(|text| Schema::parse(text.as_bytes()).map(Arc::new));
        Ok(Self {
            settings: settings.clone(),
            columns: columns.clone(),
            reader: reader.transpose().map_err(PlanError::new)?,
            rows: Node::new(&DataType::Struct(columns.fields().clone()), "", &settings.spelling)?,
            plans: HashMap::default(),
            follows: false,
        })
    }

    /// Columns that hold the records of every writer in `samples`.
    pub fn infer(settings: &Arc<Settings>, samples: &[Frames]) -> Result<SchemaRef> {
        let decoder = Self::new(settings, &Arc::new(arrow::datatypes::Schema::empty())).map_err(Error::fatal)?;
        let (mut fields, mut seen, mut first_error) = (Fields::empty(), HashSet::new(), None);
        for run in samples.iter().filter(|frames| !frames.is_empty()).flat_map(|frames| runs(settings, frames)) {
            let columns = match run.writer {
                Ok(Writer::Bare) => continue,
                Ok(writer) if !seen.insert(writer.clone()) => continue,
                Ok(writer) => wait_for(decoder.schema_of(&writer)).and_then(|it| it.columns().map_err(Error::fatal)),
                Err(error) => Err(error),
            };
            match columns {
                Ok(columns) => fields = widening::merge(&fields, &columns),
                Err(error) if error.is_about_a_record() => first_error = first_error.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        if fields.is_empty() {
            let cause = first_error.map(|error| format!(" ({error})")).unwrap_or_default();
            return Err(Error::fatal(format_args!(
                "no record comes with its Avro schema{cause}: add a `schema` to the source"
            )));
        }
        Ok(Arc::new(arrow::datatypes::Schema::new(fields).with_metadata([(INFERRED, "")])))
    }

    async fn schema_of(&self, writer: &Writer) -> Result<Arc<Schema>> {
        let settings = &self.settings;
        match writer {
            Writer::Layout(text) => Schema::parse(text).map(Arc::new).map_err(Error::invalid),
            Writer::Bare => settings.schema.clone().or(self.reader.clone()).ok_or_else(|| {
                Error::fatal(
                    "an Avro message does not hold its schema: name an .avsc file in `schema`, or give the format \
                     `schemas` or a `registry`",
                )
            }),
            Writer::Fingerprint(wanted) => {
                let known = settings.schemas.iter().chain(&settings.schema).chain(&self.reader);
                known.into_iter().find(|schema| schema.fingerprint() == *wanted).cloned().ok_or_else(|| {
                    Error::invalid(format_args!("none of `schemas` has the message's fingerprint, {wanted:016x}"))
                })
            }
            Writer::Id(id) => match &settings.registry {
                Some(registry) => registry.schema(*id).await,
                None => Err(Error::invalid("the format has no `registry`")),
            },
        }
    }

    fn plan(&self, writer: Arc<Schema>, is_registered: bool) -> Plan {
        let schemas = Schemas { writer: &writer, reader: self.reader.as_deref() };
        let is_inferred = self.columns.metadata().contains_key(INFERRED);
        let resolved = resolve(schemas, self.columns.fields(), !is_inferred && self.reader.is_none());
        let (paths, what) = match is_inferred {
            true if self.follows => (Vec::new(), ""),
            true => (resolved.unread, "is left out, since it was not there when the columns were inferred"),
            false => (resolved.unwritten, "is null where the writer's schema has no such field"),
        };
        paths.iter().for_each(|path| self.settings.warned.once(format!("`{path}` {what}")));
        let found = self.follows.then(|| writer.columns().ok()).flatten();
        let wider = found.filter(|found| widening::needed(&self.columns, found).is_some());
        Plan { is_raw: is_registered && writer.is_bytes(), writer, step: resolved.step, wider }
    }

    /// Does all that may have to wait, so that a try that finds the registry unavailable leaves the columns empty.
    async fn prepare(&mut self, writer: Writer) -> Result<()> {
        if !self.plans.contains_key(&writer) {
            let plan = match self.schema_of(&writer).await {
                Err(error) if !error.is_about_a_record() => return Err(error),
                schema => schema.map(|schema| self.plan(schema, matches!(writer, Writer::Id(_)))),
            };
            self.plans.insert(writer, plan);
        }
        Ok(())
    }
}

#[async_trait]
impl Decoder for AvroDecoder {
    fn follow_columns(&mut self) {
        self.follows = self.columns.metadata().contains_key(INFERRED) && self.reader.is_none();
    }

    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let runs = runs(&self.settings, frames);
        for writer in runs.iter().filter_map(|run| run.writer.as_ref().ok()) {
            self.prepare(writer.clone()).await?;
        }
        let (mut passed, mut failed) = (Vec::with_capacity(frames.len()), Vec::new());
        let mut needed: Option<SchemaRef> = None;
        for Run { writer, header_bytes, frames: indexes } in runs {
            let plan = writer.and_then(|writer| self.plans[&writer].as_ref().map_err(Error::clone));
            if let Ok(Plan { wider: Some(found), .. }) = &plan {
                needed = widening::needed(needed.as_ref().unwrap_or(&self.columns), found).or(needed);
            }
            for index in indexes {
                let record = &frames.get(index)[header_bytes..];
                match plan.clone().and_then(|plan| plan.read(self.reader.as_deref(), record, &mut self.rows)) {
                    Ok(()) => passed.push(index as u32),
                    Err(error) => {
                        self.rows.truncate(passed.len());
                        failed.push((index, error));
                    }
                }
            }
        }
        // An id that is unknown now may be known later.
        let has_room = self.plans.len() <= MAX_WRITERS;
        self.plans.retain(|_, plan| has_room && plan.is_ok());
        let arrays = self.rows.finish()?.as_struct().columns().to_vec();
        let options = RecordBatchOptions::new().with_row_count(Some(passed.len()));
        let rows = RecordBatch::try_new_with_options(self.columns.clone(), arrays, &options)?;
        let mut decoded = Decoded::new(rows, passed, failed);
        decoded.columns = needed;
        Ok(decoded)
    }
}

impl Plan {
    #[inline]
    fn read(&self, reader: Option<&Schema>, record: &[u8], rows: &mut Node) -> Result<()> {
        let mut sized = Vec::new();
        if self.is_raw {
            put_sized(&mut sized, record);
        }
        let mut cursor = Cursor::new(if self.is_raw { &sized } else { record });
        let schemas = Schemas { writer: &self.writer, reader };
        self.step.read(&schemas, &mut cursor, rows).map_err(|stop| stop.into_error())?;
        match cursor.rest.len() {
            0 => Ok(()),
            left => Err(Error::invalid(format_args!(
                "{left} bytes are left after the record: it has another schema, or a header that the format does not expect"
            ))),
        }
    }
}

/// Neighbouring frames of one writer.
struct Run {
    writer: Result<Writer>,
    header_bytes: usize,
    frames: std::ops::Range<usize>,
}

fn runs(settings: &Settings, frames: &Frames) -> Vec<Run> {
    let (by_id, by_fingerprint) = (settings.registry.is_some(), !settings.schemas.is_empty());
    if !frames.layout().is_empty() || !(by_id || by_fingerprint) {
        let writer = if frames.layout().is_empty() { Writer::Bare } else { Writer::Layout(frames.layout().clone()) };
        return vec![Run { writer: Ok(writer), header_bytes: 0, frames: 0..frames.len() }];
    }
    let headless = match by_id {
        true => without_header(),
        false => Error::invalid("the message does not begin with C3 01 and a fingerprint, as those of `schemas` do"),
    };
    let mut runs: Vec<Run> = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        let (writer, record) = match (split_id(frame), frame.strip_prefix(&SINGLE_OBJECT)) {
            (Some((id, record)), _) if by_id => (Ok(Writer::Id(id)), record),
            (_, Some(rest)) if by_fingerprint && let Some((sum, record)) = rest.split_first_chunk() => {
                (Ok(Writer::Fingerprint(u64::from_le_bytes(*sum))), record)
            }
            _ => (Err(headless.clone()), frame),
        };
        match runs.last_mut() {
            Some(run) if run.writer == writer => run.frames.end += 1,
            _ => runs.push(Run { writer, header_bytes: frame.len() - record.len(), frames: index..index + 1 }),
        }
    }
    runs
}
