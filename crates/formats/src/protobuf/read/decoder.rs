//! Finds each record's writer, and keeps the steps for each.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use prost_reflect::MessageDescriptor;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Error, Frames, PlanError, Result, async_trait};

use super::plan::Planner;
use super::step::Step;
use crate::node::Node;
use crate::protobuf::header::Header;
use crate::protobuf::options::Settings;
use crate::protobuf::schema::is_named;
use crate::protobuf::wire::{Field, Flaw, MAX_DEPTH, WireType};
use crate::waiting::wait_for;
use crate::widening;

/// Steps are forgotten past this many writers, and made again as they are needed.
const MAX_WRITERS: usize = 256;

struct Plan {
    step: Step,
    /// The writer's own columns, if the decoder follows them and they would change its own.
    wider: Option<Fields>,
}

pub(in crate::protobuf) struct ProtobufDecoder {
    settings: Arc<Settings>,
    columns: SchemaRef,
    rows: Node,
    /// A bare message has no header.
    plans: HashMap<Option<Header>, Result<Plan>, ahash::RandomState>,
    follows: bool,
}

/// Columns that hold the records of every writer in `samples`.
pub(in crate::protobuf) fn infer(settings: &Settings, samples: &[Frames]) -> Result<SchemaRef> {
    let (mut fields, mut seen, mut first_error) = (Fields::empty(), HashSet::new(), None);
    for run in samples.iter().flat_map(|frames| runs(settings, frames)) {
        let message = match run.header {
            Ok(header) if !seen.insert(header.clone()) => continue,
            Ok(header) => wait_for(message_of(settings, header.as_ref())),
            Err(error) => Err(error),
        };
        match message.and_then(|message| settings.columns(&message).map_err(Error::invalid)) {
            Ok(columns) => fields = widening::merge(&fields, &columns),
            Err(error) if error.is_about_a_record() => first_error = first_error.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    if fields.is_empty() {
        let cause = first_error.map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(Error::fatal(format_args!("no message tells its columns{cause}: add a `schema` to the source")));
    }
    Ok(Arc::new(Schema::new(fields).with_metadata([(INFERRED, "")])))
}

/// The message to read a record as: the format's own if it has one, and otherwise the writer's.
async fn message_of(settings: &Settings, header: Option<&Header>) -> Result<MessageDescriptor> {
    let own = settings.own.as_ref().map(|(_, message)| message);
    let Some((Header { id, indexes }, registry)) = header.zip(settings.registry.as_ref()) else {
        return own.cloned().ok_or_else(|| Error::fatal("the format has no `schema`"));
    };
    let written = registry.schema(*id).await?.message_at(indexes);
    let written =
        written.ok_or_else(|| Error::invalid(format_args!("the schema id {id} has no message at {indexes:?}")))?;
    // A topic may hold several types of message, whose numbers mean different things.
    match own.map(|own| own.name()).or(settings.message.as_deref()) {
        Some(wanted) if !is_named(&written, wanted) => {
            Err(Error::invalid(format_args!("the message is a `{}`, not a `{wanted}`", written.full_name())))
        }
        _ => Ok(own.cloned().unwrap_or(written)),
    }
}

impl ProtobufDecoder {
    pub fn new(settings: &Arc<Settings>, columns: &SchemaRef) -> Result<Self, PlanError> {
        if let Some((_, message)) = &settings.own {
            let mut planner = Planner::new(settings, false);
            planner.rows(message, columns.fields());
            planner.check()?;
        }
        Ok(Self {
            settings: settings.clone(),
            columns: columns.clone(),
            rows: Node::new(&DataType::Struct(columns.fields().clone()), "", &settings.spelling)?,
            plans: HashMap::default(),
            follows: false,
        })
    }

    fn is_inferred(&self) -> bool {
        self.columns.metadata().contains_key(INFERRED)
    }

    fn plan(&self, message: &MessageDescriptor) -> Plan {
        let mut planner = Planner::new(&self.settings, self.is_inferred());
        let step = planner.rows(message, self.columns.fields());
        let (paths, what) = match self.is_inferred() {
            true if self.follows => (Vec::new(), ""),
            true => (planner.unread, "is left out, since it was not there when the columns were inferred"),
            false => (planner.unwritten, "is null where the writer's schema has no such field"),
        };
        paths.iter().for_each(|path| self.settings.warned.once(format!("`{path}` {what}")));
        let found = self.follows.then(|| self.settings.columns(message).ok()).flatten();
        Plan { step, wider: found.filter(|found| widening::needed(&self.columns, found).is_some()) }
    }

    /// Does all that may have to wait, so that a try that finds the registry unavailable leaves the columns empty.
    async fn prepare(&mut self, header: &Option<Header>) -> Result<()> {
        if !self.plans.contains_key(header) {
            let plan = match message_of(&self.settings, header.as_ref()).await {
                Err(error) if !error.is_about_a_record() => return Err(error),
                message => message.map(|message| self.plan(&message)),
            };
            self.plans.insert(header.clone(), plan);
        }
        Ok(())
    }
}

#[async_trait]
impl Decoder for ProtobufDecoder {
    fn follow_columns(&mut self) {
        self.follows = self.is_inferred();
    }

    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let runs = runs(&self.settings, frames);
        for run in &runs {
            if let Ok(header) = &run.header {
                self.prepare(header).await?;
            }
        }
        let (mut passed, mut failed) = (Vec::with_capacity(frames.len()), Vec::new());
        let (mut needed, mut levels) = (None::<SchemaRef>, vec![Vec::new(); MAX_DEPTH]);
        for Run { header, header_bytes, frames: indexes } in runs {
            let plan = header.and_then(|header| self.plans[&header].as_ref().map_err(Error::clone));
            if let Ok(Plan { wider: Some(found), .. }) = &plan {
                needed = widening::needed(needed.as_ref().unwrap_or(&self.columns), found).or(needed);
            }
            for index in indexes {
                let bytes = &frames.get(index)[header_bytes..];
                let record = [Field { bytes, ..Field::empty(0, WireType::LengthDelimited) }];
                let read = |plan: &Plan| plan.step.read(&record, &mut levels, &mut self.rows).map_err(Flaw::into_error);
                match plan.clone().and_then(read) {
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

/// Neighbouring frames with one header.
struct Run {
    header: Result<Option<Header>>,
    header_bytes: usize,
    frames: Range<usize>,
}

fn runs(settings: &Settings, frames: &Frames) -> Vec<Run> {
    if settings.registry.is_none() {
        return vec![Run { header: Ok(None), header_bytes: 0, frames: 0..frames.len() }];
    }
    let (mut runs, mut last) = (Vec::<Run>::new(), &[][..]);
    for (index, frame) in frames.iter().enumerate() {
        if let Some(run) = runs.last_mut().filter(|run| run.header.is_ok() && frame.starts_with(last)) {
            run.frames.end += 1;
            continue;
        }
        let split = Header::split(frame);
        last = &frame[..split.as_ref().map_or(0, |(_, rest)| frame.len() - rest.len())];
        let header = split.map(|(header, _)| Some(header));
        runs.push(Run { header, header_bytes: last.len(), frames: index..index + 1 });
    }
    runs
}
