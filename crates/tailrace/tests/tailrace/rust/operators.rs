//! Operators and their options from code, and real runs.

use std::io::Write;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace::arrow::array::RecordBatch;
use tailrace::operator::{
    Operator, Output, Parents, PlanError, Planning, Processor, ProcessorPlan, Result, async_trait,
};
use tailrace::testing::{Collector, Feed, Test};
use tailrace::{Configure, Files, Pipeline, Registry, Row, RowProcessor, Spec, by_row};

use super::{Order, fed, mistake, order, outcome, run};
use crate::project::{Project, assert_has, rows};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Scale {
    #[schemars(range(min = 1))]
    factor: i64,
}

impl Operator for Scale {
    const TYPE: &'static str = "scale";
    type Plan = ProcessorPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
        by_row(cx, move || self.clone())
    }
}

#[async_trait]
impl RowProcessor for Scale {
    type In = i64;
    type Out = i64;

    async fn process(&mut self, n: i64, out: &mut Vec<i64>) -> Result<()> {
        out.push(n * self.factor);
        Ok(())
    }
}

#[test]
fn code_builds_the_tree_that_a_pipeline_file_holds() {
    let pipeline = Pipeline::new("orders")
        .option("checkpoint.interval", "5s")
        .source::<Order>(Files::csv("in.csv").named("orders"))
        .sql::<Row>("select id, total from input")
        .sink(Files::parquet("lake/").partition_by(["id"]));
    let expected = json!({
        "name": "orders",
        "checkpoint": {"interval": "5s"},
        "sources": {"orders": {"type": "file", "path": "in.csv", "format": "csv", "schema": {"id": "bigint", "total": "double"}}},
        "processors": {"sql": {"type": "sql", "input": ["orders"], "query": "select id, total from input"}},
        "sinks": {"sink": {"type": "file", "input": ["sql"], "path": "lake/", "format": "parquet", "partition_by": ["id"]}},
    });
    assert_eq!(pipeline.check().unwrap(), expected);
    Project::new(expected.to_string()).exits(0, "check p.yaml");
}

#[test]
fn an_operator_is_given_by_its_struct_or_by_its_type_and_checked_either_way() {
    let pipeline = Pipeline::new("test").registry(Registry::standard().with::<Scale>());
    let by_type = pipeline.source::<i64>(Feed::rows([1, 2])).apply::<i64>(Spec::new("scale").option("factor", 5));
    assert_eq!(outcome(by_type).rows::<i64>("out").unwrap(), [5, 10]);
    let numbers = || fed::<i64>(Feed::rows([1, 2]));
    assert_eq!(outcome(numbers().apply::<i64>(Scale { factor: 3 })).rows::<i64>("out").unwrap(), [3, 6]);

    assert_has(&mistake(numbers().apply::<i64>(Scale { factor: 0 })), &["processor.factor", "at least 1"]);
    assert_has(&mistake(numbers().apply::<i64>(Scale { factor: 1 }.option("factr", 1))), &["did you mean `factor`"]);
    assert_has(&mistake(numbers().apply::<i64>(Spec::new("scale"))), &["no processor of type `scale`"]);
    assert_has(&mistake(numbers().map(|n| n).named("in")), &["two operators are named `in`"]);
}

#[test]
fn a_mistake_shows_no_secret() {
    let source = Spec::new("generate").option("count", "hunter22").option("password", "hunter22");
    let message = mistake(Pipeline::new("test").source::<Row>(source));
    assert!(message.contains("count") && !message.contains("hunter22"), "{message}");
}

#[test]
fn a_source_may_have_columns_of_its_own_or_from_metadata() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Counted {
        n: u8,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Placed {
        id: i64,
        at: i64,
    }

    let (project, counted, placed) = (Project::new(""), Collector::default(), Collector::default());
    project.write("in.jsonl", "{\"id\": 7}\n");
    let pipeline = Pipeline::new("test").folder(project.path(""));
    pipeline.source::<Counted>(Spec::new("generate").option("count", 2)).sink(&counted);
    pipeline.source::<Placed>(Files::at("in.jsonl").option("metadata", json!({"at": "line"}))).sink(&placed);
    run(&pipeline).unwrap();
    assert_eq!(counted.json().unwrap(), [json!({"n": 0}), json!({"n": 1})]);
    assert_eq!(placed.rows::<Placed>().unwrap(), [Placed { id: 7, at: 1 }]);
    assert_eq!(project.entries(), 2, "it keeps no state");
}

