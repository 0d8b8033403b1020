//! `tailrace list` and `tailrace describe`, written from the JSON Schemas that validate the operators' options.

use std::collections::BTreeSet;
use std::io::{self, Write};

use clap::Args;
use serde_json::Value;
use tailrace_core::host::Entry;
use tailrace_core::{PlanError, Registry};

use super::console::printed;
use super::described::{Described, description};
use super::failure::Failure;
use crate::plan::shared_options;

#[derive(Args)]
pub(super) struct Describe {
    /// This is the part that it plays: source, table, processor, sink, format or function.
    kind: String,
    /// This is what a pipeline file writes after `type:`, or a function of SQL. Leave it out to list those functions.
    #[arg(value_name = "TYPE")]
    name: Option<String>,
}

pub(super) fn list(registry: &Registry) -> Result<(), Failure> {
    let mut entries: Vec<_> = registry.entries().iter().collect();
    entries.sort_by_key(|entry| (entry.kind, entry.name));
    let width = entries.iter().map(|entry| entry.name.len()).max().unwrap_or(0);
    let mut out = io::stdout().lock();
    printed(entries.iter().try_for_each(|entry| {
        let description = description(&(entry.schema)());
        let summary = description.split_inclusive(". ").next().unwrap_or_default();
        writeln!(out, "{}", format!("{:9}  {:width$}  {summary}", entry.kind.to_string(), entry.name).trim_end())
    }))
}

impl Describe {
    pub fn execute(self, registry: &Registry) -> Result<(), Failure> {
        #[cfg(feature = "sql")]
        if self.kind == "function"
            && self.name.as_ref().is_none_or(|name| registry.entry(tailrace_core::Kind::Function, name).is_err())
        {
            let text =
                self.name.as_deref().map_or_else(tailrace_sql::function_reference, tailrace_sql::describe_function);
            return printed(io::stdout().write_all(text.map_err(Failure::mistake)?.as_bytes()));
        }
        let kinds: BTreeSet<_> = registry.entries().iter().map(|entry| entry.kind).collect();
        let Some(kind) = kinds.iter().find(|kind| kind.to_string() == self.kind) else {
            let error = PlanError::new(format_args!("this build has no operator of the kind `{}`", self.kind));
            return Err(Failure::mistake(error.suggest(&self.kind, kinds.iter().map(ToString::to_string))));
        };
        let unnamed =
            || Failure::mistake(PlanError::new(format_args!("name the {kind}")).hint("`tailrace list` shows them all"));
        let entry = registry.entry(*kind, &self.name.ok_or_else(unnamed)?).map_err(Failure::mistake)?;
        printed(describe(entry, &mut io::stdout().lock()))
    }
}

fn describe(entry: &Entry, out: &mut impl Write) -> io::Result<()> {
    let schema = (entry.schema)();
    writeln!(out, "{} {}", entry.name, entry.kind)?;
    paragraph(&description(&schema), 2, out)?;
    if schema.get("properties").is_some() {
        writeln!(out, "\nOptions")?;
        options(&schema, out)?;
    }
    if let Some(shared) = shared_options(entry.kind) {
        writeln!(out, "\nOptions of every {}", entry.kind)?;
        options(&shared, out)?;
    }
    Ok(())
}

fn options(schema: &Value, out: &mut impl Write) -> io::Result<()> {
    Described::options(schema, "").into_iter().try_for_each(|option| {
        let facts = [Some(option.kind), option.range, option.default.map(|value| format!("default {value}"))];
        let facts = facts.into_iter().flatten().chain(option.is_required.then(|| "required".to_owned()));
        writeln!(out, "  {}: {}", option.name, Vec::from_iter(facts).join(", "))?;
        option.paragraphs.iter().try_for_each(|text| paragraph(text, 6, out))
    })
}

fn paragraph(text: &str, indent: usize, out: &mut impl Write) -> io::Result<()> {
    if text.is_empty() { Ok(()) } else { writeln!(out, "{:indent$}{text}", "") }
}

#[cfg(test)]
mod tests {
    use schemars::JsonSchema;
    use serde::{Deserialize, Serialize};
    use tailrace_core::format::Format;
    use tailrace_core::options::{List, Period};
    use tailrace_core::{Kind, Operator, Planning};

    use super::*;
    use crate::cli::described::{forms, items};

    /// Does nothing. This comment
    /// has two lines.
    #[derive(Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "only its schema is read")]
    struct Sample {
        /// Where to.
        hosts: List<String>,
        #[serde(default)]
        #[schemars(range(min = -1, max = 9))]
        level: i32,
        mode: Option<Mode>,
        #[serde(default)]
        retry: Retry,
    }

    #[derive(Deserialize, JsonSchema)]
    #[serde(rename_all = "snake_case")]
    enum Mode {
        /// At once.
        Fast,
        /// In time.
        Slow,
    }

    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(default)]
    struct Retry {
        wait: Period,
    }

    impl Default for Retry {
        fn default() -> Self {
            Self { wait: Period::seconds(90) }
        }
    }

    impl Operator for Sample {
        const TYPE: &'static str = "sample";
        type Plan = std::sync::Arc<dyn Format>;

        fn plan(self, _: &mut Planning<'_>) -> Result<Self::Plan, PlanError> {
            Err(PlanError::new("it is only described"))
        }
    }

    /// The options that have a default and do not say what it is.
    fn silent_defaults(schema: &Value) -> Vec<String> {
        let mut silent = Vec::new();
        for (key, option) in schema["properties"].as_object().into_iter().flatten() {
            let needs_none = |form: &&Value| {
                let is_free = ["type", "const", "enum"].iter().all(|keyword| form.get(keyword).is_none());
                is_free || items(&form["type"]).any(|name| name == "null" || name == "object" || name == "array")
            };
            let is_required = items(&schema["required"]).any(|required| required == key);
            if !is_required && option.get("default").is_none() && !forms(option).iter().any(needs_none) {
                silent.push(key.clone());
            }
            silent.extend(forms(option).into_iter().flat_map(silent_defaults));
        }
        silent
    }

    #[test]
    fn every_built_in_default_is_shown() {
        let registry = Registry::from(crate::Registry::standard());
        for entry in registry.entries() {
            let schemas = [Some((entry.schema)()), shared_options(entry.kind)];
            let silent: Vec<_> = schemas.iter().flatten().flat_map(silent_defaults).collect();
            assert!(silent.is_empty(), "derive `Serialize` for {silent:?} of the {} {}", entry.name, entry.kind);
        }
    }

    #[test]
    fn a_users_struct_is_described_with_its_types_defaults_and_ranges() {
        let (registry, mut out) = (Registry::default().with::<Sample>(), Vec::new());
        describe(registry.entry(Kind::Format, "sample").unwrap(), &mut out).unwrap();
        let expected = "\
sample format
  Does nothing. This comment has two lines.

Options
  hosts: list of text or text, required
      Where to.
  level: whole number, from -1 to 9, default 0
  mode: `fast` or `slow`
      `fast`: At once.
      `slow`: In time.
  retry: map
  retry.wait: length of time, default `1m 30s`
";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
