//! What each event does to the table, or adds to the log.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use serde_json::Value;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::{Error, Frames, PlanError, Result, SourcePlan, async_trait, schema};

use super::events::{Event, Events, MAX_SCHEMAS, Op, Types};
use super::metadata::{self, Change};
use super::step::{Notes, Resolving, RowStep, Values};
use super::tokens::NULL;
use super::{infer, kind};
use crate::debezium::options::Settings;
use crate::node::Node;
use crate::values::Spelling;
use crate::widening;

pub(in crate::debezium) struct EventDecoder {
    events: Events,
    /// By the address of the schema's types, which each plan keeps alive.
    plans: HashMap<usize, Plan, ahash::RandomState>,
    rows: Rows,
    follows: bool,
}

struct Plan {
    step: RowStep,
    /// The schema's own columns, if they would change the decoder's.
    wider: Option<Fields>,
    _types: Types,
}

/// The rows of one call.
struct Rows {
    settings: Arc<Settings>,
    columns: SchemaRef,
    is_inferred: bool,
    /// It is empty in a log.
    key: Vec<usize>,
    fields: Vec<&'static str>,
    wants_source: bool,
    node: Node,
    changes: Vec<Change>,
    /// The columns that an event has been seen to lack.
    is_missed: Vec<bool>,
}

impl EventDecoder {
    pub fn new(settings: &Arc<Settings>, columns: &SchemaRef, asked: &[&str]) -> Result<Self, PlanError> {
        let key = match settings.key.is_empty() {
            true => Vec::new(),
            false => schema::columns(columns, &settings.key).map_err(|error| error.at("key"))?,
        };
        let wants_source = metadata::OF_SOURCE.iter().any(|field| asked.contains(field));
        let rows = Rows {
            settings: settings.clone(),
            columns: columns.clone(),
            is_inferred: columns.metadata().contains_key(schema::INFERRED),
            fields: metadata::given(asked, !key.is_empty()),
            key,
            wants_source,
            node: Node::new(&DataType::Struct(columns.fields().clone()), "", &Spelling::default().reading(columns))?,
            changes: Vec::new(),
            is_missed: vec![false; columns.fields().len()],
        };
        let events = Events::new(settings.avro.clone(), wants_source);
        Ok(Self { events, plans: HashMap::default(), rows, follows: false })
    }

    /// Adds an event's rows, and makes `needed` the columns that would hold all of it.
    fn apply(&mut self, event: &Event<'_>, frame: u32, needed: &mut SchemaRef) -> Result<()> {
        let (rows, mut notes) = (&mut self.rows, Notes::default());
        let plan =
            self.plans.entry(event.types.as_ref().map_or(0, |row| Arc::as_ptr(row).addr())).or_insert_with(|| {
                let resolving = Resolving { settings: &rows.settings, is_inferred: rows.is_inferred };
                let found = event.types.as_deref().map(kind::columns);
                Plan {
                    step: resolving.row(event.types.as_deref(), rows.columns.fields(), ""),
                    wider: found.filter(|found| widening::needed(&rows.columns, found).is_some()),
                    _types: event.types.clone(),
                }
            });
        let outcome = rows.add(&plan.step, event, frame, &mut notes);
        if !self.follows {
            let why = "is left out, since it was not there when the columns were inferred";
            notes.unread.into_iter().for_each(|name| rows.settings.warned.once(format!("`{name}` {why}")));
        } else if event.op != Op::Tombstone {
            let may_need_more = event.types.is_none() && (outcome.is_err() || notes.unread.is_some());
            let shown = may_need_more.then(|| infer::columns_shown(&rows.settings, event.row()?)).and_then(Result::ok);
            if let Some(columns) = plan.wider.as_ref().or(shown.as_ref()).and_then(|it| widening::needed(needed, it)) {
                *needed = columns;
            }
        }
        outcome
    }
}

impl Rows {
    fn add(&mut self, step: &RowStep, event: &Event<'_>, frame: u32, notes: &mut Notes) -> Result<()> {
        let source = event.source.filter(|_| self.wants_source).and_then(|source| serde_json::from_str(source).ok());
        let change = |op, unchanged| Change { frame, op, unchanged, source: source.clone().unwrap_or(Value::Null) };
        if event.op == Op::Tombstone && self.key.is_empty() {
            // The log has the delete event already.
            return Ok(());
        }
        if event.op == Op::Tombstone {
            // Compaction may have removed the delete event.
            let key = event.before.map(|key| step.values(key, &mut Notes::default())).transpose()?;
            return match key.and_then(|values| self.only_key(&values)) {
                Some(key) => self.push(step, &key, change(Op::Delete, Vec::new()), notes),
                None => {
                    let why = "a tombstone is passed over, since its message's key does not hold the columns of `key`";
                    self.settings.warned.once(format!("{why}. Only the delete event before it takes the row away"));
                    Ok(())
                }
            };
        }
        let mut values = step.values(event.row()?, notes)?;
        if event.op == Op::Truncate {
            return self.push(step, &values, change(Op::Truncate, Vec::new()), notes);
        }
        let unchanged = self.take_placeholders(step, &mut values, event.op)?;
        if event.op != Op::Delete {
            self.warn_of_missing(step, &values);
        }
        if self.key.is_empty() {
            return self.push(step, &values, change(event.op, unchanged), notes);
        }
        let key = self.only_key(&values).ok_or_else(|| self.no_key(event.op))?;
        if event.op == Op::Delete {
            return self.push(step, &key, change(Op::Delete, Vec::new()), notes);
        }
        // Debezium splits an update of its own key in two, but `key` may name other columns.
        let before = event.before.filter(|_| event.op == Op::Update).map(|row| step.values(row, notes)).transpose()?;
        if let Some(old_key) = before.and_then(|values| self.only_key(&values)).filter(|old_key| *old_key != key) {
            self.push(step, &old_key, change(Op::Delete, Vec::new()), notes)?;
        }
        self.push(step, &values, change(event.op, unchanged), notes)
    }

