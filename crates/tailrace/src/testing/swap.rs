//! Putting one operator in the place of another, before either is planned.

use std::sync::Arc;

use serde_json::{Map, Value};
use tailrace_core::{Kind, PlanError};

use crate::Spec;
use crate::builder::Assembly;
use crate::plan::shared_options;

const SECTIONS: [(&str, Kind); 4] =
    [("sources", Kind::Source), ("tables", Kind::Table), ("processors", Kind::Processor), ("sinks", Kind::Sink)];

#[derive(Clone)]
pub(super) enum Target {
    Name(String),
    Type(Kind, String),
}

#[derive(Clone)]
pub(super) struct Swap {
    pub target: Target,
    pub with: Arc<dyn Fn(&Value) -> Spec + Send + Sync>,
}

/// An operator as the pipeline has it.
pub(super) struct Found {
    section: &'static str,
    pub kind: Kind,
    pub name: String,
    pub options: Value,
}

pub(super) fn operators(assembly: &Assembly) -> Vec<Found> {
    let of_section = |(section, kind): (&'static str, Kind)| {
        let operators = assembly.tree.get(section).and_then(Value::as_object).into_iter().flatten();
        operators.map(move |(name, options)| Found { section, kind, name: name.clone(), options: options.clone() })
    };
    SECTIONS.into_iter().flat_map(of_section).collect()
}

/// Refuses a name that is no operator of this kind, or of any.
pub(super) fn check_name(operators: &[Found], kind: Option<Kind>, name: &str) -> Result<(), PlanError> {
    let of_kind = operators.iter().filter(|found| kind.is_none_or(|kind| kind == found.kind));
    let names: Vec<_> = of_kind.map(|found| found.name.as_str()).collect();
    let what = kind.map_or("operator".to_owned(), |kind| kind.to_string());
    let error = || PlanError::new(format_args!("the test names the {what} `{name}`, which the pipeline lacks"));
    if names.contains(&name) { Ok(()) } else { Err(error().suggest(name, names)) }
}

impl Swap {
    /// Swaps its targets among `operators`, and gives their names.
    pub fn apply(&self, operators: &[Found], assembly: &mut Assembly) -> Result<Vec<String>, PlanError> {
        let targets: Vec<_> = match &self.target {
            Target::Name(name) => {
                check_name(operators, None, name)?;
                operators.iter().filter(|found| found.name == *name).collect()
            }
            Target::Type(kind, name) => {
                let of_kind = || operators.iter().filter(|found| found.kind == *kind);
                if !of_kind().any(|found| found.options["type"] == **name) {
                    let error = PlanError::new(format_args!("the test swaps the {name} {kind}, and there is none"));
                    return Err(error.suggest(name, of_kind().filter_map(|found| found.options["type"].as_str())));
                }
                of_kind().filter(|found| found.options["type"] == **name).collect()
            }
        };
        for Found { section, kind, name, options } in &targets {
            let shared = shared_options(*kind).unwrap_or_default();
            let mut kept: Map<_, _> = options.as_object().cloned().unwrap_or_default();
            kept.retain(|key, _| shared["properties"].get(key).is_some());
            // What takes a sink's place in a test has no service to wait for.
            kept.shift_remove("buffer");
            let schema = kept.shift_remove("schema");
            assembly.put(section, name, kept, &(self.with)(options))?;
            schema.into_iter().for_each(|schema| assembly.offer_schema(name, schema));
        }
        Ok(targets.into_iter().map(|found| found.name.clone()).collect())
    }
}
