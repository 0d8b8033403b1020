//! Options in words, from the JSON Schema that validates them.

use serde_json::Value;

/// One option.
pub(super) struct Described {
    pub name: String,
    pub kind: String,
    pub range: Option<String>,
    pub default: Option<String>,
    pub is_required: bool,
    /// What it means, and then what each of its choices does.
    pub paragraphs: Vec<String>,
}

impl Described {
    /// Each option of a map. Those of a map within it follow, named as `--option` names them.
    pub fn options(schema: &Value, prefix: &str) -> Vec<Self> {
        let mut all = Vec::new();
        for (key, option) in schema["properties"].as_object().into_iter().flatten() {
            let (name, forms) = (format!("{prefix}{key}"), forms(option));
            let is_required = items(&schema["required"]).any(|required| required == key);
            let choices = forms.iter().filter(|form| form.get("description").is_some());
            let choices =
                choices.filter_map(|form| Some(format!("{}: {}", literal(form.get("const")?), description(form))));
            all.push(Self {
                name: name.clone(),
                kind: kind(option),
                range: forms.iter().find_map(|form| range(form)),
                default: default(option).filter(|_| !is_required),
                is_required,
                paragraphs: std::iter::once(description(option)).chain(choices).collect(),
            });
            for form in forms {
                all.extend(Self::options(form, &format!("{name}.")));
                all.extend(Self::options(&form["items"], &format!("{name}.N.")));
            }
        }
        all
    }
}

/// A doc comment, less the line breaks that it has in the source.
pub(super) fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The items of a list, or a lone value.
pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|item| !item.is_null())
}

/// Each way in which a value may be written.
pub(super) fn forms(schema: &Value) -> Vec<&Value> {
    match schema.get("anyOf").or_else(|| schema.get("oneOf")) {
        Some(branches) => items(branches).flat_map(forms).collect(),
        None => vec![schema],
    }
}

fn kind(schema: &Value) -> String {
    let mut words = Vec::new();
    for word in forms(schema).into_iter().flat_map(kinds_of_form) {
        if !words.contains(&word) {
            words.push(word);
        }
    }
    if words.is_empty() { "any value".to_owned() } else { words.join(" or ") }
}

fn kinds_of_form(form: &Value) -> Vec<String> {
    if let Some(choices) = form.get("const").or_else(|| form.get("enum")) {
        return items(choices).map(literal).collect();
    }
    let word = |name: &Value| match (name.as_str()?, form["format"].as_str()) {
        ("null", _) => None,
        (_, Some("period")) => Some("length of time".to_owned()),
        (_, Some("size")) => Some("size".to_owned()),
        ("string", _) => Some("text".to_owned()),
        ("integer", _) => Some("whole number".to_owned()),
        ("object", _) => Some("map".to_owned()),
        ("array", _) => Some(format!("list of {}", kind(&form["items"]))),
        (other, _) => Some(other.to_owned()),
    };
    items(&form["type"]).filter_map(word).collect()
}

fn range(form: &Value) -> Option<String> {
    if let (Some(least), Some(most)) = (form.get("minimum"), form.get("maximum")) {
        return Some(format!("from {least} to {most}"));
    }
    let limits = [
        ("minimum", "at least"),
        ("exclusiveMinimum", "more than"),
        ("maximum", "at most"),
        ("exclusiveMaximum", "less than"),
    ];
    let limits: Vec<_> = limits.iter().filter_map(|(key, words)| Some(format!("{words} {}", form.get(key)?))).collect();
    (!limits.is_empty()).then(|| limits.join(" and "))
}

fn default(option: &Value) -> Option<String> {
    match &option["default"] {
        // A map's own options show their defaults.
        Value::Object(map) if map.is_empty() || option.get("properties").is_some() => None,
        Value::Array(list) if list.is_empty() => None,
        Value::Null => None,
        value => Some(literal(value)),
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() && !text.contains(char::is_control) => format!("`{text}`"),
        other => other.to_string(),
    }
}
