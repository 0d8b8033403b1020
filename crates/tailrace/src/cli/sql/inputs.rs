//! The sources and tables for the files that a query names.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use tailrace_sql::{Outline, Reading};

use super::lakes::ICEBERG;
use super::{QUERY, RESULTS};

const STDIN: &str = "stdin";

/// What a file right after `join` becomes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum JoinedFiles {
    Tables,
    Sources,
}

pub(super) struct Inputs<'a> {
    pub outline: &'a Outline,
    pub joined: JoinedFiles,
    /// The paths that are Iceberg tables.
    pub lakes: &'a BTreeSet<String>,
    pub format: &'a Option<Value>,
    pub schema: &'a Option<Value>,
    pub max_delay: Option<&'a str>,
    pub max_record_size: Option<&'a str>,
}

impl Inputs<'_> {
    /// A pipeline with only the inputs, and the query with their names in place of paths and no closing `limit`.
    pub fn rewrite(&self, query: &str) -> (Value, String) {
        let (mut pipeline, mut named) = (json!({"sources": {}, "tables": {}}), Vec::<(&Reading, String)>::new());
        let limit = self.outline.limit.iter();
        let mut replacements = Vec::from_iter(limit.map(|(_, bytes)| (bytes.clone(), String::new())));
        for reading in &self.outline.readings {
            let is_same = |other: &Reading| {
                (&other.path, &other.name, self.section(other)) == (&reading.path, &reading.name, self.section(reading))
            };
            let earlier = named.iter().find(|(other, _)| is_same(other)).map(|(_, name)| name.clone());
            let name = earlier.unwrap_or_else(|| self.new_name(reading, &named));
            self.set_options(reading, &mut pipeline[self.section(reading)][&name]);
            let is_renamed = reading.path.is_some() && reading.name.as_ref() != Some(&name);
            replacements.extend(is_renamed.then(|| (reading.bytes.clone(), format!("\"{name}\""))));
            named.push((reading, name));
        }
        // Each name takes the room of the text that it replaces, so that a mistake is shown in the right place.
        let mut query = query.to_owned();
        replacements.sort_by_key(|(bytes, _)| std::cmp::Reverse(bytes.start));
        for (bytes, text) in replacements {
            let padding = " ".repeat(bytes.len().saturating_sub(text.len()));
            query.replace_range(bytes, &(text + &padding));
        }
        (pipeline, query)
    }

    fn section(&self, reading: &Reading) -> &'static str {
        if reading.is_joined && self.joined == JoinedFiles::Tables { "tables" } else { "sources" }
    }

    /// Every mention of the same path.
    fn mentions(&self, reading: &Reading) -> impl Iterator<Item = &Reading> {
        self.outline.readings.iter().filter(|other| other.path == reading.path)
    }

    fn new_name(&self, reading: &Reading, named: &[(&Reading, String)]) -> String {
        let Some(stem) = reading.name.clone().or_else(|| reading.path.as_deref().map(stem)) else {
            return STDIN.to_owned();
        };
        let last_mention = self.mentions(reading).map(|other| other.bytes.start).max();
        let hiding = self.outline.ctes.iter().filter(|(_, from)| Some(*from) < last_mention).map(|(name, _)| name);
        let taken = hiding.chain(named.iter().map(|(_, name)| name)).map(String::as_str);
        let taken = Vec::from_iter(taken.chain([QUERY, RESULTS, "dead_letters", STDIN]).map(str::to_lowercase));
        let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}{number}")));
        names.find(|name| !taken.contains(&name.to_lowercase())).unwrap_or_default()
    }

    fn set_options(&self, reading: &Reading, options: &mut Value) {
        let kind = reading.path.as_ref().map(|path| if self.lakes.contains(path) { ICEBERG } else { "file" });
        options["type"] = kind.unwrap_or(STDIN).into();
        if let Some(path) = &reading.path {
            options["path"] = path.as_str().into();
        }
        if let Some(size) = self.max_record_size.filter(|_| kind != Some(ICEBERG)) {
            options["max_record_size"] = size.into();
        }
        // Standard input has no name that could show its format, so the flags are for it wherever it stands.
        if reading.path.is_none() || self.mentions(reading).any(|other| other.is_main) {
            for (key, flag) in [("format", self.format), ("schema", self.schema)] {
                flag.iter().for_each(|value| options[key] = value.clone());
            }
        }
        if let Some(column) = &reading.time {
            options["event_time"] = json!({"column": column, "max_delay": self.max_delay});
        }
    }
}

/// What a query may call a file: `data/Orders.csv.gz` is `orders`.
fn stem(path: &str) -> String {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem = name.split('.').next().unwrap_or_default().replace(|c: char| !c.is_alphanumeric(), "_");
    if stem.trim_matches('_').is_empty() { "f".to_owned() } else { stem }
}
