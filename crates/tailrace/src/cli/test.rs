//! `tailrace test`: the tests in a pipeline file, each run in memory.

use std::io::{self, Write};

use clap::Args;
use tailrace_core::PlanError;

use super::console::{Console, printed};
use super::failure::Failure;
use super::pipeline::PipelineArguments;
use crate::testing::{self, check_cases};
use crate::{PipelineError, Registry};

const EXAMPLE: &str = "add some, such as:

tests:
  - name: refunds are left out
    given: {SOURCE: [{id: 1, total: 5}, {id: 2, total: -5}]}
    expect: {SINK: [{id: 1}]}";

#[derive(Args)]
pub(super) struct Test {
    #[command(flatten)]
    pipeline: PipelineArguments,
    /// Run only the tests whose names contain this text.
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

impl Test {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let pipeline = self.pipeline.read(console)?;
        let (file, cases) = (&pipeline.file, &pipeline.settings.tests);
        check_cases(&pipeline.settings, &file.to_value()).map_err(|error| Failure::Mistake(file.show(error)))?;
        let only = self.only.unwrap_or_default();
        let chosen: Vec<_> = cases.iter().enumerate().filter(|(_, case)| case.name.contains(&only)).collect();
        if cases.is_empty() {
            return Err(Failure::mistake(format_args!("the pipeline has no tests; {EXAMPLE}")));
        } else if chosen.is_empty() {
            let error = PlanError::new(format_args!("no test has `{only}` in its name"));
            return Err(Failure::mistake(error.suggest(&only, cases.iter().map(|case| &case.name)).at("--only")));
        }

        let test = testing::Test::of_cases(&self.pipeline.pipeline, self.pipeline.overrides()?, registry.clone());
        let mut failed = 0;
        for (index, case) in &chosen {
            let wrong = case.run(*index, file, test.clone()).await.map_err(|error| match error {
                PipelineError::Mistake(shown) => Failure::Mistake(shown),
                PipelineError::Failed(why) => Failure::running(why),
            })?;
            let mut report = format!("{:6}  {}\n", if wrong.is_empty() { "ok" } else { "FAILED" }, case.name);
            report.extend(wrong.iter().flat_map(|lines| lines.lines()).map(|line| format!("{:8}{line}\n", "")));
            printed(io::stdout().write_all(file.secrets().mask_message(&report).as_bytes()))?;
            failed += usize::from(!wrong.is_empty());
        }
        let tally = format!("{} passed, {failed} failed", chosen.len() - failed);
        if failed > 0 {
            return Err(Failure::running(tally));
        }
        console.say(tally);
        Ok(())
    }
}
