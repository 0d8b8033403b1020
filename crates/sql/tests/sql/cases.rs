//! Runs the files in `cases/`: each query whole, in one-row batches, and on pruned input.
//!
//! A file is paragraphs of `WORD rest` lines, with `#` for comments.
//!
//! | Line | Means |
//! |---|---|
//! | `stream NAME SCHEMA`, then `row JSON` | An input for the cases below it |
//! | `query SQL` | Starts a case |
//! | `gives JSON…` | Its rows in order, each an array of values |
//! | `fails ROW TEXT` | That input row, from 0, fails with an error that holds the text |
//! | `columns …`, `reads …` | Its output columns; the input columns that it asks for |
//! | `refused WORD \| TEXT` | Planning fails at that word of the query, and the error holds the text |

use serde_json::{Deserializer, Value};
use tailrace_core::host::Opaque;
use tailrace_core::schema::describe;

use crate::harness::{Planned, Stream, plan};

fn lines<'a>(paragraph: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    paragraph.lines().filter_map(move |line| line.strip_prefix(word)?.strip_prefix(' '))
}

fn expect(holds: bool, otherwise: impl std::fmt::Debug) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{otherwise:?}")) }
}

fn reads(planned: &Planned) -> String {
    let ports = planned.ports.iter().enumerate().map(|(port, stream)| {
        let names = planned.plan.inner().reads[&port].iter().map(|&index| stream.schema.field(index).name().as_str());
        format!("{}({})", stream.name, names.collect::<Vec<_>>().join(", "))
    });
    ports.collect::<Vec<_>>().join(" ")
}

fn check(query: &str, case: &str, streams: &[Stream]) -> Result<(), String> {
    let planned = plan(query, streams);
    if let Some(refusal) = lines(case, "refused").next() {
        let (word, text) = refusal.split_once(" | ").unwrap();
        let error = planned.err().ok_or("it was accepted")?;
        let at = error.within.clone().map_or("-", |bytes| &query[bytes]);
        return expect(
            error.path == ["query"] && at == word && error.to_string().contains(text),
            (at, error.to_string()),
        );
    }
    let planned = planned.map_err(|error| error.to_string())?;
    let (columns, reads) = (describe(planned.plan.inner().schema.fields()), reads(&planned));
    expect(lines(case, "columns").all(|line| line == columns), &columns)?;
    expect(lines(case, "reads").all(|line| line == reads), &reads)?;

    let whole = planned.run(usize::MAX, false);
    let rows = lines(case, "gives").flat_map(|line| Deserializer::from_str(line).into_iter::<Value>());
    expect(
        rows.map(Result::unwrap).eq(whole.rows.iter().cloned()),
        (Value::from(whole.rows.clone()).to_string(), &whole.failed),
    )?;
    let fails: Vec<_> = lines(case, "fails").map(|line| line.split_once(' ').unwrap()).collect();
    let alike =
        whole.failed.iter().zip(&fails).all(|((row, why), (at, text))| row.to_string() == *at && why.contains(text));
    expect(alike && fails.len() == whole.failed.len(), &whole.failed)?;
    for other in [planned.run(1, false), planned.run(usize::MAX, true), planned.run(2, true)] {
        expect(other == whole, ("depends on batches or pruning", &other))?;
    }
    Ok(())
}

fn run(file: &str) {
    let (mut streams, mut wrong, mut count) = (Vec::new(), Vec::new(), 0);
    for paragraph in file.split("\n\n") {
        if let Some((name, columns)) = lines(paragraph, "stream").next().and_then(|line| line.split_once(' ')) {
            let rows = lines(paragraph, "row").map(|row| serde_json::from_str(row).unwrap()).collect();
            streams.push(Stream::new(name, &serde_json::from_str(columns).unwrap(), rows));
        }
        let query = lines(paragraph, "query").collect::<Vec<_>>().join("\n");
        if !query.is_empty() {
            count += 1;
            wrong.extend(check(&query, paragraph, &streams).err().map(|why| format!("{query}\n    {why}")));
        }
    }
    assert!(count > 0 && wrong.is_empty(), "{} of {count} cases are wrong:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn queries_give_their_rows() {
    run(include_str!("cases/results.txt"));
}

#[test]
fn an_expression_means_what_it_means_in_a_database() {
    run(include_str!("cases/meanings.txt"));
}

#[test]
fn names_match_in_any_case_and_keep_their_spelling() {
    run(include_str!("cases/names.txt"));
}

#[test]
fn a_row_fails_alone_and_only_where_no_guard_spares_it() {
    run(include_str!("cases/failures.txt"));
}

#[test]
fn a_mistake_is_refused_at_its_word() {
    run(include_str!("cases/refusals.txt"));
}

#[test]
fn text_functions_count_characters_and_bound_their_results() {
    run(include_str!("cases/text.txt"));
}

#[test]
fn patterns_match_as_in_the_databases() {
    run(include_str!("cases/patterns.txt"));
}

#[test]
fn formats_write_and_read_dates_and_numbers() {
    run(include_str!("cases/formats.txt"));
}

#[test]
fn json_is_read_and_built_with_its_digits() {
    run(include_str!("cases/json.txt"));
}

#[test]
fn arrays_and_maps_give_their_items() {
    run(include_str!("cases/arrays.txt"));
}

#[test]
fn a_match_recognize_that_cannot_work_is_refused_at_its_word() {
    run(include_str!("cases/match_recognize.txt"));
}
