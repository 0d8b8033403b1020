//! The pages of the manual, and the blocks of code in them.

use std::fs;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::*;

pub struct Block<'a> {
    /// What follows the opening fence, such as `yaml write=orders.yaml`.
    pub marks: &'a str,
    pub body: &'a str,
    pub line: usize,
}

/// The files at any depth in a folder of the repository, in order, without what a run has left there.
pub fn files(folder: &str) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(in_repository(folder)).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_file() {
            found.push(format!("{folder}/{name}"));
        } else if !name.starts_with('.') && !["out", "target"].contains(&name.as_str()) {
            found.extend(files(&format!("{folder}/{name}")));
        }
    }
    found.sort();
    found
}

pub fn pages() -> Vec<String> {
    let all = ["README.md".to_owned()].into_iter().chain(files("docs")).chain(files("examples"));
    all.filter(|path| path.ends_with(".md")).collect()
}

pub fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

pub fn blocks(page: &str) -> Vec<Block<'_>> {
    let fenced = regex::Regex::new(r"(?ms)^```([^\n]*)\n(.*?)^```").unwrap();
    let block = |found: regex::Captures<'_>| {
        let [marks, body] = [1, 2].map(|group| found.get(group).unwrap().range());
        Block { line: page[..marks.start].lines().count(), marks: &page[marks], body: &page[body] }
    };
    fenced.captures_iter(page).map(block).collect()
}

/// A YAML document that has no aliases.
pub fn parse_yaml(text: &str) -> Result<Value, String> {
    let events: Result<Vec<_>, _> = Parser::new_from_str(text).map(|event| event.map(|(event, _)| event)).collect();
    next_value(&mut events.map_err(|error| error.to_string())?.into_iter()).ok_or("it is empty".to_owned())
}

/// `None` at the end of a list or a map.
fn next_value(events: &mut std::vec::IntoIter<Event<'_>>) -> Option<Value> {
    match events.next()? {
        Event::StreamStart | Event::DocumentStart(_) => next_value(events),
        Event::Scalar(text, ScalarStyle::Plain, ..) => Some(text.parse().unwrap_or_else(|_| json!(text))),
        Event::Scalar(text, ..) => Some(json!(text)),
        Event::SequenceStart(..) => Some(std::iter::from_fn(|| next_value(events)).collect()),
        Event::MappingStart(..) => {
            let mut map = serde_json::Map::new();
            while let Some(key) = next_value(events) {
                map.insert(key.as_str().map_or_else(|| key.to_string(), str::to_owned), next_value(events)?);
            }
            Some(Value::Object(map))
        }
        _ => None,
    }
}
