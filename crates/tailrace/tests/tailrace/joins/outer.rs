//! The times of a right or a full join: those that it compares, and those that it passes on.

use super::resuming::{append, sources};
use super::*;

/// The counts in the windows that have fired while the input goes on.
fn counts(query: &str) -> Vec<String> {
    let project = Project::new(pipeline(query, sources("keep")));
    append(&project, "a", &[(1, 100, "x"), (2, 101, "y"), (3, 102, "z"), (4, 200, "x")]);
    append(&project, "b", &[(11, 103, "x"), (12, 109, "w"), (13, 200, "x")]);
    project.exits(0, "run p.yaml");
    assert_eq!(dead_letters(&project), [] as [Value; 0]);
    written(&project, "q")
}

fn over_interval(kind: &str, time: &str) -> String {
    let on = "l.k = r.k and r.ts between l.ts and l.ts + interval '30 seconds'";
    let joined = format!("select {time} as ts from a l {kind} join b r on {on}");
    format!("select count(*) from tumble(({joined}), ts, interval '10 seconds') group by window_start")
}

#[test]
fn a_window_may_follow_on_a_time_that_is_never_null() {
    assert_eq!(counts(&over_interval("right", "r.ts")), ["[2]"]);
    assert_eq!(counts(&over_interval("full", "coalesce(l.ts, r.ts)")), ["[4]"]);
    for (kind, time) in [("right", "l.ts"), ("full", "r.ts"), ("full", "coalesce(l.ts, l.ts)")] {
        let project = Project::new(pipeline(&over_interval(kind, time), sources("keep")));
        assert_has(&project.exits(2, "check p.yaml").stderr, &["is not an event time"]);
    }
}

#[test]
fn the_windows_of_a_full_join_can_be_grouped() {
    let [a, b] = ["a", "b"].map(|name| format!("tumble({name}, ts, interval '10 seconds')"));
    let query = format!("select count(*) from {a} l full join {b} r using (k, window_start) group by window_start");
    assert_eq!(counts(&query), ["[4]"]);
}

#[test]
fn times_in_nanoseconds_are_compared_exactly() {
    let mut rest = sources("fire");
    for name in ["a", "b"] {
        rest["sources"][name]["schema"]["ts"] = "timestamp(9)".into();
        rest["sources"][name]["format"] = "json".into();
    }
    let on = "r.ts > l.ts and r.ts < l.ts + interval '1 second'";
    let project = Project::new(pipeline(&format!("select l.id as x, r.id as y from a l full join b r on {on}"), rest));
    let row = |(id, seconds): (i64, &str)| json!({"id": id, "ts": format!("2026-01-01T00:00:0{seconds}Z")});
    project.write("a.jsonl", lines([(1, "1.000000500")].map(row)));
    let right = [(11, "1.000000100"), (12, "1.000000900"), (13, "2.000000100"), (14, "2.000000900")];
    project.write("b.jsonl", lines(right.map(row)));
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project, "q"), ["[1,12]", "[1,13]", "[null,11]", "[null,14]"]);
}
