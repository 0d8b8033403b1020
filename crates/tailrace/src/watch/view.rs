//! `/status.json`: all that the live page shows, in the form that `page/status.d.ts` describes.

use std::sync::atomic::Ordering::Relaxed;

use chrono::Utc;
use serde_json::{Value, json};
use tailrace_engine::{Checkpoint, DeadLetter, Graph, History, Node, NodeRole, Payload};

use super::access::Payloads;
use super::health::Health;
use super::sample::{Period, Samples};
use super::{Run, Watched, prometheus};

pub(super) fn of(watched: &Watched, payloads: Payloads) -> Value {
    let history = watched.status.history();
    let letters = history.dead_letters.iter().rev().map(|letter| dead_letter(watched, letter, payloads));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": watched.started.timestamp_millis(),
        "now": Utc::now().timestamp_millis(),
        "health": Health::of(watched),
        "run": watched.run.get().map(|planned| run(watched, planned, &history)),
        "checkpoints": Value::from_iter(history.checkpoints.iter().map(checkpoint)),
        "deadLetters": Value::from_iter(letters),
        "payloads": payloads,
    })
}

fn run(watched: &Watched, run: &Run, history: &History) -> Value {
    let (graph, samples) = (&run.graph, run.samples.lock());
    let (recent, busy) = (samples.recent(), samples.recent().busy(run));
    let operators = graph.operators().enumerate().map(|it| operator(watched, it, &samples, busy[it.0]));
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
        "edges": edges(graph, recent),
        "bottleneck": recent.bottleneck(run).map(|node| &node.name),
        "recent": flow(graph, recent),
        "history": Value::from_iter(samples.all().map(|period| flow(graph, period))),
    })
}

/// The whole pipeline's.
fn flow(graph: &Graph, period: Period<'_>) -> Value {
    let read = graph.sources().map(|(index, ..)| period.rate(index, |totals| totals.records_in));
    let sinks = graph.nodes.iter().enumerate().filter(|(_, node)| node.sink().is_some());
    let written = sinks.map(|(index, _)| period.rate(index, |totals| totals.records_out));
    json!({
        "read": rounded(read.sum()),
        "written": rounded(written.sum()),
        "backpressure": rounded(period.backpressure(graph)),
        "lag": period.to.lag,
        "eventLag": period.to.event_lag_seconds.map(rounded),
    })
}

fn operator(watched: &Watched, (index, node): (usize, &Node), samples: &Samples, busy: f64) -> Value {
    let Node { metrics, gauges, .. } = node;
    let rate = |period: Period<'_>| rounded(period.rate(index, |totals| totals.records_out));
    let splits = node.event_time.as_ref().map(|_| {
        let (splits, masked) = (gauges.splits.lock().clone(), |name: &String| watched.console.masked(name));
        let idle = Value::from_iter(splits.idle.iter().map(masked));
        json!({"active": splits.active, "slowest": splits.slowest.as_ref().map(masked), "idle": idle})
    });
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
        "rate": rate(samples.recent()),
        "rates": Value::from_iter(samples.all().map(rate)),
        "busy": rounded(busy),
        "stateBytes": metrics.state_bytes.get(),
        "lag": prometheus::lag(node),
        "progress": prometheus::progress(node),
        "ended": gauges.has_ended.load(Relaxed),
        "watermark": gauges.watermark().map(|micros| micros.div_euclid(1000)),
        "splits": splits,
    })
}

fn edges(graph: &Graph, period: Period<'_>) -> Vec<Value> {
    let mut edges = Vec::new();
    for node in &graph.nodes {
        for edge in &node.inputs {
            let (from, rate) =
                (&graph.nodes[edge.node].name, period.rate(edge.node, |totals| totals.sent(edge.stream)));
            let stream = graph.stream_name(edge).split_once('.').map(|(_, stream)| stream.to_owned());
            edges.push(json!({"from": from, "to": node.name, "stream": stream, "rate": rounded(rate)}));
        }
        let NodeRole::Processor(plan) = &node.role else { continue };
        let read = graph.tables.iter().filter(|table| plan.views().iter().any(|view| view.table() == table.name));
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

fn dead_letter(watched: &Watched, letter: &DeadLetter, payloads: Payloads) -> Value {
    let (Payload::Text(payload) | Payload::Base64(payload)) = &letter.payload;
    json!({
        "id": letter.id,
        "time": letter.time.timestamp_millis(),
        "operator": letter.operator,
        "position": watched.console.masked(&letter.position),
        "error": watched.console.masked(&letter.error),
        "payload": (payloads == Payloads::Shown).then(|| watched.console.masked(payload)),
        "isBase64": matches!(letter.payload, Payload::Base64(_)),
        "truncated": letter.truncated,
    })
}

/// More digits would only make the answer longer.
fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
