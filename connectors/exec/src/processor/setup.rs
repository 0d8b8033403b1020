//! What every instance of a processor or a sink starts its child with.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::Format;
use tailrace_core::framing::ReadOptions;
use tailrace_core::options::{Period, Size};
use tailrace_core::{Input, PlanError, Planning, schema};

use crate::multilang::{Conf, Inlet, TICK_SECONDS};
use crate::program::Program;

/// The options that the processor and the sink share.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct ChildOptions {
    /// The program and its arguments. It runs with no shell, in the pipeline file's folder.
    pub command: Vec<String>,
    /// How often a bolt gets a tick tuple. Without it, there are none.
    tick: Option<Period>,
    /// Settings for a bolt, which it gets in the handshake.
    #[serde(default)]
    conf: Conf,
    /// For a bolt, the text column that names each tuple's stream. It is left out of the tuple's values.
    stream_column: Option<String>,
    /// The longest line or message that the program may print. At most 1 GiB.
    #[serde(default = "default_max_record_size")]
    max_record_size: Size,
}

fn default_max_record_size() -> Size {
    ReadOptions::default().max_record_size
}

/// What all instances share.
pub(crate) struct Setup {
    pub program: Program,
    pub json: Arc<dyn Format>,
    /// By port.
    pub inputs: Vec<Inlet>,
    /// The default stream, and then the named ones. A sink has none.
    pub outputs: Vec<(String, SchemaRef)>,
    pub tick: Option<Duration>,
    pub conf: Conf,
    pub max_record_bytes: usize,
}

/// Refuses the first of these options that is set, since `protocol` has no use for it.
pub(crate) fn refuse(options: &[(&str, bool)], protocol: &str, other: &str) -> Result<(), PlanError> {
    let Some((option, _)) = options.iter().find(|(_, is_set)| *is_set) else { return Ok(()) };
    let error = PlanError::new(format_args!("the `{protocol}` protocol has no `{option}`"));
    Err(error.hint(format_args!("remove it, or set `protocol: {other}`")).at_key(option))
}

impl ChildOptions {
    /// The options that only a bolt takes, each with whether it is set.
    pub fn for_bolts(&self) -> [(&'static str, bool); 3] {
        [
            ("tick", self.tick.is_some()),
            ("conf", !self.conf.is_empty()),
            ("stream_column", self.stream_column.is_some()),
        ]
    }

    /// A setup with no outputs yet. `key` names columns that each of `inputs` has.
    pub fn plan(
        self,
        inputs: Vec<(String, Input)>,
        key: Option<&[String]>,
        cx: &mut Planning<'_>,
    ) -> Result<Setup, PlanError> {
        let mut answers = ReadOptions::default();
        answers.max_record_size = self.max_record_size;
        let (json, tick) = (answers.plan(cx, Some("json"))?.format().clone(), self.tick()?);
        let inlet = |(name, Input { schema, .. }): (String, Input)| {
            json.encoder(&schema).map_err(|error| error.at("input"))?;
            let key =
                key.map_or(Ok(Vec::new()), |key| schema::columns(&schema, key)).map_err(|error| error.at("key"))?;
            let stream_column = self.stream_column.as_ref().and_then(|column| schema.index_of(column).ok());
            Ok(Inlet { name, schema, key, stream_column })
        };
        let inputs = inputs.into_iter().map(inlet).collect::<Result<Vec<_>, PlanError>>()?;
        check_keys(&inputs)?;
        if let Some(column) = &self.stream_column {
            check_stream_column(column, &inputs).map_err(|error| error.at("stream_column"))?;
        }
        let mut conf = self.conf;
        conf.extend(tick.map(|tick| (TICK_SECONDS.to_owned(), tick.as_secs().max(1).into())));
        let (program, max_record_bytes) = (Program::plan(self.command, cx)?, self.max_record_size.0 as usize);
        Ok(Setup { program, json, inputs, outputs: Vec::new(), tick, conf, max_record_bytes })
    }

    /// `tick`, or else what a `conf` brought over from Storm says.
    fn tick(&self) -> Result<Option<Duration>, PlanError> {
        let positive = |tick: Option<Duration>| match tick.filter(|tick| !tick.is_zero()) {
            Some(tick) => Ok(Some(tick)),
            None => Err(PlanError::new("the time between ticks must be more than 0")),
        };
        match (self.tick, self.conf.get(TICK_SECONDS)) {
            (Some(tick), _) => positive(Some(tick.0)).map_err(|error| error.at("tick")),
            (None, Some(seconds)) => {
                let seconds = seconds.as_str().map_or_else(|| seconds.to_string(), str::to_owned).parse::<u32>();
                let tick = seconds.ok().map(|seconds| Duration::from_secs(seconds.into()));
                positive(tick).map_err(|error| error.hint("give whole seconds").at(TICK_SECONDS).at("conf"))
            }
            (None, None) => Ok(None),
        }
    }
}

/// Equal keys of different types would reach different children.
fn check_keys(inputs: &[Inlet]) -> Result<(), PlanError> {
    let types = |input: &Inlet| Vec::from_iter(input.key.iter().map(|at| input.schema.field(*at).data_type().clone()));
    let Some(other) = inputs.iter().find(|input| types(input) != types(&inputs[0])) else { return Ok(()) };
    let error =
        PlanError::new(format_args!("the key has other types in `{}` than in `{}`", other.name, inputs[0].name));
    Err(error.hint("cast it in a query").at("key"))
}

/// An input without the column keeps its own stream, but one input must have it.
fn check_stream_column(name: &str, inputs: &[Inlet]) -> Result<(), PlanError> {
    let mut kinds = inputs.iter().filter_map(|input| Some(input.schema.field(input.stream_column?).data_type()));
    if inputs.iter().all(|input| input.stream_column.is_none()) {
        return schema::column(&inputs[0].schema, name).map(drop);
    }
    match kinds.find(|kind| !matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)) {
        Some(kind) => Err(PlanError::new(format_args!("`{name}` is a {}, not text", schema::type_name(kind)))),
        None => Ok(()),
    }
}
