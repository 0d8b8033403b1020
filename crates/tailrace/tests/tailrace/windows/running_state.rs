//! What running values and count windows keep from one run to the next, and what they forget.

use std::io::Write;

use super::*;

const SUM: &str = "select id, sum(id) over (partition by k order by ts range interval '10 seconds' preceding) from a";

fn project(queries: &[&str], on_end: &str) -> Project {
    let mut source = timed("a", 1);
    source["event_time"]["on_end"] = on_end.into();
    Project::new(side_by_side(queries.iter().map(|query| query.to_string()), json!({"sources": {"a": source}})))
}

/// Adds rows of an id, a second and a key, and runs to their end.
fn run(project: &Project, rows: impl IntoIterator<Item = (i64, i64, i64)>, flags: &str) {
    let rows = lines(rows.into_iter().map(|(id, second, k)| json!({"id": id, "ts": second, "k": k.to_string()})));
    let file = std::fs::File::options().create(true).append(true).open(project.path("a.jsonl"));
    file.unwrap().write_all(rows.as_bytes()).unwrap();
    project.exits(0, format!("run p.yaml {flags}").trim());
}

#[test]
fn a_later_run_goes_on_from_the_frames_that_an_earlier_one_ended_with() {
    let lead = "select id, lead(id) over (order by ts) from a";
    for (on_end, leads) in
        [("fire", ["[1,2]", "[2,null]", "[4,8]", "[8,null]"].as_slice()), ("keep", &["[1,2]", "[2,4]"])]
    {
        let project = project(&[SUM, lead], on_end);
        run(&project, [(1, 1, 0), (2, 5, 0)], "--workers 3");
        run(&project, [(4, 12, 0), (8, 30, 0)], "--workers 1");
        assert_eq!(written(&project, "q0")[..3], ["[1,1]", "[2,3]", "[4,6]"]);
        assert_eq!(written(&project, "q1"), leads);
    }
}

#[test]
fn another_frame_needs_a_reset_and_then_fails_the_rows_whose_frames_lack_some() {
    let project = project(&[SUM], "keep");
    run(&project, [(1, 1, 0), (2, 5, 0)], "");
    project.write("p.yaml", project.read("p.yaml").replace("10 seconds", "8 seconds"));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["--reset q0"]);
    run(&project, [(4, 12, 0), (8, 14, 0), (16, 99, 0)], "--reset q0");
    assert_eq!(written(&project, "q0"), ["[1,1]", "[8,12]"]);
    let [letter] = &dead_letters(&project)[..] else { panic!("one frame is incomplete") };
    assert_has(&letter.to_string(), &["incomplete", "--fresh"]);
}

#[test]
fn state_ttl_closes_what_an_idle_key_has_open_and_starts_it_again() {
    let counts = "select window_index, sum(id) from count_window(a, 2) where k = '0' group by k, window_index";
    let numbers =
        "select id, row_number() over w, lead(id) over w from a where k = '0' window w as (partition by k order by ts)";
    let project = project(&[counts, numbers], "keep");
    let flags = "--option processors.q0.state_ttl=2s --option processors.q1.state_ttl=2s";
    run(&project, [(1, 1, 0), (2, 2, 0), (4, 3, 0), (0, 10, 1)], flags);
    std::thread::sleep(Duration::from_millis(2100));
    run(&project, [(8, 11, 0), (16, 12, 0), (0, 20, 1)], flags);
    assert_eq!(written(&project, "q0"), ["[0,24]", "[0,3]", "[1,4]"]);
    assert_eq!(written(&project, "q1"), ["[1,1,2]", "[2,2,4]", "[4,3,null]", "[8,1,16]"]);
}

#[test]
fn more_rows_than_one_round_holds_may_wait_for_one_moment() {
    let sums = "select sum(n), count(next) from (select ts, count(*) over w as n, lag(id) over w as next from a \
                window w as (partition by k order by ts)) group by ts";
    let sessions = "select count(*) from session(a, ts, interval '5 seconds', 0) group by window_end";
    for memory in ["1GiB", "1MiB"] {
        let project = project(&[sums, sessions], "fire");
        let rows = (0..40_000).map(|id| (id, 1, if id % 2 == 0 { 0 } else { id }));
        run(&project, rows, &format!("--workers 1 --option max_state_memory={memory}"));
        assert_eq!(written(&project, "q0"), [format!("[{},19999]", 20_000 * 20_000 + 20_000)]);
        assert_eq!(written(&project, "q1"), ["[40000]"]);
    }
}

#[test]
fn an_event_time_with_nanoseconds_orders_rows_by_them() {
    let queries = [
        "select id, lag(id) over (order by ts) from a",
        "select count(*) from tumble(a, ts, interval '1 second') group by window_start",
    ];
    let mut source = timed("a", 1);
    (source["format"], source["schema"]["ts"]) = ("json".into(), "timestamp(9)".into());
    let project = Project::new(side_by_side(queries.map(str::to_owned), json!({"sources": {"a": source}})));
    let row = |id: i64| json!({"id": id, "ts": format!("2024-01-01T00:00:00.00000000{}Z", 9 - id)});
    project.write("a.jsonl", lines([1, 2].map(row)));
    project.exits(0, "run p.yaml");
    assert_eq!([written(&project, "q0"), written(&project, "q1")].concat(), ["[1,2]", "[2,null]", "[2]"]);
}
