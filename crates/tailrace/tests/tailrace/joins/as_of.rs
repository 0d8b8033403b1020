//! What an as-of join promises besides its pairs.

use super::resuming::{append, sources};
use super::*;

const QUERY: &str = "select l.id as x, r.id as y from a l asof join b r match_condition (l.ts >= r.ts) using (k)";

#[test]
fn the_newest_version_of_each_key_outlasts_the_end_of_the_input() {
    let project = Project::new(pipeline(QUERY, sources("fire")));
    append(&project, "a", &[(1, 100, "x"), (2, 102, "x"), (3, 103, "y")]);
    append(&project, "b", &[(11, 101, "x"), (12, 104, "x")]);
    project.exits(0, "run p.yaml --workers 3");
    append(&project, "a", &[(4, 103, "x"), (5, 200, "x")]);
    project.exits(0, "run p.yaml --workers 1");
    assert_eq!(written(&project, "q"), ["[1,null]", "[2,11]", "[3,null]", "[5,12]"]);
    let [letter] = &dead_letters(&project)[..] else { panic!("one row is late") };
    assert_has(&letter.to_string(), &["a.jsonl:4", "late", "on_end: keep"]);
}

#[test]
fn a_row_whose_version_may_have_been_dropped_by_a_reset_is_not_given_as_unmatched() {
    let project = Project::new(pipeline(QUERY, sources("fire")));
    append(&project, "a", &[(1, 101, "x")]);
    append(&project, "b", &[(11, 100, "x")]);
    project.exits(0, "run p.yaml");
    append(&project, "a", &[(2, 110, "x"), (3, 120, "x")]);
    append(&project, "b", &[(12, 115, "x")]);
    project.exits(0, "run p.yaml --reset q");
    assert_eq!(written(&project, "q"), ["[1,11]", "[3,12]"]);
    let [letter] = &dead_letters(&project)[..] else { panic!("one row is late") };
    assert_has(&letter.to_string(), &["late", "reset"]);
}

#[test]
fn the_order_in_which_tied_rows_come_does_not_decide_the_match() {
    let matches = [[11, 12, 13], [13, 11, 12], [12, 13, 11]].map(|ids| {
        let project = Project::new(pipeline(QUERY, sources("fire")));
        append(&project, "a", &[(1, 100, "x")]);
        append(&project, "b", &ids.map(|id| (id, 100, "x")));
        project.exits(0, "run p.yaml");
        written(&project, "q")
    });
    assert!(matches.iter().all(|found| *found == ["[1,13]"]), "{matches:?}");
}

#[test]
fn a_window_may_follow() {
    let joined = "select l.ts, r.id from a l asof join b r match_condition (l.ts >= r.ts) on l.k = r.k";
    let query = format!("select sum(id) from tumble(({joined}), ts, interval '10 seconds') group by window_start");
    let project = Project::new(pipeline(&query, sources("keep")));
    append(&project, "a", &[(1, 100, "x"), (2, 109, "x"), (3, 111, "x"), (4, 125, "x")]);
    append(&project, "b", &[(10, 99, "x"), (20, 105, "x"), (40, 115, "x")]);
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project, "q"), ["[30]"]);
}

#[test]
fn an_upsert_may_declare_the_time_of_its_changes() {
    let mut file: Value = serde_json::from_str(&pipeline(&QUERY.replace("join b", "join t"), sources("fire"))).unwrap();
    let event_time = file["sources"]["b"].as_object_mut().unwrap().remove("event_time");
    file["processors"]["t"] = json!({"type": "upsert", "input": "b", "key": "k", "event_time": event_time});
    let project = Project::new(file.to_string());
    append(&project, "a", &[(1, 100, "x"), (2, 102, "x")]);
    append(&project, "b", &[(12, 100, "x"), (11, 100, "x"), (13, 101, "x")]);
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project, "q"), ["[1,11]", "[2,13]"]);
}

#[test]
fn what_cannot_be_final_is_refused_with_the_way_on() {
    let cases = [
        ("a l asof join b r match_condition (l.ts <= r.ts)", "cannot look ahead"),
        ("a l asof join b r match_condition (l.id >= r.id)", "is not an event time"),
        ("a l asof join b r match_condition (l.ts = r.ts)", "must compare the event times"),
        ("a l asof join b r match_condition (l.ts >= r.ts) on l.j > r.j", "test anything else in `where`"),
        ("a l asof left join b r on l.ts >= r.ts", "write `asof join b match_condition"),
        ("a l asof join b r on l.ts >= r.ts", "write `asof join b match_condition"),
        ("t l asof join b r match_condition (l.ts >= r.ts)", "left side of this `asof join` is updating"),
        ("a l asof join t r match_condition (l.ts >= r.ts) on l.j = r.j", "by its key, which is (k)"),
        ("a l asof join (select * from t where j > 0) r match_condition (l.ts >= r.ts)", "put any filter in `on`"),
    ];
    for (from, message) in cases {
        let mut file: Value =
            serde_json::from_str(&pipeline(&format!("select l.id from {from}"), sources("fire"))).unwrap();
        file["processors"]["t"] = json!({"type": "upsert", "input": "b", "key": "k"});
        assert_has(&Project::new(file.to_string()).exits(2, "check p.yaml").stderr, &[message]);
    }
}
