//! Holds a value against a JSON Schema, converting scalars to the type that it asks for.

use serde_json::{Map, Value};

use super::{Period, Size};
use crate::PlanError;

pub(super) fn conform(value: &Value, schema: &Value, owner: &str, common: &[&str]) -> Result<Value, PlanError> {
    if let Some(choices) = choices(schema) {
        return choose(value, schema, &choices);
    }
    if let Some(branches) = branches(schema) {
        let fitting = || branches.iter().filter(|branch| takes_shape(branch, value));
        let mut tries = fitting().map(|branch| conform(value, branch, owner, common));
        return match tries.next() {
            Some(Err(first)) => tries.find(Result::is_ok).unwrap_or(Err(first)),
            Some(passed) => passed,
            None => Err(wrong_type(value, schema)),
        };
    }
    if types(schema).is_empty() {
        return Ok(value.clone());
    }
    match value {
        _ if !takes_shape(schema, value) => Err(wrong_type(value, schema)),
        Value::Null if takes(schema, "null") => Ok(Value::Null),
        Value::Null => object(&Map::new(), schema, owner, common),
        Value::Object(map) => object(map, schema, owner, common),
        Value::Array(items) => array(items, schema, owner),
        _ => scalar(value, schema),
    }
}

fn branches(schema: &Value) -> Option<&Vec<Value>> {
    schema.get("anyOf").or_else(|| schema.get("oneOf"))?.as_array()
}

/// Every value that the schema allows, if it lists them.
fn choices(schema: &Value) -> Option<Vec<Value>> {
    if let Some(only) = schema.get("const") {
        return Some(vec![only.clone()]);
    }
    match branches(schema) {
        Some(branches) => Some(branches.iter().map(choices).collect::<Option<Vec<_>>>()?.concat()),
        None if types(schema) == ["null"] => Some(vec![Value::Null]),
        None => schema.get("enum")?.as_array().cloned(),
    }
}

fn choose(value: &Value, schema: &Value, choices: &[Value]) -> Result<Value, PlanError> {
    let word = text(value);
    if let Some(choice) = choices.iter().find(|choice| text(choice).eq_ignore_ascii_case(&word)) {
        return Ok(choice.clone());
    }
    let error = match value {
        Value::Null | Value::Array(_) | Value::Object(_) => wrong_type(value, schema),
        _ => PlanError::new(format_args!("`{word}` is not one of the values that this option takes")),
    };
    Err(error.suggest(&word, choices.iter().filter(|choice| !choice.is_null()).map(text)))
}

fn types(schema: &Value) -> Vec<&str> {
    match (schema.get("type"), branches(schema)) {
        (Some(Value::String(name)), _) => vec![name],
        (Some(Value::Array(names)), _) => names.iter().filter_map(Value::as_str).collect(),
        (_, Some(branches)) => branches.iter().flat_map(types).collect(),
        _ => Vec::new(),
    }
}

fn takes(schema: &Value, name: &str) -> bool {
    types(schema).contains(&name)
}

/// Whether `value` is a map, a list, a scalar or nothing where the schema allows one. An empty key is an empty map.
fn takes_shape(schema: &Value, value: &Value) -> bool {
    let names: &[&str] = match value {
        Value::Null => &["null", "object"],
        Value::Object(_) => &["object"],
        Value::Array(_) => &["array"],
        _ => &["string", "integer", "number", "boolean"],
    };
    types(schema).is_empty() || names.iter().any(|name| takes(schema, name))
}

fn object(map: &Map<String, Value>, schema: &Value, owner: &str, common: &[&str]) -> Result<Value, PlanError> {
    let known = schema.get("properties").and_then(Value::as_object);
    let others = schema.get("additionalProperties").filter(|others| **others != Value::Bool(false));
    let mut conformed = Map::new();
    for (key, value) in map {
        let Some(schema) = known.and_then(|known| known.get(key)).or(others) else {
            let valid = known.into_iter().flat_map(Map::keys).map(String::as_str).chain(common.iter().copied());
            return Err(PlanError::new(format_args!("{owner} has no option `{key}`")).suggest(key, valid).at_key(key));
        };
        let value = conform(value, schema, &format!("`{key}`"), &[]).map_err(|error| error.at(key))?;
        conformed.insert(key.clone(), value);
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|key| !map.contains_key(*key)) {
        Some(key) => Err(PlanError::new(format_args!("{owner} needs the option `{key}`"))),
        None => Ok(conformed.into()),
    }
}

fn array(items: &[Value], schema: &Value, owner: &str) -> Result<Value, PlanError> {
    if let Some(least) = schema["minItems"].as_u64().filter(|least| (items.len() as u64) < *least) {
        return Err(PlanError::new(format_args!("{owner} needs {least} or more items")));
    }
    let conformed = |(index, item)| conform(item, &schema["items"], owner, &[]).map_err(|error| error.at(index));
    items.iter().enumerate().map(conformed).collect()
}

fn scalar(value: &Value, schema: &Value) -> Result<Value, PlanError> {
    let text = text(value);
    match schema["format"].as_str() {
        Some(Period::FORMAT) => drop(text.parse::<Period>()?),
        Some(Size::FORMAT) => drop(text.parse::<Size>()?),
        _ => {}
    }
    if takes(schema, "string") {
        return Ok(text.into());
    }
    let word = text.trim();
    if let Some(truth) = word.to_lowercase().parse::<bool>().ok().filter(|_| takes(schema, "boolean")) {
        return Ok(truth.into());
    }
    let number = number(&word.replace('_', ""), schema).ok_or_else(|| wrong_type(value, schema))?;
    let size = number.as_f64().unwrap_or_default();
    type Breaks = fn(&f64, &f64) -> bool;
    let limits: [(&str, &str, Breaks); 4] = [
        ("minimum", "at least", f64::lt),
        ("maximum", "at most", f64::gt),
        ("exclusiveMinimum", "more than", f64::le),
        ("exclusiveMaximum", "less than", f64::ge),
    ];
    for (key, words, breaks) in limits {
        if let Some(limit) = schema[key].as_f64().filter(|limit| breaks(&size, limit)) {
            let error = PlanError::new(format_args!("`{word}` is out of range"));
            return Err(error.hint(format_args!("it must be {words} {limit}")));
        }
    }
    Ok(number)
}

fn number(word: &str, schema: &Value) -> Option<Value> {
    let whole = word.parse::<i64>().map(Value::from).or_else(|_| word.parse::<u64>().map(Value::from)).ok();
    match (takes(schema, "number"), takes(schema, "integer")) {
        (true, _) => whole.or_else(|| word.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from)),
        (false, true) => whole,
        (false, false) => None,
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn wrong_type(value: &Value, schema: &Value) -> PlanError {
    let mut expected: Vec<&str> = Vec::new();
    for name in types(schema) {
        let words = match name {
            "string" => "text",
            "integer" => "a whole number",
            "number" => "a number",
            "boolean" => "`true` or `false`",
            "array" => "a list",
            "object" => "a map",
            _ => continue,
        };
        if !expected.contains(&words) {
            expected.push(words);
        }
    }
    let found = match value {
        Value::Null => "nothing".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        _ => format!("`{}`", text(value)),
    };
    PlanError::new(format_args!("expected {}, found {found}", expected.join(" or ")))
}
