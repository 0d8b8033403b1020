use super::*;

#[test]
fn a_session_queues_messages_between_runs_and_follows_an_edit_of_the_filter() {
    let Some(broker) = Mosquitto::start() else { return };
    for version in VERSIONS {
        let project = subscribing(&broker, "hall/#", json!({"version": version, "metadata": {"at": "topic"}}));
        start(&project, &broker, "hall/a").stop();
        broker.publish("hall/é", numbered(0..5));
        let mut run = Running::start(&project, "run p.yaml");
        has_all(&mut run, &project, 0..5);
        run.stop();

        broker.publish("hall/queued", numbered(100..103));
        let mut run = Running::start(&project, "run p.yaml --option sources.in.topic=yard/+ --summary summary.json");
        subscribed(&mut run, &project, &broker, "yard/a");
        broker.publish("hall/later", numbered(103..110));
        broker.publish("yard/b", numbered(5..7));
        has_all(&mut run, &project, 0..7);
        run.stop();
        assert_eq!(
            written(&project),
            Vec::from_iter((0..7).map(|n| json!({"n": n, "at": if n < 5 { "hall/é" } else { "yard/b" }})))
        );
        let summary: Value = serde_json::from_str(&project.read("summary.json")).unwrap();
        assert_eq!(summary["operators"]["in"]["skipped"], 3, "the broker has dropped the old filter");
    }
}

#[test]
fn a_message_over_the_limit_is_a_dead_letter_and_is_acknowledged() {
    let Some(broker) = Mosquitto::start() else { return };
    const LIMIT: usize = 200 << 10;
    let sized = |n: usize, size_bytes: usize| format!("{{\"n\":{n}}}{}", " ".repeat(size_bytes - 7));
    for (topic, version) in ["older", "newer"].into_iter().zip(VERSIONS) {
        let project = subscribing(&broker, topic, json!({"version": version, "max_record_size": LIMIT}));
        start(&project, &broker, topic).stop();
        broker.publish(
            topic,
            [sized(0, 50), sized(1, LIMIT), sized(9, LIMIT + 1), sized(2, 50), sized(9, 3 << 20), sized(3, 50)],
        );
        let mut run = Running::start(&project, "run p.yaml");
        has_all(&mut run, &project, 0..4);
        run.stop();
        start(&project, &broker, topic).stop();
        let letters = dead_letters(&project);
        assert_eq!((numbers(&project), letters.len()), (vec![0, 1, 2, 3], 2));
        for letter in letters {
            assert!(letter["truncated"] == true && letter["error"].to_string().contains("max_record_size"));
        }
    }
}

#[test]
fn a_shared_subscription_gives_each_message_to_one_pipeline() {
    let Some(broker) = Mosquitto::start() else { return };
    let projects = VERSIONS.map(|version| subscribing(&broker, "$share/team/jobs/+", json!({"version": version})));
    let mut runs = projects.each_ref().map(|project| start(project, &broker, "jobs/a"));
    broker.publish("jobs/b", numbered(0..200));
    let all = || projects.each_ref().map(numbers);
    runs[0].until("all has arrived", || all().concat().len() >= 200);
    runs.into_iter().for_each(Running::stop);
    let mut found = all().concat();
    found.sort_unstable();
    assert!(found == Vec::from_iter(0..200) && all().iter().all(|share| !share.is_empty()));
}

#[test]
fn a_retained_message_is_marked_and_comes_in_the_first_run_only() {
    let Some(broker) = Mosquitto::start() else { return };
    let sink = with(operator(&broker, "state"), json!({"retain": true}));
    publishing([json!({"n": 0}), json!({"n": 1})], sink).exits(0, "run p.yaml");
    let project = subscribing(&broker, "state", json!({"metadata": {"kept": "retained"}}));
    (0..2).for_each(|_| start(&project, &broker, "state").stop());
    assert_eq!(written(&project), [json!({"n": 1, "kept": true})]);
}

#[test]
fn a_pipeline_with_no_state_leaves_no_session_behind() {
    let Some(broker) = Mosquitto::start() else { return };
    let source = with(operator(&broker, "a"), json!({"schema": {"n": "bigint"}}));
    let project = Project::new(
        json!({"sources": {"in": source}, "sinks": {"out": {"type": "stdout", "input": "in"}}}).to_string(),
    );
    let mut run = Running::start(&project, "run p.yaml");
    run.until("it prints", || {
        broker.publish("a", numbered(0..1));
        !project.read("stdout").is_empty()
    });
    run.stop();
    broker.server.stop();
    assert!(!String::from_utf8_lossy(&std::fs::read(broker.file("mosquitto.db")).unwrap()).contains("tailrace-"));
}
