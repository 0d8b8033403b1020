//! Kills of the pipeline and of the server. `TAILRACE_KILLS` is the pipeline's number; the server's is a seventh of it.

use std::time::Duration;

use super::*;

const ROUND: i64 = 1000;

#[test]
fn each_mode_and_the_sink_are_exactly_once_through_kills_and_a_server_that_goes_away() {
    let Some(server) = own_server() else { return };
    let (mut db, mut chance) = (Database::of(&server), fastrand::Rng::with_seed(6));
    let total = ROUND * 30 * i64::from(kills());
    db.run(&format!(
        "create table fixed as select generate_series(1, {total}) as id; alter table fixed add primary key (id)"
    ));
    db.run("create table t (id serial primary key); insert into t select from generate_series(1, 2000)");
    let modes = [
        ("snapshot", json!({"table": "fixed"})),
        ("poll", json!({"mode": "poll", "cursor": "id", "interval": "50ms"})),
        ("cdc", json!({"mode": "cdc", "metadata": {"op": "op"}})),
    ];
    let projects = modes.map(|(mode, options)| {
        db.run(&format!("create table {mode} (id int, op text)"));
        let source = db.operator(with(options, json!({"max_rate": 500})));
        (mode, pipeline(source, db.operator(json!({"table": mode}))))
    });
    // Each has a backlog, and has committed a part of it.
    let be_busy = |db: &Database, runs: &mut [Running; 3]| {
        let count = |mode| db.number(&format!("select count(*) from {mode}"));
        let before = projects.each_ref().map(|(mode, _)| count(mode));
        db.run(&format!("insert into t select from generate_series(1, {ROUND})"));
        for ((run, (mode, _)), before) in runs.iter_mut().zip(&projects).zip(before) {
            run.until(&format!("{mode} goes on"), || count(mode) > before);
        }
    };
    let outage = |runs: &mut [Running; 3]| {
        runs.iter_mut().for_each(|run| run.says("trying again"));
        server.restart();
        Database::of(&server)
    };

    server.stop();
    for kill in 0..kills() {
        let arguments = format!("run p.yaml --workers {}", chance.u8(1..=3));
        let mut runs = projects.each_ref().map(|(_, project)| Running::start(project, &arguments));
        if kill == 0 {
            db = outage(&mut runs);
        }
        be_busy(&db, &mut runs);
        if let 1 | 2 = kill % 14 {
            if kill % 14 == 1 {
                server.kill()
            } else {
                server.stop()
            }
            db = outage(&mut runs);
            be_busy(&db, &mut runs);
        }
        std::thread::sleep(Duration::from_millis(chance.u64(..300)));
    }

    let fast = "run p.yaml --option sources.in.max_rate=1000000";
    projects[0].1.exits(0, fast);
    for (mode, project) in &projects[1..] {
        let mut run = Running::start(project, fast);
        run.until("all is there", || db.run(&format!("select max(id) from {mode}")) == db.run("select max(id) from t"));
        run.stop();
    }
    for ((mode, project), table) in projects.iter().zip(["fixed", "t", "t"]) {
        let digest =
            |table| db.run(&format!("select count(*), md5(string_agg(id::text, ',' order by id)) from {table}"));
        assert_eq!((digest(mode), reasons(project)), (digest(&table), Vec::new()), "{mode}");
        assert_has(&project.exits(0, "check p.yaml").stdout, &["exactly once"]);
    }
}

#[cfg(feature = "kafka")]
#[test]
fn one_pipeline_is_exactly_once_in_postgres_kafka_and_files_whichever_decides() {
    use rdkafka::Message;

    let Some(kafka) = tailrace_servers::kafka::Kafka::shared() else { return };
    let mut chance = fastrand::Rng::with_seed(20);
    for [first, second] in [["a", "b"], ["b", "a"]] {
        let Some(db) = Database::new("") else { return };
        let topic = kafka.topic(2, &[]);
        let mut sinks = json!({
            first: db.operator(json!({"input": "in", "create": true})),
            second: {"type": "kafka", "input": "in", "brokers": kafka.0, "topic": topic},
            "lake": {"type": "file", "input": "in", "path": "lake/", "format": "parquet", "roll": {"interval": "1s"}},
        });
        sinks.sort_all_objects();
        let (sources, checkpoint) =
            (json!({"in": {"type": "generate", "max_rate": 1000}}), json!({"interval": "50ms"}));
        let project = Project::new(json!({"checkpoint": checkpoint, "sources": sources, "sinks": sinks}).to_string());
        for _ in 0..kills() {
            let (count, mut run) =
                (db.count(), Running::start(&project, &format!("run p.yaml --workers {}", chance.u8(1..=3))));
            run.until("it goes on", || db.count() > count);
            std::thread::sleep(Duration::from_millis(chance.u64(..300)));
        }
        let count = db.count() + 3 * ROUND;
        project.exits(0, &format!("run p.yaml --option sources.in.count={count} --option sources.in.max_rate=1000000"));

        let lake = to_file(json!({"type": "file", "path": project.path("lake")}));
        lake.exits(0, "run p.yaml");
        let messages = kafka
            .committed(&topic)
            .into_iter()
            .map(|message| serde_json::from_slice(message.payload().unwrap()).unwrap());
        let table = rows(&db.run("select json_build_object('n', n) from t").join("\n"));
        for (sink, rows) in [("postgres", table), ("kafka", messages.collect()), ("files", written(&lake))] {
            let mut numbers = Vec::from_iter(rows.iter().map(|row| row["n"].as_i64().unwrap()));
            numbers.sort_unstable();
            assert!(numbers.iter().copied().eq(0..count), "{sink} has {} rows of {count}", numbers.len());
        }
        println!("{count} rows in each sink through {} kills", kills());
    }
}
