//! Where a message ends, in each kind of connector.

use tailrace_servers::port::Port;

use super::*;
use crate::net::{arrive, listening};

/// A pipeline from the messages with `n` of 0, 1 and 2 to this sink. The first has no bytes.
fn sending(sink: Value) -> Project {
    let project = project(file("in.pb", "Tree"), sink);
    project.write("in.pb", b"\x00\x02\x08\x01\x02\x08\x02");
    project
}

fn receiving(source: Value) -> Project {
    project(source, json!({"type": "file", "path": "out.jsonl"}))
}

#[test]
fn a_socket_carries_messages_after_a_varint_or_four_bytes() {
    for framing in ["lines", "length_prefixed"] {
        let port = Port::reserve();
        let operator = json!({"type": "tcp", "format": format("Tree"), "framing": framing});
        let server = receiving(with(operator.clone(), json!({"listen": port.to_string()})));
        let mut running = listening(&server);
        run(&sending(with(operator, json!({"connect": port.to_string()}))));
        arrive(&server, &mut running, 0..3);
    }
}

#[cfg(feature = "http")]
#[test]
fn a_request_is_one_message_unless_it_is_delimited() {
    for (batch, options) in [(1, json!({})), (1000, json!({"delimited": true}))] {
        let port = Port::reserve();
        let server =
            receiving(json!({"type": "http", "listen": port.to_string(), "format": with(format("Tree"), options)}));
        let mut running = listening(&server);
        let url = format!("http://{port}");
        run(&sending(json!({"type": "http", "url": url, "batch": batch, "concurrency": 1, "format": format("Tree")})));
        arrive(&server, &mut running, 0..3);
    }
}

#[cfg(feature = "kafka")]
#[test]
fn a_kafka_message_of_no_bytes_is_a_row_of_defaults_and_no_tombstone() {
    let Some(kafka) = tailrace_servers::kafka::Kafka::shared() else { return };
    let topic = json!({"type": "kafka", "brokers": kafka.0, "topic": kafka.topic(1, &[]), "format": format("Tree")});
    run(&sending(topic.clone()));
    let rows = run(&project(with(topic, json!({"until": "end"})), stdout()));
    assert_eq!(rows, [0, 1, 2].map(|n| json!({"n": n, "child": null})));
}

#[cfg(feature = "mqtt")]
#[test]
fn an_mqtt_message_is_bare() {
    let Some(broker) = tailrace_servers::mqtt::Mosquitto::start() else { return };
    let topic = json!({"type": "mqtt", "url": broker.url(), "topic": "trees", "format": format("Tree")});
    let subscriber = receiving(topic.clone());
    let mut running = crate::net::start(&subscriber);
    let numbers = || crate::net::written(&subscriber);
    running.until("it has subscribed", || {
        broker.publish("trees", ["\x08\x07".to_owned()]);
        numbers().contains(&7)
    });
    run(&sending(topic));
    running.until("the last message arrives", || numbers().contains(&2));
    assert_eq!(Vec::from_iter(numbers().into_iter().filter(|n| *n != 7)), [0, 1, 2]);
}
