//! A replay beside a run whose state has no lock, or whose sink has a key.

use super::*;

#[cfg(feature = "s3")]
#[test]
fn a_replay_leaves_the_state_in_a_bucket_to_the_pipeline_that_runs() {
    let Some(place) = tailrace_servers::s3::Place::shared() else { return };
    let project = Project::new(BROKEN);
    let command = |arguments: &str| {
        let mut command = project.command(&format!("{arguments} p.yaml --state {}", place.url("state")));
        place.admit(&mut command);
        command
    };
    project.write("in.log", "{\"n\":1}\n{\"n\":-2}\n");
    assert!(command("run").output().unwrap().status.success());
    project.write("p.yaml", fixed());
    let mut run = running(&project, command("run"), 3);
    let said = String::from_utf8(command("dead-letters replay").output().unwrap().stderr).unwrap();
    assert_has(&said, &["running pipeline", "1 of 1 dead letter passed"]);
    append(&project, "in.log", &numbered(4..5));
    run.until("it goes on", || written(&project) == [1, 3, 2, 4]);
    run.stop();
}

#[test]
fn each_instance_of_a_cluster_replays_its_own_letters() {
    let pipeline = "
state: state
cluster: {}
checkpoint: {interval: 20ms}
sources: {in: {type: tcp, listen: '${ADDRESS}', schema: {n: bigint}}}
sinks: {out: {type: file, input: in, path: out/, format: json}}";
    let (project, port) = (Project::new(pipeline), tailrace_servers::port::Port::reserve());
    let start = |instance: &str| {
        let mut run = Running::start(&project, &format!("run p.yaml --instance {instance} --set ADDRESS={port}"));
        run.says("listening on");
        run
    };
    let letters = || project.exits(0, &format!("dead-letters list p.yaml --set ADDRESS={port}")).stdout.lines().count();
    for (count, instance) in [(1, "gone"), (2, "staying")] {
        let mut run = start(instance);
        writeln!(port.connect(), "{{\"n\":{count}.5}}").unwrap();
        run.until("the record has failed", || letters() == count);
        run.stop();
    }

    project.write("p.yaml", pipeline.replace("bigint", "double"));
    let run = start("staying");
    let said = project.exits(0, &format!("dead-letters replay p.yaml --set ADDRESS={port}")).stderr;
    assert_has(&said, &["running pipeline", "goes on by itself", "2 of 2 dead letters passed"]);
    run.stop();
    let files = project.path("out").read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_file());
    let mut rows = Vec::from_iter(files.map(|path| std::fs::read_to_string(path).unwrap()));
    rows.sort();
    assert_eq!(rows.concat(), "{\"n\":1.5}\n{\"n\":2.5}\n");
}

#[cfg(feature = "postgres")]
#[test]
fn a_replay_spares_a_newer_row_that_is_not_committed_yet() {
    let table = "create table t (id int primary key, v int constraint small check (v < 100))";
    let Some(db) = crate::postgres::database::Database::new(table) else { return };
    let source = json!({"type": "file", "path": "in.log", "format": "json", "schema": {"id": "int", "v": "int"}});
    let sinks = json!({
        "table": db.operator(json!({"input": "in", "key": "id"})),
        "seen": {"type": "stdout", "input": "in"},
    });
    let project =
        Project::new(json!({"checkpoint": {"interval": "1h"}, "sources": {"in": source}, "sinks": sinks}).to_string());
    project.write("in.log", "{\"id\":1,\"v\":500}\n{\"id\":2,\"v\":600}\n{\"id\":3,\"v\":3}\n");
    project.exits(0, "run p.yaml");
    db.run("alter table t drop constraint small");

    let following = "p.yaml --option sources.in.follow=true";
    append(&project, "in.log", "{\"id\":1,\"v\":7}\n");
    let mut run = Running::start(&project, &format!("run {following}"));
    run.until("the newer row is read", || !project.read("stdout").is_empty());
    assert_has(&project.exits(0, &format!("dead-letters replay {following}")).stderr, &["1 of 2"]);
    assert_eq!(db.run("select * from t order by id"), ["1|7", "2|600", "3|3"]);
    assert_has(&project.exits(0, &format!("dead-letters replay {following} --force")).stderr, &["1 of 1"]);
    assert_eq!(db.run("select * from t order by id"), ["1|500", "2|600", "3|3"]);
    run.stop();
}
