//! `tailrace retire`: releases what a pipeline's sources keep in their services.

use clap::Args;
use tailrace_core::{PlanError, Registry};
use tailrace_engine::{forget_held, held};

use super::console::Console;
use super::failure::Failure;
use super::pipeline::PipelineArguments;
use crate::store::{self, Access};

#[derive(Args)]
pub(super) struct Retire {
    #[command(flatten)]
    pipeline: PipelineArguments,
    /// Retire only this source, so that you can remove or rename it. You can repeat the flag.
    #[arg(long, value_name = "NAME")]
    source: Vec<String>,
}

impl Retire {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let pipeline = self.pipeline.read(console)?;
        let sources = pipeline.sources(registry)?;
        let reading = store::open(&pipeline.state, Access::Read).map_err(Failure::running)?;
        let mut all = held(&*reading).await.map_err(Failure::running)?;
        let names = || sources.iter().map(|(name, _)| name).chain(all.keys());
        if let Some(name) = self.source.iter().find(|name| !names().any(|known| known == *name)) {
            let error = PlanError::new(format_args!("there is no source `{name}`")).suggest(name, names());
            return Err(Failure::mistake(error.at("--source")));
        }
        all.retain(|name, _| self.source.is_empty() || self.source.contains(name));
        if all.is_empty() {
            console.say(format_args!("no source holds anything, by the state in {}", pipeline.state.display()));
            return Ok(());
        }
        let (store, mut left) = (store::open(&pipeline.state, Access::Own).map_err(Failure::running)?, Vec::new());
        for (name, held) in all {
            let Some(retire) = sources.iter().find(|(own, _)| *own == name).and_then(|(_, plan)| plan.retire.as_ref())
            else {
                left.push(format!("`{name}` is no longer in the pipeline, so {} stays: {}", held.what, held.by_hand));
                continue;
            };
            retire(held.clone()).await.map_err(|error| Failure::running(error.context(&name)))?;
            forget_held(&*store, &name).await.map_err(Failure::running)?;
            console.say(format_args!("{name}: dropped {}", held.what));
        }
        if left.is_empty() { Ok(()) } else { Err(Failure::running(left.join("\n"))) }
    }
}
