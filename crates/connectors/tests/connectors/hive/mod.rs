//! The `hive` sink against a real metastore, whose own client says what the tables hold.

mod deployments;
mod evolving;
mod existing;
mod outages;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::{Value, json};
use tailrace_conformance::{Record, SinkSuite};
use tailrace_core::{Registry, schema};
use tailrace_servers::hive::Table;
use tempfile::TempDir;

use crate::file_sink::rig::{Rig, numbered, rows};

/// A sink of the columns `id` and `part`, partitioned by the latter.
fn rig(table: &Table) -> (TempDir, Rig) {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("default.{}", table.name);
    let options = json!({"metastore": table.metastore, "table": name, "path": "my lake/", "partition_by": "part"});
    let mut rig = Rig::new(folder.path(), options);
    rig.kind = "hive";
    (folder, rig)
}

fn location(rig: &Rig) -> String {
    format!("file:{}/my lake", rig.folder.display())
}

fn read(path: &Path) -> RecordBatch {
    ParquetRecordBatchReader::try_new(File::open(path).unwrap(), 1 << 20).unwrap().next().unwrap().unwrap()
}

/// Each `id` that Hive would find, in order, with its partition's values.
fn found(table: &Table) -> Vec<(i64, String)> {
    let mut found = Vec::new();
    for (values, path) in table.files() {
        let ids = arrow::compute::cast(&read(&path)["id"], &DataType::Int64).unwrap();
        found.extend(ids.as_primitive::<Int64Type>().values().iter().map(|id| (*id, values.join("|"))));
    }
    found.sort();
    found
}

fn spread(ids: std::ops::Range<i64>, partitions: i64) -> Vec<(i64, String)> {
    ids.map(|id| (id, (id % partitions).to_string())).collect()
}

fn columns(columns: Value) -> SchemaRef {
    schema::parse(&columns).unwrap()
}

#[tokio::test]
async fn the_table_is_created_and_a_partition_appears_after_its_files() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    rig.start(2).await.unwrap();
    let created = table.read();
    assert_eq!((&created["kind"], &created["parameters"]["EXTERNAL"]), (&json!("EXTERNAL_TABLE"), &json!("TRUE")));
    assert_eq!((&created["columns"], &created["keys"]), (&json!(["id bigint"]), &json!(["part string"])));
    assert_eq!(created["location"], location(&rig));
    assert!(created["formats"].as_array().unwrap().iter().all(|class| class.as_str().unwrap().contains("Parquet")));

    rig.write(0, numbered(0..100, 40)).await;
    rig.write(1, numbered(100..200, 40)).await;
    rig.checkpoint(false).await.unwrap();
    assert_eq!(table.read()["partitions"], json!({}), "the files are still open");
    rig.end().await;
    assert_eq!(found(&table), spread(0..200, 40));
    let partition = &table.read()["partitions"]["part=7"];
    assert_eq!((&partition["columns"], &partition["formats"]), (&created["columns"], &created["formats"]));
    assert!(partition["parameters"]["totalSize"].is_null(), "a size would go stale");

    table.ask("drop_partition", json!({"name": "part=7"}));
    rig.start(1).await.unwrap();
    rig.write(0, numbered(200..240, 40)).await;
    rig.end().await;
    assert_eq!(found(&table), spread(0..240, 40));
}

#[tokio::test]
async fn every_type_gets_its_hive_type_in_a_table_with_no_partitions() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    let plain = columns(json!({
        "Is Open": "boolean", "i": "int", "l": "bigint", "f": "float", "d": "double", "price": "decimal(10,2)",
        "s": "text", "b": "bytes", "day": "date", "at": "timestamp", "tags": "text[]",
        "shop": [{"Post Code": "text", "rate": "decimal(4,3)"}],
    }));
    let (key, value) = (Field::new("k", DataType::Utf8, false), Field::new("v", DataType::Int64, true));
    let others = [
        Field::new_map("counts", "pairs", key, value, false, true),
        Field::new_dictionary("side", DataType::Int32, DataType::Utf8, true),
    ];
    rig.schema = Arc::new(Schema::new([plain.fields().to_vec(), others.map(Arc::new).to_vec()].concat()));
    rig.options["partition_by"] = json!([]);
    rig.options["format"] = json!({"compression": "zstd"});
    rig.start(1).await.unwrap();
    let nulls = rig.schema.fields().iter().map(|field| new_null_array(field.data_type(), 2)).collect();
    rig.write(0, RecordBatch::try_new(rig.schema.clone(), nulls).unwrap()).await;
    rig.end().await;

    let expected = [
        "is_open boolean",
        "i int",
        "l bigint",
        "f float",
        "d double",
        "price decimal(10,2)",
        "s string",
        "b binary",
        "day date",
        "at timestamp",
        "tags array<string>",
        "shop array<struct<post_code:string,rate:decimal(4,3)>>",
        "counts map<string,bigint>",
        "side string",
    ];
    assert_eq!(table.read()["columns"], json!(expected));
    let [(_, file)] = &table.files()[..] else { panic!("not one file") };
    assert_eq!(
        schema::describe(read(file).schema().fields()),
        "is_open: boolean, i: int, l: bigint, f: float, d: double, price: decimal(10,2), s: text, b: bytes, day: date, \
         at: timestamp, tags: text[], shop: {post_code: text, rate: decimal(4,3)}[], counts: map(text, bigint), side: text"
    );
}

