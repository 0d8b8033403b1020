//! A test as a pipeline file writes it.

use chrono::{NaiveTime, TimeDelta, Utc};
use indexmap::IndexMap;
use serde_json::Value;
use tailrace_core::options::{self, Period};
use tailrace_core::{PlanError, nearest};

use super::difference::difference;
use super::{Feed, Outcome, Test};
use crate::file::PipelineFile;
use crate::plan::Settings;
use crate::plan::case::Case;
use crate::{Payload, PipelineError};

/// The one key of an item of `given` that is a pause.
const WAIT: &str = "$wait";
/// The one key of an item of `given` that deletes a row.
const DELETE: &str = "$delete";
/// A pause is played in steps of a tenth of a second, so a longer one would take minutes.
const LONGEST_WAIT: Period = Period::seconds(7 * 24 * 3600);
const SHOWN_LETTERS: usize = 10;

/// Checks that the tests name what the pipeline has, and that their records can be played.
pub(crate) fn check_cases(settings: &Settings, pipeline: &Value) -> Result<(), PlanError> {
    settings.tests.iter().enumerate().try_for_each(|(index, case)| {
        let is_repeated = settings.tests[..index].iter().any(|earlier| earlier.name == case.name);
        let checked = match is_repeated {
            true => Err(PlanError::new("an earlier test has this name").hint("rename one of the two").at("name")),
            false => case.check(pipeline),
        };
        checked.map_err(|error| error.at(index).at("tests"))
    })
}

fn names<'a>(pipeline: &'a Value, sections: &[&str]) -> Vec<&'a str> {
    let operators = sections.iter().filter_map(|section| pipeline[section].as_object()).flatten();
    operators.map(|(name, _)| name.as_str()).collect()
}

fn has_tables(pipeline: &Value, source: &str) -> bool {
    !pipeline["sources"][source]["tables"].is_null()
}

fn check_names<T>(written: &IndexMap<String, T>, what: &str, known: &[&str]) -> Result<(), PlanError> {
    let Some(name) = written.keys().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    Err(PlanError::new(format_args!("the pipeline has no {what} `{name}`")).suggest(name, known).at_key(name))
}

/// One item of `given`. A row is taken as it is `written` under some keys of the item, so that `1.50` is a number and has
/// all its digits.
fn feed(item: &Value, written: impl FnOnce(&[&str]) -> String) -> Result<Feed, PlanError> {
    match item {
        Value::Object(row) if row.len() == 1 && row.contains_key(WAIT) => {
            let time: Period = options::read(&row[WAIT], "a wait", &[]).map_err(|error| error.at(WAIT))?;
            if time.0 > LONGEST_WAIT.0 {
                let error = PlanError::new(format_args!("`{time}` is out of range"));
                return Err(error.hint(format_args!("it must be at most {LONGEST_WAIT}")).at(WAIT));
            }
            Ok(Feed::default().wait(time.0))
        }
        Value::Object(row) if row.contains_key(DELETE) => match row.len() == 1 && row[DELETE].is_object() {
            true => Ok(Feed::deletes(Feed::json_text(&written(&[DELETE])))),
            false => Err(PlanError::new("a delete holds its row and nothing else").hint("write `{$delete: {id: 1}}`")),
        },
        Value::Object(_) => Ok(Feed::json_text(&written(&[]))),
        Value::String(text) => Ok(Feed::raw([text])),
        Value::Number(_) | Value::Bool(_) => Ok(Feed::raw([item.to_string()])),
        Value::Null | Value::Array(_) => {
            Err(PlanError::new("a record is a map of columns, or text").hint("put raw text in quotes"))
        }
    }
}

impl Case {
    fn check(&self, pipeline: &Value) -> Result<(), PlanError> {
        let inputs = [names(pipeline, &["sources", "tables", "processors"]), self.given_tables(pipeline)].concat();
        check_names(&self.given, "source, table or processor", &inputs).map_err(|error| error.at("given"))?;
        let mut sinks = names(pipeline, &["sinks"]);
        sinks.extend(pipeline["dead_letters"].is_object().then_some("dead_letters"));
        check_names(&self.expect, "sink", &sinks).map_err(|error| error.at("expect"))?;
        let operators = names(pipeline, &["sources", "processors", "sinks"]);
        check_names(&self.fail, "source, processor or sink", &operators).map_err(|error| error.at("fail"))?;
        for (name, items) in &self.given {
            for (index, item) in items.iter().enumerate() {
                drop(feed(item, |_| String::new()).map_err(|error| error.at(index).at(name).at("given"))?);
            }
        }
        Ok(())
    }

