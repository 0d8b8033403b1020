//! Tables that are read whole, from files.

use super::*;

const QUERY: &str = "select id, name from src left join names using (k)";

fn project(query: &str, names: &str) -> Project {
    let source = json!({"type": "file", "path": "src.jsonl", "schema": {"id": "bigint", "k": "int"}});
    let table = json!({"type": "file", "path": "names.csv", "schema": {"k": "bigint", "name": "text"}});
    let project = Project::new(pipeline(query, json!({"sources": {"src": source}, "tables": {"names": table}})));
    project.write("src.jsonl", lines((1..=3).map(|id| json!({"id": id, "k": id}))));
    project.write("names.csv", names);
    project
}

#[test]
fn a_table_needs_no_schema_and_its_matches_keep_the_order_of_both() {
    let rest = json!({
        "sources": {"src": {"type": "file", "path": "src.jsonl"}},
        "tables": {"names": {"type": "file", "path": "names.csv"}},
    });
    let project = Project::new(pipeline(QUERY, rest));
    project.write("src.jsonl", lines([2, 3, 1].map(|id| json!({"id": id, "k": id}))));
    project.write("names.csv", "K,Name\n2,Bo\n1,Ada\n,Nobody\n2,Bea\n");
    project.exits(0, "run p.yaml");
    let names = Vec::from_iter(rows(&project.read("q.jsonl")).iter().map(|row| row["Name"].clone()));
    assert_eq!(Value::from(names), json!(["Bo", "Bea", null, "Ada"]));
}

#[test]
fn a_bad_row_in_a_table_stops_the_run_at_its_line_before_anything_is_read() {
    let project = project(QUERY, "k,name\n1,Ada\ntwo,Bo\n");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["the table `names`", "names.csv:3"]);
    let project =
        self::project("select id from src join names on src.id = cast(name as bigint)", "k,name\n1,1\n2,Bo\n");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["the table `names`", "names.csv:3", "Bo"]);
    assert!(written(&project, "q").is_empty());
}

#[test]
fn a_row_that_fails_after_a_lookup_is_a_dead_letter_at_its_own_position() {
    let query = "select id, cast(name as int) as n from src join names using (k)";
    let project = project(query, "k,name\n1,10\n2,20\n2,twenty\n3,30\n");
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project, "q"), ["[1,10]", "[3,30]"]);
    let [letter] = &dead_letters(&project)[..] else { panic!("one row fails") };
    assert_has(&letter.to_string(), &["src.jsonl:2", "twenty"]);
}

#[test]
fn a_refresh_brings_new_rows_and_a_broken_edition_leaves_the_old_ones() {
    let rest = json!({
        "sources": {"src": {"type": "generate", "max_rate": 100}},
        "tables": {"names": {"type": "file", "path": "names.csv", "refresh": "50ms"}},
    });
    let project = Project::new(pipeline("select name from src left join names on k = n % 2", rest));
    let publish = |rows: &str| {
        project.write("next", format!("k,name\n{rows}"));
        std::fs::rename(project.path("next"), project.path("names.csv")).unwrap();
    };
    let count = |name: &str| written(&project, "q").iter().filter(|row| row.contains(name)).count();
    publish("0,first\n1,first\n");
    let mut run = Running::start(&project, "run p.yaml");
    run.until(|| count("first") > 0);
    publish("0,broken\none,broken\n");
    run.until(|| project.read("stderr").contains("keeps the rows that it had"));
    let before = count("first");
    run.until(|| count("first") > before + 5);
    publish("0,second\n1,second\n");
    run.until(|| count("second") > 1);
    assert_eq!((count("broken"), count("null")), (0, 0));
}
