use tailrace::Registry;
use tailrace_conformance::{Record, SinkSuite, SourceSuite};

use super::*;

async fn try_source(key: &str, options: Value) {
    let Some(db) = Database::new("") else { return };
    SourceSuite::new(Registry::standard(), |case| db.operator(with(json!({"table": case.name}), options.clone())))
        .setup(async |case| {
            db.run(&format!("create table {} (place serial {key}, id bigint, text text)", case.name));
            Ok(())
        })
        .feed(async |case, records| {
            let rows = Vec::from_iter(records.iter().map(|record| format!("({}, $${}$$)", record.id, record.text)));
            db.run(&format!("insert into {} (id, text) values {}", case.name, rows.join(", ")));
            Ok(())
        })
        .unopenable(|_| db.operator(options.clone()))
        .run()
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_conforms_with_a_key_and_without() {
    try_source("primary key", json!({})).await;
    try_source("", json!({})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_poll_conforms_whether_or_not_it_ends() {
    try_source("primary key", json!({"mode": "poll", "cursor": "place", "interval": "50ms"})).await;
    try_source("primary key", json!({"mode": "poll", "cursor": "place", "until": "end"})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cdc_conforms() {
    try_source("primary key", json!({"mode": "cdc"})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sink_conforms_with_a_key_and_without() {
    let Some(db) = Database::new("") else { return };
    let record = |row: &String| row.split_once('|').map(|(id, text)| Record::new(id.parse().unwrap(), text)).unwrap();
    for key in [None, Some("id")] {
        SinkSuite::new(Registry::standard(), |case| {
            db.operator(json!({"table": case.name, "key": key, "create": true}))
        })
        .read_back(async |case| match db.run(&format!("select to_regclass('{}')", case.name)) == ["null"] {
            true => Ok(Vec::new()),
            false => Ok(db.run(&format!("select id, text from {}", case.name)).iter().map(record).collect()),
        })
        .unopenable(|_| db.operator(json!({})))
        .run()
        .await;
    }
}
