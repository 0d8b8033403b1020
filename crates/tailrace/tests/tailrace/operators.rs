//! The commands that tell of the operators.

use serde_json::{Value, json};

use crate::project::{Project, assert_has};

/// Each line of `list`, as its kind, its type and its summary.
fn listed(project: &Project) -> Vec<(String, String, String)> {
    let entry = |line: &str| {
        let mut words = line.split_whitespace().map(str::to_owned);
        (words.next().unwrap(), words.next().unwrap(), words.collect::<Vec<_>>().join(" "))
    };
    project.exits(0, "list").stdout.lines().map(entry).collect()
}

#[test]
fn every_listed_operator_has_a_summary_and_says_what_each_option_is_for() {
    let project = Project::new("");
    let listed = listed(&project);
    assert!(listed.iter().any(|(kind, name, _)| kind == "source" && name == "generate"));
    for (kind, name, summary) in listed {
        let described = project.exits(0, &format!("describe {kind} {name}")).stdout;
        assert!(!summary.is_empty() && described.contains(&summary), "{described}");
        let is_option = |line: &&str| line.starts_with("  ") && !line.starts_with("   ");
        let lines: Vec<_> = described.lines().skip(2).chain([""]).collect();
        let bare = lines.windows(2).find(|pair| is_option(&pair[0]) && !pair[1].starts_with("      "));
        assert_eq!(bare, None, "an option of the {name} {kind} has no doc comment");
    }
}

#[test]
fn describe_gives_types_defaults_and_ranges() {
    let described = Project::new("").exits(0, "describe sink file").stdout;
    let retries = "on_error.retries: whole number, from 0 to 1000000, default 3";
    assert_has(&described, &["path: text, required", "roll.size: size, default `128MiB`", retries]);
}

#[test]
fn describe_names_the_nearest_kind_or_type() {
    let project = Project::new("");
    assert_has(&project.exits(2, "describe sinks file").stderr, &["did you mean `sink`?"]);
    assert_has(&project.exits(2, "describe source generat").stderr, &["did you mean `generate`?"]);
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(map) => {
            map.values().flat_map(references).chain(map.get("$ref").and_then(Value::as_str)).collect()
        }
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn the_schema_reaches_every_operator_and_closes_its_options() {
    let project = Project::new("");
    let schema: Value = serde_json::from_str(&project.exits(0, "schema").stdout).unwrap();
    let references = references(&schema);
    assert_eq!(references.iter().find(|target| schema.pointer(&target[1..]).is_none()), None);
    for (kind, name, _) in listed(&project) {
        let key = format!("{kind}.{name}");
        assert!([&kind, &key].iter().all(|key| references.contains(&format!("#/$defs/{key}").as_str())), "{key}");
        assert_eq!(schema["$defs"][&key]["additionalProperties"], false, "{key}");
    }
    let count = &schema["$defs"]["source.generate"]["properties"]["count"];
    assert_eq!((&count["type"], &count["pattern"]), (&json!(["integer", "null", "string"]), &json!(r"\$\{")));
    assert_eq!(schema["$defs"]["sink.file"]["else"], json!({"required": ["path"]}));
}
