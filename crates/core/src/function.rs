//! Functions that a pipeline lists under `functions`, and its queries call a batch at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;

use crate::{Context, Error, PlanError, Result};

/// A function that queries can call. All workers share it, and each of its methods may block.
///
/// It may give another value each time. Over rows that can be deleted, the query stores the value with the row.
pub trait Function: Send + Sync {
    /// Plans one call in a query, or says why these arguments do not fit. Like all planning, it starts no child.
    fn bind(&self, arguments: &[Argument]) -> Result<Call, PlanError>;

    /// Gets ready, before a run's first row. `check --connect` calls it too. It may be called again after `close`.
    fn open(&self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Hears that one commit's rows have all been computed, and none of the next one's. The sources wait meanwhile.
    fn between_commits(&self) {}

    /// Releases its children and files. It is always called, also after a failed `open`.
    fn close(&self) {}
}

/// A function with the name that queries call it by.
#[derive(Clone)]
pub struct NamedFunction {
    /// Its key under `functions`.
    pub name: String,
    /// What it does.
    pub function: Arc<dyn Function>,
}

/// What a query passes to a function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Argument {
    /// The name that it is given by, as in `age => 3`. Named arguments come after the others.
    pub name: Option<String>,
    /// Its type. That of a bare `null` is `Null`.
    pub kind: DataType,
}

impl Argument {
    /// See the fields.
    pub fn new(name: Option<String>, kind: DataType) -> Self {
        Self { name, kind }
    }
}

/// How a function takes one argument.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// The type that the argument is cast to. A row whose value does not fit fails.
    pub kind: DataType,
    /// Whether the function sees a null here. Otherwise that row's result is null, and the function never sees the row.
    pub takes_null: bool,
}

impl Parameter {
    /// One that never sees a null.
    pub fn new(kind: DataType) -> Self {
        Self { kind, takes_null: false }
    }

    /// See [`takes_null`](Self::takes_null).
    pub fn taking_null(self, takes_null: bool) -> Self {
        Self { takes_null, ..self }
    }
}

type Compute = dyn Fn(&RecordBatch) -> Result<Answers> + Send + Sync;

/// One planned call of a function.
#[derive(Clone)]
#[non_exhaustive]
pub struct Call {
    /// One for each argument, in the order in which the query has them.
    pub parameters: Vec<Parameter>,
    /// The type of its values.
    pub result: DataType,
    /// See [`new`](Self::new).
    pub compute: Arc<Compute>,
}

impl Call {
    /// `compute` gets a batch, never empty, with a column for each parameter. Several workers call it at once.
    ///
    /// If it gives an `Err` about a record, every row of the batch fails with it.
    pub fn new(
        parameters: Vec<Parameter>,
        result: DataType,
        compute: impl Fn(&RecordBatch) -> Result<Answers> + Send + Sync + 'static,
    ) -> Self {
        Self { parameters, result, compute: Arc::new(compute) }
    }
}

/// What a function makes of a batch.
#[derive(Debug)]
pub struct Answers {
    /// A value of the call's result type for each row. That of a failed row is ignored.
    pub values: ArrayRef,
    /// The rows that failed, each by its index. Each meets the processor's `on_error`.
    pub failed: Vec<(usize, Error)>,
}

impl From<ArrayRef> for Answers {
    fn from(values: ArrayRef) -> Self {
        Self { values, failed: Vec::new() }
    }
}
