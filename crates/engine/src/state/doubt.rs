//! An epoch that a sink's transaction was to decide, and that a crash left in doubt.
//!
//! Its manifest is written before the transaction commits, and names the sink. The manifest before it is deleted only
//! after that. So while both exist, the sink's service alone knows which of them holds.

use serde::Deserialize;
use tailrace_core::{Context, Error, Intent, Result};

use super::Manifest;
use crate::patience::patiently;
use crate::{Graph, RunError, RunOptions};

/// Whether the transaction of the sink `name` committed. If it did not, it never will.
pub async fn is_committed(
    manifest: &Manifest,
    name: &str,
    graph: &Graph,
    options: &RunOptions,
) -> Result<bool, RunError> {
    if options.fresh || options.reset.iter().any(|reset| reset == name) {
        return Ok(false);
    }
    let stored = manifest.operators.get(name);
    let node =
        graph.nodes.iter().find(|node| node.name == name && stored.is_some_and(|at| at.kind == node.described()));
    let Some((planned, make)) = node.and_then(|node| Some((node.sink()?, node.sink()?.plan.transactional.as_ref()?)))
    else {
        return Err(RunError::Unfit(format!(
            "only the sink `{name}` can tell whether the last epoch was committed, and it is no longer in the pipeline \
             as it was: run the pipeline as it was and stop it cleanly, or go on with `--reset {name}`, which may \
             repeat that epoch's rows, or drop all state with `--fresh`"
        )));
    };
    let saved = stored.and_then(|stored| stored.saved.first()).cloned().unwrap_or_default();
    let intent = Intent::deserialize(saved).map_err(Error::fatal)?;
    let mut cx = Context::detached(name);
    (cx.pipeline, cx.state_id) = (graph.name.as_str().into(), manifest.state_id.as_str().into());
    (cx.schema, cx.stop, cx.message_timeout) =
        (planned.schema.clone(), options.stop.child_token(), graph.message_timeout);

    let mut sink = make();
    let asking = async {
        patiently!(name, sink.open(&cx).await)?;
        patiently!(name, sink.roll_back().await)
    };
    let found: Option<Result<_>> = options.stop.run_until_cancelled(asking).await;
    sink.close().await;
    let Some(found) = found else { return std::future::pending().await };
    Ok(found.and_then(|found| intent.is_committed(found)).map_err(|error| error.context(name))?)
}
