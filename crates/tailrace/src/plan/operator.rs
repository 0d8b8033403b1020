//! One operator's options, split into its type's own and those that every operator of its kind takes.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tailrace_core::options::{self, List, Period, Size};
use tailrace_core::{Kind, PlanError, Planning, Registry, Role};
use tailrace_engine::{Edge, Node, NodeRole, OnError, Then};

use super::event_time::EventTimeOption;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SourceOptions {
    /// The columns: a map from names to types, or an .avsc file.
    pub schema: Option<Value>,
    /// Further columns, each with the connector's field that fills it.
    #[serde(default)]
    pub metadata: IndexMap<String, String>,
    /// The most records a second.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub max_rate: Option<f64>,
    /// The column that says when each record happened, for windows and joins.
    pub event_time: Option<EventTimeOption>,
    /// What happens to a record that cannot be decoded.
    pub on_error: Option<OnErrorOption>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct TableOptions {
    /// The columns: a map from names to types, or an .avsc file.
    pub schema: Option<Value>,
    /// How long its rows are used before they are read again. By default a table follows its changes while the
    /// input is live, and the answers of one that is asked by key are kept for a minute.
    pub refresh: Option<Period>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ProcessorOptions {
    /// What it reads: a name, or a list of names with equal columns.
    #[serde(default)]
    pub input: List<String>,
    /// What happens to a row that fails.
    pub on_error: Option<OnErrorOption>,
    /// What happens to a row that comes after its window.
    #[serde(default)]
    #[schemars(extend("default" = "dead_letter"))]
    pub on_late: OnLate,
    /// With `on_late: update`, how long after its end a window can still be corrected. The default is for ever.
    pub allowed_lateness: Option<Period>,
    /// How long it remembers a key that does not change. The default is for ever.
    pub state_ttl: Option<Period>,
    /// Whether it gets each change of its `input` as a row, with a first column `op` of `insert` or `delete`.
    #[serde(default)]
    pub changelog: bool,
    /// The column of its output that says when each row happened, for windows and joins after it.
    pub event_time: Option<EventTimeOption>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum OnLate {
    #[default]
    DeadLetter,
    Skip,
    Update,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SinkOptions {
    /// What it reads: a name, or a list of names with equal columns.
    #[serde(default)]
    pub input: List<String>,
    /// Whether it appends each change of its `input` as a row, with a first column `op` of `insert` or `delete`.
    #[serde(default)]
    pub changelog: bool,
    /// How much of the state its rows may take while they wait for it, so that the other sinks go on. A sink that is
    /// exactly once cannot have one.
    pub buffer: Option<Size>,
    /// What happens to a row that it rejects.
    pub on_error: Option<OnErrorOption>,
    /// How long one try at a commit may take. The default is the checkpoint's.
    pub commit_timeout: Option<Period>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct DeadLetterOptions {
    /// How long one try at a commit may take. The default is the checkpoint's.
    pub commit_timeout: Option<Period>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(super) struct OnErrorOption {
    /// Tries after the first, for a failure that might not repeat.
    #[schemars(range(max = 1_000_000), extend("default" = OnError::default().retries))]
    retries: Option<u32>,
    /// The wait before the first retry; it doubles with each.
    #[schemars(extend("default" = Period(OnError::default().backoff)))]
    backoff: Option<Period>,
    /// What happens when no try is left.
    #[schemars(extend("default" = "dead_letter"))]
    then: Option<ThenOption>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ThenOption {
    DeadLetter,
    Skip,
    Stop,
    Nack,
}

impl From<OnErrorOption> for OnError {
    fn from(option: OnErrorOption) -> Self {
        let default = Self::default();
        let then = option.then.map_or(default.then, |then| match then {
            ThenOption::DeadLetter => Then::DeadLetter,
            ThenOption::Skip => Then::Skip,
            ThenOption::Stop => Then::Stop,
            ThenOption::Nack => Then::Nack,
        });
        let backoff = option.backoff.map_or(default.backoff, |backoff| backoff.0);
        Self { retries: option.retries.unwrap_or(default.retries), backoff, then, handler: None, written: true }
    }
}

/// The JSON Schema of the options that every operator of a kind takes, if there are any.
pub(crate) fn shared_options(kind: Kind) -> Option<Value> {
    match kind {
        Kind::Source => Some(options::schema_of::<SourceOptions>()),
        Kind::Table => Some(options::schema_of::<TableOptions>()),
        Kind::Processor => Some(options::schema_of::<ProcessorOptions>()),
        Kind::Sink => Some(options::schema_of::<SinkOptions>()),
        _ => None,
    }
}

/// An operator as it is written, where `C` is what its kind shares. Paths of errors start within it.
pub(super) struct Written<C> {
    pub name: String,
    pub kind: String,
    pub common: C,
    own: Value,
    common_keys: Vec<String>,
}

impl<C: DeserializeOwned + JsonSchema> Written<C> {
    /// Reads an operator that will plan into a `P`.
    pub fn read<P: Role>(name: &str, options: &Value, registry: &Registry) -> Result<Self, PlanError> {
        let owner = format!("the {} `{name}`", P::KIND);
        let mut own: Map<String, Value> = options::read(options, &owner, &[])?;
        let Some(kind) = own.shift_remove("type") else {
            let error = PlanError::new(format_args!("{owner} needs a `type`"));
            let types = registry.entries().iter().filter(|entry| entry.kind == P::KIND).map(|entry| entry.name);
            let misspelt = own.keys().find_map(|key| Some((key, tailrace_core::nearest(key, ["type", "use"])?)));
            return Err(match misspelt {
                Some((key, near)) => error.hint(format_args!("did you mean `{near}`?")).at_key(key),
                None => error.suggest("", types),
            });
        };
        let kind: String = options::read(&kind, &owner, &[]).map_err(|error| error.at("type"))?;
        let schema = options::schema_of::<C>();
        let common_keys: Vec<_> = schema["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
        let common: Value = common_keys.iter().filter_map(|key| own.shift_remove_entry(key)).collect();
        let common = options::read(&common, &owner, &[])?;
        Ok(Self { name: name.to_owned(), kind, common, own: own.into(), common_keys })
    }

    pub fn plan<P: Role>(&self, registry: &Registry, cx: &mut Planning<'_>) -> Result<P, PlanError> {
        let common: Vec<&str> = self.common_keys.iter().map(String::as_str).collect();
        registry.plan(&self.kind, &self.own, &common, cx)
    }

    pub fn node(&self, inputs: Vec<Edge>, on_error: Option<OnErrorOption>, role: NodeRole) -> Node {
        let on_error = on_error.map(OnError::from).unwrap_or_default();
        Node { on_error, ..Node::new(&self.name, &self.kind, inputs, role) }
    }
}
