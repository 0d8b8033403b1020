//! A pipeline's tree of options, from code or from a file, on its way through the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tailrace_core::PlanError;
use tailrace_core::host::PlannedSource;
use tailrace_engine::ErrorHandler;

use super::catalog::Catalog;
use super::{PipelineError, Spec};
use crate::Registry;
use crate::file::{Overrides, PipelineFile, Secrets};
use crate::plan::{Draft, Found, NEEDS_APPENDS, Planned, Settings};

pub(crate) struct Assembly {
    pub tree: Map<String, Value>,
    pub(super) catalog: Catalog,
    name: String,
    folder: PathBuf,
    /// The file that the tree came from, which shows where a mistake is.
    file: Option<PipelineFile>,
    handlers: BTreeMap<String, ErrorHandler>,
    /// The sources and tables whose `schema` is only an offer.
    offered: BTreeSet<String>,
}

/// A planned pipeline, and what it takes to plan the rest of it.
pub(crate) struct Plan {
    pub planned: Planned,
    /// The sources and tables whose columns depend on their input.
    pub undeclared: Vec<(String, PlannedSource)>,
    /// Where its state is, if it keeps any.
    pub state: PathBuf,
    pub keeps_state: bool,
}

impl Assembly {
    pub(super) fn new(name: &str, folder: &Path, registry: Registry) -> Result<Self, PipelineError> {
        // Paths end up in state, so they must not depend on the working folder.
        let folder = folder.canonicalize().map_err(|error| format!("{}: {error}", folder.display()));
        let (tree, handlers, offered) = Default::default();
        let (folder, catalog) = (folder.map_err(PipelineError::Mistake)?, Catalog::new(registry.into()));
        Ok(Self { tree, catalog, name: name.to_owned(), folder, file: None, handlers, offered })
    }

    pub fn of_file(path: &Path, overrides: &Overrides, registry: Registry) -> Result<Self, PipelineError> {
        let file = PipelineFile::read(path, overrides).map_err(PipelineError::Mistake)?;
        let (name, folder) = (path.file_stem().unwrap_or_default(), Path::new(".").join(path.parent().unwrap_or(path)));
        let tree = file.to_value().as_object().cloned().unwrap_or_default();
        Ok(Self { tree, file: Some(file), ..Self::new(&name.to_string_lossy(), &folder, registry)? })
    }

    /// Writes an operator: `spec` on top of `options`.
    pub fn put(
        &mut self,
        section: &str,
        name: &str,
        mut options: Map<String, Value>,
        spec: &Spec,
    ) -> Result<(), PlanError> {
        spec.write(&mut options, &mut self.catalog).map_err(|error| error.at(name).at(section))?;
        self.handlers.extend(spec.handler.clone().map(|handler| (name.to_owned(), handler)));
        self.tree.entry(section).or_insert(Value::Null)[name] = options.into();
        Ok(())
    }

    /// Whether a source's `metadata` adds this column.
    pub fn is_metadata(&self, source: &str, column: &str) -> bool {
        self.tree.get("sources").is_some_and(|sources| sources[source]["metadata"].get(column).is_some())
    }

    /// Gives a source or a table these columns, unless it has a `schema` or turns out to take none.
    pub fn offer_schema(&mut self, source: &str, schema: impl Into<Value>) {
        let is_table = self.tree.get("tables").is_some_and(|tables| tables.get(source).is_some());
        let section = if is_table { "tables" } else { "sources" };
        let mut schema = schema.into();
        if let Some(columns) = schema.as_object_mut() {
            columns.retain(|column, _| !self.is_metadata(source, column));
        }
        let options = &mut self.tree[section][source];
        if options.get("schema").is_none() && schema.as_object().is_none_or(|columns| !columns.is_empty()) {
            options["schema"] = schema;
            self.offered.insert(source.to_owned());
        }
    }

    pub fn plan(&mut self, found: &Found) -> Result<Plan, PipelineError> {
        loop {
            let error = match self.attempt(found) {
                Ok(plan) => return Ok(plan),
                Err(error) => error,
            };
            // Only planning a source tells whether it has columns of its own.
            match Vec::from_iter(error.path.iter().map(String::as_str))[..] {
                [section @ ("sources" | "tables"), source, "schema"] if error.on_key && self.offered.remove(source) => {
                    self.tree[section][source].as_object_mut().map(|options| options.shift_remove("schema"));
                }
                ["processors", name, "input"]
                    if error.on_key && self.file.is_none() && self.tree["processors"][name]["type"] == "sql" =>
                {
                    let error = PlanError::new("the query does not read its stream").hint("write `from input`");
                    return Err(self.mistake(error.at("query").at(name).at("processors")));
                }
                _ if self.file.is_none() && error.message == NEEDS_APPENDS => {
                    return Err(self
                        .mistake(error.hint("call `changelog()` first to get each change as a record, or use `sql`")));
                }
                _ => return Err(self.mistake(error)),
            }
        }
    }

    fn attempt(&self, found: &Found) -> Result<Plan, PlanError> {
        let settings = Settings::read(&self.tree.clone().into())?;
        settings.check_shared(settings.state().is_some())?;
        let name = settings.name(&self.name);
        let draft = Draft::new(&self.catalog.registry, &settings, name, &self.folder)?;
        let mut planned = draft.plan(found)?;
        for node in &mut planned.graph.nodes {
            node.on_error.handler = self.handlers.get(&node.name).cloned();
        }
        Ok(Plan {
            undeclared: draft.undeclared().map(|(name, plan)| (name.to_owned(), plan.clone())).collect(),
            state: crate::store::locate(&self.folder, settings.state().unwrap_or(&Path::new(".tailrace").join(name))),
            keeps_state: settings.state().is_some() || planned.needs_state(),
            planned,
        })
    }

    pub fn secrets(&self) -> Secrets {
        let mut secrets = self.file.as_ref().map(|file| file.secrets().clone()).unwrap_or_default();
        secrets.learn_value("", &self.tree.clone().into());
        secrets
    }

    pub fn mistake(&self, error: PlanError) -> PipelineError {
        self.masked(PipelineError::Mistake(match &self.file {
            Some(file) => file.show(error),
            None => error.to_string(),
        }))
    }

    pub fn masked(&self, mut error: PipelineError) -> PipelineError {
        let (PipelineError::Mistake(message) | PipelineError::Failed(message)) = &mut error;
        *message = self.secrets().mask_message(message);
        error
    }
}
