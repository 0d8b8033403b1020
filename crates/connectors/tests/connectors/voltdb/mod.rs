//! The `voltdb` sink, through the conformance kit. Whole pipelines are in the tests of the binary.

use serde_json::{Value, json};
use tailrace_conformance::{Record, SinkSuite};
use tailrace_core::Registry;
use tailrace_servers::voltdb::Database;

/// A change of the schema is slow, so the scenarios share one table and empty it.
async fn conforms(schema: &str, options: Value) {
    let Some(database) = Database::shared() else { return };
    database.sql(schema);
    let record = |row: &Value| Record::new(row[0].as_i64().unwrap(), row[1].as_str().unwrap());
    SinkSuite::new(tailrace_connectors::register(Registry::default()), |_| database.options(options.clone()))
        .setup(async |_| {
            database.sql("delete from $T");
            Ok(())
        })
        .read_back(async |_| Ok(database.sql("select id, text from $T").iter().map(record).collect()))
        .unopenable(|_| database.options(json!({"type": "voltdb", "table": "missing"})))
        .run()
        .await;
}

#[tokio::test]
async fn the_sink_of_a_table_conforms() {
    let schema = "create table $T (id bigint not null primary key, text varchar(99)); partition table $T on column id;";
    conforms(schema, json!({"type": "voltdb", "table": "$T", "mode": "upsert"})).await;
}

#[tokio::test]
async fn the_sink_of_a_procedure_conforms() {
    let schema =
        "create table $T (id bigint, text varchar(99)); create procedure $T_add as insert into $T values (?, ?);";
    conforms(schema, json!({"type": "voltdb", "procedure": "$T_add"})).await;
}
