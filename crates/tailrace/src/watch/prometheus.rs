//! `/metrics`, in the text format of Prometheus. Dashboards depend on these names, so they may not change.

use std::fmt::Write;

use tailrace_core::Metrics;
use tailrace_engine::{Node, NodeRole};

use super::access::Payloads;
use super::health::Health;
use super::lag::Lag;
use super::watched::Watched;

/// A name, less its prefix; what it means; and an operator's value, if it has one. A name in `_total` is a counter.
type Family = (&'static str, &'static str, fn(&Node) -> Option<f64>);

const OF_OPERATORS: [Family; 13] = [
    ("records_in_total", "Records that came in, with those that failed to decode.", |node| {
        Some(node.metrics.records_in.get() as f64)
    }),
    ("records_out_total", "Records that went on or were written.", |node| Some(node.metrics.records_out.get() as f64)),
    ("records_dead_lettered_total", "Records kept as dead letters.", |node| {
        Some(node.metrics.dead_lettered.get() as f64)
    }),
    ("records_skipped_total", "Records dropped because the pipeline says so.", |node| {
        Some(node.metrics.skipped.get() as f64)
    }),
    ("records_late_total", "Records that came too late. Each is also dead-lettered or skipped.", |node| {
        Some(node.metrics.late.get() as f64)
    }),
    ("source_progress_ratio", "The share of its input that a source has read in this run.", progress),
    ("backpressure_seconds_total", "Time for which a source had records and the pipeline no room.", |node| {
        is_source(node).then(|| node.gauges.held_back.read().as_secs_f64())
    }),
    ("watermark_timestamp_seconds", "The operator's watermark.", |node| {
        node.gauges.watermark().map(|micros| micros as f64 / 1e6)
    }),
    ("active_splits", "Splits that the operator's watermark waits for.", |node| {
        node.event_time.as_ref().map(|_| node.gauges.splits.lock().active as f64)
    }),
    ("state_bytes", "Memory that the operator's state takes.", |node| {
        (!is_source(node)).then(|| node.metrics.state_bytes.get() as f64)
    }),
    ("state_disk_bytes", "The size of the files that the operator's state is in.", |node| {
        (!is_source(node)).then(|| node.metrics.state_disk_bytes.get() as f64)
    }),
    ("worker_seconds_total", "Time of all workers in the operator: decoding, processing or encoding.", |node| {
        Some(node.gauges.working.read().as_secs_f64())
    }),
    ("sink_seconds_total", "Time of all instances of a sink in writing and committing.", |node| {
        node.sink().map(|_| node.gauges.writing.read().as_secs_f64())
    }),
];

fn is_source(node: &Node) -> bool {
    matches!(node.role, NodeRole::Source(_))
}

pub(super) fn progress(node: &Node) -> Option<f64> {
    let (done, total) = (node.metrics.work_done.get(), node.metrics.work_total.get());
    (total > 0).then(|| (done as f64 / total as f64).min(1.0))
}

struct Text {
    text: String,
    /// The label that every line has.
    pipeline: String,
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn operator(name: &str) -> String {
    format!(",{}", label("operator", name))
}

impl Text {
    /// Each value has its further labels, each after a comma.
    fn family(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        for (line, (labels, value)) in values.into_iter().enumerate() {
            if line == 0 {
                let _ = writeln!(self.text, "# HELP tailrace_{name} {help}\n# TYPE tailrace_{name} {kind}");
            }
            let _ = writeln!(self.text, "tailrace_{name}{{{}{labels}}} {value}", self.pipeline);
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Into<Option<f64>>) {
        self.family(name, help, value.into().map(|value| (String::new(), value)));
    }
}

pub(super) fn text(watched: &Watched) -> String {
    let Some(run) = watched.run.get() else { return String::new() };
    let (graph, history) = (&run.graph, watched.status.history());
    let health = Health::of(watched, &watched.viewer(Payloads::Withheld));
    let mut out = Text { text: String::new(), pipeline: label("pipeline", &graph.name) };
    let seconds = |time: chrono::DateTime<chrono::Utc>| time.timestamp_millis() as f64 / 1e3;

    for (name, help, value) in OF_OPERATORS {
        out.family(name, help, graph.operators().filter_map(|node| Some((operator(&node.name), value(node)?))));
    }
    let lags = graph.operators().filter_map(|node| {
        let Lag { amount, unit } = Lag::of(node)?;
        Some((format!("{},{}", operator(&node.name), label("unit", unit)), amount as f64))
    });
    out.family("source_lag", "How much a source has yet to read, in the unit that its label names.", lags);
    let own = graph.operators().flat_map(|node| {
        let named = node.metrics.all_named().into_iter().filter(|(name, _)| name != Metrics::LAG || !is_source(node));
        named.map(|(name, value)| (format!("{},{}", operator(&node.name), label("name", &name)), value as f64))
    });
    out.family("operator_value", "A number that the operator keeps itself.", own);
    let names = graph.operators().map(|node| &*node.name).chain(graph.tables.iter().map(|table| &*table.name));
    let is_failing = |name| health.problems.iter().any(|problem| problem.failing && problem.operator == name);
    let failing = indexmap::IndexSet::<&str>::from_iter(names.chain(["state"]));
    let failing = failing.into_iter().map(|name| (operator(name), f64::from(is_failing(name))));
    out.family("failing", "1 while the operator waits for a service that is unavailable.", failing);

    let rows = history.tables.iter().map(|(name, (rows, _))| (operator(name), *rows as f64));
    out.family("table_rows", "Rows of a table that is read whole.", rows);
    let loaded = history.tables.iter().map(|(name, (_, time))| (operator(name), seconds(*time)));
    out.family("table_timestamp_seconds", "When those rows were read.", loaded);

    out.single("checkpoints_total", "Epochs committed.", history.checkpoint_count as f64);
    out.single("checkpoint_seconds_total", "Time that they took.", history.checkpoint_time.as_secs_f64());
    let last = history.checkpoints.back();
    out.single("last_checkpoint_timestamp_seconds", "When the last was committed.", last.map(|it| seconds(it.time)));
    out.single("last_checkpoint_seconds", "Time that the last took.", last.map(|it| it.duration.as_secs_f64()));
    out.single("last_checkpoint_bytes", "State that the last wrote.", last.map(|it| it.size_bytes as f64));
    out.single("ready", "1 while /readyz answers 200.", f64::from(health.is_ready()));
    out.single("workers", "Threads that decode, process and encode.", run.workers as f64);
    out.single("start_timestamp_seconds", "When this run began, and its counters with it.", seconds(watched.started));
    let version = format!(",{}", label("version", env!("CARGO_PKG_VERSION")));
    out.family("build_info", "Always 1.", [(version, 1.0)]);
    out.text
}
