//! `tailrace check`: what `run` would refuse, found with no child process and no write, and by default no socket.

use std::io::{self, IsTerminal, Write};

use clap::Args;
use tailrace_core::host::PlannedSource;
use tailrace_core::{Error, ErrorKind, Registry};
use tailrace_engine::{CheckOptions, Checked, Graph, Node, NodeRole, RunError};

use super::console::{Console, printed};
use super::failure::Failure;
use super::pipeline::{Pipeline, PipelineArguments, can_be_sampled};
use super::probes::{Probes, TIMEOUT};
use super::report::report;
use super::start::Start;
use crate::plan::{Planned, Spread};
use crate::testing::check_cases;
use crate::{launch, store};

const AFTER_STOP: &str = "note: the last run has not stopped cleanly. If it is still running and you will stop it \
                          first, check with `--after-stop`";

#[derive(Args)]
pub(super) struct Check {
    #[command(flatten)]
    pipeline: PipelineArguments,
    /// Also connect to each service and read the input's columns. Nothing is changed there.
    #[arg(long)]
    connect: bool,
    /// Assume that the running pipeline is stopped cleanly before this one starts.
    #[arg(long)]
    after_stop: bool,
    #[command(flatten, next_help_heading = "Check a run that has these flags")]
    start: Start,
}

impl Check {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let (mut pipeline, mut probes) = (self.pipeline.read(console)?, Probes::default());
        probes.add_sources(&pipeline.undeclared(registry)?);
        if let Some(url) = store::url(&pipeline.state) {
            probes.add_state(url);
        }
        if self.connect {
            probes.try_all().await;
            pipeline.timeout = Some(TIMEOUT);
        }
        pipeline.may_connect = self.connect && probes.failures().is_empty();
        let may_discover = |source: &PlannedSource| {
            let is_piped = source.claim.as_deref() == Some("standard input") && !io::stdin().is_terminal();
            source.discovery_reads_files || pipeline.may_connect && (can_be_sampled(source) || is_piped)
        };
        let planned = self.start.plan(&pipeline, registry, console, may_discover).await?;
        let file = &pipeline.file;
        check_cases(&pipeline.settings, &file.to_value()).map_err(|error| Failure::Mistake(file.show(error)))?;

        probes.add_graph(&planned.graph);
        if let Some(Spread::Shards { brokers, .. }) = &planned.spread {
            probes.add_cluster(*brokers.clone());
        }
        if self.connect {
            probes.try_all().await;
        }
        let started = self.try_start(&pipeline, &planned, &probes).await;
        probes.close_functions().await;
        if started.as_ref().is_ok_and(|checked| checked.may_be_running) {
            probes.excuse_taken_ports();
        }

        let mut out = Vec::new();
        printed(report(&planned, &mut out).and_then(|()| self.report_services(&planned, &probes, &mut out)))?;
        if started.as_ref().is_ok_and(|checked| checked.has_state && checked.refusals.is_empty()) {
            printed(writeln!(out, "the pipeline fits its state in {}", pipeline.state.display()))?;
        }
        printed(io::stdout().write_all(file.secrets().mask_message(&String::from_utf8_lossy(&out)).as_bytes()))?;

        let mut failures = probes.failures();
        if pipeline.may_connect && !planned.unjudged.is_empty() {
            failures.push(format!(
                "error: the columns of `{}` cannot be found without using up its input: give it a `schema`, or for \
                 `stdin` pipe a sample into this command",
                planned.unjudged[0]
            ));
        }
        match started {
            Ok(checked) => failures.extend(self.judge(checked, &planned.graph, console)),
            Err(RunError::Failed(error)) => failures.push(format!("error: {error}")),
            Err(RunError::Unfit(message)) => {
                failures.push(format!("error: {message}"));
                return Err(Failure::Mistake(failures.join("\n")));
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(Failure::Running(failures.join("\n"))) }
    }

    /// Tries the start of a run: its state, its operators and its tables.
    async fn try_start(&self, pipeline: &Pipeline, planned: &Planned, probes: &Probes) -> Result<Checked, RunError> {
        let (graph, options, instance) = (&planned.graph, self.start.options(), self.start.instance.as_deref());
        launch::admit(planned, instance, &options)?;
        if !planned.unjudged.is_empty() || !pipeline.reaches_state() {
            return Ok(Checked::default());
        }
        let names = graph.operators().map(Node::operator).chain(graph.tables.iter().map(|table| &*table.name));
        let skipped = names.filter(|name| !probes.is_in_reach(name)).map(str::to_owned).collect();
        let how = CheckOptions { skipped, after_stop: self.after_stop, timeout: TIMEOUT };
        let state = pipeline.keeps_state(planned).then_some(&*pipeline.state);
        let mut checked = match launch::check(planned, state, instance, options.clone(), &how).await {
            Err(RunError::Unfit(message)) if !self.after_stop => {
                let how = CheckOptions { after_stop: true, ..how.clone() };
                let would_fit = launch::check(planned, state, instance, options, &how).await.is_ok();
                return Err(RunError::Unfit(if would_fit { format!("{message}\n{AFTER_STOP}") } else { message }));
            }
            checked => checked?,
        };
        // A query may call a function on a table's rows.
        let tables = graph.tables.iter().filter(|_| probes.are_functions_open());
        for table in tables.filter(|table| !how.skipped.contains(&table.name)) {
            if let Err(error) = graph.check_table(table).await {
                checked.refusals.push((format!("the table `{}`", table.name), error));
            }
        }
        Ok(checked)
    }

    /// The errors for the operators that would refuse to start. A pipeline with no state may be checked far from its
    /// files and programs, so without `--connect` their absence is only a warning.
    fn judge(&self, checked: Checked, graph: &Graph, console: &Console) -> Vec<String> {
        let is_in_the_way = |name: &str, error: &Error| {
            let sink = graph.operators().find(|node| node.name == name).and_then(Node::sink);
            error.kind() == ErrorKind::Fatal && sink.is_some_and(|sink| sink.plan.written_file.is_some())
        };
        let mut errors = Vec::new();
        for (name, error) in checked.refusals {
            if self.connect || checked.has_state || is_in_the_way(&name, &error) {
                errors.push(format!("error: {name}: {error}"));
            } else {
                console.warn(format_args!("a run would not start here: {name}: {error}"));
            }
        }
        errors
    }

    fn report_services(&self, planned: &Planned, probes: &Probes, out: &mut impl Write) -> io::Result<()> {
        let ends = planned.graph.operators().filter(|node| !matches!(node.role, NodeRole::Processor(_)));
        let names = ends.map(Node::operator).chain(planned.graph.tables.iter().map(|table| &*table.name));
        let lists = [
            ("not tried", probes.untried(), "; `check --connect` tries each service once"),
            ("connected", probes.answered(), ""),
            ("port in use", probes.excused(), "; the running pipeline is expected to hold it"),
            ("no service to try", names.filter(|name| self.connect && !probes.has(name)).collect(), ""),
        ];
        let mut lists = lists.iter().filter(|(_, names, _)| !names.is_empty());
        lists.try_for_each(|(label, names, note)| writeln!(out, "{label}: {}{note}", names.join(", ")))
    }
}
