//! The binary with its input, its output and its state in a bucket. Each run has an empty disk.

mod crashes;

use std::process::Command;

use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};
use tailrace_servers::hive::Table;
use tailrace_servers::s3::Place;

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, example, pipeline};

fn command(project: &Project, place: &Place, arguments: &str) -> Command {
    let mut command = project.command(arguments);
    place.admit(&mut command).env("ROOT", place.url("").trim_end_matches('/'));
    command
}

/// Its standard output, and then its standard error.
#[track_caller]
fn exits(status: i32, command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    (stdout, stderr)
}

#[test]
fn the_example_joins_new_objects_with_a_table_and_keeps_a_bad_record() {
    let Some(place) = Place::shared() else { return };
    let run = |arguments| exits(0, &mut command(&example("s3-lake"), &place, arguments));
    let totals =
        || place.query("orders/", "select region, sum(total)::text as total from lake group by all order by all");
    let files = example("s3-lake");
    place.put("shops.csv", files.read("shops.csv"));
    place.put("inbox/orders.jsonl", files.read("orders.jsonl"));
    run("run pipeline.yaml");
    assert_eq!(totals(), json!([{"region": "north", "total": "42.75"}, {"region": "south", "total": "8.00"}]));
    assert_has(&run("run pipeline.yaml").1, &["nothing new"]);

    place.put("shops.csv", "shop_id,region\n2,south/São Tomé\n");
    place.put("inbox/more.jsonl", r#"{"id": 5, "shop_id": 2, "total": 1}"#);
    run("run pipeline.yaml");
    assert_eq!(totals()[2], json!({"region": "south/São Tomé", "total": "1.00"}));
    let letters = rows(&run("dead-letters list pipeline.yaml").0);
    assert_eq!(
        Vec::from_iter(letters.iter().map(|letter| &letter["position"])),
        [&json!(place.url("inbox/orders.jsonl:3"))]
    );
}

#[test]
fn state_that_has_spilled_resumes_from_the_bucket_with_other_workers() {
    let Some(place) = Place::shared() else { return };
    let pipeline = json!({
        "state": "${ROOT}/state",
        "max_state_memory": "1MiB",
        "sources": {"ids": {"type": "file", "path": "${ROOT}/in/*.jsonl", "schema": {"id": "bigint"}}},
        "processors": {"once": {"type": "dedupe", "input": "ids", "key": "id", "within": "1d"}},
        "sinks": {"out": {"type": "stdout", "input": "once"}},
    });
    let run = |arguments| exits(0, &mut command(&Project::new(pipeline.to_string()), &place, arguments));
    let line = |id: i64| format!("{{\"id\":{id}}}\n");

    place.put("in/1.jsonl", String::from_iter((0..20_000).map(line)));
    let (stdout, stderr) = run("run p.yaml --workers 2");
    assert_eq!(rows(&stdout).len(), 20_000);
    assert_has(&stderr, &["its state spills to disk"]);

    place.put("in/2.jsonl", String::from_iter((0..=20_000).step_by(100).map(line)));
    assert_eq!(rows(&run("run p.yaml --workers 1").0), [json!({"id": 20_000})]);
}

/// A pipeline in which only `part` is in the bucket.
fn using(part: &str) -> Project {
    let at = |name: &str, path: &str| if name == part { format!("${{ROOT}}/{path}") } else { path.to_owned() };
    let project = Project::new(
        json!({
            "state": at("state", "state"),
            "sources": {"numbers": {"type": "file", "path": at("numbers", "n.jsonl"), "schema": {"n": "bigint"}}},
            "tables": {"known": {"type": "file", "path": at("known", "n.jsonl"), "schema": {"n": "bigint"}}},
            "processors": {"both": {"type": "sql", "query": "select n from numbers join known using (n)"}},
            "sinks": {"lake": {"type": "file", "input": "both", "path": at("lake", "lake/"), "format": "parquet"}},
        })
        .to_string(),
    );
    project.write("n.jsonl", "{\"n\": 1}\n");
    project
}

const PARTS: [&str; 4] = ["state", "numbers", "known", "lake"];

#[test]
fn wrong_credentials_are_exit_1_with_the_cause_and_without_the_secret() {
    let Some(place) = Place::shared() else { return };
    for (part, arguments) in PARTS.into_iter().flat_map(|part| [(part, "run p.yaml"), (part, "check p.yaml --connect")])
    {
        for (variable, cause) in
            [("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"), ("AWS_SESSION_TOKEN", "credentials")]
        {
            let project = using(part);
            let mut command = command(&project, &place, arguments);
            command.env("AWS_SECRET_ACCESS_KEY", "open-sesame").env(variable, "open-sesame").env("RUST_LOG", "trace");
            let (stdout, stderr) = exits(1, &mut command);
            assert_has(&stderr, &[part, cause, &place.url("")[..place.url("").len() - 1]]);
            let grep = Command::new("grep").args(["-r", "sesame"]).arg(project.path(".")).output().unwrap();
            assert!(!(stdout + &stderr).contains("sesame") && grep.stdout.is_empty(), "{stderr}");
        }
    }
}

#[test]
fn a_missing_bucket_or_key_is_exit_1_and_says_what_to_do() {
    let Some(place) = Place::shared() else { return };
    for part in PARTS {
        let run = |change: fn(&mut Command) -> &mut Command| {
            exits(1, change(&mut command(&using(part), &place, "run p.yaml"))).1
        };
        assert_has(
            &run(|command| command.env("ROOT", "s3://no-such-bucket/a")),
            &["NoSuchBucket", "create the bucket"],
        );
        assert_has(&run(|command| command.env_remove("AWS_ACCESS_KEY_ID")), &["no credentials", "AWS_ACCESS_KEY_ID"]);
    }
}

#[test]
fn check_reaches_the_bucket_only_with_connect_and_writes_nothing() {
    let Some(place) = Place::shared() else { return };
    place.put("n.jsonl", "{\"n\": 1}\n");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    for part in PARTS {
        let (report, _) = exits(0, command(&using(part), &place, "check p.yaml").env("AWS_ENDPOINT_URL", &endpoint));
        assert_has(&report, &["exactly once"]);
        exits(0, &mut command(&using(part), &place, "check p.yaml --connect"));
    }
    assert!(listener.accept().is_err());
    assert_eq!((place.names(""), place.uploads()), (vec!["n.jsonl".to_owned()], vec![]));
}

#[test]
fn check_compares_an_edit_with_a_state_in_the_bucket_only_with_connect() {
    let Some(place) = Place::shared() else { return };
    let project = Project::new(
        "state: ${ROOT}/state
sources: {numbers: {type: generate, count: 3}}
processors: {total: {type: sql, query: select sum(n) as n from numbers}}
sinks: {out: {type: stdout, input: total}}",
    );
    let run = |status, arguments| exits(status, &mut command(&project, &place, arguments));
    run(0, "run p.yaml");
    let stored = place.names("");
    assert_has(&run(0, "check p.yaml --connect").0, &["fits its state"]);
    project.write("p.yaml", project.read("p.yaml").replace("sum", "max"));
    assert_has(&run(0, "check p.yaml").0, &["not tried: the state"]);
    assert_has(&run(2, "check p.yaml --connect").1, &["`total` was edited"]);
    assert_eq!(place.names(""), stored);
}

#[cfg(feature = "hive")]
#[test]
fn a_hive_table_in_a_bucket_gets_its_partitions() {
    let (Some(place), Some(table)) = (Place::shared(), Table::shared()) else { return };
    for count in [60, 100] {
        let project = Project::new(
            json!({
                "state": "${ROOT}/state",
                "sources": {"numbers": {"type": "generate", "count": count}},
                "processors": {"parted": {"type": "sql", "query": "select n, concat('a/', n / 50) as part from numbers"}},
                "sinks": {"lake": {"type": "hive", "input": "parted", "metastore": table.metastore, "table": table.name,
                    "path": "${ROOT}/my lake/", "partition_by": "part"}},
            })
            .to_string(),
        );
        exits(0, &mut command(&project, &place, "run p.yaml"));
    }
    let partitions = table.read()["partitions"].take();
    let locations: Vec<&Value> =
        partitions.as_object().unwrap().values().map(|partition| &partition["location"]).collect();
    assert_eq!(locations.len(), 2);
    for location in locations {
        let folder = location.as_str().unwrap().replacen("s3a", "s3", 1).replacen(&place.url(""), "", 1);
        assert_eq!(place.query(&format!("{folder}/"), "select count(distinct n) as n from lake"), json!([{"n": 50}]));
    }
}

#[test]
fn a_failing_service_that_lists_nothing_is_not_taken_for_an_empty_one() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let answer = async |uri: Uri| match uri.query().is_some_and(|query| query.contains("list-type")) {
        true => (StatusCode::OK, "<ListBucketResult></ListBucketResult>"),
        false => (StatusCode::INTERNAL_SERVER_ERROR, ""),
    };
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());

    let s3 = json!({"endpoint": endpoint, "access_key_id": "key", "secret_access_key": "secret"});
    let source = json!({"type": "file", "path": "s3://lake/in/*.jsonl", "s3": s3, "schema": {"n": "bigint"}});
    let project = pipeline(source, json!({"type": "blackhole"}));
    Running::start(&project, "run p.yaml").says("status 500; trying again");
}

#[test]
fn a_signal_stops_a_reset_that_waits_for_its_state() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let failing = axum::Router::new().fallback(async || StatusCode::SERVICE_UNAVAILABLE);
    runtime.spawn(axum::serve(listener, failing).into_future());

    let project = using("state");
    let mut command = project.command("run p.yaml --reset numbers");
    command.envs([("ROOT", "s3://lake"), ("AWS_ENDPOINT_URL", &endpoint), ("AWS_EC2_METADATA_DISABLED", "true")]);
    command.envs([("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "secret")]);
    let mut run = Running::spawn(&project, command);
    run.says("trying again");
    run.stop();
}
