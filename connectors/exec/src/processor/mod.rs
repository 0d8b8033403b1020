//! The `exec` processor: its options.

pub(crate) mod bolt;
mod driver;
mod holder;
pub(crate) mod holding;
mod json;
mod ledger;
pub(crate) mod setup;
mod supervisor;
mod turns;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace_core::options::List;
use tailrace_core::{Operator, PlanError, Planning, ProcessorPlan};

use crate::multilang::tuple::DEFAULT_STREAM;
use bolt::Bolt;
use driver::Driver;
use holder::Holder;
use json::JsonLines;
use setup::ChildOptions;

/// Passes rows through a program, of which each worker runs its own copy.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct ExecProcessor {
    #[serde(flatten)]
    child: ChildOptions,
    /// The columns of its output: a map from names to types, or an .avsc file.
    schema: Value,
    /// How the program is spoken to.
    #[serde(default)]
    protocol: Protocol,
    /// Rows that are equal in these columns reach the same copy of the program, as with Storm's fields grouping.
    key: Option<List<String>>,
    /// A bolt's further streams, each with its columns. Others read them as `NAME.STREAM`.
    #[serde(default)]
    streams: IndexMap<String, Value>,
    /// Whether a bolt may hold tuples while it gets more, as one that batches does. Held tuples are kept in state, and
    /// without `key` there is then one copy of the program. The default is `true` for a bolt that gets ticks.
    hold: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    /// A record a line in, and one line out for each: an array of records, or `{"error": "why"}`.
    #[default]
    Json,
    /// Storm's multilang protocol, for a bolt.
    Storm,
}

impl Operator for ExecProcessor {
    const TYPE: &'static str = "exec";
    type Plan = ProcessorPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
        let inputs = match self.protocol {
            Protocol::Storm => cx.each_input()?,
            Protocol::Json => {
                let own = [("streams", !self.streams.is_empty()), ("hold", self.hold.is_some())];
                setup::refuse(&[&own[..], &self.child.for_bolts()].concat(), "json", "storm")?;
                vec![("input".to_owned(), cx.input()?)]
            }
        };
        let mut setup = self.child.plan(inputs, self.key.as_deref(), cx)?;

        let mut columns = |columns| cx.columns(columns).and_then(|schema| setup.json.decoder(&schema).map(|_| schema));
        let mut outputs = vec![(DEFAULT_STREAM.to_owned(), columns(&self.schema).map_err(|error| error.at("schema"))?)];
        for (name, schema) in &self.streams {
            if name == DEFAULT_STREAM {
                let error = PlanError::new("the stream `default` is the processor's own output");
                return Err(error.hint("put its columns under `schema`").at_key(name).at("streams"));
            }
            outputs.push((name.clone(), columns(schema).map_err(|error| error.at(name).at("streams"))?));
        }
        setup.outputs.clone_from(&outputs);

        let keys = Vec::from_iter(setup.inputs.iter().filter(|_| self.key.is_some()).map(|input| input.key.clone()));
        let (holds, period) = (self.hold.unwrap_or(setup.tick.is_some()), setup.tick.unwrap_or(bolt::HEARTBEAT_PERIOD));
        let (setup, (_, schema)) = (Arc::new(setup), outputs.remove(0));
        let plan = match self.protocol {
            Protocol::Json => ProcessorPlan::new(schema, move || Driver::<JsonLines>::new(setup.clone())),
            Protocol::Storm if holds => {
                let make = move |state| Holder::new(setup.clone(), state);
                ProcessorPlan::stateful(schema, "the tuples that a bolt holds", make).ticks(period)
            }
            Protocol::Storm => ProcessorPlan::new(schema, move || Driver::<Bolt>::new(setup.clone())).ticks(period),
        };
        let plan = keys.into_iter().enumerate().fold(plan, |plan, (port, key)| plan.key(port, key));
        Ok(outputs.into_iter().fold(plan, |plan, (name, schema)| plan.stream(name, schema)))
    }
}
