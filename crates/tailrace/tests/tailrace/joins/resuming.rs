//! What a join of streams keeps from one run to the next.

use super::*;

const QUERY: &str = "select l.id as x, r.id as y from a l left join b r \
                     on l.k = r.k and r.ts between l.ts and l.ts + interval '10 seconds'";

pub(super) fn sources(on_end: &str) -> Value {
    let mut sources = json!({"a": timed("a", 1), "b": timed("b", 1)});
    ["a", "b"].into_iter().for_each(|name| sources[name]["event_time"]["on_end"] = on_end.into());
    json!({"sources": sources})
}

/// Adds rows of an id, a second and a key.
pub(super) fn append(project: &Project, name: &str, rows: &[(i64, i64, &str)]) {
    let path = project.path(&format!("{name}.jsonl"));
    let rows = lines(rows.iter().map(|(id, second, key)| json!({"id": id, "ts": second, "k": key, "j": 1})));
    std::io::Write::write_all(&mut File::options().create(true).append(true).open(path).unwrap(), rows.as_bytes())
        .unwrap();
}

fn after_a_first_run(on_end: &str) -> Project {
    let project = Project::new(pipeline(QUERY, sources(on_end)));
    append(&project, "a", &[(1, 100, "x"), (2, 101, "y"), (3, 102, "z")]);
    append(&project, "b", &[(11, 103, "x")]);
    project.exits(0, "run p.yaml --workers 3");
    append(&project, "a", &[(4, 200, "x")]);
    append(&project, "b", &[(12, 105, "y"), (13, 200, "x")]);
    project
}

#[test]
fn rows_that_are_kept_at_the_end_meet_those_of_the_next_run() {
    let project = after_a_first_run("keep");
    assert_eq!(written(&project, "q"), ["[1,11]"]);
    project.exits(0, "run p.yaml --workers 2");
    assert_eq!(written(&project, "q"), ["[1,11]", "[2,12]", "[3,null]", "[4,13]"]);
}

#[test]
fn a_row_whose_match_was_dropped_at_the_end_is_late() {
    let project = after_a_first_run("fire");
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project, "q"), ["[1,11]", "[2,null]", "[3,null]", "[4,13]"]);
    let [letter] = &dead_letters(&project)[..] else { panic!("one row is late") };
    assert_has(&letter.to_string(), &["b.jsonl:2", "late", "on_end: keep"]);
}

#[test]
fn a_row_whose_match_was_dropped_by_a_reset_is_not_given_as_unmatched() {
    let project = Project::new(pipeline(QUERY, sources("keep")));
    append(&project, "a", &[(1, 100, "w")]);
    append(&project, "b", &[(11, 103, "x")]);
    project.exits(0, "run p.yaml");
    append(&project, "a", &[(2, 102, "x"), (3, 110, "y"), (4, 200, "z")]);
    append(&project, "b", &[(12, 111, "y"), (13, 200, "w")]);
    project.exits(0, "run p.yaml --reset q");
    assert_eq!(written(&project, "q"), ["[3,12]"]);
    let [letter] = &dead_letters(&project)[..] else { panic!("one row is late") };
    assert_has(&letter.to_string(), &["a.jsonl:2", "reset"]);
}

#[test]
fn an_edited_join_resumes_only_where_its_rows_still_fit() {
    let project = after_a_first_run("keep");
    let edits =
        [("10 seconds", "20 seconds"), ("l.k = r.k", "l.j = r.j"), ("left join", "join"), (" as y", " as y, l.j")];
    for (old, new) in edits.into_iter().chain([("a l left join b r", "b l left join a r")]) {
        project.write("p.yaml", pipeline(&QUERY.replace(old, new), sources("keep")));
        assert_has(&project.exits(2, "run p.yaml").stderr, &["`q`", "a left join of a", "--reset q", "--fresh"]);
    }
    let fitting = QUERY.replace("l.", "one.").replace(" l ", " one ") + " and r.id > one.id where one.id < 4";
    project.write("p.yaml", pipeline(&fitting, sources("keep")));
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project, "q"), ["[1,11]", "[2,12]", "[3,null]"]);
}

/// Instances number their rows apart, and these rows differ in nothing else that a join looks at.
#[test]
fn rows_with_a_null_in_their_key_all_survive_a_change_of_workers() {
    let project = Project::new(pipeline(&QUERY.replace("l.k = r.k", "l.k = r.k and l.j = r.j"), sources("keep")));
    project.write("a.jsonl", lines((0..40).map(|id| json!({"id": id, "ts": 100, "j": id}))));
    append(&project, "b", &[(0, 100, "x")]);
    project.exits(0, "run p.yaml --workers 4");
    project.exits(
        0,
        "run p.yaml --workers 1 --option sources.a.event_time.on_end=fire --option sources.b.event_time.on_end=fire",
    );
    assert_eq!(written(&project, "q").len(), 40);
}

#[test]
fn rows_are_dropped_as_time_passes_and_spill_when_there_are_too_many() {
    for reach in ["10 seconds", "1 day"] {
        let mut rest = json!({"max_state_memory": "2MiB", "sources": {"a": timed("a", 1)}});
        rest["sources"]["a"]["max_rate"] = 40_000.into();
        let query = QUERY.replace("join b", "join a").replace("l.k = r.k", "l.id = r.id");
        let project = Project::new(pipeline(&query.replace("10 seconds", reach), rest));
        project.write("a.jsonl", lines((0..20_000).map(|id| json!({"id": id, "ts": id}))));
        assert_eq!(spills(&project, "run p.yaml --workers 2"), reach == "1 day");
        assert_eq!(written(&project, "q").len(), 20_000);
    }
}
