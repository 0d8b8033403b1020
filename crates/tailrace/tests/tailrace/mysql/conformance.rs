use tailrace::Registry;
use tailrace_conformance::{Record, SinkSuite, SourceSuite};

use super::*;

async fn try_source(key: &str, options: Value) {
    let Some(db) = Database::new("") else { return };
    SourceSuite::new(Registry::standard(), |case| db.operator(with(json!({"table": case.name}), options.clone())))
        .setup(async |case| {
            db.run(&format!("create table {} (place int {key}, id bigint, text longtext)", case.name));
            Ok(())
        })
        .feed(async |case, records| {
            let hex = |text: &str| String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
            let rows =
                Vec::from_iter(records.iter().map(|record| format!("({}, x'{}')", record.id, hex(&record.text))));
            db.run(&format!("insert into {} (id, text) values {}", case.name, rows.join(", ")));
            Ok(())
        })
        .unopenable(|_| db.operator(with(options.clone(), json!({"url": db.url.replace("-secret", "")}))))
        .run()
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_conforms_with_a_key_and_without() {
    try_source("auto_increment primary key", json!({})).await;
    try_source("", json!({})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cdc_conforms() {
    try_source("auto_increment primary key", json!({"mode": "cdc"})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sink_conforms_with_a_key_and_without() {
    let Some(db) = Database::new("") else { return };
    let record = |row: &String| row.split_once('|').map(|(id, text)| Record::new(id.parse().unwrap(), text)).unwrap();
    for key in [None, Some("id")] {
        SinkSuite::new(Registry::standard(), |case| {
            db.operator(json!({"table": case.name, "key": key, "create": true}))
        })
        .read_back(async |case| match db.columns(&db.name, &case.name).is_empty() {
            true => Ok(Vec::new()),
            false => Ok(db.run(&format!("select id, text from {}", case.name)).iter().map(record).collect()),
        })
        .unopenable(|_| db.operator(json!({})))
        .run()
        .await;
    }
}
