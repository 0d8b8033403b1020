//! The `onnx` function: its options, and the version of its file that is in use.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ort::environment::Environment;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::function::{Argument, Call, Function};
use tailrace_core::options::List;
use tailrace_core::{Context, Error, Operator, PlanError, Planning, Result};

use crate::arguments::{Binding, bind};
use crate::graph::Graph;
use crate::runtime;
use crate::scoring::Scoring;
use crate::session::Session;
use crate::signature::Signature;

/// Scores rows with an ONNX model. Its arguments are the model's inputs, and several outputs are its value's fields.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Onnx {
    /// The model's file. One that replaces it is used from the next commit on.
    path: String,
    /// The outputs to give, by their names in the model. The default is all of them.
    #[serde(default)]
    output: List<String>,
    /// ONNX Runtime's shared library, or the folder of a Python environment that has the package `onnxruntime`. The
    /// default is the active environment.
    runtime: Option<String>,
    /// The most rows that the model is given at once.
    #[serde(default = "default_batch_size")]
    #[schemars(range(min = 1))]
    batch_size: u32,
}

fn default_batch_size() -> u32 {
    1024
}

impl Operator for Onnx {
    const TYPE: &'static str = "onnx";
    type Plan = Arc<dyn Function>;

    fn plan(self, cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        runtime::disable_telemetry();
        let path = cx.path(&self.path);
        Ok(Arc::new(Model {
            name: cx.function_name().to_owned(),
            signature: Graph::read(&path, &self.output)?.signature,
            path,
            outputs: self.output.0,
            runtime: self.runtime.map(|runtime| cx.path(runtime)),
            batch_rows: self.batch_size as usize,
            opened: Arc::default(),
        }))
    }
}

struct Model {
    name: String,
    path: PathBuf,
    outputs: Vec<String>,
    /// What the queries were planned with, which every version of the file must have.
    signature: Signature,
    runtime: Option<PathBuf>,
    batch_rows: usize,
    opened: Arc<Mutex<Option<Opened>>>,
}

struct Opened {
    runtime: Environment,
    session: Arc<Session>,
    /// That of the last file that was tried, which may have been refused.
    stamp: Stamp,
}

/// What tells one version of a file from the next, also where a copy keeps the time of its original.
#[derive(PartialEq)]
struct Stamp(Option<(u64, u64, i64, i64)>);

impl Stamp {
    fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    }
}

impl Model {
    fn load(&self, runtime: &Environment) -> Result<Arc<Session>> {
        let graph = Graph::read(&self.path, &self.outputs).map_err(|error| Error::fatal(error.message))?;
        let (path, planned) = (self.path.display(), &self.signature);
        if graph.signature != *planned {
            return Err(Error::fatal(format_args!(
                "{path} now has the signature {}, not {planned}, which takes a restart",
                graph.signature
            )));
        }
        match Session::new(runtime, graph, self.path.parent().unwrap_or(Path::new(""))) {
            Ok(session) => Ok(Arc::new(session)),
            Err(error) => Err(Error::fatal(format_args!("ONNX Runtime refuses {path}: {}", error.message().trim()))),
        }
    }
}

impl Function for Model {
    fn bind(&self, arguments: &[Argument]) -> Result<Call, PlanError> {
        let Binding { feeds, parameters } = bind(&self.signature, arguments)?;
        let (opened, batch_rows) = (self.opened.clone(), self.batch_rows);
        Ok(Call::new(parameters, self.signature.result(), move |arguments| {
            let session = opened.lock().as_ref().map(|opened| opened.session.clone());
            let session = session.ok_or_else(|| Error::fatal("the model is not loaded"))?;
            Scoring { session: &session, feeds: &feeds, batch_rows }.score(arguments)
        }))
    }

    fn open(&self, _cx: &Context) -> Result<()> {
        let (runtime, stamp) = (runtime::load(self.runtime.as_deref())?, Stamp::of(&self.path));
        let session = self.load(&runtime)?;
        *self.opened.lock() = Some(Opened { runtime, session, stamp });
        Ok(())
    }

    fn between_commits(&self) {
        // The stamp is taken first, so a file that is still being written is tried again.
        let (stamp, mut opened) = (Stamp::of(&self.path), self.opened.lock());
        let Some(opened) = opened.as_mut().filter(|opened| opened.stamp != stamp) else { return };
        opened.stamp = stamp;
        match self.load(&opened.runtime) {
            Ok(session) => {
                opened.session = session;
                tracing::info!("{}: loaded the new model in {}", self.name, self.path.display());
            }
            Err(error) => tracing::warn!("{}: the earlier model stays in use: {error}", self.name),
        }
    }

    fn close(&self) {
        *self.opened.lock() = None;
    }
}
