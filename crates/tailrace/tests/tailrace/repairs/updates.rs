//! Changes that wait in a buffer.

use rdkafka::Message;
use tailrace_servers::kafka::Kafka;
use tailrace_servers::port::Port;

use super::*;

#[test]
fn the_changes_of_several_commits_reach_a_topic_in_their_order() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, nobody) = (kafka.topic(1, &[]), Port::reserve());
    let project = Project::new(format!(
        "
checkpoint: {{interval: 20ms}}
sources: {{log: {{type: file, path: in.log, format: json, follow: true, schema: {{id: text, n: bigint, op: text}}}}}}
processors: {{table: {{type: upsert, input: log, key: id, op: op}}}}
sinks:
  topic: {{type: kafka, input: table, brokers: '${{BROKERS}}', topic: {topic}, delivery: at_least_once, buffer: 1MiB}}
  out: {{type: file, input: table, path: out.jsonl}}"
    ));
    project.write("in.log", "");
    let mut run = Running::start(&project, &format!("run p.yaml --set BROKERS={nobody}"));
    for (changes, result) in [
        ("{\"id\":\"a\",\"n\":1}\n", vec![1]),
        ("{\"id\":\"a\",\"n\":2}\n", vec![2]),
        ("{\"id\":\"a\",\"op\":\"delete\"}\n", vec![]),
        ("{\"id\":\"a\",\"n\":3}\n", vec![3]),
    ] {
        append(&project, "in.log", changes);
        run.until("the change is committed", || written(&project) == result);
    }
    drop(run);

    let run = Running::start(&project, &format!("run p.yaml --set BROKERS={}", kafka.0));
    eventually("the changes arrive", || kafka.committed(&topic).len() >= 4);
    run.stop();
    let n = |value| serde_json::from_slice::<Value>(value).unwrap()["n"].as_i64().unwrap();
    let values = Vec::from_iter(kafka.committed(&topic).iter().map(|message| message.payload().map(n)));
    assert_eq!(values, [Some(1), Some(2), None, Some(3)]);
}