#[test]
fn a_run_resumes_with_the_columns_that_it_inferred_and_the_command_lists_its_dead_letters() {
    let project = Project::new("");
    project.write("in.csv", "id,total\n1,10\n2,x\n");
    let pipeline = Pipeline::new("totals")
        .folder(project.path(""))
        .workers(2)
        .source::<Row>(Files::at("in.csv"))
        .try_map(|row| Ok::<_, tailrace::AnyError>(Order { id: row.get("id")?, total: row.get::<&str>(1)?.parse()? }))
        .on_error(tailrace::OnError::default().retries(0))
        .sink(Files::at("out.jsonl"));
    assert_eq!(run(&pipeline).unwrap().dead_lettered(), 1);
    project.write("in.csv", "id,total\n1,10\n2,x\n3,30\n");
    assert_eq!(run(&pipeline).unwrap().operators["source"].records_in.get(), 1);
    assert_eq!(rows(&project.read("out.jsonl")), [1, 3].map(|id| json!(order(id))));

    project.write("p.yaml", "{name: totals, sources: {a: {type: generate}}, sinks: {b: {type: stdout, input: a}}}");
    assert_has(&project.exits(0, "dead-letters list p.yaml").stdout, &["in.csv:3", "invalid float"]);
    assert_eq!(run(&pipeline.fresh()).unwrap().operators["source"].records_in.get(), 3);

    project.write("in.csv", "other\nx\n");
    let (stateless, seen) = (Pipeline::new("totals").folder(project.path("")), Collector::default());
    run(&stateless.source::<Row>(Files::at("in.csv")).sink(&seen)).unwrap();
    assert_eq!(seen.json().unwrap(), [json!({"other": "x"})], "it must not take the columns of that state");
}

#[test]
fn lines_become_a_partitioned_table_and_the_dead_letters_are_copied() {
    let (project, copies, seen) = (Project::new(""), Collector::default(), Collector::default());
    project.write("in.log", "1\ntwo\n3\n");
    let pipeline = Pipeline::new("write").folder(project.path("")).dead_letters(&copies);
    let orders = pipeline.source::<String>(Files::text("in.log"));
    let orders = orders.try_map(|line| line.parse().map(order).map_err(tailrace::operator::Error::invalid));
    run(&orders.sink(Files::parquet("lake/").partition_by(["id"]))).unwrap();
    assert_eq!(copies.json().unwrap()[0]["position"], "in.log:2");

    run(&Pipeline::new("read").source::<Order>(Files::parquet(project.path("lake"))).sink(&seen)).unwrap();
    assert_eq!(seen.rows::<Order>().unwrap(), [order(1), order(3)]);
}

#[test]
fn a_further_output_of_a_planned_processor_is_a_stream() {
    struct Copies;

    #[async_trait]
    impl Processor for Copies {
        async fn process(&mut self, _: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
            out.emit_to(1, rows.clone(), Parents::Same);
            Ok(())
        }
    }

    let copies = Spec::planned(|cx| {
        let schema = cx.input()?.schema;
        Ok(ProcessorPlan::new(schema.clone(), || Copies).stream("copy", schema))
    });
    let (main, side) = fed::<i64>(Feed::rows([1, 2])).apply::<i64>(copies.clone()).side::<i64>("copy");
    assert_eq!(outcome(main.merge(side.map(|n| -n))).rows::<i64>("out").unwrap(), [-1, -2]);
    assert_has(&mistake(Pipeline::new("test").source::<Row>(copies)), &["sources.source", "no source of type `rust`"]);
}

#[test]
fn an_encoder_closure_writes_a_sinks_records_and_fails_them_one_by_one() {
    let project = Project::new("");
    let encode = |order: Order, out: &mut Vec<u8>| match order.id {
        2 => write!(out, "two\nlines"),
        3 => out.write_all(b"half").and(Err(std::io::Error::other("no threes"))),
        id => write!(out, "#{id}"),
    };
    let pipeline = fed::<Order>(Feed::rows((1..=4).map(order))).sink(Files::at("out.log").encoder("log", encode));
    let outcome = Test::of(&pipeline.folder(project.path(""))).keep("sink").run().unwrap();
    assert_eq!(project.read("out.log"), "#1\n#4\n");
    assert_has(&super::errors(&outcome).join("|"), &["line break", "|no threes"]);

    let misfit = fed::<i64>(Feed::default()).sink(Files::at("out/").encoder("log", encode)).check().unwrap_err();
    assert_has(&misfit.to_string(), &["sinks.sink.format", "needs a column `id`"]);
}

#[tokio::test]
async fn a_run_that_is_stopped_commits_what_it_has_read() {
    let (seen, (sender, receiver)) = (Collector::default(), tokio::sync::watch::channel(()));
    let feed = Feed::rows([1]).wait(Duration::from_secs(3600)).then(Feed::rows([2]));
    let pipeline = fed::<i64>(feed).filter(move |_| sender.send(()).is_ok()).sink(&seen);
    let mut first_row = receiver.clone();
    let report = pipeline.run_until(async move { first_row.changed().await.unwrap() }).await.unwrap();
    assert!(report.stopped);
    assert_eq!(seen.rows::<i64>().unwrap(), [1]);
}
