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

#[test]
fn an_updating_answer_is_printed_once_and_in_its_order() {
    let project = shop();
    let answers = [
        ("select sum(qty) as x from 'Parts list.csv' group by shop order by x desc", json!([5, 3])),
        ("select name as x from 'Parts list.csv' order by qty limit 2", json!(["nut", "bolt"])),
        ("select count(*) as x from stdin where shop > 5", json!([0])),
        ("select count(*) as x, 'a' as op from 'shops.jsonl' group by shop limit 1", json!([1])),
    ];
    for (query, expected) in answers {
        assert_eq!(column(&rows(&ask(&project, 0, &[query]).stdout), "x"), expected, "{query}");
    }
    let table = ask(&project, 0, &["select city from stdin where shop > 5 order by city", "--output", "table"]).stdout;
    assert_eq!(table.matches("│ city │").count(), 1, "{table}");
}

#[test]
fn a_file_is_found_wherever_a_query_names_it() {
    let project = shop();
    let queries = [
        "select city as x from 'Parts list.csv' p, 'shops.jsonl' s where p.shop = s.shop and qty = 5",
        "select city as x from 'shops.jsonl' where shop in (select shop from 'Parts list.csv' where qty = 0)",
        "select (select max(city) from 'shops.jsonl' where shop = 2) as x from 'shops.jsonl' where shop = 1",
        "select city as x from 'shops.jsonl' except select city from 'shops.jsonl' where city in ('a', 'Oslo')",
        "select b.city as x from 'shops.jsonl' a join 'shops.jsonl' b on a.shop + 1 = b.shop order by x",
        "select city as x from 'Parts list.csv' p right join 'shops.jsonl' s on p.shop = s.shop and qty = 3 where qty is null",
        "with shops as (select 2 as n from stdin where shop = 1) select city as x from shops, 'shops.jsonl' s where n = s.shop",
    ];
    for query in queries {
        assert_eq!(rows(&ask(&project, 0, &[query]).stdout), [json!({"x": "Lima"})], "{query}");
    }
}

#[test]
fn flags_describe_the_main_input_and_give_a_format_to_any_file_with_none() {
    let project = shop();
    project.write("sales", "shop,total\n1,5\n2,6\n");
    project.write("open", "shop\n2\n");
    let query = "select city, total from 'sales', 'shops.jsonl'
                 where sales.shop = shops.shop and sales.shop in (select shop from 'open')";
    let done = ask(&project, 0, &[query, "--format", "csv", "--schema", "{shop: bigint, total: text}"]);
    assert_eq!(rows(&done.stdout), [json!({"city": "Lima", "total": "6"})]);
}

#[test]
fn a_joined_file_is_a_stream_if_the_answer_is_updating() {
    let project = shop();
    project.write("shops.jsonl", project.read("shops.jsonl") + "not json\n");
    // A table with a bad record would end the run.
    let done = ask(&project, 0, &["select count(*) as x from 'Parts list.csv' join 'shops.jsonl' using (shop)"]);
    assert_eq!(rows(&done.stdout), [json!({"x": 3})]);
    assert_has(&done.stderr, &["shops.jsonl:3", "1 record failed"]);
}
