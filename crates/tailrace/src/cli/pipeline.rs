//! From a command's arguments to a planned pipeline, reading what it must and writing nothing.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tailrace_core::host::PlannedSource;
use tailrace_core::{Delivery, Error, PlanError, Registry, database, evolution};
use tailrace_engine::{inferred_schemas, when_available};

use super::console::Console;
use super::failure::Failure;
use crate::file::{Overrides, PipelineFile};
use crate::plan::{Draft, Found, Planned, Settings};
use crate::store::{self, Access};

/// What every command on a pipeline takes.
#[derive(Args)]
pub(super) struct PipelineArguments {
    /// Read the pipeline from this YAML file.
    pub pipeline: PathBuf,
    /// Give the variable ${NAME} a value. You can repeat the flag.
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Read variables from this file of `name = value` lines. You can repeat the flag.
    #[arg(long, value_name = "FILE")]
    properties: Vec<PathBuf>,
    /// Override one option of the file, as in `sinks.out.path=out/`. You can repeat the flag.
    #[arg(long, value_name = "PATH=VALUE")]
    option: Vec<String>,
    /// Use the state in this folder, which may be in a bucket, as in `s3://BUCKET/FOLDER`.
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

/// Splits each `NAME=VALUE`. Clap would repeat a malformed one, which may be a secret.
fn pairs(flag: &str, arguments: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let pair = |argument: &String| match argument.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.to_owned())),
        _ => Err(Failure::mistake(format_args!("`{flag}` takes a name, `=` and a value, with no space between"))),
    };
    arguments.iter().map(pair).collect()
}

/// Whether looking at a source's input for its columns leaves all of it there for a run.
pub(super) fn can_be_sampled(source: &PlannedSource) -> bool {
    source.discovery_reads_files || source.guarantee.delivery == Delivery::ExactlyOnce
}

/// A pipeline file that has been read.
pub(super) struct Pipeline {
    pub file: PipelineFile,
    pub settings: Settings,
    folder: PathBuf,
    name: String,
    /// Where its state is, if it has any.
    pub state: PathBuf,
    state_is_named: bool,
    /// Whether planning may read a state that is in a bucket.
    pub may_connect: bool,
    /// Whether planning waits for a service that is unavailable, or tries it once.
    pub waits: bool,
    /// How long one try may take.
    pub timeout: Option<Duration>,
}

impl PipelineArguments {
    pub fn overrides(&self) -> Result<Overrides, Failure> {
        let (variables, options) = (pairs("--set", &self.set)?, pairs("--option", &self.option)?);
        Ok(Overrides { variables, properties: self.properties.clone(), options })
    }

    pub fn read(&self, console: &Console) -> Result<Pipeline, Failure> {
        let file = PipelineFile::read(&self.pipeline, &self.overrides()?).map_err(Failure::Mistake)?;
        console.hide(file.secrets());
        let settings = Settings::read(&file.to_value()).map_err(|error| Failure::Mistake(file.show(error)))?;
        self.state.as_deref().map_or(Ok(()), store::check).map_err(|error| Failure::mistake(error.at("--state")))?;

        // Paths end up in state, so they must not depend on where the command was typed.
        let folder = Path::new(".").join(self.pipeline.parent().unwrap_or(&self.pipeline));
        let folder =
            folder.canonicalize().map_err(|error| Failure::mistake(format!("{}: {error}", folder.display())))?;
        let name = settings.name(&self.pipeline.file_stem().unwrap_or_default().to_string_lossy()).to_owned();
        let named = self.state.clone().or_else(|| settings.state().map(|state| store::locate(&folder, state)));
        let state_is_named = named.is_some();
        settings.check_shared(state_is_named).map_err(|error| Failure::Mistake(file.show(error)))?;
        let state = named.unwrap_or_else(|| folder.join(".tailrace").join(&name));
        let (may_connect, waits, timeout) = (true, false, None);
        Ok(Pipeline { file, settings, folder, name, state, state_is_named, may_connect, waits, timeout })
    }
}

impl Pipeline {
    pub fn keeps_state(&self, planned: &Planned) -> bool {
        self.state_is_named || planned.needs_state()
    }

    pub fn reaches_state(&self) -> bool {
        self.may_connect || store::url(&self.state).is_none()
    }

    /// The sources and tables whose columns depend on their input.
    pub fn undeclared(&self, registry: &Registry) -> Result<Vec<(String, PlannedSource)>, Failure> {
        let draft = Draft::new(registry, &self.settings, &self.name, &self.folder);
        let draft = draft.map_err(|error| Failure::Mistake(self.file.show(error)))?;
        Ok(draft.undeclared().map(|(name, plan)| (name.to_owned(), plan.clone())).collect())
    }

