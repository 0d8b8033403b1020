//! Runs the files in `cases/` three ways: straight, in one-row batches, and through kills with other worker counts.
//!
//! A file is paragraphs of `WORD rest` lines, with `#` for comments. Timestamps are in seconds.
//!
//! | Line | Means |
//! |---|---|
//! | `stream NAME SCHEMA`, then `rows JSON…` | A source, and its rows as arrays. `ts` is its event time, with a `max_delay` of 5 seconds |
//! | `table NAME SCHEMA`, then `rows JSON…` | A table |
//! | `query SQL` | Starts a case |
//! | `gives JSON…` | Its rows in any order, each an array of values |
//! | `fails TEXT` | One dead letter, which holds the text in its position, error and payload |

use serde_json::{Deserializer, Map};

use super::*;

/// At this rate a chunk is one record.
const ONE_ROW_RATE: u32 = 40;

fn said<'a>(paragraph: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    paragraph.lines().filter_map(move |line| line.strip_prefix(word)?.strip_prefix(' '))
}

fn values<'a>(paragraph: &'a str, word: &'a str) -> impl Iterator<Item = Value> {
    said(paragraph, word).flat_map(|line| Deserializer::from_str(line).into_iter().map(Result::unwrap))
}

fn query(paragraph: &str) -> String {
    Vec::from_iter(said(paragraph, "query")).join("\n")
}

fn cases(file: &str) -> impl Iterator<Item = &str> {
    file.split("\n\n").filter(|paragraph| !query(paragraph).is_empty())
}

fn project(file: &str, max_rate: Option<u32>) -> Project {
    let (project, mut inputs) = (Project::new(""), json!({}));
    for (paragraph, word) in file.split("\n\n").flat_map(|paragraph| [(paragraph, "stream"), (paragraph, "table")]) {
        let Some((name, schema)) = said(paragraph, word).next().and_then(|line| line.split_once(' ')) else { continue };
        let schema: Map<String, Value> = serde_json::from_str(schema).unwrap();
        let named = |row: Value| Value::from_iter(schema.keys().cloned().zip(row.as_array().unwrap().clone()));
        project.write(&format!("{name}.jsonl"), lines(values(paragraph, "rows").map(named)));
        if word == "table" {
            inputs["tables"][name] = json!({"type": "file", "path": format!("{name}.jsonl"), "schema": schema});
        } else {
            let source = &mut inputs["sources"][name];
            *source = timed(name, 5);
            source["schema"] = schema.into();
            max_rate.into_iter().for_each(|rate| source["max_rate"] = rate.into());
        }
    }
    project.write("p.yaml", side_by_side(cases(file).map(query), inputs));
    project
}

fn check(file: &str, project: &Project, way: &str) {
    let (letters, mut wrong) = (dead_letters(project), Vec::new());
    for (number, case) in cases(file).enumerate() {
        let name = format!("q{number}");
        let mut expected = Vec::from_iter(values(case, "gives").map(|row| row.to_string()));
        expected.sort();
        let told =
            |letter: &Value| ["position", "error", "payload"].map(|it| letter[it].as_str().unwrap_or("")).join(" ");
        let failed = Vec::from_iter(letters.iter().filter(|letter| letter["operator"] == name).map(told));
        let fails = Vec::from_iter(said(case, "fails"));
        let is_told = |text: &&str| failed.iter().any(|letter| letter.contains(text));
        let found = written(project, &name);
        if found != expected || failed.len() != fails.len() || !fails.iter().all(is_told) {
            wrong.push(format!("{}\n    gives {}\n    fails {failed:?}", query(case), found.join(" ")));
        }
    }
    assert!(cases(file).count() > 0 && wrong.is_empty(), "{way}:\n{}", wrong.join("\n"));
}

fn run(file: &str) {
    let straight = project(file, None);
    straight.exits(0, "run p.yaml --workers 2");
    check(file, &straight, "straight");

    let by_row = project(file, Some(ONE_ROW_RATE));
    by_row.exits(0, "run p.yaml --workers 1");
    check(file, &by_row, "in one-row batches");

    let killed = project(file, Some(ONE_ROW_RATE / 4));
    for workers in [3, 1, 2].into_iter().cycle().take(count("TAILRACE_KILLS", 3) as usize) {
        kill_after(&killed, 3, &format!("run p.yaml --workers {workers}"));
    }
    killed.exits(0, "run p.yaml --workers 4");
    check(file, &killed, "through kills");
}

#[test]
fn each_kind_of_window_holds_its_rows() {
    run(include_str!("cases/kinds.txt"));
}

#[test]
fn aggregates_give_their_values() {
    run(include_str!("cases/aggregates.txt"));
}

#[test]
fn results_of_windows_can_be_windowed_ranked_and_joined() {
    run(include_str!("cases/nested.txt"));
}

#[test]
fn a_row_that_fails_or_is_late_counts_in_no_window() {
    run(include_str!("cases/failures.txt"));
}

#[test]
fn each_row_gets_its_running_values() {
    run(include_str!("cases/running.txt"));
}

#[test]
fn rows_are_ranked_tagged_and_cumulated_within_their_windows() {
    run(include_str!("cases/within.txt"));
}

#[test]
fn windows_on_a_calendar_follow_its_clocks() {
    run(include_str!("cases/calendars.txt"));
}

#[test]
fn patterns_give_their_matches() {
    run(include_str!("cases/patterns.txt"));
}
