//! A pipeline with no key writes each row once, whichever instance had it.

use std::fs::File;

use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tailrace::arrow::array::AsArray;
use tailrace::arrow::datatypes::Int64Type;

use super::fleet::Fleet;
use super::*;
use crate::running::with;

const ROUND: i64 = 500;

/// Sends numbers through a disturbed cluster into `sink`, and has `read` give what arrived.
fn writes_each_row_once(kafka: &Kafka, seed: u64, sink: Value, read: impl Fn(&Project) -> Vec<i64>) {
    let (input, mut sent) = (kafka.topic(PARTITIONS, &[]), 0);
    let source = with(topic(kafka, &input), json!({"schema": {"n": "bigint"}, "group": input}));
    let project =
        cluster(kafka, json!({"sources": {"in": source}, "sinks": {"out": with(sink, json!({"input": "in"}))}}));
    let mut fleet = Fleet::start(&project, 3);
    fleet.disturb(seed, || {
        kafka.produce(&input, (sent..sent + ROUND).map(|n| (n as i32 % PARTITIONS, json!({"n": n}).to_string())));
        sent += ROUND;
    });
    fleet.until("all is committed", |_| kafka.group_offsets(&input, &input, PARTITIONS) == sent);
    fleet.stop();
    let mut found = read(&project);
    found.sort_unstable();
    assert!(found.iter().copied().eq(0..sent), "{} rows of {sent}", found.len());
    println!("{sent} rows");
}

#[test]
fn parquet_has_each_row_once_while_instances_die_join_and_freeze() {
    let Some(kafka) = Kafka::shared() else { return };
    let sink = json!({"type": "file", "path": "lake/", "format": "parquet", "roll": {"interval": "2s"}});
    writes_each_row_once(&kafka, 1, sink, |project| {
        let mut numbers = Vec::new();
        let entries = project.path("lake").read_dir().unwrap().map(Result::unwrap);
        for entry in entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_'])) {
            for rows in ParquetRecordBatchReader::try_new(File::open(entry.path()).unwrap(), 8192).unwrap() {
                numbers.extend(rows.unwrap().column(0).as_primitive::<Int64Type>().values());
            }
        }
        numbers
    });
}

#[cfg(feature = "postgres")]
#[test]
fn postgres_has_each_row_once_while_instances_die_join_and_freeze() {
    let Some((kafka, url)) = Kafka::shared().zip(tailrace_servers::variable("postgres", "POSTGRES_URL")) else {
        return;
    };
    let table = tailrace_servers::unique_name().replace('-', "_");
    let sink = json!({"type": "postgres", "url": url, "table": table, "create": true});
    writes_each_row_once(&kafka, 2, sink, |_| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            client.query(&format!("select n from {table}"), &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
        })
    });
}
