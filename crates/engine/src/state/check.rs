//! The start of a run, tried without any effect: its own recovery over an [`Overlay`], and then each operator's check.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tailrace_core::host::{Make, Opaque};
use tailrace_core::{Context, Error, Result};

use super::in_doubt::InDoubtTransaction;
use super::names::numbered;
use super::overlay::Overlay;
use super::{Manifest, State, manifest, ownership, state_files};
use crate::{Graph, Node, NodeRole, RunError, RunOptions, Store};

/// How often a check begins again because a running pipeline has committed meanwhile.
const TRIES: usize = 5;

/// How the start of a run is checked.
#[derive(Clone)]
pub struct CheckOptions {
    /// The operators and tables that are not asked, such as those whose services are not to be reached.
    pub skipped: BTreeSet<String>,
    /// Whether to assume that the last run stops cleanly first.
    pub after_stop: bool,
    /// How long an operator has to answer.
    pub timeout: Duration,
}

/// What a check has found of a state that fits.
#[derive(Default)]
pub struct Checked {
    /// Whether an earlier run has left a state.
    pub has_state: bool,
    /// The last run has not ended cleanly, so it may be alive.
    pub may_be_running: bool,
    /// The operators that would end the run before its first record, each with its error.
    pub refusals: Vec<(String, Error)>,
}

/// Tells what [`run`](crate::run) would refuse with these options. It takes no lock and writes nothing.
pub async fn check(graph: &Graph, options: &RunOptions, how: &CheckOptions) -> Result<Checked, RunError> {
    let Some(store) = options.store.as_deref() else { return check_once(graph, options, how, false).await };
    let mut tries = 1;
    loop {
        let before = numbered(store, manifest::FOLDER).await?;
        let outcome = check_once(graph, options, how, tries > 1).await;
        let has_passed = outcome.as_ref().is_ok_and(|checked| checked.refusals.is_empty());
        if has_passed || tries == TRIES || numbered(store, manifest::FOLDER).await? == before {
            return outcome;
        }
        tries += 1;
    }
}

async fn check_once(
    graph: &Graph,
    options: &RunOptions,
    how: &CheckOptions,
    mut is_ahead: bool,
) -> Result<Checked, RunError> {
    let (mut checked, mut options) = (Checked::default(), options.clone());
    if let Some(store) = options.store.take() {
        // Recovery sees one manifest that is known to hold, so it neither races a running pipeline nor asks a sink.
        let mut overlay = Overlay::new(store.clone(), Some(manifest::FOLDER));
        if let Some((generation, newest)) = manifest::latest(&*store).await? {
            let fallback = manifest::fallback(&*store, &newest).await?;
            if let Some(deciding) = newest.deciding_sink.as_ref().filter(|_| fallback.is_some() && !how.after_stop) {
                InDoubtTransaction::new(&newest, &deciding.sink, graph, &options)?;
            }
            (checked.has_state, checked.may_be_running) = (true, !newest.closed);
            let is_in_doubt = fallback.is_some();
            let holding = fallback.unwrap_or(newest);
            if is_ahead {
                // The running pipeline's next commit may delete the files that this manifest names.
                overlay.assumed = state_files::named_by(&holding)?;
            }
            is_ahead |= is_in_doubt;
            let holding = Manifest { closed: holding.closed || how.after_stop, deciding_sink: None, ..holding };
            ownership::create(&overlay, generation, &holding).await?;
        }
        options.store = Some(Arc::new(overlay) as Arc<dyn Store>);
    }
    let state = &State::recover(graph, &options).await?;
    let epoch = (!is_ahead).then(|| state.decided().committed_epoch());
    let asked = graph.operators().filter(|node| node.exchange.is_none() && !how.skipped.contains(node.operator()));
    let answers = asked.map(|node| async move {
        let answer = tokio::time::timeout(how.timeout, check_operator(graph, node, state, epoch)).await;
        let late = |_| Err(Error::unavailable(format_args!("it did not answer within {:?}", how.timeout)));
        answer.unwrap_or_else(late).err().map(|error| (node.operator().to_owned(), error))
    });
    checked.refusals = join_all(answers).await.into_iter().flatten().collect();
    Ok(checked)
}

async fn check_operator(graph: &Graph, node: &Node, state: &State, epoch: Option<u64>) -> Result<()> {
    let stored = state.decided().operators.get(&node.name).cloned().unwrap_or_default();
    let mut cx = Context::detached(&node.name);
    (cx.pipeline, cx.state_id) = (graph.name.as_str().into(), state.decided().state_id.as_str().into());
    (cx.fresh, cx.positions, cx.message_timeout) = (stored.fresh, stored.positions, graph.message_timeout);
    cx.inner_mut().state_files = state.state_files(&node.name);
    match &node.role {
        NodeRole::Source(source) => {
            (cx.schema, cx.metadata) = (source.schema.clone(), source.asked_metadata());
            let mut instance = (source.plan.make)();
            instance.check(&cx).await
        }
        NodeRole::Processor(plan) => {
            let Make::Plain(make) = &plan.make else { return Ok(()) };
            cx.schema = plan.schema.clone();
            let mut instance = make();
            instance.check(&cx).await
        }
        NodeRole::Sink(sink) => {
            (cx.schema, cx.inner_mut().last_commit) = (sink.schema.clone(), stored.last_commit);
            cx.inner_mut().tables = sink.tables();
            let mut instance = (sink.plan.make)();
            instance.check(&cx, epoch, &stored.saved).await
        }
    }
}
