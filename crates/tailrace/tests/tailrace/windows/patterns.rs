//! The guide's queries, and what `match_recognize` keeps and gives up.

use std::time::SystemTime;

use tailrace::testing::{Feed, Test};

use super::*;

const GUIDE: &str = include_str!("../../../../../docs/patterns.md");
const PAIRS: &str = "select * from a match_recognize (partition by k order by ts measures x.id as one, y.id as other \
                     pattern (x y) within interval '10 seconds' define x as j = 1, y as j = 2)";

/// The guide's query that holds these words.
fn from_guide(words: &str) -> &'static str {
    let mut queries = GUIDE.split("```sql\n").skip(1).filter_map(|block| Some(block.split_once("```")?.0));
    queries.find(|query| query.contains(words)).unwrap()
}

fn source(name: &str, schema: Value) -> Value {
    let mut source = timed(name, 1);
    source["schema"] = schema;
    source
}

fn readings() -> Value {
    source("readings", json!({"sensor": "text", "ts": "timestamp", "celsius": "double"}))
}

fn project(query: &str, name: &str, source: Value, rows: impl IntoIterator<Item = Value>) -> Project {
    let project = Project::new(side_by_side([query.to_owned()], json!({"sources": {name: source}})));
    project.write(&format!("{name}.jsonl"), lines(rows));
    project
}

fn answer(project: &Project) -> Vec<String> {
    project.exits(0, "run p.yaml");
    written(project, "q0")
}

