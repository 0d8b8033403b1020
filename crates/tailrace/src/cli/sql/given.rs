//! Inputs whose rows the command itself gives: the answer to `describe`, and what stands for an empty input.
//!
//! An empty input tells no columns. It gets those that the query names, with the type of `null`, which fits any use.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tailrace_core::{
    Chunk, Error, Places, PlanError, Read, Registry, Result, Source, SourcePlan, TablePlan, async_trait, schema,
};

const EMPTY: &str = "empty";

#[derive(Deserialize, JsonSchema)]
struct Empty {
    columns: Vec<String>,
    /// The column of its event time.
    time: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct NoOptions {}

impl Empty {
    fn plan(self) -> SourcePlan {
        let time = self.time.iter().map(|name| Field::new(name, schema::timestamp(), true));
        let fields = time.chain(self.columns.iter().map(|name| Field::new(name, DataType::Null, true)));
        source(RecordBatch::new_empty(Arc::new(Schema::new(Vec::from_iter(fields)))))
    }
}

pub(super) fn with_empty(registry: Registry) -> Registry {
    let registry = registry.with_closure(EMPTY, |empty: Empty, _| Ok(empty.plan()));
    registry.with_closure(EMPTY, |empty: Empty, _| Ok(TablePlan::whole(empty.plan())))
}

pub(super) fn source(rows: RecordBatch) -> SourcePlan {
    let columns = rows.schema();
    SourcePlan::new(move || Given(Some(rows.clone()))).rows(columns).ends(true)
}

struct Given(Option<RecordBatch>);

#[async_trait]
impl Source for Given {
    async fn read(&mut self, _limit: usize) -> Result<Read> {
        let Some(rows) = self.0.take().filter(|rows| rows.num_rows() > 0) else { return Ok(Read::End) };
        Ok(Read::Chunk(Chunk::rows("query", rows, Places::From(1))))
    }
}

/// Whether an input's columns could not be found because it has no record.
pub(super) fn is_about_emptiness(error: &Error) -> bool {
    let message = error.to_string();
    ["has no record to tell", "has no rows to tell"].iter().any(|phrase| message.contains(phrase))
}

/// Makes the input of this name an empty one.
pub(super) fn make_empty(pipeline: &mut Value, name: &str) {
    let section = if pipeline["sources"].get(name).is_some() { "sources" } else { "tables" };
    let (options, mut empty) = (&mut pipeline[section][name], json!({"type": EMPTY, "columns": []}));
    if let Some(event_time) = options.get("event_time") {
        empty["time"] = event_time["column"].clone();
        empty["event_time"] = json!({"column": event_time["column"], "max_delay": "1s"});
    }
    *options = empty;
}

/// Gives the column that `error` misses to the first empty input that lacks it. Says whether there was one.
pub(super) fn add_missing_column(pipeline: &mut Value, error: &PlanError) -> bool {
    let Some(name) = error.message.strip_prefix("there is no column `").and_then(|rest| rest.strip_suffix('`')) else {
        return false;
    };
    for section in ["sources", "tables"] {
        let inputs = pipeline[section].as_object_mut().into_iter().flat_map(|inputs| inputs.values_mut());
        let empty = inputs.filter(|input| input["type"] == EMPTY && input["time"] != name);
        let mut lists = empty.filter_map(|input| input["columns"].as_array_mut());
        if let Some(columns) = lists.find(|columns| columns.iter().all(|column| column != name)) {
            columns.push(name.into());
            return true;
        }
    }
    false
}

/// Whether every input is empty, and `error` only says that the query needs to know more of their columns.
pub(super) fn needs_columns(pipeline: &Value, error: &PlanError) -> bool {
    let sections = ["sources", "tables"].into_iter().filter_map(|section| pipeline[section].as_object());
    let are_empty = sections.flat_map(|inputs| inputs.values()).all(|input| input["type"] == EMPTY);
    are_empty && ["null", "no column"].iter().any(|phrase| error.message.contains(phrase))
}
