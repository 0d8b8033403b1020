//! What a cluster cannot share is refused with the reason, and with no broker.

use super::*;
use crate::project::assert_has;
use crate::running::with;

fn nowhere() -> Kafka {
    Kafka("127.0.0.1:1".to_owned())
}

fn project(sources: Value, processors: Value, sink: Value) -> Project {
    cluster(
        &nowhere(),
        json!({"sources": sources, "processors": processors, "sinks": {"out": with(json!({"input": "in"}), sink)}}),
    )
}

fn typed(source: Value) -> Value {
    with(source, json!({"schema": {"n": "bigint"}}))
}

#[test]
fn check_names_what_cannot_be_shared_and_why() {
    let (kafka, hole, none) = (typed(topic(&nowhere(), "t")), json!({"type": "blackhole"}), json!({}));
    let tcp = typed(json!({"type": "tcp", "listen": "127.0.0.1:1"}));
    let mqtt = |more| typed(with(json!({"type": "mqtt", "url": "mqtt://127.0.0.1:1", "topic": "$share/g/a"}), more));
    let mut sources = vec![
        (json!({"in": {"type": "generate"}}), "would read all of it"),
        (json!({"in": with(kafka.clone(), json!({"until": "end"}))}), "cannot end"),
        (json!({"in": kafka, "other": tcp}), "in another way than `in`"),
    ];
    if cfg!(feature = "mqtt") {
        sources.push((json!({"in": mqtt(json!({"topic": "a"}))}), "$share/GROUP/FILTER"));
        sources.push((json!({"in": mqtt(json!({"client_id": "me"}))}), "`client_id`"));
        project(json!({"in": mqtt(json!({}))}), none.clone(), hole.clone()).exits(0, "check p.yaml");
    }
    let fixed = with(topic(&nowhere(), "u"), json!({"properties": {"transactional.id": "mine"}}));
    let dedupe = json!({"once": {"type": "dedupe", "input": "in", "key": ["n"], "within": "1h"}});
    let cases =
        sources.into_iter().map(|(sources, words)| (project(sources, none.clone(), hole.clone()), words)).chain([
            (
                project(json!({"in": kafka}), none.clone(), json!({"type": "file", "path": "one.csv"})),
                "would use the file",
            ),
            (project(json!({"in": kafka}), none.clone(), fixed), "the transactional id `mine`"),
            (project(json!({"in": tcp}), dedupe, hole.clone()), "all rows of a key"),
        ]);
    for (project, words) in cases {
        assert_has(&project.exits(2, "check p.yaml").stderr, &["a cluster cannot share", words, "p.yaml:"]);
    }
}

#[test]
fn an_instance_cannot_act_alone_on_what_all_share() {
    let project = project(json!({"in": typed(topic(&nowhere(), "t"))}), json!({}), json!({"type": "blackhole"}));
    project.exits(0, "check p.yaml");
    assert_has(&project.exits(2, "run p.yaml --fresh").stderr, &["another `state`"]);
    assert_has(&project.exits(2, "run p.yaml --workers 2").stderr, &["cluster.shards"]);
    assert_has(&project.exits(2, "run p.yaml --instance ../up").stderr, &["cannot name an instance"]);
    assert_eq!(project.entries(), 1);
    project.write("p.yaml", project.read("p.yaml").replace("\"state\":\"state\",", ""));
    assert_has(&project.exits(2, "check p.yaml").stderr, &["needs a `state`"]);
    project.write("p.yaml", "sources: {in: {type: generate}}\nsinks: {out: {type: blackhole, input: in}}");
    assert_has(&project.exits(2, "run p.yaml --instance a").stderr, &["has no `cluster`"]);
}

#[test]
fn check_compares_an_edit_with_the_shards_of_a_running_cluster() {
    let Some(kafka) = Kafka::shared() else { return };
    let operators = json!({
        "sources": {"in": typed(topic(&kafka, &kafka.topic(PARTITIONS, &[])))},
        "processors": {"once": {"type": "dedupe", "input": "in", "key": ["n"], "within": "1h"}},
        "sinks": {"out": {"type": "blackhole", "input": "once"}},
    });
    let project = cluster(&kafka, operators);
    let mut run = crate::running::Running::start(&project, "run p.yaml --instance a");
    (0..3).for_each(|shard| run.says(&format!("shard {shard}: reading")));
    assert_has(&project.exits(0, "check p.yaml --connect").stdout, &["fits its state"]);
    assert_has(&project.exits(2, "check p.yaml --option cluster.shards=4").stderr, &["in 3 shards"]);
    project.write("p.yaml", project.read("p.yaml").replace("once", "renamed"));
    assert_has(&project.exits(2, "check p.yaml --after-stop").stderr, &["`once` was renamed"]);
    project.exits(0, "check p.yaml --after-stop --reset once");
    run.stop();
}
