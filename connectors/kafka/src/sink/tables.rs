//! Each table of the sink's input as a topic, with its own key and writer.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use tailrace_core::database::TableName;
use tailrace_core::format::{Format, Writer};
use tailrace_core::{Input, PlanError, SinkTable, evolution};

use super::envelope::Envelope;
use super::key::{Key, KeyFormat};
use super::plan::Topic;
use crate::topics;

/// Stands for the topics that rows will name.
const ANY_TOPIC: &str = "TOPIC";

/// The options that hold for every topic.
pub(super) struct Layout {
    /// It may hold `{table}` and `{schema}`. Where a column names the topic, it says which.
    pub topic: String,
    pub epoch_topic: String,
    pub format: Arc<dyn Format>,
    pub key: Vec<String>,
    pub key_format: KeyFormat,
    pub headers: IndexMap<String, String>,
    pub timestamp: Option<String>,
    /// The column that is left out of the values.
    pub omitted: Option<usize>,
}

impl Layout {
    pub fn plan(&self, inputs: &[Input]) -> Result<(Vec<Arc<Topic>>, Vec<SinkTable>), PlanError> {
        let names = self.names(inputs).map_err(|error| error.at("topic"))?;
        let table = |(input, name): (&Input, String)| {
            let (topic, writer) = self.topic(input, name).map_err(|error| naming(input, error))?;
            let table = sink_table(input, &topic, Some(writer), None);
            Ok((Arc::new(topic), table))
        };
        inputs.iter().zip(names).map(table).collect()
    }

    /// What the state keeps as the sink's copy. It stays the same when a table is added.
    pub fn target(&self, inputs: &[Input], topics: &[Arc<Topic>]) -> String {
        let spelling = match (inputs, topics) {
            ([input], [topic]) if input.table.is_none() => topic.envelope.key.as_ref().map(Key::spelling),
            _ if self.key_format.is_set => Some(self.key_format.format.extension().to_owned()),
            _ if self.format.reads_changes() => Some(format!("those of events in {}", self.format.extension())),
            _ => None,
        };
        spelling.map_or_else(|| self.topic.to_owned(), |spelling| format!("{} with keys as {spelling}", self.topic))
    }

    fn names(&self, inputs: &[Input]) -> Result<Vec<String>, PlanError> {
        let (mut names, mut tables) = (Vec::new(), HashMap::new());
        for input in inputs {
            let name = match &input.table {
                Some(table) => table.fill_plain(&self.topic),
                None if TableName::is_template(&self.topic) => {
                    let error = PlanError::new("`{table}` and `{schema}` are for an input that has `tables`");
                    return Err(error.hint("name the topic"));
                }
                None => self.topic.to_owned(),
            };
            topics::check_name(&name).map_err(|error| naming(input, error))?;
            if name == self.epoch_topic {
                return Err(naming(input, PlanError::new("rows and epochs cannot share a topic")));
            }
            // Brokers refuse two names that differ only in `.` and `_`.
            if let Some((table, other)) =
                input.table.as_ref().and_then(|it| Some((it, tables.insert(name.replace('.', "_"), it)?)))
            {
                let error = PlanError::new(format_args!("`{other}` and `{table}` would share the topic `{name}`"));
                return Err(error.hint(match self.topic.contains("{table}") {
                    true if other.schema == table.schema => "`{table}` is the same for both: leave one to another sink",
                    true => "put `{schema}` in it too",
                    false => "put `{table}` in it, as in `shop.{table}`",
                }));
            }
            names.push(name);
        }
        Ok(names)
    }

    /// Whether messages have a key.
    pub fn has_key(&self, input: &Input) -> bool {
        !self.key.is_empty() || input.mode.is_updating()
    }

    /// Whether the same row may be encoded differently for two topics.
    pub fn differs_by_topic(&self, input: &Input) -> bool {
        self.format.for_topic(ANY_TOPIC).is_some() || self.format.for_changes(ANY_TOPIC, input).is_some()
    }

    /// The state's name for the copy, and the one table, of a sink whose topic is in this column.
    pub fn plan_routed(&self, input: &Input, column: usize) -> Result<(String, SinkTable), PlanError> {
        let (topic, writer) = self.topic(input, ANY_TOPIC.to_owned())?;
        let writer = (!self.differs_by_topic(input)).then_some(writer);
        // With the topic in the key, a row that moves is a delete in its old topic and an insert in its new one.
        let table = sink_table(input, &topic, writer, Some(column));
        Ok((self.target(std::slice::from_ref(input), &[topic.into()]), table))
    }

    /// How `input` is written to the topic `name`, with the writer of its values.
    pub fn topic(&self, input: &Input, name: String) -> Result<(Topic, Writer), PlanError> {
        // A format with a registry is stricter with columns that have changed by themselves.
        let columns = if input.has_evolved { evolution::marked(&input.schema) } else { input.schema.clone() };
        let (events, applies_changes) = (self.format.for_changes(&name, input), input.mode.is_updating());
        let format = events.as_ref().map(|events| events.rows.clone()).or_else(|| self.format.for_topic(&name));
        let values = Vec::from_iter((0..columns.fields().len()).filter(|column| Some(*column) != self.omitted));
        let writer_of = |format| Writer::of_columns(format, &columns, values.clone(), None);
        let writer = writer_of(format.unwrap_or_else(|| self.format.clone()))?;
        let event_keys = events.as_ref().map(|events| events.keys.clone());
        let key = Key::plan(&columns, &input.mode, &self.key, &self.key_format, event_keys, &name)?;
        let deletes = events.filter(|_| applies_changes).map(|events| writer_of(events.deletes));
        let envelope = Envelope::new(&columns, key, &self.headers, self.timestamp.as_deref())?;
        Ok((Topic { name, envelope, applies_changes, deletes: deletes.transpose()? }, writer))
    }
}

fn sink_table(input: &Input, topic: &Topic, writer: Option<Writer>, topic_column: Option<usize>) -> SinkTable {
    let table = writer.into_iter().fold(SinkTable::new(input), SinkTable::encoded);
    let Some(Key { columns, .. }) = &topic.envelope.key else { return table };
    let key = columns.iter().copied().chain(topic_column.filter(|column| !columns.contains(column)));
    if topic.applies_changes { table.applies_changes(key) } else { table.key(key) }
}

fn naming(input: &Input, mut error: PlanError) -> PlanError {
    if let Some(table) = &input.table {
        error.message = format!("for the table `{table}`, {}", error.message);
    }
    error
}
