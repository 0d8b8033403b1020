//! The planner, on operators that exist only to be planned.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tailrace_core::{Operator, Output, Processor, Result, async_trait, schema};
use tailrace_engine::Edge;

use super::*;

/// Passes its input on, and offers it again as the stream `side`.
#[derive(Deserialize, JsonSchema)]
struct Split {}

#[async_trait]
impl Processor for Split {
    async fn process(&mut self, _: usize, _: &arrow::array::RecordBatch, _: &mut Output) -> Result<()> {
        Ok(())
    }
}

impl Operator for Split {
    const TYPE: &'static str = "split";
    type Plan = ProcessorPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
        let schema = cx.input()?.schema;
        Ok(ProcessorPlan::new(schema.clone(), || Split {}).stream("side", schema))
    }
}

fn plan(pipeline: Value, found: &Found) -> Result<Planned, PlanError> {
    let (registry, settings) = (crate::Registry::standard().with::<Split>().into(), Settings::read(&pipeline)?);
    Draft::new(&registry, &settings, "test", Path::new("."))?.plan(found)
}

fn chain(processors: Value, last: Value) -> Result<Planned, PlanError> {
    let sinks = json!({"out": {"type": "blackhole", "input": last}});
    plan(json!({"sources": {"src": {"type": "generate"}}, "processors": processors, "sinks": sinks}), &Found::new())
}

fn split(input: &str) -> Value {
    json!({"type": "split", "input": input})
}

#[test]
fn each_node_comes_after_its_inputs_in_whatever_order_they_are_written() {
    let graph = chain(json!({"b": split("a.side"), "a": split("src")}), json!(["b", "a"])).unwrap().graph;
    let names: Vec<_> = graph.nodes.iter().map(|node| node.name.as_str()).collect();
    assert_eq!(names, ["src", "a", "b", "out"]);
    assert_eq!(graph.nodes[2].inputs, [Edge { node: 1, stream: 1, port: 0 }]);
    assert_eq!(graph.nodes[3].inputs, [Edge { node: 2, stream: 0, port: 0 }, Edge { node: 1, stream: 0, port: 0 }]);
}

#[test]
fn a_cycle_is_named_where_it_closes() {
    let error = chain(json!({"a": split("b"), "b": split("a")}), json!("a")).err().unwrap();
    assert_eq!(error.message, "the processors form a cycle: `a` reads `b` reads `a`");
    assert_eq!(error.path[..3], ["processors", "b", "input"]);
}

#[test]
fn a_mistake_upstream_is_blamed_on_its_own_operator() {
    let error = chain(json!({"b": split("a"), "a": split("scr")}), json!("b")).err().unwrap();
    assert_eq!(error.path[..2], ["processors", "a"]);
    assert_eq!(error.hint.as_deref(), Some("did you mean `src`?"));
}

#[test]
fn merged_inputs_need_equal_columns_and_may_be_null_where_either_may() {
    let merge = |other: &str| {
        let source = |kind: &str| json!({"type": "file", "path": "in.json", "schema": {"id": kind}});
        let sources = json!({"a": source("bigint not null"), "b": source(other)});
        plan(json!({"sources": sources, "sinks": {"out": {"type": "blackhole", "input": ["a", "b"]}}}), &Found::new())
    };
    let graph = merge("bigint").unwrap().graph;
    assert!(matches!(&graph.nodes[2].role, NodeRole::Sink(sink) if sink.schema.field(0).is_nullable()));
    assert_eq!(merge("text").err().unwrap().message, "`a` and `b` have different columns");
}

#[test]
fn what_depends_on_unknown_columns_is_left_unjudged_until_they_are_found() {
    let pipeline = json!({
        "sources": {"src": {"type": "stdin", "format": "json"}},
        "processors": {"a": split("src")},
        "sinks": {"out": {"type": "blackhole", "input": "a.side"}},
    });
    assert_eq!(plan(pipeline.clone(), &Found::new()).unwrap().unjudged, ["src", "a", "out"]);
    let found = Found::from([("src".to_owned(), schema::parse(&json!({"id": "int"})).unwrap())]);
    let planned = plan(pipeline, &found).unwrap();
    assert!(planned.unjudged.is_empty() && !planned.needs_state());
    assert!(matches!(&planned.graph.nodes[0].role, NodeRole::Source(source) if source.inferred));
}
