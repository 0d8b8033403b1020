//! The `elasticsearch` sink, through the binary.

mod documents;
mod outages;
mod pressure;
mod security;
mod updates;

use serde_json::{Value, json};
use tailrace_servers::elasticsearch::{Search, unique_index};

use crate::project::{Project, assert_has, rows};

/// A pipeline from `given`, in the file `in.jsonl`, to the sink `out`.
fn pipeline(columns: Value, given: impl IntoIterator<Item = Value>, mut sink: Value) -> Project {
    sink["input"] = "in".into();
    let source = json!({"type": "file", "path": "in.jsonl", "schema": columns});
    let project =
        Project::new(json!({"state": "state", "sources": {"in": source}, "sinks": {"out": sink}}).to_string());
    project.write("in.jsonl", String::from_iter(given.into_iter().map(|row| format!("{row}\n"))));
    project
}

fn numbered(count: i64, sink: Value) -> Project {
    pipeline(json!({"n": "bigint"}), (0..count).map(|n| json!({"n": n})), sink)
}

/// Asserts that there is one dead letter for each of `expected`, of that line and with those words.
#[track_caller]
fn assert_dead(project: &Project, expected: &[(u64, &str)]) {
    let letters = rows(&project.exits(0, "dead-letters list p.yaml").stdout);
    let fits = |(letter, (line, words)): (&Value, &(u64, &str))| {
        letter["position"] == format!("in.jsonl:{line}") && letter["error"].as_str().unwrap().contains(words)
    };
    let shown: Vec<_> = letters.iter().map(|letter| format!("{}: {}", letter["position"], letter["error"])).collect();
    assert!(letters.len() == expected.len() && letters.iter().zip(expected).all(fits), "{shown:#?}");
}

/// The column `n` of each document, in order.
fn numbers(server: &Search, prefix: &str) -> Vec<i64> {
    let mut numbers: Vec<_> =
        server.documents(prefix).iter().map(|hit| hit["_source"]["n"].as_i64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_mistake_in_the_options_is_found_with_no_server() {
    let columns = json!({"n": "bigint", "at": "timestamp", "day": "date", "tags": "text[]"});
    for (more, words) in [
        (json!({"url": "localhost:9200"}), "not a node's URL"),
        (json!({"index": "Orders"}), "has a capital letter"),
        (json!({"index": "a-{dya}"}), "did you mean `day`?"),
        (json!({"index": "a-{day"}), "has no `}`"),
        (json!({"index": "a-{at}"}), "cannot be the name of an index"),
        (json!({"index": "a-{day:%H}"}), "not a strftime pattern of a date"),
        (json!({"index": "a-{n:%Y}"}), "only a date or a timestamp"),
        (json!({"id": "tags"}), "`tags` is text[]"),
        (json!({"user": "a"}), "go together"),
        (json!({"user": "a", "password": "sesame", "api_key": "sesame"}), "has a user already"),
        (json!({"tls": {}}), "https://"),
    ] {
        let mut sink = json!({"type": "elasticsearch", "url": "http://localhost:9200", "index": "orders"});
        sink.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let log = pipeline(columns.clone(), [], sink).exits(2, "check p.yaml").stderr;
        assert!(log.contains(words) && !log.contains("sesame"), "{log}");
    }
}
