//! The test kit.

use std::time::Duration;

use serde_json::json;
use tailrace::operator::Error;
use tailrace::testing::{Collector, Feed, Kind, Test};
use tailrace::{Configure, Payload, Registry, Spec};

use super::{Order, blackhole, errors, fed, order};
use crate::project::{Project, assert_has};

const FILE: &str = "
sources:
  orders: {type: file, path: absent.csv, schema: {id: bigint, total: double}, metadata: {file: path}}
processors:
  large:
    type: sql
    query: select id, file from orders where total > ${LEAST:-0}
sinks:
  lake: {type: file, input: large, path: lake/, format: parquet}
  log: {type: file, input: orders, path: log.jsonl}
dead_letters: {type: file, path: dead.jsonl}
";

fn of(project: &Project) -> Test {
    Test::of_file(project.path("p.yaml"), Registry::standard())
}

fn numbers() -> Test {
    Test::of(&fed::<i64>(Feed::rows(1..=3)).map(|n| n * 2).sink(blackhole("out")))
}

#[test]
fn a_file_is_given_rows_and_raw_records_and_touches_nothing() {
    let project = Project::new(FILE);
    let feed = Feed::rows([order(1), order(2)])
        .then(Feed::json([json!({"id": 3, "total": 30, "file": "a.csv"}), json!({"id": "x"})]))
        .then(Feed::raw(["5,50", "6,much"]));
    let outcome = of(&project).set("LEAST", "15").given("orders", feed).run().unwrap();
    let large = [json!({"id": 2, "file": null}), json!({"id": 3, "file": "a.csv"}), json!({"id": 5, "file": null})];
    assert_eq!(outcome.json("lake").unwrap(), large);
    assert_eq!(Vec::from_iter(outcome.dead_letters.iter().map(|letter| &letter.position)), ["given:4", "given:6"]);
    assert_eq!(outcome.dead_letters[1].payload, Payload::Text("6,much".into()));
    assert_eq!(outcome.json("dead_letters").unwrap().len(), 2);
    assert_eq!(project.entries(), 1);
}

#[test]
fn a_source_with_no_schema_takes_the_columns_of_what_it_is_given() {
    let project = Project::new("{sources: {in: {type: stdin, format: json}}, sinks: {out: {type: stdout, input: in}}}");
    for feed in [Feed::rows([order(1)]), Feed::json([json!(order(1))]), Feed::raw([json!(order(1)).to_string()])] {
        assert_eq!(of(&project).given("in", feed).run().unwrap().rows::<Order>("out").unwrap(), [order(1)]);
    }
    assert_has(&of(&project).given("in", Feed::default()).run().err().unwrap().to_string(), &["add a `schema`"]);
}

#[test]
fn any_operator_is_swapped_by_name_or_by_type_and_the_swap_sees_its_options() {
    let (project, seen) = (Project::new(FILE), [Collector::default(), Collector::default()]);
    let sinks = seen.clone();
    let test = of(&project)
        .swap("orders", |options| {
            assert_eq!(options["path"], "absent.csv");
            Feed::rows([order(1), order(2)]).option("metadata", None::<()>)
        })
        .swap("large", |_| Spec::new("sql").option("query", "select -id from orders"))
        .swap_type(Kind::Sink, "file", move |options| sinks[usize::from(options["path"] == "log.jsonl")].into_spec());
    test.run().unwrap();
    assert_eq!(seen[0].rows::<i64>().unwrap(), [-1, -2]);
    assert_eq!(seen[1].rows::<Order>().unwrap(), [order(1), order(2)]);

    let counted = numbers().swap("in", |_| Spec::new("generate").option("count", 2));
    let counted = counted.swap("map", |_| Spec::new("sql").option("query", "select n from input")).run().unwrap();
    assert_eq!(counted.rows::<i64>("out").unwrap(), [0, 1]);
}

#[test]
fn a_test_that_names_what_is_not_there_or_would_read_a_real_source_is_refused() {
    let project = Project::new(FILE);
    let refusal = |test: Test| test.run().err().unwrap().to_string();
    assert_has(&refusal(of(&project)), &["gives the source `orders` no records"]);
    assert_has(&refusal(of(&project).given("order", Feed::default())), &["did you mean `orders`"]);
    assert_has(&refusal(numbers().fail("mop", 1)), &["did you mean `map`"]);
    assert_has(&refusal(numbers().fail_commit("map", 1)), &["the sink `map`"]);
    assert_has(&refusal(numbers().swap_type(Kind::Sink, "file", |_| blackhole("x"))), &["file sink", "`blackhole`"]);
    assert_has(&numbers().run().unwrap().json("outt").unwrap_err().to_string(), &["did you mean `out`"]);
    project.write("p.yaml", FILE.replace("format:", "fromat:"));
    assert_has(&refusal(of(&project).given("orders", Feed::default())), &["p.yaml:9", "did you mean `format`"]);
}

#[test]
fn injected_failures_spend_a_records_tries_in_any_operator() {
    for operator in ["map", "out"] {
        let survived = numbers().fail(operator, 3).run().unwrap();
        assert_eq!((survived.rows::<i64>("out").unwrap(), survived.elapsed.as_millis()), (vec![2, 4, 6], 700));
        let spent = numbers().fail(operator, 5).run().unwrap();
        assert_eq!(spent.rows::<i64>("out").unwrap(), [4, 6]);
        assert_eq!(
            (errors(&spent), &*spent.dead_letters[0].operator),
            (vec!["the test injected this failure"], operator)
        );
    }
    let project = Project::new(FILE);
    let in_sql = of(&project).given("orders", Feed::rows([order(1), order(2)])).fail("large", 4).run().unwrap();
    assert_eq!(in_sql.json("lake").unwrap(), [json!({"id": 2, "file": null})]);
}

#[test]
fn an_outage_costs_time_and_no_record_and_a_fatal_error_ends_the_run() {
    let away = Error::unavailable("away");
    for test in [numbers().fail("in", 20), numbers().fail_with("out", 20, away), numbers().fail_commit("out", 20)] {
        let outcome = test.run().unwrap();
        assert_eq!(outcome.rows::<i64>("out").unwrap(), [2, 4, 6]);
        assert!(outcome.elapsed > Duration::from_secs(30) && outcome.dead_letters.is_empty());
    }
    let failed = numbers().fail_with("out", 1, Error::fatal("the disk is full")).run().err().unwrap();
    assert_eq!(failed.to_string(), "out: the disk is full");
}

#[tokio::test]
async fn time_is_virtual_also_within_another_runtime() {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let feed = Feed::rows([1]).wait(minutes(10)).then(Feed::rows([2])).wait(minutes(10)).then(Feed::rows([3]));
    let test = Test::of(&fed::<i64>(feed).sink(blackhole("out")));
    let whole = test.run().unwrap();
    assert_eq!((whole.rows::<i64>("out").unwrap(), whole.elapsed), (vec![1, 2, 3], minutes(20)));
    let stopped = test.stop_after(minutes(15)).run().unwrap();
    assert_eq!((stopped.rows::<i64>("out").unwrap(), stopped.elapsed), (vec![1, 2], minutes(15)));
    assert!(stopped.report.stopped && !whole.report.stopped);
}