    /// The names in `given` that are those of a source's tables.
    fn given_tables(&self, pipeline: &Value) -> Vec<&str> {
        let is_table = |name: &&str| name.split_once('.').is_some_and(|(source, _)| has_tables(pipeline, source));
        self.given.keys().map(String::as_str).filter(is_table).collect()
    }

    /// The operators and the tables of sources that a feed stands in for.
    fn inputs<'a>(&'a self, pipeline: &'a Value) -> Vec<&'a str> {
        let given = names(pipeline, &["processors"]).into_iter().filter(|name| self.given.contains_key(*name));
        let whole = names(pipeline, &["sources", "tables"]).into_iter().filter(|name| !has_tables(pipeline, name));
        whole.chain(given).chain(self.given_tables(pipeline)).collect()
    }

    /// Runs the test at `index` in `file`, of which `test` is. Gives what is wrong, which is nothing if it passes.
    pub async fn run(&self, index: usize, file: &PipelineFile, mut test: Test) -> Result<Vec<String>, PipelineError> {
        let pipeline = file.to_value();
        let written = |part: &str, name: &str, item: usize, keys: &[&str]| {
            let path = ["tests", &index.to_string(), part, name, &item.to_string()].map(str::to_owned);
            file.json_at(&Vec::from_iter(path.into_iter().chain(keys.iter().map(|key| (*key).to_owned()))))
        };
        for name in self.inputs(&pipeline) {
            let items = self.given.get(name).into_iter().flatten().enumerate();
            // Items that cannot be played were refused by `check`.
            let feeds = items.filter_map(|(at, item)| feed(item, |keys| written("given", name, at, keys)).ok());
            test = test.given(name, feeds.fold(Feed::default(), Feed::then));
        }
        test = self.fail.iter().fold(test, |test, (operator, tries)| test.fail(operator, *tries));
        let mut processors = pipeline["processors"].as_object().into_iter().flatten();
        test.real_time = self.real_time || processors.any(|(_, options)| options["type"] == "exec");
        // From a midnight, windows of processing time fall the same way in each run.
        test.starts_at =
            self.now.or(Some(Utc::now().date_naive().and_time(NaiveTime::MIN).and_utc() + TimeDelta::days(1)));

        let outcome = match test.run() {
            Err(PipelineError::Failed(why)) => return Ok(vec![format!("the run failed: {why}")]),
            outcome => outcome?,
        };
        let mut wrong = Vec::new();
        for (sink, rows) in &self.expect {
            let expected: Vec<_> = (0..rows.len()).map(|at| written("expect", sink, at, &[])).collect();
            wrong.extend(difference(sink, &outcome, &expected).await?);
        }
        if outcome.dead_letters.len() != self.dead_letters {
            wrong.push(format!("dead letters: expected {}, got {}", self.dead_letters, outcome.dead_letters.len()));
        } else if !wrong.is_empty() && self.dead_letters > 0 {
            wrong.push(format!("dead letters: {}, as expected", self.dead_letters));
        }
        if !wrong.is_empty() {
            wrong.extend(letters(&outcome));
            wrong.extend(self.notes(&pipeline, &outcome));
        }
        Ok(wrong)
    }

    /// What may have made it fail, though it is no mistake by itself.
    fn notes(&self, pipeline: &Value, outcome: &Outcome) -> Vec<String> {
        let mut notes = Vec::new();
        for name in self.inputs(pipeline) {
            let (Some(items), Some(columns)) = (self.given.get(name), outcome.columns.get(name)) else {
                notes.push(format!("note: `{name}` is given no records"));
                continue;
            };
            let rows = items.iter().map(|item| item.get(DELETE).unwrap_or(item));
            let keys = rows.filter_map(Value::as_object).flat_map(|row| row.keys());
            for key in keys.filter(|key| *key != WAIT && columns.index_of(key).is_err()) {
                let near = nearest(key, columns.fields().iter().map(|field| field.name().as_str()));
                let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
                let note = format!("note: `{name}` has no column `{key}`, so that was ignored{hint}");
                if !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
        notes
    }
}

fn letters(outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    for letter in outcome.dead_letters.iter().take(SHOWN_LETTERS) {
        let (Payload::Text(payload) | Payload::Base64(payload)) = &letter.payload;
        let from = match letter.position.strip_prefix("given:") {
            Some(number) => format!("record {number} of `{}`", letter.source),
            None => format!("a row {}", letter.position),
        };
        lines.push(format!("  {from} failed in `{}`: {}\n    {payload}", letter.operator, letter.error));
    }
    if let more @ 1.. = outcome.dead_letters.len().saturating_sub(SHOWN_LETTERS) {
        lines.push(format!("  and {more} more"));
    }
    lines
}
