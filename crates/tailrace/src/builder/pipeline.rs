//! A pipeline that is written in Rust.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::blueprint::{Blueprint, OperatorSpec, Outlet, Section};
use super::record::convert::Record;
use super::running::{block_on, run};
use super::spec::to_option;
use super::{Assembly, Configure, PipelineError, Report, Spec};
use crate::Registry;
use crate::cli::{Console, stop_on_signal};
use crate::plan::Found;

/// A pipeline that is written in Rust. It is planned, run and resumed exactly as a pipeline file is.
///
/// It is a handle: its clones and its [`Stream`]s all add to the same pipeline. Mistakes are reported when it is
/// [checked](Self::check) or run.
///
/// ```no_run
/// use serde::{Deserialize, Serialize};
/// use tailrace::{Files, Pipeline};
///
/// #[derive(Serialize, Deserialize)]
/// struct Order {
///     day: String,
///     total: f64,
/// }
///
/// Pipeline::new("large-orders")
///     .source::<Order>(Files::csv("orders.csv"))
///     .filter(|order| order.total > 100.0)
///     .sink(Files::parquet("lake/").partition_by(["day"]))
///     .run()?;
/// # Ok::<(), tailrace::PipelineError>(())
/// ```
#[derive(Clone)]
pub struct Pipeline(Arc<Mutex<Blueprint>>);

impl Pipeline {
    /// An empty pipeline. Its state is in `.tailrace/NAME`, unless it [names a folder](Self::state).
    pub fn new(name: &str) -> Self {
        Self(Arc::new(Mutex::new(Blueprint { name: name.to_owned(), ..Blueprint::default() })))
    }

    /// Adds a table, which queries `join` by this name. Its `schema` is found as a [source](Self::source)'s is.
    pub fn table<T: Record>(&self, name: &str, table: impl Configure) -> Self {
        let mut part = OperatorSpec::new(Section::Tables, "table", table.named(name), Vec::new());
        part.shape = T::shape();
        self.add(part);
        self.clone()
    }

    /// Adds a function, which queries call by this name: a [`row_function`](super::row_function), or any that a pipeline
    /// file could list.
    pub fn function(&self, name: &str, function: impl Configure) -> Self {
        self.add(OperatorSpec::new(Section::Functions, "function", function.named(name), Vec::new()));
        self.clone()
    }

    /// The sink that gets a copy of each dead letter.
    pub fn dead_letters(&self, sink: impl Configure) -> Self {
        let sink = sink.into_spec();
        self.with(|blueprint| blueprint.dead_letters = Some(sink))
    }

    /// Sets any option by its path in a pipeline file, such as `checkpoint.interval` or `sinks.out.path`.
    pub fn option(&self, path: &str, value: impl Serialize) -> Self {
        let value = to_option(value);
        self.with(|blueprint| blueprint.settings.push((path.to_owned(), value)))
    }

    /// The folder that holds its state.
    pub fn state(&self, folder: impl AsRef<Path>) -> Self {
        self.option("state", folder.as_ref())
    }

    /// The folder that relative paths start from. The default is the working folder.
    pub fn folder(&self, folder: impl AsRef<Path>) -> Self {
        self.with(|blueprint| blueprint.folder = Some(folder.as_ref().to_owned()))
    }

    /// The operators that [`Spec::new`] and `format` can name. The default is the standard ones.
    pub fn registry(&self, registry: Registry) -> Self {
        self.with(|blueprint| blueprint.registry = Some(registry))
    }

    /// How many threads decode, process and encode. The default is the cores.
    pub fn workers(&self, workers: usize) -> Self {
        self.with(|blueprint| blueprint.workers = Some(workers))
    }

    /// This process's name in the `cluster` that an [option](Self::option) sets. The default is its host's.
    pub fn instance(&self, name: &str) -> Self {
        self.with(|blueprint| blueprint.instance = Some(name.to_owned()))
    }

    /// Has each run drop one operator's state, as `--reset` does.
    pub fn reset(&self, operator: &str) -> Self {
        self.with(|blueprint| blueprint.reset.push(operator.to_owned()))
    }

    /// Has each run drop all state but the dead letters, as `--fresh` does.
    pub fn fresh(&self) -> Self {
        self.with(|blueprint| blueprint.fresh = true)
    }

    /// Validates it with no I/O, and gives what its pipeline file would hold. What depends on columns that a source
    /// finds in its input is judged only by a run.
    pub fn check(&self) -> Result<Value, PipelineError> {
        let mut assembly = self.assemble()?;
        assembly.plan(&Found::new())?;
        Ok(assembly.tree.into())
    }

    /// Runs it as `tailrace run` does: from its state, until its input ends or a signal comes.
    ///
    /// It takes SIGINT and SIGTERM for the rest of the process, and logs to standard error unless `tracing` is set up.
    pub fn run(&self) -> Result<Report, PipelineError> {
        // These threads only wait on I/O. The engine gives each worker a thread of its own.
        block_on(tokio::runtime::Builder::new_multi_thread().worker_threads(2), || async {
            let (blueprint, console) = (self.0.lock().clone(), Console::open());
            let assembly = blueprint.assemble()?;
            console.hide(&assembly.secrets());
            let stop = stop_on_signal(console).map_err(|error| format!("cannot listen for signals: {error}"));
            run(&blueprint, assembly, stop.map_err(PipelineError::Failed)?).await
        })
    }

    /// Runs it on the caller's Tokio runtime, and leaves signals and the log alone. When `stop` is ready, it commits
    /// what it has read and ends.
    pub async fn run_until(&self, stop: impl Future<Output = ()>) -> Result<Report, PipelineError> {
        let (blueprint, token) = (self.0.lock().clone(), CancellationToken::new());
        // A run whose future is dropped must not read on.
        let _stops = token.clone().drop_guard();
        let mut running = std::pin::pin!(run(&blueprint, blueprint.assemble()?, token.clone()));
        tokio::select! {
            report = &mut running => return report,
            () = stop => token.cancel(),
        }
        running.await
    }

    pub(crate) fn assemble(&self) -> Result<Assembly, PipelineError> {
        self.0.lock().assemble()
    }

    fn with(&self, change: impl FnOnce(&mut Blueprint)) -> Self {
        change(&mut self.0.lock());
        self.clone()
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn add(&self, part: OperatorSpec) -> Outlet {
        let parts = &mut self.0.lock().parts;
        parts.push(part);
        Outlet { part: parts.len() - 1, stream: None }
    }

    pub(super) fn configure(&self, outlet: &Outlet, change: impl FnOnce(Spec) -> Spec) {
        let spec = &mut self.0.lock().parts[outlet.part].spec;
        *spec = change(spec.clone());
    }
}