    fn push(&mut self, step: &RowStep, values: &Values<'_>, change: Change, notes: &mut Notes) -> Result<()> {
        let Node::Struct(members) = &mut self.node else { unreachable!("the columns are a struct") };
        step.read(values, members, notes).map(|()| self.changes.push(change))
    }

    /// `values` with no others than the key's, if there is a key and none of it is null.
    fn only_key<'a>(&self, values: &Values<'a>) -> Option<Values<'a>> {
        let mut key = vec![None; values.len()];
        for column in &self.key {
            key[*column] = Some(values[*column].filter(|value| *value != NULL)?);
        }
        (!self.key.is_empty()).then_some(key)
    }

    fn no_key(&self, op: Op) -> Error {
        let key = self.settings.key.join("`, `");
        Error::invalid(match op {
            Op::Delete => format!(
                "the delete's `before` lacks the key `{key}`: name the table's primary key in `key`, or have the \
                 database log whole rows, as with `replica identity full`"
            ),
            _ => format!("the row has no value for its key `{key}`"),
        })
    }

    /// Takes out the values that the event does not have, and gives the names of their columns.
    fn take_placeholders(&self, step: &RowStep, values: &mut Values<'_>, op: Op) -> Result<Vec<String>> {
        let mut unchanged = Vec::new();
        for ((value, step), column) in values.iter_mut().zip(&step.steps).zip(self.columns.fields()) {
            if op != Op::Read && !step.is_pruned() && value.is_some_and(|value| self.settings.placeholder.is(value)) {
                *value = Some(NULL);
                unchanged.push(column.name().clone());
            }
        }
        match unchanged.first() {
            Some(name) if op != Op::Delete && !self.fields.contains(&SourcePlan::UNCHANGED) => {
                Err(Error::invalid(format_args!(
                    "the event leaves out the value of `{name}`, which is large and did not change: give the table \
                     `replica identity full`, or add `metadata: {{unchanged: unchanged}}` to the source"
                )))
            }
            _ => Ok(unchanged),
        }
    }

    fn warn_of_missing(&mut self, step: &RowStep, values: &Values<'_>) {
        for (column, _) in values.iter().enumerate().filter(|(_, value)| value.is_none() && !self.is_inferred) {
            if !step.steps[column].is_pruned() && !std::mem::replace(&mut self.is_missed[column], true) {
                let name = self.columns.field(column).name();
                self.settings.warned.once(format!("`{name}` is null where an event's row has no such field"));
            }
        }
    }
}

#[async_trait]
impl Decoder for EventDecoder {
    fn follow_columns(&mut self) {
        self.follows = self.rows.is_inferred;
    }

    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        self.events.prepare(frames).await?;
        let (mut failed, mut buffer, mut needed) = (Vec::new(), String::new(), self.rows.columns.clone());
        for (index, frame) in frames.iter().enumerate() {
            let (count, event) = (self.rows.changes.len(), self.events.read(frame, &mut buffer));
            if let Err(error) = event.and_then(|it| it.map_or(Ok(()), |it| self.apply(&it, index as u32, &mut needed)))
            {
                self.rows.node.truncate(count);
                self.rows.changes.truncate(count);
                failed.push((index, error));
            }
        }
        if self.plans.len() > MAX_SCHEMAS {
            self.plans.clear();
        }
        let (changes, columns) = (std::mem::take(&mut self.rows.changes), &self.rows.columns);
        let (arrays, options) =
            (self.rows.node.finish()?, RecordBatchOptions::new().with_row_count(Some(changes.len())));
        let rows = RecordBatch::try_new_with_options(columns.clone(), arrays.as_struct().columns().to_vec(), &options)?;
        let mut decoded = Decoded::new(rows, changes.iter().map(|change| change.frame).collect(), failed);
        decoded.metadata = self.rows.fields.iter().map(|name| (*name, metadata::array(name, &changes))).collect();
        decoded.columns = (needed != *columns).then_some(needed);
        Ok(decoded)
    }
}

/// The decoder for a reader that takes no metadata, and so would take a delete for a row.
pub(in crate::debezium) struct Refusing;

#[async_trait]
impl Decoder for Refusing {
    async fn decode(&mut self, _frames: &Frames) -> Result<Decoded> {
        Err(Error::fatal("only a source can apply Debezium's events: make this a source, which a query can join too"))
    }
}
