//! `examples/stocks-kafka`, as its README runs it.
#![cfg(feature = "hive")]

use tailrace_servers::hive::Table;

use super::*;
use crate::running::example;

#[test]
fn the_quotes_of_both_schemas_land_in_one_table() {
    let (Some(kafka), Some(table)) = (Kafka::shared(), Table::shared()) else { return };
    let (project, Table { metastore, name, .. }) = (example("stocks-kafka"), &table);
    let servers = format!("--set KAFKA_BROKERS={} --set HIVE_METASTORE={metastore}", kafka.0);
    for version in [1, 2] {
        for file in ["publish", "land"] {
            let names = format!("--set TOPIC={name} --set TABLE={name} --set VERSION={version}");
            project.exits(0, &format!("run {file}.yaml {servers} {names}"));
        }
    }
    let found = table.read();
    assert_eq!(
        found["columns"],
        json!(["symbol string", "open double", "close double", "volume bigint", "exchange string"])
    );
    let mut quotes = Vec::new();
    for (day, path) in table.files() {
        for row in parquet::file::reader::SerializedFileReader::try_from(&*path).unwrap() {
            let values = row.unwrap().into_columns().into_iter().map(|(_, value)| value.to_string().replace('"', ""));
            quotes.push([day.clone(), values.collect()].concat().join(" "));
        }
    }
    quotes.sort();
    assert_eq!(quotes.len(), 9);
    assert_eq!(
        [&quotes[0], &quotes[8]],
        ["2024-03-04 ACME 41.2 40.76 267100", "2024-03-06 CRUX 7.65 7.92 640500 XNAS"]
    );
}
