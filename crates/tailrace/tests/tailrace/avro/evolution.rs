//! Writers' schemas that change, from a registry's topic to another.

use rdkafka::Message;
use tailrace_servers::kafka::Kafka;
use tailrace_servers::unique_name;

use super::*;
use crate::running::with;

struct Topics {
    kafka: Kafka,
    registry: String,
    input: String,
}

impl Topics {
    fn new() -> Option<Self> {
        let (kafka, registry) = (Kafka::shared()?, tailrace_servers::variable("apicurio", "SCHEMA_REGISTRY")?);
        Some(Self { input: kafka.topic(1, &[]), kafka, registry })
    }

    fn operator(&self, topic: &str, options: Value) -> Value {
        let format = json!({"type": "avro", "registry": self.registry});
        with(json!({"type": "kafka", "brokers": self.kafka.0, "topic": topic, "format": format}), options)
    }

    fn reading(&self, topic: &str, sink: Value) -> Project {
        Project::new(pipeline(self.operator(topic, json!({"until": "end"})), sink))
    }

    /// Adds a row to the input, under a schema of these columns.
    fn publish(&self, columns: Value, row: Value) {
        let source = json!({"type": "file", "path": "in.json", "schema": columns});
        let project = Project::new(pipeline(source, self.operator(&self.input, json!({}))));
        project.write("in.json", row.to_string());
        project.exits(0, "run p.yaml");
    }

    /// Has the registry hold a subject's versions to a level of compatibility.
    async fn require(&self, subject: &str, level: &str) {
        let rule = super::registry::client().put(format!("{}/config/{subject}", self.registry));
        rule.json(&json!({"compatibility": level})).send().await.unwrap().error_for_status().unwrap();
    }
}

#[tokio::test]
async fn a_source_follows_new_and_wider_fields_and_its_sink_registers_a_compatible_version_or_names_the_column() {
    let Some(topics) = Topics::new() else { return };
    let output = unique_name();
    let project = topics.reading(&topics.input, topics.operator(&output, json!({"create": true})));
    topics.publish(json!({"n": "int not null"}), json!({"n": 1}));
    project.exits(0, "run p.yaml");

    topics.require(&format!("{output}-value"), "FULL").await;
    topics.publish(json!({"n": "int", "tag": "text not null"}), json!({"n": 2, "tag": "b"}));
    project.exits(0, "run p.yaml");
    topics.publish(json!({"n": "bigint"}), json!({"n": 1_i64 << 40}));
    let words = ["refused the schema", "`n` went from int to bigint", "another topic"];
    assert_has(&project.exits(1, "run p.yaml").stderr, &words);

    topics.require(&format!("{output}-value"), "BACKWARD").await;
    project.exits(0, "run p.yaml");
    let ids = Vec::from_iter(topics.kafka.committed(&output).iter().map(|it| it.payload().unwrap()[..5].to_vec()));
    assert!(ids.len() == 3 && ids[0] != ids[1] && ids[1] != ids[2]);
    assert_eq!(
        rows(&topics.reading(&output, json!({"type": "stdout"})).exits(0, "run p.yaml").stdout),
        [json!({"n": 1, "tag": null}), json!({"n": 2, "tag": "b"}), json!({"n": 1_i64 << 40, "tag": null})]
    );
    assert!(dead_letters(&project).is_empty());
}

#[test]
fn a_change_that_a_registry_passes_and_that_would_mislead_its_readers_stops_the_sink() {
    let cases = [
        (json!({"n": "int", "price": "decimal(9,3)"}), "`price` went from decimal(5,2) to decimal(9,3)"),
        (json!({"n": "bigint", "price": "decimal(5,2)"}), "no message would replace"),
    ];
    for (columns, words) in cases {
        let Some(topics) = Topics::new() else { return };
        let options = json!({"create": true, "key": "n", "key_format": {"type": "avro", "registry": topics.registry}});
        let project = topics.reading(&topics.input, topics.operator(&unique_name(), options));
        topics.publish(json!({"n": "int", "price": "decimal(5,2)"}), json!({"n": 1, "price": 1.5}));
        project.exits(0, "run p.yaml");
        topics.publish(columns, json!({"n": 1, "price": 2.5}));
        assert_has(&project.exits(1, "run p.yaml").stderr, &[words]);
    }
}
