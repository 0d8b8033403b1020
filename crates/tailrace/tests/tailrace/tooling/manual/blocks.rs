//! `tailrace check` accepts every block of the manual that is marked just `yaml` or `sql`, and `tailrace test` passes
//! those that have tests. Another program's block has a second word, as in `sql postgres`. A block is completed so:
//!
//! - A YAML block starts at the top level of a pipeline file. One that holds only [`SOURCE_OPTIONS`] becomes a source.
//! - Each query of a SQL block, up to its `;`, becomes a processor.
//! - A block with both `sources` and `sinks` is whole. Any other gets the operators of `samples.yaml` that it names,
//!   and a sink for each of its streams.
//! - A source or table that would read its columns from its input takes them from the sample of its name.
//! - A file that a block names is a block of that page marked `write=FILE`, or else the file of that name in `examples`.

use std::collections::BTreeSet;

use regex::Regex;

use super::pages::{blocks, files, pages, parse_yaml, read};
use super::*;

const SOURCE_OPTIONS: [&str; 6] = ["event_time", "format", "metadata", "multiline", "on_error", "schema"];

fn names(pipeline: &Value, section: &str) -> Vec<String> {
    pipeline[section].as_object().into_iter().flat_map(|operators| operators.keys().cloned()).collect()
}

fn source_with(options: Value) -> Value {
    // Such a format may have columns of its own, which the sample's would contradict.
    let has_only_format = options.get("format").is_some() && options.get("schema").is_none();
    let file = json!({"type": "file", "path": "input.jsonl", "schema": {"ts": "timestamp"}});
    crate::running::with(if has_only_format { json!({"type": "stdin"}) } else { file }, options)
}

fn complete(mut pipeline: Value, words: &BTreeSet<&str>, samples: &Value) -> Value {
    if pipeline.as_object().is_some_and(|keys| keys.keys().all(|key| SOURCE_OPTIONS.contains(&key.as_str()))) {
        pipeline = json!({"sources": {"input": source_with(pipeline)}});
    }
    let is_whole = pipeline.get("sources").is_some() && pipeline.get("sinks").is_some();
    let own =
        ["components", "sources", "tables", "processors", "sinks"].map(|section| names(&pipeline, section)).concat();
    for section in ["sources", "tables"] {
        for name in names(&pipeline, section) {
            let schema = ["sources", "tables"].into_iter().find_map(|section| samples[section][&name].get("schema"));
            let operator = &mut pipeline[section][&name];
            let is_json_topic = operator["type"] == "kafka" && operator.get("format").is_none();
            let infers = operator["type"] == "file" || operator["type"] == "iceberg" || is_json_topic;
            if let Some(schema) = schema.filter(|_| infers && operator.get("schema").is_none()) {
                operator["schema"] = schema.clone();
            }
        }
    }
    for section in ["components", "sources", "tables"].into_iter().filter(|it| *it == "components" || !is_whole) {
        for name in names(samples, section).iter().filter(|name| words.contains(name.as_str()) && !own.contains(name)) {
            pipeline[section][name] = samples[section][name].clone();
        }
    }
    if pipeline.get("sources").is_none() {
        pipeline["sources"]["views"] = samples["sources"]["views"].clone();
    }
    if !is_whole {
        for name in [names(&pipeline, "sources"), names(&pipeline, "processors")].concat() {
            pipeline["sinks"][format!("all_of_{name}")] = json!({"type": "blackhole", "input": name});
        }
    }
    pipeline
}

/// `check` opens no socket, so these are never reached.
fn value_of(variable: &str, block: &str) -> &'static str {
    match variable {
        "SHOP" | "REPORTS" if block.contains("mysql") => "mysql://localhost/shop",
        "SHOP" | "REPORTS" => "postgres://localhost/shop",
        _ if variable == "CATALOG" || variable.ends_with("_URL") => "https://localhost",
        _ if variable.contains("BROKERS") => "localhost:9092",
        _ => "text",
    }
}

#[test]
fn every_pipeline_and_query_of_the_manual_is_accepted() {
    let (samples, examples) = (parse_yaml(include_str!("../samples.yaml")).unwrap(), files("examples"));
    let [word, variable, query_end] = [r"[\w-]+", r"\$\{([\w.-]+)\}", r";.*\n"].map(|it| Regex::new(it).unwrap());
    let (mut tried, mut failures) = (0, Vec::new());
    for path in pages() {
        let (page, project) = (read(&path), Project::new(""));
        for example in &examples {
            let name = example.rsplit('/').next().unwrap();
            if page.contains(name) {
                std::fs::copy(in_repository(example), project.path(name)).unwrap();
            }
        }
        for block in blocks(&page) {
            if let Some((_, name)) = block.marks.split_once(" write=") {
                project.write(name, block.body);
            }
        }
        for block in blocks(&page) {
            let place = format!("{path}:{}", block.line);
            let queries = query_end.split(block.body).filter(|query| !query.trim().is_empty());
            let fragments = match block.marks {
                "yaml" => vec![parse_yaml(block.body).unwrap_or_else(|error| panic!("{place}: {error}"))],
                "sql" => {
                    queries.map(|query| json!({"processors": {"query": {"type": "sql", "query": query}}})).collect()
                }
                _ => continue,
            };
            let words = BTreeSet::from_iter(word.find_iter(block.body).map(|found| found.as_str()));
            let set = |found: regex::Captures| format!(" --set {}={}", &found[1], value_of(&found[1], block.body));
            let flags = String::from_iter(variable.captures_iter(block.body).map(set));
            for pipeline in fragments.into_iter().map(|fragment| complete(fragment, &words, &samples)) {
                project.write("p.yaml", format!("{pipeline:#}"));
                for command in ["check"].into_iter().chain(pipeline.get("tests").map(|_| "test")) {
                    let output = project.command(&format!("{command} p.yaml{flags}")).output().unwrap();
                    if !output.status.success() {
                        failures.push(format!(
                            "{place}: {}",
                            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
                        ));
                    }
                }
                tried += 1;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(tried >= 80, "only {tried} blocks were found");
}
