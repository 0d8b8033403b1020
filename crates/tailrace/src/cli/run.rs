//! `tailrace run`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use tailrace_core::Registry;
use tailrace_engine::{Ending, Graph, RunError, RunOptions, Status};
#[cfg(feature = "watch")]
use tokio_util::sync::CancellationToken;

use super::console::Console;
use super::failure::Failure;
use super::pipeline::{Pipeline, PipelineArguments};
use super::progress;
use super::start::Start;
use super::summary::Summary;
use crate::launch::{Planner, launch};
use crate::plan::{Found, Planned, without_adapters};
use crate::signal::stop_on_signal;
use crate::store;
#[cfg(feature = "watch")]
use crate::watch::{self, Watch};

#[derive(Args)]
pub(super) struct Run {
    #[command(flatten)]
    pipeline: PipelineArguments,
    #[command(flatten)]
    start: Start,
    /// Serve metrics, health and a live page on this port of loopback, or at HOST:PORT.
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Write each operator's counts for this run to this file as JSON.
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
}

/// What shows a run, and plans it again when its columns change.
struct Showing<'a> {
    pipeline: &'a Pipeline,
    registry: &'a Registry,
    console: &'a Console,
    /// With the number of workers.
    #[cfg(feature = "watch")]
    watch: Option<(Watch, usize)>,
    summary: Summary,
    bar: Option<Box<dyn Send>>,
}

impl Planner for Showing<'_> {
    fn plan(&mut self, found: &Found) -> Result<Planned, String> {
        self.pipeline.plan_with(self.registry, found)
    }

    fn show(&mut self, shown: &Graph) {
        #[cfg(feature = "watch")]
        self.watch.iter_mut().for_each(|(watch, workers)| watch.show(shown, *workers));
        (self.summary, self.bar) = (Summary::of(shown), None);
        self.bar = Some(Box::new(progress::show(shown, self.console)));
    }
}

impl Run {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let started = Instant::now();
        let mut pipeline = self.pipeline.read(console)?;
        pipeline.waits = true;
        self.check_arguments()?;
        let stop = stop_on_signal(console.clone())
            .map_err(|error| Failure::running(format_args!("cannot listen for signals: {error}")))?;
        let status = Status::default();
        #[cfg(feature = "watch")]
        let watch = self.serve(&status, &stop, console).await?;

        // The state may be out of reach, and finding a source's columns may wait for its first record.
        let planning = status.follow(self.start.plan(&pipeline, registry, console, |_| true));
        let Some(planned) = stop.run_until_cancelled(planning).await.transpose()? else { return Ok(()) };

        let keeps_state = pipeline.keeps_state(&planned);
        let state = keeps_state.then_some(&*pipeline.state);
        if self.start.fresh
            && planned.spread.is_none()
            && state.is_some_and(|state| state.exists() || store::url(state).is_some())
        {
            console.warn("--fresh reads the input from its start, and will write the same rows again");
        }
        let options = RunOptions { stop, digest: Some(super::replay::digest(&pipeline)), ..self.start.options() };

        let mut showing = Showing {
            pipeline: &pipeline,
            registry,
            console,
            #[cfg(feature = "watch")]
            watch: watch.map(|watch| (watch, options.workers)),
            summary: Summary::default(),
            bar: None,
        };
        showing.show(&without_adapters(&planned.graph));
        let outcome =
            status.follow(launch(&planned, state, self.start.instance.as_deref(), options, Some(&mut showing))).await;
        let summary = std::mem::take(&mut showing.summary);
        showing.bar = None;

        let written = self.summary.as_deref().map_or(Ok(()), |path| summary.write(path));
        let ending = match outcome {
            Ok(Ending::InputEnded) => "finished",
            Ok(_) => "stopped",
            Err(RunError::Unfit(message)) => return Err(Failure::mistake(message)),
            Err(RunError::Failed(error)) => return Err(Failure::running(error)),
        };
        let seconds = started.elapsed().as_secs_f64();
        console.report(format_args!("{ending} after {seconds:.2} s"), &summary, summary.to_json());
        if let count @ 1.. = summary.dead_lettered() {
            let what =
                if count == 1 { "record failed and is a dead letter" } else { "records failed and are dead letters" };
            let shown = if keeps_state { "see `tailrace dead-letters list`" } else { "with no state, none is kept" };
            console.warn(format_args!("{count} {what}; {shown}"));
        }
        written
    }

    #[cfg(feature = "watch")]
    async fn serve(
        &self,
        status: &Status,
        stop: &CancellationToken,
        console: &Console,
    ) -> Result<Option<Watch>, Failure> {
        let Some(http) = &self.http else { return Ok(None) };
        let addresses = watch::addresses(http).map_err(|error| Failure::mistake(format_args!("--http: {error}")))?;
        let watch = Watch::start(&addresses, status.clone(), stop.clone(), console.clone()).await;
        let watch =
            watch.map_err(|error| Failure::running(format_args!("--http: cannot listen on {http}: {error}")))?;
        console.say(format_args!("watch it at http://{}/", watch.address));
        Ok(Some(watch))
    }

    fn check_arguments(&self) -> Result<(), Failure> {
        if self.http.is_some() && cfg!(not(feature = "watch")) {
            return Err(Failure::mistake("--http: this binary was built without the Cargo feature `watch`"));
        }
        // The summary is written last, when it would be too late to say this.
        match self.summary.as_deref().and_then(|path| path.parent()) {
            Some(folder) if !folder.as_os_str().is_empty() && !folder.is_dir() => {
                Err(Failure::mistake(format_args!("--summary: there is no folder {}", folder.display())))
            }
            _ => Ok(()),
        }
    }
}
