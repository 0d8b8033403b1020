//! `tailrace sql`.

use std::io::Write;
use std::process::Stdio;

use super::*;

fn shop() -> Project {
    let project = Project::new("");
    project.write("Parts list.csv", "Stock report\n\nName;Qty;Shop\nbolt;3;1\nnut;0;2\nnail;5;2\n");
    project.write("shops.jsonl", "{\"shop\": 1, \"city\": \"Oslo\"}\n{\"shop\": 2, \"city\": \"Lima\"}\n");
    project
}

#[track_caller]
fn ask(project: &Project, status: i32, arguments: &[&str]) -> Done {
    let entries = project.entries();
    let input = std::fs::File::open(project.path("shops.jsonl")).unwrap();
    let done = exits(status, project.command("sql").args(arguments).stdin(input));
    assert_eq!(project.entries(), entries, "a query keeps no state");
    done
}

#[test]
fn it_reads_joins_and_unites_files_and_standard_input() {
    let project = shop();
    let answers = [
        ("select name as x from 'Parts list.csv' where qty > 0", json!(["bolt", "nail"])),
        ("select city as x from STDIN", json!(["Oslo", "Lima"])),
        (
            "select shops.city as x from 'Parts list.csv' p join 'shops.jsonl' using (shop)",
            json!(["Oslo", "Lima", "Lima"]),
        ),
        ("select 'shops.jsonl' as x from 'shops.jsonl' where shop = 1", json!(["shops.jsonl"])),
        ("with s as (select city from 'sh*.jsonl') select city as x from s limit 1", json!(["Oslo"])),
        ("select shop as x from 'shops.jsonl' union all select -shop from 'shops.jsonl'", json!([1, -1, 2, -2])),
        ("select shop as x from stdin limit 0", json!([])),
    ];
    for (query, expected) in answers {
        assert_eq!(column(&rows(&ask(&project, 0, &[query]).stdout), "x"), expected, "{query}");
    }
}

#[test]
fn flags_say_how_to_read_and_to_write() {
    let project = shop();
    project.write("prices", "0,5;007\n");
    let reading = ["--format", "{type: csv, header: false, delimiter: ';', decimal: ','}"];
    let flags = [&reading[..], &["--schema", "{price: double, code: text}", "--output", "csv"]].concat();
    let done = ask(&project, 0, &[&["select * from 'prices'"], &flags[..]].concat());
    assert_eq!(done.stdout, "price,code\n0.5,007\n");
    assert_has(&ask(&project, 2, &["select * from 'prices'"]).stderr, &["--format csv"]);
    assert_has(&ask(&project, 2, &["select * from stdin", "--output", "cvs"]).stderr, &["--output", "`csv`?"]);
}

#[test]
fn a_table_shows_control_characters_as_text() {
    let query = "select shop, city || chr(27) || '[2J' as city from stdin";
    let table = ask(&shop(), 0, &[query, "--output", "table"]).stdout;
    assert_has(&table, &["│ shop ┆ city ", "│    1 ┆ Oslo\\u{1b}[2J │"]);
}

#[test]
fn a_mistake_is_shown_in_the_query_as_it_was_typed() {
    let project = shop();
    let shown = ask(&project, 2, &["select name from 'Parts list.csv' where qyt > 0"]).stderr;
    let marked = format!("where qyt > 0\n  │ {:40}^^^ did you mean `Qty`?", "");
    assert_has(&shown, &["'Parts list.csv'", &marked]);
    assert_has(&ask(&project, 2, &["select * from orders"]).stderr, &["single quotes"]);
    assert_has(&ask(&project, 1, &["select * from 'absent.csv'"]).stderr, &["absent.csv"]);
}

#[test]
fn a_row_that_fails_is_shown_apart_from_the_results() {
    let done = ask(&shop(), 0, &["select 15 / qty as x from 'Parts list.csv'"]);
    assert_eq!(column(&rows(&done.stdout), "x"), json!([5, 3]));
    assert_has(&done.stderr, &["Parts list.csv:5", "zero", "1 record failed"]);
}

#[test]
fn a_limit_or_a_closed_output_ends_a_query_whose_input_does_not_end() {
    let project = shop();
    for (query, output) in [("select * from stdin limit 1", Stdio::null()), ("select * from stdin", Stdio::piped())] {
        let mut child = project.command("sql").arg(query).stdin(Stdio::piped()).stdout(output).spawn().unwrap();
        drop(child.stdout.take());
        // Held until the end, since `wait` would close it.
        let mut input = child.stdin.take().unwrap();
        input.write_all(b"{\"n\": 1}\n").unwrap();
        assert!(child.wait().unwrap().success(), "{query}");
    }
}
