//! `tailrace test`.

use super::*;

const ORDERS: &str = "\
sources:
  orders: {type: file, path: absent.csv, schema: {id: bigint, total: 'decimal(24,2)', at: timestamp}}
processors:
  paid: {type: sql, query: 'select * from orders where total > 0'}
sinks:
  lake: {type: file, input: paid, path: lake/, format: parquet}
";

#[track_caller]
fn tested(status: i32, pipeline: &str, tests: &str) -> String {
    let project = Project::new(format!("{pipeline}tests:\n{tests}"));
    let done = project.exits(status, "test p.yaml");
    assert_eq!(project.entries(), 1, "a test writes nothing");
    done.stdout + &done.stderr
}

#[test]
fn rows_and_raw_text_go_in_and_the_named_columns_are_compared_in_any_order() {
    let tests = "
- name: refunds are left out
  given: {orders: [{id: 1, total: 5}, {id: 2, total: -5}, '3,7.5,2024-03-04 09:30:00', 'x,y,z']}
  expect: {lake: [{id: 3, total: 7.50, at: '2024-03-04T10:30:00+01:00'}, {total: 5, at: null}]}
  dead_letters: 1";
    assert_eq!(tested(0, ORDERS, tests), "ok      refunds are left out\n1 passed, 0 failed\n");
}

#[test]
fn a_failure_marks_the_values_that_differ_and_shows_the_dead_letters() {
    let tests = "
- {name: first, given: {orders: []}, expect: {lake: []}}
- name: second
  given: {orders: [{id: 1, total: 5}, {id: 2, total: 6}, {id: 3, total: 7}, {id: 4, totl: 1}, {id: x}]}
  expect: {lake: [{id: 1}, {id: 3, total: 70}]}";
    let shown = tested(1, ORDERS, tests);
    let difference = r#"ok      first
FAILED  second
        lake: expected 2 rows, got 3, of which 1 as expected
          - expected    {id: 3, total: 70.00}
          + got         {id: 3, total:  7.00}
                                       ^^^^^
          + unexpected  {id: 2, total: 6.00, at: null}
        dead letters: expected 0, got 1
          record 5 of `orders` failed in `orders`: "#;
    assert_has(&shown, &[difference, "no column `totl`", "did you mean `total`?", "1 passed, 1 failed"]);
}

#[test]
fn every_digit_and_every_repeat_counts() {
    let test = |expected: &str| {
        let row = "{id: 1, total: 12345678901234567890.01}";
        format!("- {{name: t, given: {{orders: [{row}, {row}]}}, expect: {{lake: [{expected}]}}}}")
    };
    tested(0, ORDERS, &test("{id: 1}, {total: 12345678901234567890.01}"));
    tested(1, ORDERS, &test("{id: 1}, {total: 12345678901234567890.02}"));
    tested(1, ORDERS, &test("{id: 1}"));
    assert_has(&tested(1, ORDERS, &test("{id: 1}, {id: 1}, {id: 1}")), &["- missing     {id: 1}"]);
    assert_has(&tested(1, ORDERS, &test("{idd: 1}, {id: 1}")), &["`idd`", "did you mean `id`?"]);
}

#[test]
fn a_loose_row_leaves_a_stricter_one_its_only_match() {
    let given = "given: {orders: [{id: 1, total: 5}, {id: 2, total: 5}]}";
    tested(0, ORDERS, &format!("- {{name: t, {given}, expect: {{lake: [{{total: 5}}, {{id: 1, total: 5}}]}}}}"));
}

#[test]
fn injected_failures_meet_on_error_and_their_backoff_takes_no_time() {
    let pipeline = ORDERS.replace("format: parquet", "format: parquet, on_error: {retries: 2, backoff: 1h}");
    let given = "given: {orders: [{id: 1, total: 5}]}";
    let tests = format!(
        "- {{name: retried, {given}, fail: {{lake: 2, paid: 3, orders: 5}}, expect: {{lake: [{{id: 1}}]}}}}\n\
         - {{name: given up, {given}, fail: {{lake: 3}}, expect: {{lake: []}}, dead_letters: 1}}"
    );
    tested(0, &pipeline, &tests);
    let stopping = pipeline.replace("retries: 2", "then: stop, retries: 2");
    assert_has(&tested(1, &stopping, &tests), &["ok      retried", "FAILED  given up", "the run failed", "injected"]);
}

#[test]
fn a_wait_moves_the_clock() {
    let pipeline = "
sources: {clicks: {type: stdin, schema: {id: int}}}
processors: {once: {type: dedupe, input: clicks, key: id, within: 10m}}
sinks: {out: {type: stdout, input: once}}
";
    let tests = "
- {name: within, given: {clicks: [{id: 1}, {$wait: 9m}, {id: 1}]}, expect: {out: [{id: 1}]}}
- {name: after, given: {clicks: [{id: 1}, {$wait: 11m}, {id: 1}]}, expect: {out: [{id: 1}, {id: 1}]}}";
    tested(0, pipeline, tests);
}

#[test]
fn tables_and_metadata_are_given_too_and_columns_may_come_from_the_rows() {
    let pipeline = "
sources: {orders: {type: file, path: absent.jsonl, metadata: {file: path}}}
tables: {shops: {type: file, path: absent.csv}}
processors: {placed: {type: sql, query: 'select id, region, file from orders join shops using (shop)'}}
sinks: {out: {type: stdout, input: placed}}
";
    let tests = "
- name: joined
  given: {orders: [{id: 1, shop: 7, file: a}, {id: 2, shop: 8}], shops: [{shop: 7, region: north}]}
  expect: {out: [{id: 1, region: north, file: a}]}";
    tested(0, pipeline, tests);
}

#[test]
fn a_mistake_in_a_test_is_shown_at_its_line_by_test_and_by_check() {
    let mistakes = [
        ("- {name: t, given: {order: []}}", "did you mean `orders`?"),
        ("- {name: t, expect: {lak: []}}", "did you mean `lake`?"),
        ("- {name: t, fail: {pad: 1}}", "did you mean `paid`?"),
        ("- {name: t, expcet: {}}", "did you mean `expect`?"),
        ("- {name: t, given: {orders: [[1]]}}", "a map of columns, or text"),
        ("- {name: t, given: {orders: [{$wait: 30d}]}}", "out of range"),
        ("  [{name: t}, {name: t}]", "an earlier test has this name"),
    ];
    for (tests, words) in mistakes {
        let project = Project::new(format!("{ORDERS}tests:\n{tests}"));
        for command in ["test p.yaml", "check p.yaml"] {
            assert_has(&project.exits(2, command).stderr, &["p.yaml:8", words]);
        }
    }
    assert_has(&Project::new(ORDERS).exits(2, "test p.yaml").stderr, &["has no tests", "given:"]);
}

#[test]
fn included_tests_are_added_and_flags_reach_them() {
    let project = Project::new(format!("include: more.yaml\n{ORDERS}tests: [{{name: own, dead_letters: 1}}]"));
    let more = "tests: [{name: more, given: {orders: [{id: '${ID}', total: 1}]}, expect: {lake: [{id: 4}]}}]";
    project.write("more.yaml", more);
    assert_has(&project.exits(1, "test p.yaml --set ID=4").stdout, &["ok      more", "FAILED  own"]);
    project.exits(0, "test p.yaml --set ID=4 --only more");
    project.exits(1, "test p.yaml --set ID=5 --only more");
    assert_has(&project.exits(2, "test p.yaml --set ID=4 --only mroe").stderr, &["did you mean `more`?"]);
}
