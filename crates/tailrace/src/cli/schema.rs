//! `tailrace schema`: the JSON Schema of a pipeline file, for editors.
//!
//! The planner's schemas judge a pipeline whose includes, components and variables are resolved. This one judges the
//! file as it is written, so it is those schemas, loosened by what resolving may yet supply.

use std::collections::BTreeSet;
use std::io::{self, Write};

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::{Map, Value, json};
use tailrace_core::format::FormatOption;
use tailrace_core::host::Entry;
use tailrace_core::options::{List, schema_of};
use tailrace_core::{Kind, Registry};

use super::console::printed;
use super::failure::Failure;
use crate::plan::{Settings, shared_options};

/// What text that holds a variable matches.
const VARIABLE: &str = r"\$\{";

pub(super) fn print(registry: &Registry) -> Result<(), Failure> {
    printed(writeln!(io::stdout().lock(), "{:#}", pipeline(registry)))
}

fn pipeline(registry: &Registry) -> Value {
    let mut root = schema_of::<Settings>();
    root["title"] = "tailrace pipeline".into();
    // An included file may hold any part of a pipeline.
    take(&mut root, "required");
    root["properties"]["include"] = embedded(schema_of::<List<String>>());
    root["properties"]["include"]["description"] = "Other pipeline files, whose contents are added.".into();
    root["properties"]["components"] = json!({
        "description": "Sets of options, by name, which an operator takes by `use`.",
        "type": "object",
        "additionalProperties": {"type": "object", "additionalProperties": true},
    });
    let mut root = loosened(root, "#");

    let mut definitions = Map::new();
    for kind in registry.entries().iter().map(|entry| entry.kind).collect::<BTreeSet<_>>() {
        let entries: Vec<_> = registry.entries().iter().filter(|entry| entry.kind == kind).collect();
        definitions.insert(kind.to_string(), any_of_kind(kind, &entries));
        definitions.extend(entries.iter().map(|entry| (key(entry), operator(entry))));
        if let Some(section) = root["properties"].get_mut(format!("{kind}s")) {
            section["additionalProperties"] = reference(kind);
        }
    }
    let copies = &mut root["properties"]["dead_letters"];
    (copies["if"], copies["else"]) = (json!({"type": "null"}), reference(Kind::Sink));
    copies["properties"] = json!({"input": false, "on_error": false});
    definitions.extend(take(&mut root, "$defs").as_ref().and_then(Value::as_object).cloned().unwrap_or_default());
    root["$defs"] = definitions.into();
    root
}

fn key(entry: &Entry) -> String {
    format!("{}.{}", entry.kind, entry.name)
}

fn pointer(key: impl std::fmt::Display) -> String {
    format!("#/$defs/{key}")
}

fn reference(key: impl std::fmt::Display) -> Value {
    json!({"$ref": pointer(key)})
}

fn variable() -> Value {
    json!({"type": "string", "pattern": VARIABLE})
}

/// One of these values, or a variable. Under `anyOf`, a validator would blame a misspelling on the missing `${`.
fn one_of(choices: impl Into<Value>) -> Map<String, Value> {
    [("if".into(), variable()), ("else".into(), json!({"enum": choices.into()}))].into_iter().collect()
}

fn take(schema: &mut Value, keyword: &str) -> Option<Value> {
    schema.as_object_mut()?.shift_remove(keyword)
}

/// A schema less what only a whole document has.
fn embedded(mut schema: Value) -> Value {
    take(&mut schema, "$schema");
    take(&mut schema, "title");
    schema
}

/// Any operator of a kind. Its `type` picks the schema of its options, so an editor reports only on that one.
fn any_of_kind(kind: Kind, entries: &[&Entry]) -> Value {
    let names = one_of(entries.iter().map(|entry| entry.name).collect::<Vec<_>>());
    let when = |entry: &&Entry| json!({"if": {"properties": {"type": {"const": entry.name}}, "required": ["type"]}, "then": reference(key(entry))});
    let mut map = json!({
        "type": "object",
        "properties": {"type": names},
        "allOf": entries.iter().map(when).collect::<Vec<_>>(),
    });
    if kind == Kind::Format {
        return json!({"if": {"type": "object"}, "then": map, "else": {"if": {"type": "null"}, "else": names}});
    }
    map["properties"]["use"] = json!({"description": "The component whose options it starts from.", "type": "string"});
    map["anyOf"] = json!([{"required": ["type"]}, {"required": ["use"]}]);
    map
}

fn operator(entry: &Entry) -> Value {
    let mut schema = embedded((entry.schema)());
    schema["properties"]["type"] = true.into();
    if entry.kind != Kind::Format {
        schema["properties"]["use"] = true.into();
    }
    if let Some(shared) = shared_options(entry.kind) {
        for (key, option) in shared["properties"].as_object().into_iter().flatten() {
            schema["properties"][key] = option.clone();
        }
    }
    let required = take(&mut schema, "required");
    let mut schema = loosened(schema, &pointer(key(entry)));
    if let Some(required) = required {
        schema["if"] = json!({"required": ["use"]});
        schema["else"] = json!({"required": required});
    }
    schema
}

/// Makes a schema take what [`options::read`](tailrace_core::options::read) would, once variables are filled. `home` is
/// where it will stand in the document.
fn loosened(mut schema: Value, home: &str) -> Value {
    if let Ok(schema) = <&mut Schema>::try_from(&mut schema) {
        loosen(schema, home, &schema_of::<FormatOption>()["anyOf"]);
    }
    schema
}

fn loosen(schema: &mut Schema, home: &str, format_option: &Value) {
    if schema.get("anyOf").is_some_and(|branches| branches[0] == format_option[0]) {
        schema.remove("anyOf");
        schema.insert("$ref".into(), pointer(Kind::Format).into());
        return;
    }
    transform_subschemas(&mut |inner: &mut Schema| loosen(inner, home, format_option), schema);
    let Some(schema) = schema.as_object_mut() else { return };

    if let Some(Value::String(target)) = schema.get_mut("$ref") {
        *target = target.replacen('#', home, 1);
    }
    // Validators know neither `period` nor `uint64`, and strict ones refuse what they do not know.
    let has_spelling = schema.shift_remove("format").is_some();
    // Loosened branches may overlap.
    if let Some(branches) = schema.shift_remove("oneOf") {
        schema.insert("anyOf".into(), branches);
    }
    if let Some(choices) = schema.shift_remove("enum") {
        schema.shift_remove("type");
        schema.extend(one_of(choices));
    } else if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.extend(branches.iter().any(|branch| branch.get("const").is_some()).then(variable));
    } else if !schema.contains_key("const") {
        loosen_type(schema, has_spelling);
    }
}

fn loosen_type(schema: &mut Map<String, Value>, has_spelling: bool) {
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(only) => vec![only.clone()],
        None => return,
    };
    let takes = |name: &str| types.contains(&name.into());
    let further: &[&str] = if takes("object") {
        schema.entry("additionalProperties").or_insert(false.into());
        // A key with nothing after it is an empty map.
        &["null"]
    } else if takes("string") {
        if has_spelling { &[] } else { &["number", "boolean"] }
    } else if takes("integer") || takes("number") || takes("boolean") {
        schema.insert("pattern".into(), VARIABLE.into());
        &["string"]
    } else {
        &[]
    };
    let further: Vec<_> = further.iter().filter(|name| !takes(name)).map(|name| Value::from(*name)).collect();
    types.extend(further);
    schema.insert("type".into(), types.into());
}
