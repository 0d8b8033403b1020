use super::*;

#[test]
fn a_column_gives_the_topic_and_one_that_is_none_or_is_forbidden_fails_its_row() {
    let Some(broker) = Mosquitto::start() else { return };
    broker.configure(&format!("acl_file {}", broker.file("permissions").display()));
    let subscriber = broker.subscribe("#");
    let login =
        json!({"user": broker.server.variable("MQTT_USER"), "password": broker.server.variable("MQTT_PASSWORD")});
    let topics = json!(["a/é", null, "", "a/#", "a\0", "forbidden/x", "x".repeat(70_000), "b"]);
    let rows = || topics.as_array().unwrap().iter().enumerate().map(|(n, to)| json!({"n": n, "to": to}));
    let sink = with(operator(&broker, "forbidden/all"), login);
    let project = publishing(rows(), with(sink.clone(), json!({"topic": null, "topic_column": "to"})));
    project.exits(0, "run p.yaml");
    let expected = [("a/é", r#"{"n":0,"to":"a/é"}"#), ("b", r#"{"n":7,"to":"b"}"#)];
    assert_eq!(broker.received(&subscriber), expected.map(|(topic, payload)| (topic.to_owned(), payload.to_owned())));
    let errors = Vec::from_iter(dead_letters(&project).iter().map(|letter| letter["error"].to_string()));
    assert_eq!(errors.len(), 6);
    assert_has(&errors.concat(), &["null", "empty", "wildcard", "control", "NotAuthorized", "65,535"]);

    assert_has(&publishing(rows(), sink).exits(1, "run p.yaml").stderr, &["forbidden/all", "NotAuthorized"]);
}

#[test]
fn a_message_that_is_too_large_for_the_broker_fails_alone() {
    let Some(broker) = Mosquitto::start() else { return };
    broker.configure("max_packet_size 5000");
    for (version, words) in VERSIONS.into_iter().zip(["hangs up on this message", "the broker's limit is 5000"]) {
        let (subscriber, is_large) = (broker.subscribe("a"), |n: i64| [7, 8, 60].contains(&n));
        let rows = (0..100).map(|n| json!({"n": n, "text": "x".repeat(if is_large(n) { 6000 } else { 10 })}));
        let project = publishing(rows, with(operator(&broker, "a"), json!({"version": version})));
        project.exits(0, "run p.yaml");
        let found = BTreeSet::from_iter(received(&broker, &subscriber));
        assert_eq!(found, (0..100).filter(|n| !is_large(*n)).collect());
        let letters = dead_letters(&project);
        assert_eq!(letters.len(), 3);
        letters.iter().for_each(|letter| assert_has(&letter["error"].to_string(), &[words]));
    }
}

#[test]
fn many_rows_arrive_once_and_in_order_at_each_qos() {
    let Some(broker) = Mosquitto::start() else { return };
    for version in VERSIONS {
        for qos in 0..=2 {
            let subscriber = broker.subscribe("a");
            let sink = with(operator(&broker, "a"), json!({"version": version, "qos": qos}));
            pipeline(json!({"type": "generate", "count": 3000}), sink).exits(0, "run p.yaml");
            assert!(received(&broker, &subscriber).into_iter().eq(0..3000), "{version} at QoS {qos}");
        }
    }
}

#[test]
fn retaining_at_a_broker_that_retains_nothing_ends_the_run() {
    let Some(broker) = Mosquitto::start() else { return };
    broker.configure("retain_available false");
    let project = publishing([json!({"n": 0})], with(operator(&broker, "a"), json!({"retain": true})));
    assert_has(&project.exits(1, "run p.yaml").stderr, &["remove `retain`"]);
}