#[test]
fn the_guide_finds_three_failures_and_then_a_success() {
    let tries = [("ann", "fffs", 60), ("bob", "ffsfs", 60), ("cy", "fffffs", 10), ("di", "fffs", 200)];
    let mut rows = Vec::from_iter(tries.into_iter().flat_map(|(user, outcomes, pause)| {
        outcomes.chars().zip(0..).map(move |(it, index)| json!({"user_id": user, "ts": index * pause, "ok": it == 's'}))
    }));
    rows.sort_by_key(|row| row["ts"].as_i64());
    let logins = source("logins", json!({"user_id": "text", "ts": "timestamp", "ok": "boolean"}));
    assert_eq!(answer(&project(from_guide("logins"), "logins", logins, rows)), [r#"["ann",0,180]"#, r#"["cy",20,50]"#]);
}

#[test]
fn the_guide_finds_five_high_minutes_and_counts_falls() {
    let degrees = [85, 90, 70, 81, 82, 95, 83, 84, 85, 86, 60];
    let rows =
        || degrees.into_iter().zip(0..).map(|(it, minute)| json!({"sensor": "s", "ts": 60 * minute, "celsius": it}));
    assert_eq!(answer(&project(from_guide("high+?"), "readings", readings(), rows())), [r#"["s",180,95.0]"#]);
    assert_eq!(answer(&project(from_guide("falls"), "readings", readings(), rows())), ["[0,3]"]);
}

#[test]
fn a_silent_sensor_is_noticed_while_another_reports() {
    let project = Project::new(pipeline(from_guide("session("), json!({"sources": {"readings": readings()}})));
    let reading = |sensor: &str, second: i64| json!({"sensor": sensor, "ts": second}).to_string();
    let rows = [reading("silent", 0)].into_iter().chain((0..10).map(|minute| reading("steady", 60 * minute)));
    let feed = Feed::raw(rows).wait(Duration::from_secs(36_000));
    let test = Test::of_file(project.path("p.yaml"), tailrace::Registry::standard()).given("readings", feed);
    let alerts = test.stop_after(Duration::from_secs(10)).run().unwrap().json("out").unwrap();
    assert_eq!(Vec::from_iter(alerts.iter().map(|alert| &alert["sensor"])), ["silent"]);
}

#[test]
fn a_silent_sensor_is_noticed_with_no_further_row_at_all() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (mut live, heard) = (readings(), now() - 297);
    live["follow"] = true.into();
    (live["event_time"]["on_idle"], live["event_time"]["idle_after"]) = ("advance".into(), "200ms".into());
    let project = project(from_guide("session("), "readings", live, [json!({"sensor": "s", "ts": heard})]);
    Running::start(&project, "run p.yaml").until(|| !written(&project, "q0").is_empty());
    assert!(now() >= heard + 300);
    assert_eq!(written(&project, "q0"), [json!(["s", heard, heard + 300]).to_string()]);
}

#[test]
fn a_query_that_stands_alone_takes_its_event_time_from_the_order() {
    let project = Project::new("");
    project.write("a.csv", "ts,v\n2026-01-01T00:00:02Z,2\n2026-01-01T00:00:01Z,1\n");
    let query = "select * from 'a.csv' match_recognize (order by ts measures y.v - x.v as rise \
                 pattern (x y) within interval '1' minute define y as v > x.v)";
    let done = project.command("sql").arg(query).output().unwrap();
    let printed = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
    assert!(done.status.success() && printed.contains("rise") && printed.contains('1'), "{printed}");
}

#[test]
fn a_partial_match_outlasts_a_run_only_if_it_is_kept_and_the_pattern_is_the_same() {
    for (on_end, expected) in [("keep", &[r#"["7",1,3]"#][..]), ("fire", &[])] {
        let mut source = timed("a", 1);
        source["event_time"]["on_end"] = on_end.into();
        let rows = [(1, "7", 1), (5, "8", 0), (6, "7", 2), (30, "8", 0)].into_iter().zip(1..);
        let rows = Vec::from_iter(rows.map(|((ts, k, j), id)| json!({"id": id, "ts": ts, "k": k, "j": j})));
        let project = project(PAIRS, "a", source, rows[..2].to_vec());
        project.exits(0, "run p.yaml --workers 3");
        project.write("a.jsonl", lines(rows));
        assert_eq!(answer(&project), expected);
        project.write("p.yaml", project.read("p.yaml").replace("j = 2", "j = 3"));
        assert_has(&project.exits(2, "run p.yaml").stderr, &["--reset"]);
    }
}

#[test]
fn within_frees_the_partial_matches_that_the_watermark_has_passed() {
    let rows = || (0..6000).map(|id| json!({"id": id, "ts": id / 10, "k": format!("{id:0>200}"), "j": 1}));
    let arguments = "run p.yaml --workers 1 --option max_state_memory=8MiB";
    assert!(!spills(&project(PAIRS, "a", timed("a", 1), rows()), arguments));
    assert!(spills(&project(&PAIRS.replace("10 seconds", "1 day"), "a", timed("a", 1), rows()), arguments));
}

#[test]
fn a_long_run_that_leads_nowhere_is_read_in_linear_time() {
    let query = "select * from a match_recognize (order by ts measures count(*) as n after match skip past last row \
                 pattern (x+ y) define x as j = 1, y as j = 2)";
    let values = std::iter::repeat_n(1, 100_000).chain([0, 1, 1, 2]);
    let project = project(query, "a", timed("a", 1), values.zip(0..).map(|(j, id)| json!({"ts": id / 100, "j": j})));
    Running::start(&project, "run p.yaml").until(|| project.read("stderr").contains("finished after"));
    assert_eq!(written(&project, "q0"), ["[3]"]);
}

#[test]
fn partial_matches_that_explode_are_a_dead_letter_and_later_rows_still_match() {
    let query = "select * from a match_recognize (order by ts measures z.id as id after match skip past last row \
                 pattern ((x | y)+? z) define z as j = 1 and sum(x.id) >= 0)";
    let rows = (0..17).map(|index| json!({"id": 1 << index, "ts": index, "j": i32::from(index == 16)}));
    let project = project(query, "a", timed("a", 1), rows);
    assert_eq!(answer(&project), ["[65536]"]);
    let [letter] = &dead_letters(&project)[..] else { panic!("one attempt is given up") };
    assert_has(&letter.to_string(), &["too many ways", "first_row_time"]);
}