    /// Plans it with these columns, or shows what is wrong.
    pub fn plan_with(&self, registry: &Registry, found: &Found) -> Result<Planned, String> {
        let draft = Draft::new(registry, &self.settings, &self.name, &self.folder);
        draft.and_then(|draft| draft.plan(found)).map_err(|error| self.file.show(error))
    }

    /// Its sources, whatever their columns.
    pub fn sources(&self, registry: &Registry) -> Result<Vec<(String, PlannedSource)>, Failure> {
        let draft = Draft::new(registry, &self.settings, &self.name, &self.folder);
        let draft = draft.map_err(|error| Failure::Mistake(self.file.show(error)))?;
        Ok(draft.sources().map(|(name, plan)| (name.to_owned(), plan.clone())).collect())
    }

    /// Plans it. A source with no declared columns has those in state, unless it `is_reset`; or else those that it
    /// finds, if it `may_discover`.
    pub async fn plan(
        &self,
        registry: &Registry,
        console: &Console,
        is_reset: impl Fn(&str) -> bool,
        may_discover: impl Fn(&PlannedSource) -> bool,
    ) -> Result<Planned, Failure> {
        let mistake = |error: PlanError| Failure::Mistake(self.file.show(error));
        let draft = Draft::new(registry, &self.settings, &self.name, &self.folder).map_err(mistake)?;
        // What can be judged without the input is judged before the input is touched.
        let mut planned = draft.plan(&Found::new()).map_err(mistake)?;

        if !planned.unjudged.is_empty() {
            let mut stored = Found::new();
            if self.reaches_state() && draft.undeclared().any(|(name, _)| !is_reset(name)) {
                let store = store::open(&self.state, Access::Read).map_err(Failure::running)?;
                stored = self.ask("state", || inferred_schemas(&*store)).await.map_err(Failure::running)?;
                stored.retain(|name, _| !is_reset(name) && draft.undeclared().any(|(other, _)| other == name));
            }
            let mut found = self.discover(&draft, stored.clone(), &may_discover).await?;
            let mut attempt = draft.plan(&found);
            if attempt.is_err() && self.catch_up(&draft, &mut found, &stored, &may_discover).await {
                attempt = draft.plan(&found);
            }
            planned = attempt.map_err(|error| {
                let notes = stored.keys().map(|name| {
                    format!(
                        "\nnote: the columns of `{name}` are those of an earlier run; `--reset {name}` finds them anew"
                    )
                });
                Failure::Mistake(self.file.show(error) + &notes.collect::<String>())
            })?;
            // Only the plan tells whether the pipeline keeps state. If not, that folder is an earlier version's.
            if !stored.is_empty() && planned.unjudged.is_empty() && !self.keeps_state(&planned) {
                found.retain(|name, _| !stored.contains_key(name));
                planned = draft.plan(&self.discover(&draft, found, &may_discover).await?).map_err(mistake)?;
            }
        }
        for name in planned.unread() {
            console.warn(format_args!("nothing reads `{name}`, so its rows go nowhere"));
        }
        Ok(planned)
    }

    /// Adds what each database has gained since its columns were `stored`, which an edited query may name. Says whether
    /// anything has changed.
    async fn catch_up(
        &self,
        draft: &Draft<'_>,
        found: &mut Found,
        stored: &Found,
        may_discover: impl Fn(&PlannedSource) -> bool,
    ) -> bool {
        let mut has_changed = false;
        for (name, plan) in draft.undeclared().filter(|(_, plan)| plan.clears && may_discover(plan)) {
            if let Some((known, discover)) = stored.get(name).zip(plan.discover.as_ref())
                && database::tables(known).is_some() == plan.has_tables
                && let Ok(columns) = discover().await.and_then(|now| evolution::evolve(known, &now))
            {
                has_changed |= columns != *known;
                found.insert(name.to_owned(), columns);
            }
        }
        has_changed
    }

    pub async fn ask<T, F: Future<Output = Result<T, Error>>>(
        &self,
        who: &str,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        match self.timeout {
            _ if self.waits => when_available(who, call).await,
            Some(limit) => {
                let late = |_| Error::unavailable(format_args!("it gave no answer and no record within {limit:?}"));
                tokio::time::timeout(limit, call()).await.map_err(late)?
            }
            None => call().await,
        }
    }

    async fn discover(
        &self,
        draft: &Draft<'_>,
        mut found: Found,
        may_discover: impl Fn(&PlannedSource) -> bool,
    ) -> Result<Found, Failure> {
        for (name, plan) in draft.undeclared() {
            if let Some(discover) = plan.discover.as_ref().filter(|_| !found.contains_key(name) && may_discover(plan)) {
                let schema =
                    self.ask(name, &**discover).await.map_err(|error| Failure::running(error.context(name)))?;
                found.insert(name.to_owned(), schema);
            }
        }
        Ok(found)
    }
}
