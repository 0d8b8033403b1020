//! `/metrics`, in the text format of Prometheus. Dashboards depend on these names, so they may not change.

use std::fmt::Write;

use tailrace_core::database::RETAINED_LOG_BYTES;
use tailrace_core::{Metrics, TableProgress};
use tailrace_engine::{BufferLevel, Graph, Node, NodeRole};

use super::access::Payloads;
use super::database;
use super::health::Health;
use super::lag::Lag;
use super::totals::Totals;
use super::watched::Watched;

/// A name, less its prefix; what it means; and an operator's value, if it has one. A name in `_total` is a counter.
type Family = (&'static str, &'static str, fn(&Node) -> Option<f64>);
type TimeFamily = (&'static str, &'static str, fn(&Node, &Totals) -> Option<f64>);
type TableFamily = (&'static str, &'static str, fn(&TableProgress) -> Option<u64>);

const OF_OPERATORS: [Family; 14] = [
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
    ("source_retained_log_bytes", "The log that a database keeps for a source.", |node| {
        database::retained_log_bytes(node).map(|bytes| bytes as f64)
    }),
    ("watermark_timestamp_seconds", "The operator's watermark.", |node| {
        node.gauges.watermark().map(|micros| micros as f64 / 1e6)
    }),
    ("active_splits", "Splits that the operator's watermark waits for.", |node| {
        node.event_time.as_ref().map(|_| node.gauges.splits.lock().active as f64)
    }),
    ("state_bytes", "Memory that the operator's state takes.", |node| state(node, node.metrics.state_bytes.get())),
    ("state_disk_bytes", "The size of the files that the operator's state is in.", |node| {
        state(node, node.metrics.state_disk_bytes.get())
    }),
    ("buffer_rows", "Rows that wait in a sink's buffer.", |node| Some(buffer(node)?.rows as f64)),
    ("buffer_bytes", "The size of a sink's buffer.", |node| Some(buffer(node)?.size_bytes as f64)),
    ("buffer_limit_bytes", "The size at which that buffer is full.", |node| Some(buffer(node)?.limit_bytes as f64)),
];

const OF_TIMES: [TimeFamily; 3] = [
    ("backpressure_seconds_total", "Time for which a source had records and the pipeline no room.", |node, totals| {
        is_source(node).then_some(totals.held_back)
    }),
    ("worker_seconds_total", "Time of all workers in the operator: decoding, processing or encoding.", |_, totals| {
        Some(totals.working)
    }),
    ("sink_seconds_total", "Time of all instances of a sink in writing and committing.", |node, totals| {
        node.sink().map(|_| totals.writing)
    }),
];

const OF_TABLES: [TableFamily; 3] = [
    ("source_table_copied_rows", "Rows of a table's last copy so far.", |table| Some(table.copied_rows)),
    ("source_table_estimated_rows", "The database's estimate of a table that is copied.", |table| table.estimated_rows),
    ("source_table_changes_total", "Changes of a table that were read from the log.", |table| Some(table.changes)),
];

fn is_source(node: &Node) -> bool {
    matches!(node.role, NodeRole::Source(_))
}

/// Few sources have state. One that follows a database keeps its tables' keys.
fn state(node: &Node, bytes: u64) -> Option<f64> {
    (!is_source(node) || bytes > 0).then_some(bytes as f64)
}

pub(super) fn buffer(node: &Node) -> Option<BufferLevel> {
    node.buffer_bytes.map(|_| *node.gauges.buffer.lock())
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

    fn source_tables(&mut self, graph: &Graph) {
        let tables = Vec::from_iter(graph.sources().flat_map(|(_, node, _)| {
            let labels = |table: &str| format!("{},{}", operator(&node.name), label("table", table));
            database::tables(node).into_iter().map(move |(name, progress)| (labels(&name), progress))
        }));
        let phases = tables.iter().map(|(labels, table)| {
            let phase = serde_json::json!(table.phase);
            (format!("{labels},{}", label("phase", phase.as_str().unwrap_or_default())), 1.0)
        });
        self.family("source_table_info", "Always 1. Its label says what the source is doing with the table.", phases);
        for (name, help, value) in OF_TABLES {
            self.family(name, help, tables.iter().filter_map(|(labels, it)| Some((labels.clone(), value(it)? as f64))));
        }
    }
}

pub(super) fn text(watched: &Watched) -> String {
    let Some(run) = watched.run() else { return String::new() };
    let (graph, history) = (&run.graph, watched.status.history());
    let health = Health::of(watched, &watched.viewer(Payloads::Withheld));
    let mut out = Text { text: String::new(), pipeline: label("pipeline", &graph.name) };
    let seconds = |time: chrono::DateTime<chrono::Utc>| time.timestamp_millis() as f64 / 1e3;

    for (name, help, value) in OF_OPERATORS {
        out.family(name, help, graph.operators().filter_map(|node| Some((operator(&node.name), value(node)?))));
    }
    let totals = run.samples.lock().now(graph);
    for (name, help, value) in OF_TIMES {
        let operators = graph.operators().zip(&totals);
        out.family(name, help, operators.filter_map(|(node, it)| Some((operator(&node.name), value(node, it)?))));
    }
    out.source_tables(graph);
    let lags = graph.operators().filter_map(|node| {
        let Lag { amount, unit } = Lag::of(node)?;
        Some((format!("{},{}", operator(&node.name), label("unit", unit)), amount as f64))
    });
    out.family("source_lag", "How much a source has yet to read, in the unit that its label names.", lags);
    let own = graph.operators().flat_map(|node| {
        let has_family = move |name: &str| is_source(node) && [Metrics::LAG, RETAINED_LOG_BYTES].contains(&name);
        let named = node.metrics.all_named().into_iter().filter(move |(name, _)| !has_family(name));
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
