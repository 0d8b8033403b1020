//! A sink. One that cannot write several tables is planned once for each table of its input.

use std::collections::BTreeMap;

use serde_json::Value;
use tailrace_core::database::TableName;
use tailrace_core::host::Streams;
use tailrace_core::options::Size;
use tailrace_core::{Delivery, PlanError, ProcessorPlan, SinkPlan, Takes, row};
use tailrace_engine::{Node, Then};

use super::operator::{SinkOptions, Written};
use super::source::in_table;
use super::wiring::{Obstacle, PartialGraph, Wiring};
use super::{Draft, adapter};

/// The options that may hold `{table}` and `{schema}`.
const TEMPLATES: [&str; 4] = ["table", "topic", "index", "path"];

/// A node with the adapters before it, each with its port.
pub(super) type Part = (Node, Vec<(usize, ProcessorPlan)>);

/// The name of the node that an operator has for one table. State is kept under it.
pub(super) fn part_name(operator: &str, table: &TableName) -> String {
    let plain = table.table.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    format!("{operator}.{plain:.40}-{:08x}", row::hash(serde_json::json!(table).to_string().as_bytes()) as u32)
}

impl Draft<'_> {
    pub(super) fn sink(
        &self,
        name: &str,
        options: &Value,
        progress: &PartialGraph,
    ) -> Result<Result<Vec<Part>, Obstacle>, PlanError> {
        let written = Written::<SinkOptions>::read::<SinkPlan>(name, options, self.registry)?;
        let mut wiring = Wiring::new(self.settings, progress, &written.common.input);
        let (tables, is_whole) = wiring.named_tables();
        let whole = self.sink_part(&written, &mut wiring);
        if let Some(obstacle) = wiring.obstacle {
            return Ok(Err(obstacle));
        } else if tables.is_empty() || wiring.takes_tables {
            return Ok(Ok(vec![whole?]));
        }
        let template =
            TEMPLATES.into_iter().find(|option| options[option].as_str().is_some_and(TableName::is_template));
        let (mut parts, mut targets) = (Vec::<Part>::new(), BTreeMap::new());
        for (edge, table) in tables {
            let mut options = options.clone();
            if let Some(option) = template {
                let target = table.fill_plain(options[option].as_str().unwrap_or_default());
                if let Some(other) = targets.insert(target.clone(), table.clone()) {
                    let error = PlanError::new(format_args!("`{other}` and `{table}` would both go to `{target}`"));
                    return Err(error.hint("add `{schema}` and `{table}` to it, or `exclude` one of them").at(option));
                }
                options[option] = target.into();
            }
            let written = Written::<SinkOptions>::read::<SinkPlan>(name, &options, self.registry)?;
            let mut wiring = Wiring::new(self.settings, progress, &written.common.input);
            wiring.only_table = Some(edge);
            let (mut node, adapters) =
                self.sink_part(&written, &mut wiring).map_err(|error| in_table(error, &table))?;
            if is_whole && template.is_none() && node.sink().is_some_and(|sink| !sink.plan.ephemeral) {
                let error = PlanError::new("its input has several tables, and it does not say where each goes");
                return Err(error.hint("put `{table}` in its `path`, `index`, `topic` or `table`").at("input"));
            }
            if let Some((first, _)) = parts.first() {
                (node.metrics, node.gauges) = (first.metrics.clone(), first.gauges.clone());
            }
            if is_whole {
                node.name = part_name(name, &table);
            }
            parts.push((node, adapters));
        }
        Ok(Ok(parts))
    }

    fn sink_part(&self, written: &Written<SinkOptions>, wiring: &mut Wiring<'_>) -> Result<Part, PlanError> {
        wiring.logs = written.common.changelog;
        let plan = written.plan(self.registry, &mut self.planning(wiring))?;
        // A sink that takes any columns need not have asked for its input.
        let inputs = if wiring.takes_tables { wiring.tables()? } else { vec![wiring.input()?] };
        let role = self.sink_role(plan, inputs[0].schema.clone(), written.common.commit_timeout)?;
        let node =
            with_buffer(written.node(wiring.edges.clone(), written.common.on_error, role), written.common.buffer)?;
        let mut adapters = std::mem::take(&mut wiring.adapters);
        for (input, table) in inputs.iter().zip(node.sink().map(|sink| sink.tables()).unwrap_or_default().iter()) {
            adapters.extend(adapter::for_sink(table, &wiring.stream(input))?.map(|plan| (input.port, plan)));
        }
        Ok((node, adapters.into_iter().collect()))
    }
}

/// Gives a sink its `buffer`, if its rows can wait in state.
fn with_buffer(node: Node, size: Option<Size>) -> Result<Node, PlanError> {
    let Some((Size(size_bytes), sink)) = size.zip(node.sink()) else { return Ok(node) };
    let holds_result = sink.tables().iter().any(|table| matches!(table.takes, Takes::EachResult | Takes::LastResult));
    let (why, hint) = if sink.plan.guarantee.delivery == Delivery::ExactlyOnce {
        ("this sink is exactly once, so it commits together with the sources and cannot fall behind them", "remove it")
    } else if sink.plan.is_stateful || holds_result {
        ("this sink's output belongs to each commit, so it cannot fall behind them", "remove it")
    } else if sink.plan.ephemeral {
        ("this sink keeps nothing after the run, so rows cannot wait for it in state", "remove it")
    } else if node.on_error.then == Then::Nack {
        (
            "a message is acknowledged once it is in the buffer, so `then: nack` cannot fail it",
            "use `then: dead_letter`",
        )
    } else if size_bytes == 0 {
        ("a buffer must be larger than 0", "write a size such as `1GiB`, or remove it")
    } else {
        return Ok(Node { buffer_bytes: Some(size_bytes), ..node });
    };
    Err(PlanError::new(why).hint(hint).at_key("buffer"))
}
