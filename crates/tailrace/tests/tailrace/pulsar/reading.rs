use super::*;
use crate::running::kills;

#[test]
fn single_batched_and_compressed_messages_are_read_in_order() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let (topic, mut count) = (pulsar.topic(0), 0);
    for compression in ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"] {
        for (options, more) in [(json!({}), 3), (batches(40), 100)] {
            pulsar.produce(&topic, numbered(count..count + more), with(options, json!({"compression": compression})));
            count += more;
        }
    }
    let project = pulsar.reading(&topic, json!({}));
    project.exits(0, "run p.yaml");
    assert_eq!(numbers(&project), Vec::from_iter(0..count));
}

#[test]
fn metadata_is_what_the_producer_gave() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = pulsar.topic(2);
    let fields =
        json!({"partition_key": "clé", "properties": {"via": "web"}, "event_timestamp": 1_700_000_000_123_i64});
    let message = |numbers| numbered(numbers).map(|message| with(message, fields.clone()));
    pulsar.produce(&format!("{topic}-partition-1"), message(0..1), json!({}));
    pulsar.produce(&format!("{topic}-partition-1"), message(1..2).chain(numbered(2..3)), batches(2));
    let names = ["topic", "partition", "message_id", "key", "properties", "publish_time", "event_time"];
    let project = pulsar.reading(&topic, json!({"metadata": Value::from_iter(names.map(|name| (name, name)))}));
    project.exits(0, "run p.yaml");

    let (ours, theirs) = (written(&project), pulsar.read(&topic));
    assert_eq!(ours.len(), 3);
    for ((row, message), index) in ours.iter().zip(&theirs).zip(["", ":0", ":1"]) {
        assert_eq!(row["topic"], format!("persistent://public/default/{topic}"));
        assert_eq!(row["partition"], 1);
        assert_eq!(row["message_id"], format!("{}:1{index}", message["entry"].as_str().unwrap()));
        let published = chrono::DateTime::parse_from_rfc3339(row["publish_time"].as_str().unwrap()).unwrap();
        assert_eq!(published.timestamp_millis(), message["publish_ms"]);
    }
    let given = |row: &Value| json!([row["key"], row["properties"], row["event_time"]]);
    let expected = json!(["clé", {"via": "web"}, "2023-11-14T22:13:20.123Z"]);
    assert_eq!(Value::from_iter(ours.iter().map(given)), json!([expected, expected, [null, {}, null]]));
}

#[test]
fn what_cannot_be_read_is_a_dead_letter_and_the_rest_goes_on() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = pulsar.topic(0);
    pulsar.produce(&topic, numbered(0..1).chain([json!({"payload": "broken"})]), batches(2));
    pulsar.produce(&topic, [json!({"payload": "x".repeat(2 << 20)})], json!({"chunking_enabled": true}));
    pulsar.produce(&topic, numbered(1..2), json!({}));
    let project = pulsar.reading(&topic, json!({}));
    project.exits(0, "run p.yaml");
    assert_eq!(numbers(&project), [0, 1]);
    let letters = dead_letters(&project);
    assert_eq!(letters[0]["position"], format!("persistent://public/default/{topic}:2"));
    assert_eq!(letters[0]["payload"], "broken");
    assert_has(letters[1]["error"].as_str().unwrap(), &["one chunk of a larger message"]);
    assert_eq!(letters[1..].iter().map(|letter| letter["payload"].as_str().unwrap().len()).sum::<usize>(), 2 << 20);
}

#[test]
fn nothing_is_lost_or_repeated_through_kills_and_moves_of_the_topic() {
    const ROUND: i64 = 1500;
    let Some(pulsar) = Pulsar::shared() else { return };
    let (topic, rounds) = (pulsar.topic(2), i64::from(kills()));
    let project = pulsar.reading(&topic, json!({"until": null, "max_rate": 1000}));
    for round in 0..rounds {
        pulsar.produce(&topic, numbered(round * ROUND..(round + 1) * ROUND), batches(400));
        let mut run = Running::start(&project, "run p.yaml");
        for is_moved in [true, false] {
            let before = numbers(&project).len();
            run.until("it goes on", || numbers(&project).len() > before.min(((round + 1) * ROUND - 1) as usize));
            if is_moved {
                pulsar.admin("PUT", &format!("{topic}/unload"), Value::Null);
                run.says("has given it up");
            }
        }
    }
    project.exits(0, "run p.yaml --option sources.in.until=end --option sources.in.max_rate=1000000");
    assert!(sorted(numbers(&project)) == Vec::from_iter(0..rounds * ROUND));
}

#[test]
fn latest_passes_over_old_messages_but_a_new_partition_is_read_whole() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let topic = pulsar.topic(1);
    pulsar.produce(&topic, numbered(0..2), json!({}));
    let project = pulsar.reading(&topic, json!({"start": "latest", "refresh": "100ms", "until": null}));
    project.exits(0, "run p.yaml --option sources.in.until=end");
    pulsar.produce(&topic, numbered(2..4), json!({}));
    let mut run = Running::start(&project, "run p.yaml");
    run.until("it reads what came meanwhile", || numbers(&project) == [2, 3]);
    pulsar.admin("POST", &format!("{topic}/partitions"), 2.into());
    pulsar.produce(&format!("{topic}-partition-1"), numbered(4..6), json!({}));
    run.until("it reads the new partition", || numbers(&project) == [2, 3, 4, 5]);
    run.stop();
}
