//! Python functions for queries.
//!
//! They run in child processes, one for each worker that calls them at a time. So no interpreter lock limits them,
//! tailrace links no Python, and a crash takes only a child with it. Planning starts no child: it reads the function's
//! annotations from its source (`definition`, `annotation`). A function of rows gets whole columns (`arguments`,
//! `results`), which `child.py` converts with the standard library alone. A function of batches gets Arrow (`batch`).

mod annotation;
mod arguments;
mod batch;
mod child;
mod definition;
mod function;
pub mod interpreter;
mod message;
mod pool;
mod request;
mod results;
mod tokens;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::DataType;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tailrace_core::convert::canonical_type;
use tailrace_core::function::Function;
use tailrace_core::options::Period;
use tailrace_core::{Operator, PlanError, Planning, Registry, schema};

use child::Program;
use definition::Definition;
use function::PythonFunction;

/// Adds the `python` function.
pub fn register(registry: Registry) -> Registry {
    registry.with::<Python>()
}

/// A function in a Python file, called for each row or for each Arrow batch.
#[derive(Deserialize, JsonSchema)]
struct Python {
    /// The file that defines it.
    path: PathBuf,
    /// Its name in that file. The default is its name under `functions`.
    name: Option<String>,
    /// The type of its result, as in a `schema`. The default follows from its annotation.
    returns: Option<Value>,
    /// Whether it takes and gives Arrow arrays, which needs the package pyarrow.
    #[serde(default)]
    batch: bool,
    /// The folder of a virtual or conda environment, or an interpreter. The default is the active environment.
    python: Option<PathBuf>,
    /// How long it may take for one row, or with `batch` for one batch.
    #[serde(default = "default_timeout")]
    timeout: Period,
}

fn default_timeout() -> Period {
    Period::seconds(30)
}

impl Operator for Python {
    const TYPE: &'static str = "python";
    type Plan = Arc<dyn Function>;

    fn plan(self, cx: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
        let (path, shown) = (cx.path(&self.path), self.path.display());
        let source = std::fs::read(&path)
            .map_err(|error| PlanError::new(format_args!("cannot read `{shown}`: {error}")).at("path"))?;
        let name = self.name.clone().unwrap_or_else(|| cx.function_name().to_owned());
        let definition = Definition::find(&String::from_utf8_lossy(&source), &name);
        let definition = definition.map_err(|error| error.at(if self.name.is_some() { "name" } else { "path" }))?;
        if self.timeout.0.is_zero() {
            return Err(PlanError::new("`timeout` must be more than 0").at("timeout"));
        }
        let result = self.result(&name, &definition)?;
        let python = self.python.as_deref().map(|named| interpreter::named(named, cx.folder()));
        let (python, folder) = (python.unwrap_or_else(interpreter::active), cx.folder().to_owned());
        let program = Program { python, folder, path, source };
        Ok(Arc::new(PythonFunction::new(program, name, definition, result, self.batch, self.timeout.0)))
    }
}

impl Python {
    fn result(&self, name: &str, definition: &Definition) -> Result<DataType, PlanError> {
        let Some(returns) = &self.returns else {
            return definition.result.clone().filter(|_| !self.batch).ok_or_else(|| {
                let annotate = if self.batch { "" } else { "annotate it, as in `-> str`, or " };
                PlanError::new(format_args!("the type that `{name}` returns is not known"))
                    .hint(format_args!("{annotate}add `returns`, as in `returns: text`"))
            });
        };
        let columns = schema::parse(&json!({"returns": returns}))?;
        Ok(canonical_type(columns.field(0).data_type()))
    }
}
