//! The `exec` sink: its options.

mod bolt;
mod per_commit;
mod per_run;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::format::{FormatOption, Writer};
use tailrace_core::framing::Framing;
use tailrace_core::{Delivery, Operator, PlanError, Planning, SinkPlan, SinkTable};

use crate::processor::setup::{ChildOptions, refuse};
use crate::program::Program;
use bolt::BoltSink;
use per_commit::PerCommit;
use per_run::PerRun;

/// Writes rows to a program's standard input, or gives them to a Storm bolt.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct ExecSink {
    #[serde(flatten)]
    options: ChildOptions,
    /// How the program is spoken to.
    #[serde(default)]
    protocol: Protocol,
    /// For `lines`: a format's name, or a map of its `type` and options. The default is `json`.
    format: Option<FormatOption>,
    /// For `lines`: what separates records.
    #[serde(default)]
    framing: Framing,
    /// For `lines`: how long one copy of the program runs.
    #[serde(default)]
    child: Lifetime,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    /// Its standard input is records in `format`.
    #[default]
    Lines,
    /// Storm's multilang protocol, for a bolt.
    Storm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Lifetime {
    /// One copy takes all rows of the run. It confirms none of them, so the guarantee is at most once.
    #[default]
    PerRun,
    /// A new copy takes the rows of each commit, and confirms them with exit 0. The guarantee is at least once.
    PerCommit,
}

impl Operator for ExecSink {
    const TYPE: &'static str = "exec";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let plan = match self.protocol {
            Protocol::Lines => self.plan_lines(cx)?,
            Protocol::Storm => self.plan_bolt(cx)?,
        };
        Ok(plan.single().overlaps())
    }
}

impl ExecSink {
    fn plan_lines(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        refuse(&self.options.for_bolts(), "lines", "storm")?;
        let (program, input) = (Program::plan(self.options.command, cx)?, cx.input()?);
        let writer = Writer::new(cx.format(self.format.as_ref(), Some("json"))?, &input.schema, Some(self.framing))?;
        let header = writer.header().clone();
        let plan = match self.child {
            Lifetime::PerRun => SinkPlan::new(move || PerRun::new(program.clone(), header.clone())).guarantee(
                Delivery::AtMostOnce,
                "without `child: per_commit` the program confirms no row, so a kill can lose rows and repeat others",
            ),
            Lifetime::PerCommit => SinkPlan::new(move || PerCommit::new(program.clone(), header.clone())).guarantee(
                Delivery::AtLeastOnce,
                "the program confirms its rows with exit 0 before they are committed",
            ),
        };
        Ok(plan.encoded(writer))
    }

    fn plan_bolt(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let for_lines = [
            ("format", self.format.is_some()),
            ("framing", self.framing != Framing::Lines),
            ("child", self.child != Lifetime::PerRun),
        ];
        refuse(&for_lines, "storm", "lines")?;
        let setup = Arc::new(self.options.plan(cx.each_input()?, None, cx)?);
        let tables = setup.inputs.iter().map(|input| {
            let writer = Writer::new(setup.json.clone(), &input.schema, None)?;
            Ok(SinkTable::of_columns(input.schema.clone()).encoded(writer))
        });
        let tables = tables.collect::<Result<_, PlanError>>()?;
        Ok(SinkPlan::new(move || BoltSink::new(setup.clone()))
            .tables("", tables)
            .guarantee(Delivery::AtLeastOnce, "the bolt acks each tuple before it is committed"))
    }
}
