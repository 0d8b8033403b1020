//! How a run starts: the flags and the refusals that `run` and `check` share.

use clap::Args;
use tailrace_core::host::PlannedSource;
use tailrace_core::{PlanError, Registry};
use tailrace_engine::cluster::is_cluster;
use tailrace_engine::{RunOptions, stored_operators};

use super::console::Console;
use super::failure::Failure;
use super::pipeline::Pipeline;
use crate::plan::{Planned, Spread};
use crate::store::{self, Access};

#[derive(Args)]
pub(super) struct Start {
    /// Use this many threads to decode, process and encode. The default is one for each core.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// Give this process a name in its cluster. The default is the host's name.
    #[arg(long, value_name = "NAME")]
    pub instance: Option<String>,
    /// Start without the state of this operator. You can repeat the flag.
    #[arg(long, value_name = "OPERATOR")]
    reset: Vec<String>,
    /// Start without any state except the dead letters, and read the input again.
    #[arg(long)]
    pub fresh: bool,
}

impl Start {
    /// Plans the pipeline, with the columns that each source finds if it `may_discover`.
    pub async fn plan(
        &self,
        pipeline: &Pipeline,
        registry: &Registry,
        console: &Console,
        may_discover: impl Fn(&PlannedSource) -> bool,
    ) -> Result<Planned, Failure> {
        self.check_resets(pipeline).await?;
        let is_reset = |name: &str| self.fresh || self.reset.iter().any(|reset| reset == name);
        let planned = pipeline.plan(registry, console, is_reset, may_discover).await?;
        if self.workers.is_some() && matches!(planned.spread, Some(Spread::Shards { .. })) {
            return Err(Failure::mistake("--workers: each shard has one worker, so set `cluster.shards` instead"));
        }
        Ok(planned)
    }

    pub fn options(&self) -> RunOptions {
        let options = RunOptions { fresh: self.fresh, reset: self.reset.clone(), ..RunOptions::default() };
        RunOptions { workers: self.workers.map_or(options.workers, usize::from), ..options }
    }

    async fn check_resets(&self, pipeline: &Pipeline) -> Result<(), Failure> {
        if self.reset.is_empty() || !pipeline.reaches_state() {
            return Ok(());
        }
        // An operator that has left the pipeline may still have state to drop.
        let store = store::open(&pipeline.state, Access::Read).map_err(Failure::running)?;
        let stored = pipeline.ask("state", || stored_operators(&*store)).await.map_err(Failure::running)?;
        // In a cluster, another instance may have dropped that state already.
        if stored.is_empty() && pipeline.ask("state", || is_cluster(&*store)).await.map_err(Failure::running)? {
            return Ok(());
        }
        let operators = || pipeline.settings.operators().chain(stored.iter().map(String::as_str));
        if let Some(name) = self.reset.iter().find(|name| !operators().any(|operator| operator == *name)) {
            let error = PlanError::new(format_args!("there is no operator `{name}`")).suggest(name, operators());
            return Err(Failure::mistake(error.at("--reset")));
        }
        Ok(())
    }
}
