//! Operators advise the options of a pipeline file. This command has flags for some of those, and lacks the others.

use serde_json::Value;

const CHECK_FLAGS: &str = "Check the query, `--format` and `--schema`";

/// Each phrase with its replacement, in the order in which they are applied.
const WORDINGS: &[(&str, &str)] = &[
    ("a cast takes the types of a `schema`", "a cast takes the types of `--schema`"),
    ("add a `schema` to the source", "give the columns with `--schema`"),
    ("give the source a `schema`", "give the columns with `--schema`"),
    ("add a `schema`", "use `--schema`"),
    ("the source's `schema`", "`--schema`"),
    ("in a `schema`", "in `--schema`"),
    ("in the `schema`", "in `--schema`"),
    ("or the `schema`", "or `--schema`"),
    ("correct the `schema`", "correct `--schema`"),
    ("correct `schema` or `delimiter`", "correct `--schema`, or the `delimiter` in `--format`"),
    ("to `schema`", "to `--schema`"),
    ("file in `schema`", "file in `--schema`"),
    ("which `schema` says", "which `--schema` says"),
    ("`format: json` or `format: csv`", "`--format json` or `--format csv`"),
    ("`format: {type: debezium, key: id}`", "`--format '{type: debezium, key: id}'`"),
    ("set the format's `encoding`", "set `encoding` in `--format`"),
    ("`max_delay: 5s`", "`--max-delay 5s`"),
    ("`max_delay` is missing", "`--max-delay` is missing"),
    ("a longer `max_delay`", "a longer `--max-delay`"),
    ("`max_record_size`", "`--max-record-size`"),
    ("leave it out with `exclude`", "write a path or glob that leaves it out"),
    ("for a pipe, use the `stdin` source", "for a pipe, send it to standard input and write `from stdin`"),
    ("use the `file` source, or another format", "name a file in single quotes, or use another format"),
    ("Nothing was committed. To keep such records as dead letters, write `on_error` on that operator", CHECK_FLAGS),
    ("the pipeline is more likely wrong", "the query or its flags are more likely wrong"),
    ("name this processor as a sink's `input`", "redirect standard output to write a file"),
    // What only a pipeline file can say.
    ("set `framing: length_prefixed`", "use a pipeline file with `framing: length_prefixed`"),
    ("add `event_time: {", "use a pipeline file, and add `event_time: {"),
    ("add `metadata: {", "use a pipeline file, and add `metadata: {"),
    ("read a source's changes as a log", "use a pipeline file, and read a source's changes as a log"),
    ("move it to `sources`", "use a pipeline file, and put it in `sources`"),
    ("name an `upsert` over", "use a pipeline file, and name an `upsert` over"),
    ("compute `now()` in an earlier processor", "use a pipeline file, compute `now()` in an earlier processor"),
];

pub(super) fn for_flags(message: &str) -> String {
    WORDINGS.iter().fold(message.to_owned(), |message, (phrase, wording)| message.replace(phrase, wording))
}

/// A dead letter's line with only its `error` reworded, since the rest is the user's data.
pub(super) fn in_dead_letter(line: &[u8]) -> Option<String> {
    let error = serde_json::from_slice::<Value>(line).ok()?.get("error")?.as_str()?.to_owned();
    let [before, after] = [error.clone(), for_flags(&error)].map(|error| format!("\"error\":{}", Value::from(error)));
    Some(std::str::from_utf8(line).ok()?.replacen(&before, &after, 1))
}
