//! The functions that a pipeline's queries call. They are open from before the first row until the run has ended.

use tailrace_core::function::NamedFunction;
use tailrace_core::{Context, Error, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use crate::supervisor::{Supervisor, answer};
use crate::{Graph, Node};

impl Graph {
    /// Each function that some query calls.
    pub fn functions(&self) -> Vec<NamedFunction> {
        let plans = self.nodes.iter().filter_map(Node::processor);
        let mut functions = Vec::from_iter(plans.flat_map(|plan| plan.functions.iter().cloned()));
        functions.sort_by(|one, other| one.name.cmp(&other.name));
        functions.dedup_by(|one, other| one.name == other.name);
        functions
    }
}

/// Waits until each function is open, and leaves a task to close it.
pub async fn open(graph: &Graph, workers: usize, supervisor: &Supervisor) -> Result<()> {
    let mut opening = Vec::new();
    for NamedFunction { name, function } in graph.functions() {
        let mut cx = Context::detached(&name);
        (cx.pipeline, cx.workers) = (graph.name.as_str().into(), workers);
        (cx.stop, cx.message_timeout) = (supervisor.stop.child_token(), graph.message_timeout);
        let ((opened, outcome), run) = (oneshot::channel(), supervisor.clone());
        supervisor.spawn(&Handle::current(), async move {
            let own = function.clone();
            let outcome = spawn_blocking(move || own.open(&cx)).await.map_err(Error::fatal).and_then(|it| it);
            let _ =
                opened.send(outcome.map_err(|why| Error::fatal(why).context(format_args!("the function `{name}`"))));
            run.guard(std::future::pending::<Result<()>>()).await;
            let _ = spawn_blocking(move || function.close()).await;
        });
        opening.push(outcome);
    }
    for outcome in opening {
        answer(outcome).await?;
    }
    Ok(())
}
