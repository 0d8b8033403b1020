use super::*;

/// The backlog of each subscription but `keep`.
fn backlogs(pulsar: &Pulsar, topic: &str) -> Vec<Value> {
    let stats = pulsar.admin("GET", &format!("{topic}/stats?getPreciseBacklog=true"), Value::Null);
    let others = stats["subscriptions"].as_object().unwrap().iter().filter(|(name, _)| *name != "keep");
    others.map(|(_, subscription)| subscription["msgBacklog"].clone()).collect()
}

#[test]
fn it_is_acknowledged_rewound_by_a_reset_and_deleted_by_retire() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = pulsar.topic(0);
    pulsar.produce(&topic, numbered(0..3), json!({}));
    let project = pulsar.reading(&topic, json!({}));
    project.exits(0, "check p.yaml --connect");
    assert!(backlogs(&pulsar, &topic).is_empty());
    project.exits(0, "run p.yaml");
    tailrace_servers::eventually("all is acknowledged", || backlogs(&pulsar, &topic) == [0]);
    project.exits(0, "run p.yaml --reset in");
    assert_eq!(numbers(&project), [0, 1, 2, 0, 1, 2]);
    assert_has(&project.exits(0, "retire p.yaml").stderr, &["dropped the subscription"]);
    assert!(backlogs(&pulsar, &topic).is_empty());

    // A new subscription delivers all again.
    pulsar.produce(&topic, numbered(3..4), json!({}));
    project.exits(0, "run p.yaml");
    assert_eq!(numbers(&project)[6..], [3]);
}

#[test]
fn a_pipeline_with_no_state_goes_on_after_a_move_and_leaves_none() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = pulsar.topic(0);
    let source = with(pulsar.operator(&topic), json!({"schema": {"n": "bigint"}}));
    let sink = json!({"type": "stdout", "input": "in", "format": "json"});
    let project = Project::new(json!({"sources": {"in": source}, "sinks": {"out": sink}}).to_string());
    let mut run = Running::start(&project, "run p.yaml");
    for round in [0..3, 3..6] {
        pulsar.produce(&topic, numbered(round.clone()), batches(2));
        let expected = String::from_iter((0..round.end).map(|n| format!("{}\n", json!({"n": n}))));
        run.until("all is printed once", || project.read("stdout") == expected);
        pulsar.admin("PUT", &format!("{topic}/unload"), Value::Null);
    }
    run.stop();
    tailrace_servers::eventually("the subscription is gone", || backlogs(&pulsar, &topic).is_empty());
}

#[test]
fn messages_that_were_taken_from_it_get_a_warning() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = pulsar.topic(0);
    let project = pulsar.reading(&topic, json!({"subscription": "mine"}));
    pulsar.produce(&topic, numbered(0..2), json!({}));
    assert!(!project.exits(0, "run p.yaml").stderr.contains("moved on"));
    pulsar.produce(&topic, numbered(2..4), json!({}));
    pulsar.admin("POST", &format!("{topic}/subscription/mine/skip_all"), Value::Null);
    pulsar.produce(&topic, numbered(4..5), json!({}));
    assert_has(&project.exits(0, "run p.yaml").stderr, &["the subscription has moved on"]);
    assert_eq!(numbers(&project), [0, 1, 4]);
}

#[test]
fn a_missing_topic_is_an_error_and_is_not_created() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let project = pulsar.reading(&unique_name(), json!({}));
    for _ in 0..2 {
        assert_has(&project.exits(1, "run p.yaml").stderr, &["there is no topic"]);
    }
}
