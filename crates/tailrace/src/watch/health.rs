//! Whether a run is well, and if not, which operator is at fault.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use tailrace_engine::Severity;

use super::viewer::Viewer;
use super::watched::{Run, Watched};

#[derive(Serialize)]
pub(super) struct Health {
    status: Standing,
    pub problems: Vec<Problem>,
    /// The sources that have not opened yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waiting_for: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    Starting,
    Ok,
    Warning,
    Failing,
    Stopping,
}

#[derive(Serialize)]
pub(super) struct Problem {
    pub operator: String,
    /// Whether it is an outage that records wait for, rather than a warning.
    pub failing: bool,
    message: String,
    since: String,
}

impl Problem {
    fn new(operator: String, failing: bool, message: String, since: DateTime<Utc>) -> Self {
        Self { operator, failing, message, since: since.to_rfc3339_opts(SecondsFormat::Secs, true) }
    }
}

impl Health {
    pub fn of(watched: &Watched, viewer: &Viewer<'_>) -> Self {
        let (run, history) = (watched.run(), watched.status.history());
        let run = run.as_deref();
        let problems = watched.status.problems().into_iter().map(|problem| {
            // Joins go on with the rows that a table has, and the sources go on while a sink's buffer has room.
            let goes_on = history.tables.contains_key(&problem.operator)
                || run.is_some_and(|run| has_room(run, &problem.operator));
            let failing = problem.severity == Severity::Outage && !goes_on;
            let message = viewer.data(&problem.detail).unwrap_or_else(|| problem.summary.to_owned());
            Problem::new(problem.operator, failing, message, problem.since)
        });
        let mut problems = Vec::from_iter(problems);
        let is_failing = problems.iter().any(|problem| problem.failing);
        if let Some((run, last)) = run.zip(history.checkpoints.back()).filter(|_| !is_failing) {
            problems.extend(stall(run, last.time));
        }
        problems.extend(run.into_iter().flat_map(|run| held_watermarks(run, viewer)));

        let closed = run.iter().flat_map(|run| run.graph.sources().filter(|(_, node, _)| !run.has_opened(node)));
        let waiting_for = Vec::from_iter(closed.map(|(_, node, _)| node.name.clone()));
        let status = match () {
            () if watched.stop.is_cancelled() => Standing::Stopping,
            () if is_failing => Standing::Failing,
            () if run.is_none() || !waiting_for.is_empty() => Standing::Starting,
            () if problems.is_empty() => Standing::Ok,
            () => Standing::Warning,
        };
        Self { status, problems, waiting_for }
    }

    pub fn is_healthy(&self) -> bool {
        self.problems.iter().all(|problem| !problem.failing)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.status, Standing::Ok | Standing::Warning)
    }
}

/// Whether a sink has a buffer that is not full. A sink that is planned for each table has the table after a dot.
fn has_room(run: &Run, sink: &str) -> bool {
    let mut named = run.graph.nodes.iter().filter(|node| sink.split('.').next() == Some(&node.name));
    named.any(|node| node.buffer_bytes.is_some() && node.gauges.buffer.lock().full == 0)
}

/// An operator that hangs reports no error, but no epoch can end without it.
fn stall(run: &Run, committed: DateTime<Utc>) -> Option<Problem> {
    let waited = (Utc::now() - committed).to_std().ok()?;
    (waited > run.graph.checkpoint_interval.saturating_add(run.graph.message_timeout)).then(|| {
        let busiest = run.samples.lock().recent().busiest(run).map_or("state", |node| &node.name);
        let message = format!("nothing has been committed for {} s", waited.as_secs());
        Problem::new(busiest.to_owned(), false, message, committed)
    })
}

/// No window fires while one split holds the watermark back, however well the records of the others flow.
fn held_watermarks(run: &Run, viewer: &Viewer<'_>) -> Vec<Problem> {
    let samples = run.samples.lock();
    let problems = run.graph.operators().enumerate().filter_map(|(index, node)| {
        let (since, splits) = (samples.held_since(index)?, node.gauges.splits.lock().clone());
        let split =
            splits.slowest.map_or_else(|| "its input".to_owned(), |name| format!("`{}`", viewer.position(&name)));
        let why = match splits.trailing? {
            trailing if trailing == Duration::MAX => "has given no record".to_owned(),
            trailing => format!("is {} behind the newest event", rough(trailing)),
        };
        let message = format!(
            "windows and joins are waiting for {split}, which holds the watermark back and {why}. It stops counting \
             when it has been quiet for `idle_after`"
        );
        Some(Problem::new(node.name.clone(), false, message, since))
    });
    problems.collect()
}

fn rough(length: Duration) -> String {
    let (seconds, units) = (length.as_secs(), [(86_400, "days"), (3600, "hours"), (60, "minutes")]);
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "seconds"));
    format!("{} {unit}", seconds / size)
}
