//! The top level of a pipeline.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tailrace_core::PlanError;
use tailrace_core::options::{self, Period, Size};

use super::cluster::ClusterOptions;
use super::limits::DEAD_LETTERS;
use super::limits::positive;
use crate::testing::Case;

/// A pipeline.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Settings {
    /// The pipeline's name. The default is the file's, less its extension.
    name: Option<String>,
    /// The folder that holds its state, which may be `s3://BUCKET/FOLDER`. The default is `.tailrace/NAME`.
    state: Option<PathBuf>,
    /// Has several processes share the pipeline. They need one `state`, in a bucket or a shared folder.
    pub(super) cluster: Option<ClusterOptions>,
    /// When results are committed.
    #[serde(default)]
    pub(super) checkpoint: Checkpoint,
    /// How long an operator may hold a record unanswered.
    #[serde(default = "seconds::<30>")]
    pub(super) message_timeout: Period,
    /// The memory for windows, joins and other state. What does not fit spills to disk. The default is half of the machine's.
    pub(super) max_state_memory: Option<Size>,
    /// Where records come from, by name.
    pub(super) sources: Map<String, Value>,
    /// What queries look rows up in, by name.
    #[serde(default)]
    pub(super) tables: Map<String, Value>,
    /// What queries can call besides SQL's own functions, by name.
    #[serde(default)]
    pub(super) functions: Map<String, Value>,
    /// What turns rows into other rows, by name.
    #[serde(default)]
    pub(super) processors: Map<String, Value>,
    /// Where rows end up, by name.
    pub(super) sinks: Map<String, Value>,
    /// A sink that gets a copy of each dead letter.
    pub(super) dead_letters: Option<Value>,
    /// What `tailrace test` runs.
    #[serde(default)]
    pub tests: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Checkpoint {
    /// The time between commits.
    pub interval: Period,
    /// How long one try at a commit may take.
    pub commit_timeout: Period,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self { interval: Period::seconds(1), commit_timeout: Period::seconds(10) }
    }
}

fn seconds<const COUNT: u64>() -> Period {
    Period::seconds(COUNT)
}

impl Settings {
    pub fn read(pipeline: &Value) -> Result<Self, PlanError> {
        let settings: Self = options::read(pipeline, "a pipeline", &["include", "components"])?;
        let Checkpoint { interval, commit_timeout } = settings.checkpoint;
        positive(interval).map_err(|error| error.at("interval").at("checkpoint"))?;
        positive(commit_timeout).map_err(|error| error.at("commit_timeout").at("checkpoint"))?;
        positive(settings.message_timeout).map_err(|error| error.at("message_timeout"))?;
        // The name is a folder's too.
        if let Some(name) = &settings.name
            && (name.trim_matches(['.', ' ']).is_empty()
                || name.contains(|c: char| "/\\".contains(c) || c.is_control()))
        {
            let error = PlanError::new(format_args!("`{name}` cannot name a pipeline"));
            return Err(error.hint("use a word without slashes, such as `orders`").at("name"));
        }
        settings.state.as_deref().map_or(Ok(()), crate::store::check).map_err(|error| error.at("state"))?;
        settings.check_operator_names()?;
        Ok(settings)
    }

    fn check_operator_names(&self) -> Result<(), PlanError> {
        let sections = [
            ("sources", &self.sources),
            ("tables", &self.tables),
            ("processors", &self.processors),
            ("sinks", &self.sinks),
        ];
        for (index, (section, operators)) in sections.into_iter().enumerate() {
            if operators.is_empty() && ["sources", "sinks"].contains(&section) {
                return Err(PlanError::new(format_args!("`{section}` is empty")).hint("add at least one").at(section));
            }
            for name in operators.keys() {
                let taken = sections[..index].iter().find(|(_, earlier)| earlier.contains_key(name));
                let hint = match taken {
                    Some((earlier, _)) => format!("one of the {earlier} has that name"),
                    None if name == DEAD_LETTERS => "that is the name of the dead letters' own sink".to_owned(),
                    None if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) => {
                        "use letters, digits, `_` and `-`".to_owned()
                    }
                    None => continue,
                };
                let error = PlanError::new(format_args!("`{name}` cannot name this operator"));
                return Err(error.hint(hint).at_key(name).at(section));
            }
        }
        Ok(())
    }

    /// Its name; `default` if it gives none.
    pub fn name<'a>(&'a self, default: &'a str) -> &'a str {
        self.name.as_deref().unwrap_or(default)
    }

    /// The state folder that it names, relative to the pipeline's folder.
    pub fn state(&self) -> Option<&Path> {
        self.state.as_deref()
    }

    /// Refuses a cluster whose instances would each keep a state of their own, and so each do all of the work.
    pub fn check_shared(&self, state_is_named: bool) -> Result<(), PlanError> {
        if self.cluster.is_some() && !state_is_named {
            let error = PlanError::new("a cluster needs a `state` that all of its instances reach");
            return Err(error.hint("name `s3://BUCKET/FOLDER`, or a shared folder").at_key("cluster"));
        }
        Ok(())
    }

    /// The name of every operator.
    pub fn operators(&self) -> impl Iterator<Item = &str> {
        let named = self.sources.keys().chain(self.processors.keys()).chain(self.sinks.keys());
        named.map(String::as_str).chain(self.dead_letters.as_ref().map(|_| DEAD_LETTERS))
    }
}
