//! Bolts that are written with pystorm.

use std::process::Command;

use super::*;

/// The options of one class of `components.py`, or `None` if the test is to be skipped.
fn component(class: &str, options: Value) -> Option<Value> {
    let python = std::env::var("PYTHON").unwrap_or("python3".to_owned());
    if !Command::new(&python).args(["-c", "import pystorm"]).output().is_ok_and(|done| done.status.success()) {
        tailrace_servers::skip(&format!("{python} lacks pystorm: install it, or set PYTHON to one that has it"));
        return None;
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tailrace/exec/components.py");
    Some(with(json!({"type": "exec", "protocol": "storm", "command": [python, script, class]}), options))
}

fn topology(sources: Value, processors: Value, sinks: Value) -> Project {
    let checkpoint = json!({"interval": "100ms"});
    let options = json!({"state": "state", "checkpoint": checkpoint, "message_timeout": "10m"});
    Project::new(with(options, json!({"sources": sources, "processors": processors, "sinks": sinks})).to_string())
}

fn to_file(input: &str) -> Value {
    json!({"type": "file", "input": input, "path": "out.jsonl"})
}

/// A pipeline that gives the source's numbers to `Batches`.
fn batching(source: Value, options: Value) -> Option<Project> {
    let bolt = component("Batches", with(json!({"input": "in", "schema": {"numbers": "bigint[]"}}), options))?;
    Some(topology(json!({"in": source}), json!({"batch": bolt}), json!({"out": to_file("batch")})))
}

fn batches(project: &Project, name: &str) -> Vec<Vec<i64>> {
    written(project, name).iter().map(|row| sorted(row["numbers"].as_array().unwrap())).collect()
}

fn all_of(project: &Project, name: &str) -> Vec<i64> {
    let mut numbers = batches(project, name).concat();
    numbers.sort_unstable();
    numbers
}

fn told(project: &Project, name: &str) -> Vec<String> {
    let mut told = Vec::from_iter(written(project, name).iter().map(|row| row["told"].as_str().unwrap().to_owned()));
    told.sort();
    told
}

#[test]
fn a_bolt_sees_the_component_the_stream_and_the_fields_of_each_input() {
    let streams = json!({"tags": {"tag": "text", "count": "int"}});
    let Some(split) = component("Split", json!({"input": "posts", "schema": {"n": "bigint"}, "streams": streams}))
    else {
        return;
    };
    let inputs = json!(["posts", "split", "split.tags"]);
    for tick in [json!(null), json!("1h")] {
        let tell = component("Tell", json!({"input": inputs, "schema": {"told": "text"}, "tick": tick}));
        let sinks = json!({"out": to_file("tell"), "end": component("TellToFile", json!({"input": inputs}))});
        let project = topology(json!({"posts": numbers(json!({}))}), json!({"split": split, "tell": tell}), sinks);
        write_numbers(&project, 1);
        project.exits(0, "run p.yaml");
        let expected = ["posts default (n) [0]", "split default (n) [0]", "split tags (tag,count) ['#0', 1]"];
        assert_eq!([told(&project, "out.jsonl"), told(&project, "told.jsonl")], [expected; 2]);
    }
}

#[test]
fn a_bolt_sees_the_stream_that_a_spout_emitted_to() {
    let options = json!({"schema": {"n": "bigint"}, "metadata": {"stream": "stream"}});
    let Some(spout) = component("Numbers", options) else { return };
    let tell = component("Tell", json!({"input": "spout", "schema": {"told": "text"}, "stream_column": "stream"}));
    let project = topology(json!({"spout": spout}), json!({"tell": tell}), json!({"out": to_file("tell")}));
    project.exits(0, "run p.yaml");
    let told = told(&project, "out.jsonl");
    assert_eq!((told.len(), &*told[0], &*told[39]), (40, "spout default (n) [0]", "spout odd () [9]"));
}

#[test]
fn tuples_that_come_one_at_a_time_between_two_ticks_are_one_batch() {
    let Some(spout) = component("Numbers", json!({"schema": {"n": "bigint"}, "metadata": {"stream": "stream"}})) else {
        return;
    };
    for source in [spout, numbers(json!({"max_rate": 50}))] {
        let project = batching(source, json!({"tick": "1h"})).unwrap();
        write_numbers(&project, 40);
        project.exits(0, "run p.yaml");
        assert_eq!(batches(&project, "out.jsonl"), [Vec::from_iter(0..40)]);
    }
}

#[test]
fn each_held_tuple_is_in_one_committed_batch_through_kills() {
    let Some(project) = batching(numbers(json!({"max_rate": 200})), json!({"tick": "200ms", "key": "n"})) else {
        return;
    };
    let (count, mut chance) = (2000 * i64::from(kills()), fastrand::Rng::with_seed(2));
    write_numbers(&project, count);
    for kill in 0..kills() {
        let before = written(&project, "out.jsonl").len();
        let mut run = Running::start(&project, &format!("run p.yaml --workers {}", 1 + kill % 2));
        run.until("a tick ends a batch", || written(&project, "out.jsonl").len() > before + 1);
        std::thread::sleep(std::time::Duration::from_millis(chance.u64(..400)));
    }
    project.exits(0, "run p.yaml --option sources.in.max_rate=1000000");
    assert!(all_of(&project, "out.jsonl") == Vec::from_iter(0..count));
}

#[test]
fn a_batch_that_raises_costs_only_the_tuple_at_fault_which_can_be_replayed() {
    let options = json!({"tick": "1h", "on_error": {"retries": 1, "backoff": "1ms"}});
    let Some(project) = batching(numbers(json!({})), options) else { return };
    write_numbers(&project, 20);
    project.write("poison", "7");
    project.exits(0, "run p.yaml");
    assert_eq!(all_of(&project, "out.jsonl"), Vec::from_iter((0..20).filter(|n| *n != 7)));
    let [letter] = &dead_letters(&project)[..] else { panic!("{:?}", dead_letters(&project)) };
    assert_eq!(letter["payload"], r#"{"n":7}"#);
    assert_has(letter["error"].as_str().unwrap(), &["after 2 tries", "poisoned"]);
    std::fs::remove_file(project.path("poison")).unwrap();
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!(all_of(&project, "out.jsonl"), Vec::from_iter(0..20));
}

#[test]
fn a_bolt_that_holds_a_tuple_for_message_timeout_gets_its_ticks_early() {
    let Some(project) = batching(numbers(json!({"max_rate": 10})), json!({"tick": "1h"})) else { return };
    write_numbers(&project, 10_000);
    let mut run = Running::start(&project, "run p.yaml --option message_timeout=2s");
    run.until("a batch is committed", || !written(&project, "out.jsonl").is_empty());
    run.stop();
    assert_eq!(dead_letters(&project), Vec::<Value>::new());
}

#[test]
fn a_bolt_as_a_sink_batches_and_fails_only_the_tuple_at_fault() {
    let options = json!({"tick": "1h", "on_error": {"retries": 1, "backoff": "1ms"}});
    let Some(sink) = component("Batches", options) else { return };
    let project = pipeline(numbers(json!({"max_rate": 100})), sink);
    write_numbers(&project, 40);
    assert_has(&project.exits(0, "check p.yaml").stdout, &["at least once"]);
    project.exits(0, "run p.yaml --option checkpoint.interval=1h");
    assert_eq!(batches(&project, "batches.jsonl"), [Vec::from_iter(0..40)]);

    write_numbers(&project, 60);
    project.write("poison", "47");
    project.exits(0, "run p.yaml --option checkpoint.interval=1h");
    assert_eq!(all_of(&project, "batches.jsonl"), Vec::from_iter((0..60).filter(|n| *n != 47)));
    assert_eq!(Vec::from_iter(dead_letters(&project).iter().map(|letter| &letter["payload"])), [r#"{"n":47}"#]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bolt_as_a_sink_conforms() {
    let Some(sink) = component("Append", json!({"tick": "1h"})) else { return };
    super::sink::conforms(sink).await;
}
