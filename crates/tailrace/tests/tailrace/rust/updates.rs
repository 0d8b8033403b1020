//! Rows that change, in Rust.

use std::time::Duration;

use serde_json::json;
use tailrace::Row;
use tailrace::arrow::array::RecordBatch;
use tailrace::operator::{Output, Parents, Processor, ProcessorPlan, Result, async_trait, changes};

use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Change {
    op: String,
    id: i64,
    total: Option<f64>,
}

fn change(op: &str, id: i64, total: Option<f64>) -> Change {
    Change { op: op.to_owned(), id, total }
}

/// One commit inserts the orders 1 and 2. The next updates the first, and deletes the second.
fn orders<T: Record>() -> Stream<T> {
    let first = Feed::rows([change("insert", 1, Some(5.0)), change("insert", 2, Some(6.0))]);
    let second = Feed::rows([change("update", 1, Some(10.0)), change("delete", 2, None)]);
    fed::<Change>(first.wait(Duration::from_secs(5)).then(second)).upsert(&["id"], Some("op"))
}

#[test]
fn a_collector_holds_the_final_result_in_the_columns_of_its_type() {
    #[derive(Serialize, Deserialize)]
    struct Id {
        id: i64,
    }

    let collector = Collector::default();
    let report = Test::of(&orders::<Order>().sink(&collector)).run().unwrap().report;
    assert_eq!(collector.rows::<Order>().unwrap(), [order(1)]);
    assert_eq!(Vec::from_iter(report.operators.keys()), ["in", "sink", "typed", "upsert"]);
    assert_eq!(outcome(orders::<Id>()).json("out").unwrap(), [json!({"id": 1})]);
}

#[test]
fn a_type_that_lacks_the_key_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Total {
        total: f64,
    }

    assert!(mistake(orders::<Total>()).contains("updating, by (id)"));
}

#[test]
fn closures_get_changes_only_from_a_changelog() {
    let message = mistake(orders::<Order>().map(|order| order.id));
    assert!(message.contains("only append-only rows") && message.contains("`changelog()`"), "{message}");

    let log = orders::<Order>().changelog::<Change>().filter(|change| change.id == 1);
    let expected = [change("insert", 1, Some(5.0)), change("delete", 1, Some(5.0)), change("insert", 1, Some(10.0))];
    assert_eq!(outcome(log).rows::<Change>("out").unwrap(), expected);
}

#[test]
fn a_processor_that_asks_for_changes_gets_their_weights() {
    /// Turns each delete into an upsert, so that a deleted key stays with null values.
    struct KeepDeleted;

    #[async_trait]
    impl Processor for KeepDeleted {
        async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
            let weights = changes::weights(rows).unwrap().iter().map(|weight| weight.abs());
            let weights = std::sync::Arc::new(tailrace::arrow::array::Int64Array::from_iter_values(weights));
            out.emit(RecordBatch::try_new(rows.schema(), [changes::values(rows), &[weights]].concat())?, Parents::Same);
            Ok(())
        }
    }

    let keep = Spec::planned(|cx| {
        let input = cx.changes()?;
        Ok(ProcessorPlan::new(input.schema, || KeepDeleted).gives(input.mode))
    });
    let mut kept = outcome(orders::<Row>().apply::<Row>(keep)).json("out").unwrap();
    kept.sort_by_key(|row| row["id"].as_i64());
    assert_eq!(kept, [json!({"id": 1, "total": 10.0}), json!({"id": 2, "total": null})]);
}

#[cfg(feature = "sql")]
mod queries {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Count {
        n: i64,
    }

    #[test]
    fn a_sink_holds_a_result_in_the_querys_order() {
        let numbers = fed::<i64>(Feed::rows([3, 300, -1, 20]));
        let sorted = outcome(numbers.sql::<i64>("select value from input order by value desc"));
        assert_eq!(sorted.rows::<i64>("out").unwrap(), [300, 20, 3, -1]);
    }

    #[test]
    fn state_ttl_forgets_a_key() {
        let feed = Feed::rows([1, 1]).wait(Duration::from_secs(60)).then(Feed::rows([1]));
        let counts = fed::<i64>(feed).sql::<Count>("select count(*) as n from input group by value");
        let log = outcome(counts.state_ttl(Duration::from_secs(10)).changelog::<Count>());
        assert_eq!(log.rows::<Count>("out").unwrap(), [Count { n: 2 }, Count { n: 1 }]);
    }

    #[test]
    fn a_late_record_can_correct_its_window() {
        let at = |second: u32| Feed::json([json!({"ts": format!("2024-03-04T09:00:{second:02}Z")})]);
        let feed = at(1).then(at(30)).wait(Duration::from_secs(5)).then(at(2));
        let source = feed.option("schema", json!({"ts": "timestamp"}));
        let source = source.option("event_time", json!({"column": "ts", "max_delay": "1s"}));
        let query = "select count(*) as n from tumble(input, ts, interval '10 seconds') group by window_start";
        let counts = Pipeline::new("test").source::<Row>(source).sql::<Count>(query);
        let mut counts = outcome(counts.update_on_late(Some(Duration::from_secs(3600)))).rows::<Count>("out").unwrap();
        counts.sort_by_key(|count| count.n);
        assert_eq!(counts, [Count { n: 1 }, Count { n: 2 }]);
    }
}
