//! What an operator may ask while it is planned.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use serde_json::{Map, Value};

use crate::database::TableName;
use crate::format::{Format, FormatOption};
use crate::function::NamedFunction;
use crate::{Mode, PlanError, Registry, Table, TimeColumn};

/// One input of a processor or sink.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// The number by which [`Processor::process`](crate::Processor::process) names it.
    pub port: usize,
    /// Its columns.
    pub schema: SchemaRef,
    /// Those of them that hold its event time.
    pub times: Vec<TimeColumn>,
    /// What its rows mean. Unless they are append-only, its batches have [further columns](crate::changes).
    pub mode: Mode,
    /// The table that it is, if it comes straight from a source that has `tables`.
    pub table: Option<TableName>,
    /// Whether the columns of a source behind it have [changed](crate::evolution) since they were first found. A sink
    /// then adds and widens columns in its target, also in one that it did not create.
    pub has_evolved: bool,
}

/// What a processor's `on_late` asks of its windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LateRows {
    /// A row that comes after its window is [late](crate::Error::late).
    #[default]
    Fail,
    /// It corrects the window's result, for so long after the window's end or else for ever.
    Update(Option<Duration>),
}

impl Input {
    /// An input with no event time.
    pub fn new(port: usize, schema: SchemaRef) -> Self {
        Self { port, schema, times: Vec::new(), mode: Mode::Append, table: None, has_evolved: false }
    }

    fn append_only(self) -> Result<Self, PlanError> {
        if self.mode.is_updating() { Err(only_appends()) } else { Ok(self) }
    }
}

/// The refusal of an updating input, by an operator that did not ask for changes.
pub fn only_appends() -> PlanError {
    PlanError::new("its input is updating, so rows change and go, but it can only append rows").at("input").hint(
        "add `changelog: true` to get each change as a row, or write to one file, PostgreSQL, MySQL, Kafka or Elasticsearch. \
         For a lake table that takes updates, use the `iceberg` sink",
    )
}

/// The rest of the graph, as the planner offers it to one operator. Asking for an input is what connects it.
pub trait Streams {
    /// What the operator's `input` option names.
    fn input(&mut self) -> Result<Input, PlanError>;
    /// The same, as its changelog if it is updating.
    fn changelog(&mut self) -> Result<Input, PlanError> {
        self.input()
    }
    /// Each table of the source that `input` names, or else that one input.
    fn tables(&mut self) -> Result<Vec<Input>, PlanError> {
        Ok(vec![self.input()?])
    }
    /// Each stream that the `input` option names, with that name and on a port of its own.
    fn each_input(&mut self) -> Result<Vec<(String, Input)>, PlanError> {
        Ok(vec![("input".to_owned(), self.input()?)])
    }
    /// The operator's `state_ttl`.
    fn state_ttl(&mut self) -> Option<Duration> {
        None
    }
    /// The operator's `on_late`.
    fn late_rows(&mut self) -> LateRows {
        LateRows::Fail
    }
    /// The stream of exactly this name. Asking twice gives the same port.
    fn named(&mut self, name: &str) -> Result<Input, PlanError>;
    /// Every name that `named` knows.
    fn names(&self) -> Vec<String>;
    /// The table of exactly this name.
    fn table(&mut self, name: &str) -> Result<Table, PlanError> {
        Err(PlanError::new(format_args!("no table is named `{name}`")))
    }
    /// Every name that `table` knows.
    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }
    /// The pipeline's `functions`.
    fn functions(&self) -> Vec<NamedFunction> {
        Vec::new()
    }
}

/// One input called `input`, for planning an operator by itself.
impl Streams for SchemaRef {
    fn input(&mut self) -> Result<Input, PlanError> {
        Ok(Input::new(0, self.clone()))
    }

    fn named(&mut self, name: &str) -> Result<Input, PlanError> {
        match name {
            "input" => self.input(),
            _ => Err(PlanError::new(format_args!("nothing is named `{name}`"))),
        }
    }

    fn names(&self) -> Vec<String> {
        vec!["input".to_owned()]
    }
}

/// An operator's view of the pipeline while it is planned.
pub struct Planning<'a> {
    registry: &'a Registry,
    folder: &'a Path,
    streams: &'a mut dyn Streams,
    function_name: &'a str,
}

impl<'a> Planning<'a> {
    /// What a host gives one operator to plan with.
    pub fn new(registry: &'a Registry, folder: &'a Path, streams: &'a mut dyn Streams) -> Self {
        Self { registry, folder, streams, function_name: "" }
    }

    /// What a host gives the function of this name to plan with.
    pub fn of_function(self, function_name: &'a str) -> Self {
        Self { function_name, ..self }
    }

