//! When windows fire on a live stream, by a virtual clock.

use tailrace::testing::{Feed, Outcome, Test};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// What has left a query by the time that a run is stopped, long after its last row.
fn while_live(query: &str, feed: Feed) -> Outcome {
    let project = Project::new(pipeline(query, json!({"sources": {"a": timed("a", 1)}})));
    let test =
        Test::of_file(project.path("p.yaml"), tailrace::Registry::standard()).given("a", feed.wait(600 * MINUTE));
    test.workers(2).stop_after(10 * MINUTE).run().unwrap()
}

fn at(seconds: impl IntoIterator<Item = i64>, key: &str) -> Feed {
    Feed::raw(seconds.into_iter().map(|second| json!({"ts": second, "k": key}).to_string()))
}

fn counts(outcome: &Outcome) -> Vec<i64> {
    assert_eq!(outcome.dead_letters.len(), 0);
    outcome.json("out").unwrap().iter().map(|row| row["n"].as_i64().unwrap()).collect()
}

#[test]
fn rows_that_are_filtered_out_close_a_window_and_a_stop_leaves_the_last_open() {
    let query = "select count(*) as n from tumble(a, ts, interval '10 seconds') where k = 'x' group by window_start";
    assert_eq!(counts(&while_live(query, at([1], "x").then(at(2..3600, "y")).then(at([3600], "x")))), [1]);
}

#[test]
fn a_stall_moves_no_row_out_of_its_window() {
    let query = "select count(*) as n from tumble(a, ts, interval '10 seconds') group by window_start";
    let feed = at(0..2505, "x").wait(3 * MINUTE).then(at(2505..5002, "x"));
    assert_eq!(counts(&while_live(query, feed)), [10; 500]);
}

#[test]
fn windows_in_processing_time_fire_with_no_further_row() {
    let feed = || at([9, 1, 5], "x").wait(2 * MINUTE).then(at([0, 0], "x"));
    let sessions = "select count(*) as n from session(a, processing_time(), interval '1 minute') group by window_end";
    assert_eq!(counts(&while_live(sessions, feed())), [3, 2]);
    let twice = "select sum(n) as n, count(*) as keys from (select k, window_start, count(*) as n \
                 from hop(a, processing_time(), interval '10 seconds', interval '20 seconds') group by k, window_start) \
                 group by window_start";
    assert_eq!(counts(&while_live(twice, feed())), [3, 3, 2, 2]);
}
