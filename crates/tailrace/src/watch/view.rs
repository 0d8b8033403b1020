//! `/status.json`: all that the live page shows, in the form that `page/status.d.ts` describes.

use std::sync::atomic::Ordering::Relaxed;

use chrono::Utc;
use serde_json::{Value, json};
use tailrace_core::TableProgress;
use tailrace_engine::{Checkpoint, DeadLetter, Graph, History, Node, NodeRole, Payload};

use super::health::Health;
use super::lag::Lag;
use super::links::Link;
use super::sample::{Period, Samples};
use super::totals::Totals;
use super::viewer::Viewer;
use super::watched::{Run, Watched};
use super::{database, prometheus};

pub(super) fn of(watched: &Watched, viewer: &Viewer<'_>) -> Value {
    let history = watched.status.history();
    let letters = history.dead_letters.iter().rev().map(|letter| dead_letter(viewer, letter));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": watched.started.timestamp_millis(),
        "now": Utc::now().timestamp_millis(),
        "health": Health::of(watched, viewer),
        "run": watched.run().map(|planned| run(viewer, &planned, &history)),
        "checkpoints": Value::from_iter(history.checkpoints.iter().map(checkpoint)),
        "deadLetters": Value::from_iter(letters),
        "payloads": viewer.payloads,
    })
}

fn run(viewer: &Viewer<'_>, run: &Run, history: &History) -> Value {
    let (graph, samples) = (&run.graph, run.samples.lock());
    let (recent, busy) = (samples.recent(), samples.recent().busy(run));
    let operators = graph.operators().enumerate().map(|it| operator(viewer, it, &samples, busy[it.0]));
    let tables = graph.tables.iter().map(|table| {
        let loaded = history.tables.get(&table.name);
        let loaded = loaded.map(|(rows, time)| json!({"rows": rows, "time": time.timestamp_millis()}));
        json!({"name": table.name, "type": table.kind, "loaded": loaded})
    });
    json!({
        "name": graph.name,
        "workers": run.workers,
        "operators": Value::from_iter(operators),
        "tables": Value::from_iter(tables),
        "edges": edges(graph, &samples),
        "bottleneck": recent.bottleneck(run).map(|node| &node.name),
        "atWork": recent.is_at_work(),
        "recent": flow(graph, recent, |index, total| samples.rate(index, total)),
        "history": Value::from_iter(samples.all().map(|period| flow(graph, period, |index, total| period.rate(index, total)))),
    })
}

/// The whole pipeline's.
fn flow(graph: &Graph, period: Period<'_>, rate: impl Fn(usize, fn(&Totals) -> f64) -> f64) -> Value {
    let read = graph.sources().map(|(index, ..)| rate(index, |totals| totals.records_in));
    let sinks = graph.nodes.iter().enumerate().filter(|(_, node)| node.sink().is_some());
    let written = sinks.map(|(index, _)| rate(index, |totals| totals.records_out));
    json!({
        "read": rounded(read.sum()),
        "written": rounded(written.sum()),
        "backpressure": rounded(period.backpressure(graph)),
        "lag": period.to.lag,
        "eventLag": period.to.event_lag_seconds.map(rounded),
    })
}

fn operator(viewer: &Viewer<'_>, (index, node): (usize, &Node), samples: &Samples, busy: f64) -> Value {
    let Node { metrics, gauges, .. } = node;
    let rate = |period: Period<'_>| rounded(period.rate(index, |totals| totals.records_out));
    let splits = node.event_time.as_ref().map(|_| {
        let (splits, masked) = (gauges.splits.lock().clone(), |name: &String| viewer.position(name));
        let idle = Value::from_iter(splits.idle.iter().map(masked));
        json!({"active": splits.active, "slowest": splits.slowest.as_ref().map(masked), "idle": idle})
    });
    let buffer = prometheus::buffer(node)
        .map(|level| json!({"rows": level.rows, "bytes": level.size_bytes, "limitBytes": level.limit_bytes}));
    json!({
        "name": node.name,
        "type": node.kind,
        "role": match node.role {
            NodeRole::Source(_) => "source",
            NodeRole::Processor(_) => "processor",
            NodeRole::Sink(_) => "sink",
        },
        "in": metrics.records_in.get(),
        "out": metrics.records_out.get(),
        "deadLettered": metrics.dead_lettered.get(),
        "skipped": metrics.skipped.get(),
        "late": metrics.late.get(),
        "rate": rounded(samples.rate(index, |totals| totals.records_out)),
        "rates": Value::from_iter(samples.all().map(rate)),
        "busy": rounded(busy),
        "stateBytes": metrics.state_bytes.get(),
        "stateDiskBytes": metrics.state_disk_bytes.get(),
        "buffer": buffer,
        "lag": Lag::of(node),
        "progress": prometheus::progress(node),
        "ended": gauges.has_ended.load(Relaxed),
        "watermark": gauges.watermark().map(|micros| micros.div_euclid(1000)),
        "splits": splits,
        "retainedLogBytes": database::retained_log_bytes(node),
        "tables": Value::from_iter(database::tables(node).into_iter().map(table_progress)),
    })
}

fn table_progress((name, progress): (String, TableProgress)) -> Value {
    json!({
        "name": name,
        "phase": progress.phase,
        "copiedRows": progress.copied_rows,
        "estimatedRows": progress.estimated_rows,
        "changes": progress.changes,
    })
}

fn edges(graph: &Graph, samples: &Samples) -> Vec<Value> {
    let mut edges = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        for link in Link::all_into(node, graph) {
            let (from, rate) = (&graph.nodes[link.from].name, samples.rate(index, |it| it.received(&link.name)));
            edges.push(json!({"from": from, "to": node.name, "stream": link.label, "rate": rounded(rate)}));
        }
        let NodeRole::Processor(plan) = &node.role else { continue };
        let read = graph.tables.iter().filter(|table| plan.views.iter().any(|view| view.table() == table.name));
        edges.extend(read.map(|table| json!({"from": table.name, "to": node.name, "stream": null, "rate": null})));
    }
    edges
}

fn checkpoint(checkpoint: &Checkpoint) -> Value {
    json!({
        "epoch": checkpoint.epoch,
        "time": checkpoint.time.timestamp_millis(),
        "seconds": checkpoint.duration.as_secs_f64(),
        "cutSeconds": checkpoint.cut.as_secs_f64(),
        "bytes": checkpoint.size_bytes,
    })
}

fn dead_letter(viewer: &Viewer<'_>, letter: &DeadLetter) -> Value {
    let (Payload::Text(payload) | Payload::Base64(payload)) = &letter.payload;
    json!({
        "id": letter.id,
        "time": letter.time.timestamp_millis(),
        "operator": letter.operator,
        "position": viewer.position(&letter.position),
        "error": viewer.data(&letter.error),
        "payload": viewer.data(payload),
        "isBase64": matches!(letter.payload, Payload::Base64(_)),
        "truncated": letter.truncated,
    })
}

/// More digits would only make the answer longer.
fn rounded(value: f64) -> f64 {
    let scale = if value < 0.1 { 1000.0 } else { 100.0 };
    (value * scale).round() / scale
}
