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

/// The options that hold for every table.
pub(super) struct Layout<'a> {
    /// It may hold `{table}` and `{schema}`.
    pub topic: &'a str,
    pub epoch_topic: &'a str,
    pub format: Arc<dyn Format>,
    pub key: &'a [String],
    pub key_format: KeyFormat,
    pub headers: &'a IndexMap<String, String>,
    pub timestamp: Option<&'a str>,
}

impl Layout<'_> {
    pub fn plan(&self, inputs: &[Input]) -> Result<(Vec<Topic>, Vec<SinkTable>), PlanError> {
        let names = self.names(inputs).map_err(|error| error.at("topic"))?;
        let table = |(input, name): (&Input, String)| self.table(input, name).map_err(|error| naming(input, error));
        inputs.iter().zip(names).map(table).collect()
    }

    /// What the state keeps as the sink's copy. It stays the same when a table is added.
    pub fn target(&self, inputs: &[Input], topics: &[Topic]) -> String {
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
                Some(table) => table.fill_plain(self.topic),
                None if TableName::is_template(self.topic) => {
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

    fn table(&self, input: &Input, name: String) -> Result<(Topic, SinkTable), PlanError> {
        // A format with a registry is stricter with columns that have changed by themselves.
        let columns = if input.has_evolved { evolution::marked(&input.schema) } else { input.schema.clone() };
        let (events, applies_changes) = (self.format.for_changes(&name, input), input.mode.is_updating());
        let format = events.as_ref().map(|events| events.rows.clone()).or_else(|| self.format.for_topic(&name));
        let writer = Writer::new(format.unwrap_or_else(|| self.format.clone()), &columns, None)?;
        let event_keys = events.as_ref().map(|events| events.keys.clone());
        let key = Key::plan(&columns, &input.mode, self.key, &self.key_format, event_keys, &name)?;
        let deletes = events.filter(|_| applies_changes).map(|events| Writer::new(events.deletes, &columns, None));
        let table = match (SinkTable::new(input).encoded(writer), &key) {
            (table, Some(key)) if applies_changes => table.applies_changes(key.columns.clone()),
            (table, Some(key)) => table.key(key.columns.clone()),
            (table, None) => table,
        };
        let envelope = Envelope::new(&columns, key, self.headers, self.timestamp)?;
        Ok((Topic { name, envelope, applies_changes, deletes: deletes.transpose()? }, table))
    }
}

fn naming(input: &Input, mut error: PlanError) -> PlanError {
    if let Some(table) = &input.table {
        error.message = format!("for the table `{table}`, {}", error.message);
    }
    error
}
