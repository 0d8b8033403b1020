//! All that code has said about a pipeline, and the tree of options that a pipeline file would hold for it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Map, Value};
use tailrace_core::PlanError;

use super::record::Shape;
use super::spec::set;
use super::{Assembly, PipelineError, Spec};
use crate::Registry;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Sources,
    Tables,
    Functions,
    Processors,
    Sinks,
}

impl Section {
    fn key(self) -> &'static str {
        match self {
            Self::Sources => "sources",
            Self::Tables => "tables",
            Self::Functions => "functions",
            Self::Processors => "processors",
            Self::Sinks => "sinks",
        }
    }
}

/// An output of a part. It goes by number, since the part may be named later.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Outlet {
    pub part: usize,
    /// `None` for the main one.
    pub stream: Option<String>,
}

#[derive(Clone)]
pub(super) struct OperatorSpec {
    section: Section,
    /// What its name begins with, unless it is given one.
    stem: &'static str,
    pub spec: Spec,
    inputs: Vec<Outlet>,
    /// For a source or a table, the columns of its Rust type.
    pub shape: Result<Option<Shape>, PlanError>,
}

impl OperatorSpec {
    pub fn new(section: Section, stem: &'static str, spec: Spec, inputs: Vec<Outlet>) -> Self {
        Self { section, stem, spec, inputs, shape: Ok(None) }
    }
}

#[derive(Clone, Default)]
pub(super) struct Blueprint {
    pub name: String,
    /// Top-level options, each under its dotted path.
    pub settings: Vec<(String, Result<Value, PlanError>)>,
    pub parts: Vec<OperatorSpec>,
    pub dead_letters: Option<Spec>,
    pub registry: Option<Registry>,
    pub folder: Option<PathBuf>,
    pub workers: Option<usize>,
    pub instance: Option<String>,
    pub fresh: bool,
    pub reset: Vec<String>,
}

impl Blueprint {
    pub fn assemble(&self) -> Result<Assembly, PipelineError> {
        let registry = self.registry.clone().unwrap_or_else(Registry::standard);
        let mut assembly = Assembly::new(&self.name, self.folder.as_deref().unwrap_or(".".as_ref()), registry)?;
        match self.write(&mut assembly) {
            Ok(()) => Ok(assembly),
            Err(error) => Err(assembly.mistake(error)),
        }
    }

    fn write(&self, assembly: &mut Assembly) -> Result<(), PlanError> {
        assembly.tree.insert("name".to_owned(), self.name.clone().into());
        for section in [Section::Sources, Section::Processors, Section::Sinks] {
            assembly.tree.insert(section.key().to_owned(), Map::new().into());
        }
        let names = self.names()?;
        for (part, name) in self.parts.iter().zip(&names) {
            let (section, mut options) = (part.section.key(), Map::new());
            let inputs = part.inputs.iter().map(|Outlet { part, stream }| match stream {
                Some(stream) => format!("{}.{stream}", names[*part]),
                None => names[*part].clone(),
            });
            if !part.inputs.is_empty() {
                options.insert("input".to_owned(), inputs.collect());
            }
            assembly.put(section, name, options, &part.spec)?;
            if let Some(shape) = part.shape.clone().map_err(|error| error.at(name).at(section))? {
                assembly.offer_schema(name, shape.to_option());
            }
        }
        if let Some(spec) = &self.dead_letters {
            let mut options = Map::new();
            spec.write(&mut options, &mut assembly.catalog).map_err(|error| error.at("dead_letters"))?;
            assembly.tree.insert("dead_letters".to_owned(), options.into());
        }
        for (path, value) in &self.settings {
            value.clone().and_then(|value| set_at(&mut assembly.tree, path, value)).map_err(|error| error.at(path))?;
        }
        Ok(())
    }

    /// Each part's name: its own, or else `sink`, `sink_2` and so on.
    fn names(&self) -> Result<Vec<String>, PlanError> {
        let mut taken = BTreeSet::new();
        if let Some(name) =
            self.parts.iter().filter_map(|part| part.spec.name.clone()).find(|name| !taken.insert(name.clone()))
        {
            return Err(PlanError::new(format_args!("two operators are named `{name}`")).hint("rename one"));
        }
        let name = |part: &OperatorSpec| {
            let numbered = (2..).map(|number| format!("{}_{number}", part.stem));
            let mut candidates = std::iter::once(part.stem.to_owned()).chain(numbered);
            part.spec.name.clone().or_else(|| candidates.find(|name| taken.insert(name.clone()))).unwrap_or_default()
        };
        Ok(self.parts.iter().map(name).collect())
    }
}

fn set_at(options: &mut Map<String, Value>, path: &str, value: Value) -> Result<(), PlanError> {
    let Some((key, rest)) = path.split_once('.') else {
        set(options, path, value);
        return Ok(());
    };
    match options.entry(key).or_insert_with(|| Map::new().into()) {
        Value::Object(inner) => set_at(inner, rest, value),
        _ => Err(PlanError::new(format_args!("`{key}` has no options within it"))),
    }
}