    /// For a function, its key under `functions`.
    pub fn function_name(&self) -> &str {
        self.function_name
    }

    /// The functions that a query may call. Its plan [lists](crate::ProcessorPlan::calls) those that it does.
    pub fn functions(&self) -> Vec<NamedFunction> {
        self.streams.functions()
    }

    /// The pipeline file's folder, which relative paths start from and children start in.
    pub fn folder(&self) -> &Path {
        self.folder
    }

    /// Where a path from an option leads.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    /// Connects what the `input` option names, and refuses an updating stream.
    pub fn input(&mut self) -> Result<Input, PlanError> {
        self.streams.input()?.append_only()
    }

    /// As [`input`](Self::input), for an operator that tells its inputs apart. Each comes with its name and on a port of
    /// its own, so their columns may differ.
    pub fn each_input(&mut self) -> Result<Vec<(String, Input)>, PlanError> {
        self.streams.each_input()?.into_iter().map(|(name, input)| Ok((name, input.append_only()?))).collect()
    }

    /// Connects what the `input` option names, for an operator that also takes [rows that change](crate::changes).
    pub fn changes(&mut self) -> Result<Input, PlanError> {
        self.streams.input()
    }

    /// As [`changes`](Self::changes), for a sink that can write [several tables](crate::SinkPlan::tables). Where
    /// `input` names a source with `tables`, it connects each of them, and their ports count from 0. Any other sink is
    /// planned once for each table.
    pub fn tables(&mut self) -> Result<Vec<Input>, PlanError> {
        self.streams.tables()
    }

    /// Connects what the `input` option names. An updating stream comes as its append-only changelog, whose first
    /// column `op` is `insert` or `delete`.
    pub fn changelog(&mut self) -> Result<Input, PlanError> {
        self.streams.changelog()
    }

    /// Connects the stream of exactly this name, for an operator that finds its inputs elsewhere, as in a query. It
    /// refuses an updating stream.
    pub fn stream(&mut self, name: &str) -> Result<Input, PlanError> {
        self.streams.named(name)?.append_only()
    }

    /// As [`stream`](Self::stream), for an operator that also takes [rows that change](crate::changes).
    pub fn stream_changes(&mut self, name: &str) -> Result<Input, PlanError> {
        self.streams.named(name)
    }

    /// How long a key that does not change is remembered. The option is refused on a processor that never asks.
    pub fn state_ttl(&mut self) -> Option<Duration> {
        self.streams.state_ttl()
    }

    /// What windows do with late rows. `on_late: update` is refused on a processor that never asks.
    pub fn late_rows(&mut self) -> LateRows {
        self.streams.late_rows()
    }

    /// The names that [`stream`](Self::stream) knows.
    pub fn stream_names(&self) -> Vec<String> {
        self.streams.names()
    }

    /// The table of exactly this name.
    pub fn table(&mut self, name: &str) -> Result<Table, PlanError> {
        self.streams.table(name)
    }

    /// The names that [`table`](Self::table) knows.
    pub fn table_names(&self) -> Vec<String> {
        self.streams.table_names()
    }

    /// Reads a `schema` option: a map from names to types, or the path of an `.avsc` file.
    pub fn columns(&mut self, option: &Value) -> Result<SchemaRef, PlanError> {
        let Value::String(path) = option else { return crate::schema::parse(option) };
        let options = FormatOption::Options(Map::from_iter([("schema".to_owned(), option.clone())]));
        let format = self.format(Some(&options), Some("avro")).map_err(|error| {
            let error = PlanError { path: Vec::new(), ..error };
            if path.contains('.') {
                error
            } else {
                error.hint("name an .avsc file, or write `{id: bigint, name: text}`")
            }
        })?;
        format.schema().ok_or_else(|| PlanError::new(format_args!("`{path}` has no fields, or too many to be columns")))
    }

    /// Plans an operator's `format` option. `default` is the type to take when the option names none.
    pub fn format(
        &mut self,
        option: Option<&FormatOption>,
        default: Option<&str>,
    ) -> Result<Arc<dyn Format>, PlanError> {
        let (name, options) = match option {
            Some(FormatOption::Name(name)) => (Some(Value::from(name.as_str())), Map::new()),
            Some(FormatOption::Options(options)) => {
                let mut options = options.clone();
                (options.shift_remove("type"), options)
            }
            None => (None, Map::new()),
        };
        let name = match (name, default) {
            (Some(Value::String(name)), _) => name,
            (Some(other), _) => other.to_string(),
            (None, Some(default)) => default.to_owned(),
            (None, None) => return Err(PlanError::new("`format` is missing").hint("add one, such as `format: json`")),
        };
        let registry = self.registry;
        registry.plan(&name, &options.into(), &["type"], self).map_err(|error| error.at("format"))
    }
}