#[tokio::test]
async fn odd_partition_values_come_back_as_they_were_or_fail_their_row() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    let good = [
        "in/out",
        "40%",
        "%2F",
        "%00",
        "k=v",
        "a b",
        " a",
        "c+d",
        "..",
        "a",
        "A",
        "it's \"so\"",
        "#?:*\\",
        "x\ny",
        "007",
    ];
    let good = [&good[..], &["é", "東京", "🙂"]].concat();
    let bad = ["", "__HIVE_DEFAULT_PARTITION__", "a ", "\0"];
    rig.start(1).await.unwrap();
    rig.write(0, rows((0..).zip(good.iter().map(Some).chain([None]).chain(bad.iter().map(Some))))).await;
    rig.end().await;

    let values = good.iter().chain(&["__HIVE_DEFAULT_PARTITION__"]).map(|value| value.to_string());
    assert_eq!(found(&table), Vec::from_iter((0..).zip(values)));
    for (name, partition) in table.read()["partitions"].as_object().unwrap() {
        assert_eq!(partition["location"], format!("{}/{name}", location(&rig)), "Hive would name the folder so too");
    }
    let rejected = rig.rejected.0.lock();
    assert_eq!(Vec::from_iter(rejected.iter().map(|(row, _)| row - good.len())), [1, 2, 3, 4]);
    assert!(rejected.iter().all(|(_, error)| error.is_about_a_record() && error.to_string().contains("part")));
}

#[tokio::test]
async fn a_partition_with_too_long_a_name_fails_its_row() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    rig.schema = columns(json!({"id": "bigint", "a": "text", "b": "text", "c": "text", "d": "text"}));
    rig.options["partition_by"] = json!(["a", "b", "c", "d"]);
    rig.start(1).await.unwrap();
    // Four values of 189 letters make a name of 767.
    let two = rows([(0, Some("x".repeat(189))), (1, Some("x".repeat(190)))]);
    let arrays = [0, 1, 1, 1, 1].map(|index| two.column(index).clone());
    rig.write(0, RecordBatch::try_new(rig.schema.clone(), arrays.into()).unwrap()).await;
    rig.end().await;
    assert_eq!(found(&table), [(0, vec!["x".repeat(189); 4].join("|"))]);
    assert!(matches!(&rig.rejected.0.lock()[..], [(1, error)] if error.to_string().contains("767")));
}

#[tokio::test]
async fn the_hive_sink_conforms() {
    let Some(shared) = Table::shared() else { return };
    let options = |table: &str| json!({"type": "hive", "metastore": shared.metastore, "table": table, "path": "out/", "partition_by": "text"});
    let registry = tailrace_connectors::register(tailrace_formats::register(Registry::default()));
    SinkSuite::new(registry, |case| options(&case.name))
        .read_back(async |case| {
            let mut table = shared.clone();
            table.name = case.name.clone();
            Ok(found(&table).into_iter().map(|(id, text)| Record::new(id, text)).collect())
        })
        .unopenable(|_| options("no_such_database.table"))
        .patience(std::time::Duration::from_secs(120))
        .run()
        .await;
}

#[test]
fn a_mistake_in_the_options_says_what_to_do() {
    let plan = |option: &str, value: Value, input: Value| {
        let mut rig = Rig::new("nowhere".as_ref(), json!({"metastore": "thrift://h", "table": "d.t", "path": "out"}));
        (rig.kind, rig.schema, rig.options[option]) = ("hive", columns(input), value);
        rig.plan().err().map(|error| error.to_string()).unwrap_or_default()
    };
    for uris in ["h:9083", "thrift://a:1, thrift://b.example:2/", "thrift://[::1]:9083", "[::1]"] {
        assert_eq!(plan("metastore", json!(uris), json!({"id": "int"})), "");
    }
    for (option, value, words) in [
        ("metastore", json!("jdbc:hive2://h:10000"), "thrift://HOST:9083"),
        ("metastore", json!("thrift://me:secret@h:9083"), "thrift://HOST:9083"),
        ("metastore", json!("thrift://h:99999"), "thrift://HOST:9083"),
        ("metastore", json!(""), "thrift://HOST:9083"),
        ("table", json!("a.b.c"), "DATABASE.NAME"),
        ("table", json!("@other#db.t"), "DATABASE.NAME"),
        ("path", json!("hdfs://h/out/"), "on this machine"),
        ("format", json!("csv"), "only Parquet"),
        ("partition_by", json!("ib"), "did you mean `id`"),
    ] {
        let error = plan(option, value, json!({"id": "int", "part": "text"}));
        assert!(error.starts_with(option) && error.contains(words) && !error.contains("secret"), "{error}");
    }
    for input in [json!({"a.b": "int"}), json!({"a b": "int", "A_B": "int"}), json!({"a": {"b:int,c": "int"}})] {
        let error = plan("table", json!("t"), input);
        assert!(error.contains("Hive cannot") && error.contains("rename"), "{error}");
    }
}
