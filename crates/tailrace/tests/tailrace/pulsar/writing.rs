use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::running::example;

fn publishing(rows: impl IntoIterator<Item = Value>, sink: Value) -> Project {
    let project = pipeline(json!({"type": "file", "path": "in.jsonl"}), sink);
    project.write("in.jsonl", String::from_iter(rows.into_iter().map(|row| format!("{row}\n"))));
    project
}

fn payload(message: &Value) -> Value {
    serde_json::from_str(message["payload"].as_str().unwrap()).unwrap()
}

#[test]
fn every_compression_is_read_by_apaches_client() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let (topic, mut expected) = (pulsar.topic(0), Vec::new());
    for compression in ["none", "lz4", "zlib", "zstd", "snappy"] {
        let input = Vec::from_iter((0..1500).map(|n| json!({"n": n, "how": compression})));
        let sink = with(pulsar.operator(&topic), json!({"compression": compression}));
        publishing(input.clone(), sink).exits(0, "run p.yaml");
        expected.extend(input);
    }
    assert!(Vec::from_iter(pulsar.read(&topic).iter().map(payload)) == expected);
}

#[test]
fn a_key_keeps_its_order_and_has_the_partition_that_java_gives_it() {
    // By `String.hashCode`, which is negative for the last.
    let partitions = BTreeMap::from([("a", 1), ("b", 2), ("c", 0), ("é😀", 0), ("customer-9", 2)]);
    let Some(pulsar) = Pulsar::shared() else { return };
    for mix_keys in [false, true] {
        let topic = pulsar.topic(3);
        let input = partitions.keys().cycle().zip(0..500).map(|(key, n)| json!({"k": key, "n": n}));
        publishing(input, with(pulsar.operator(&topic), json!({"key": "k", "mix_keys": mix_keys})))
            .exits(0, "run p.yaml");
        let (mut by_key, mut by_entry) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
        let messages = pulsar.read(&topic);
        for message in &messages {
            let (key, row) = (message["key"].as_str().unwrap(), payload(message));
            assert_eq!((&row["k"], &message["partition"]), (&json!(key), &json!(partitions[key])));
            by_key.entry(key).or_default().push(row["n"].as_i64().unwrap());
            by_entry.entry(message["entry"].to_string()).or_default().insert(key);
        }
        assert_eq!(Vec::from_iter(by_key.values().map(|all| (all.len(), all.is_sorted()))), [(100, true); 5]);
        assert_eq!(by_entry.values().any(|keys| keys.len() > 1), mix_keys);
    }
}

#[test]
fn a_message_over_the_brokers_limit_is_a_dead_letter() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = pulsar.topic(0);
    let project = publishing(["a", &"x".repeat(2 << 20), "b"].map(|text| json!({"t": text})), pulsar.operator(&topic));
    project.exits(0, "run p.yaml");
    assert_eq!(Vec::from_iter(pulsar.read(&topic).iter().map(payload)), [json!({"t": "a"}), json!({"t": "b"})]);
    assert_has(dead_letters(&project)[0]["error"].as_str().unwrap(), &["over the broker's limit"]);
}

#[test]
fn a_topic_is_created_only_if_asked() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = unique_name();
    let project = publishing([json!({"n": 1})], pulsar.operator(&topic));
    project.exits(0, "check p.yaml --connect --option sinks.out.create=true");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["there is no topic", "`create: true`"]);
    project.exits(0, "run p.yaml --option sinks.out.create=true");
    assert_eq!(pulsar.read(&topic).len(), 1);
}

#[test]
fn the_example_passes_large_payments_on_also_after_its_topic_has_moved() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let (project, payments, review) = (example("pulsar"), pulsar.topic(0), pulsar.topic(0));
    let mut run =
        Running::start(&project, &format!("run pipeline.yaml --set PAYMENTS={payments} --set REVIEW={review}"));
    for (id, account) in [(1, "ann"), (2, "bob")] {
        let payment =
            |amount| json!({"payload": json!({"id": id, "amount": amount}).to_string(), "partition_key": account});
        pulsar.produce(&payments, [payment(5), payment(1200)], json!({}));
        run.until("the large one is passed on", || pulsar.read(&review).iter().any(|it| it["key"] == account));
        pulsar.admin("PUT", &format!("{review}/unload"), Value::Null);
    }
    run.stop();
    let found = BTreeSet::from_iter(pulsar.read(&review).iter().map(|it| it["payload"].as_str().unwrap().to_owned()));
    let expected = [r#"{"id":1,"account":"ann","amount":1200.00}"#, r#"{"id":2,"account":"bob","amount":1200.00}"#];
    assert_eq!(Vec::from_iter(found), expected);
}
