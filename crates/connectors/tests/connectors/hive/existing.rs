//! Tables that are there already.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringArray};
use serde_json::{Value, json};
use tailrace_core::{ErrorKind, schema};
use tailrace_servers::hive::Table;

use super::{columns, found, location, read, rig, spread};
use crate::file_sink::rig::{Rig, numbered};

/// Creates the table that the rig would, but for `changes`.
pub fn create(table: &Table, rig: &Rig, changes: Value) {
    let mut request = json!({"columns": ["id bigint"], "keys": ["part string"], "location": location(rig)});
    changes.as_object().unwrap().iter().for_each(|(key, value)| request[key] = value.clone());
    table.ask("create", request);
}

pub async fn assert_refused(rig: &mut Rig, words: &str) {
    let error = rig.start(1).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Fatal && error.to_string().contains(words), "{words}: {error}");
}

#[tokio::test]
async fn a_new_nullable_column_extends_the_table_and_its_partitions_and_changes_nothing_else() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    create(&table, &rig, json!({"columns": ["id bigint the row's number"], "parameters": {"team": "quotes"}}));
    rig.start(1).await.unwrap();
    rig.write(0, numbered(0..4, 2)).await;
    rig.end().await;
    let mut before = table.read();
    // These rows are in an open file when the run dies and the pipeline is edited.
    rig.start(1).await.unwrap();
    rig.write(0, numbered(4..6, 2)).await;
    rig.checkpoint(false).await.unwrap();

    rig.schema = columns(json!({"Lot Size": "bigint not null", "id": "bigint", "part": "text"}));
    assert_refused(&mut rig, "no column `Lot Size`, and only a nullable one is added").await;
    rig.schema = columns(json!({"Lot Size": "bigint", "id": "bigint", "part": "text"}));
    rig.start(2).await.unwrap();
    let more = numbered(6..7, 2);
    let arrays = [0, 0, 1].map(|index| more.column(index).clone());
    rig.write(1, RecordBatch::try_new(rig.schema.clone(), arrays.into()).unwrap()).await;
    rig.end().await;

    assert_eq!(found(&table), spread(0..7, 2));
    let files = table.files();
    assert_eq!(files.iter().filter(|(_, path)| read(path).column_by_name("lot_size").is_some()).count(), 1);
    let extended = json!(["id bigint the row's number", "lot_size bigint"]);
    let mut after = table.read();
    for place in ["", "/partitions/part=0", "/partitions/part=1"] {
        before.pointer_mut(place).unwrap()["columns"] = extended.clone();
        for table in [&mut before, &mut after] {
            let parameters = table.pointer_mut(place).unwrap()["parameters"].as_object_mut().unwrap();
            parameters.retain(|key, _| key == "team" || key == "EXTERNAL");
        }
    }
    assert_eq!(after, before);

    // The old pipeline still fits.
    rig.schema = more.schema();
    rig.start(1).await.unwrap();
    rig.write(0, numbered(7..8, 2)).await;
    rig.end().await;
    assert_eq!((found(&table), &table.read()["columns"]), (spread(0..8, 2), &extended));
}

#[tokio::test]
async fn columns_take_the_names_and_types_of_the_table_or_fail_their_row() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    let theirs = ["spare uniontype<int,string>", "stock_code varchar(3)", "id smallint"];
    create(&table, &rig, json!({"columns": theirs, "keys": ["trade_day string"]}));
    rig.schema = columns(json!({"ID": "bigint", "TradeDay": "date", "Stock Code": "text"}));
    rig.options["partition_by"] = json!("TradeDay");
    rig.options["path"] = json!("./my lake/../my lake");
    rig.start(1).await.unwrap();
    let arrays: [ArrayRef; 3] = [
        Arc::new(Int64Array::from(vec![1, 40_000, 3, 4])),
        Arc::new(Date32Array::from(vec![0, 1, 2, 3])),
        Arc::new(StringArray::from(vec!["éèê", "b", "long", "d"])),
    ];
    rig.write(0, RecordBatch::try_new(rig.schema.clone(), arrays.into()).unwrap()).await;
    rig.end().await;

    assert_eq!(found(&table), [(1, "1970-01-01".into()), (4, "1970-01-04".into())]);
    let (_, file) = &table.files()[0];
    assert!(file.parent().unwrap().ends_with("trade_day=1970-01-01"));
    assert_eq!(schema::describe(read(file).schema().fields()), "stock_code: text, id: int16");
    assert_eq!(table.read()["columns"], json!(theirs));
    let rejected = Vec::from_iter(rig.rejected.0.lock().iter().map(|(row, error)| format!("{row} {error}")));
    assert!(rejected.len() == 2 && rejected[0].starts_with("1 column `ID`"), "{rejected:?}");
    assert_eq!(rejected[1], "2 column `stock_code`: the text is over 3 characters long");
}

#[tokio::test]
async fn a_table_that_would_not_show_the_rows_is_refused_and_left_alone() {
    let acid = json!({"transactional": "true", "transactional_properties": "insert_only"});
    for (changes, words) in [
        (json!({"kind": "MANAGED_TABLE", "location": null, "parameters": acid}), "is an ACID table"),
        (json!({}), "is a managed table"),
        (json!({"kind": "VIRTUAL_VIEW", "location": null}), "is a virtual view"),
        (json!({"format": "orc"}), "not stored as Parquet"),
        (json!({"input_format": "org.apache.hudi.hadoop.HoodieParquetInputFormat"}), "is read by org.apache.hudi"),
        (json!({"parameters": {"spark.sql.sources.provider": "delta"}}), "is kept by delta"),
        (json!({"bucketed_by": "id"}), "is bucketed"),
        (json!({"location": null}), "but `path` is"),
        (json!({"keys": ["day date"]}), "write `partition_by: [day]`"),
        (json!({"keys": []}), "remove `partition_by`"),
        (json!({"columns": ["id boolean"]}), "the column `id` is bigint"),
        (json!({"columns": ["id uniontype<int,string>"]}), "cannot write the column `id`"),
    ] {
        let Some(table) = Table::shared() else { return };
        let (_folder, mut rig) = rig(&table);
        create(&table, &rig, changes);
        if words == "is a managed table" {
            table.ask("make_managed", json!({}));
        }
        let before = table.read();
        rig.schema = columns(json!({"id": "bigint", "part": "text", "new": "int"}));
        assert_refused(&mut rig, words).await;
        assert_eq!(table.read(), before);
    }
}

#[tokio::test]
async fn a_missing_database_is_refused_before_a_folder_is_made() {
    let Some(table) = Table::shared() else { return };
    let (folder, mut rig) = rig(&table);
    rig.options["table"] = json!("no_such_database.quotes");
    assert_refused(&mut rig, "no database `no_such_database`").await;
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_partition_that_lies_elsewhere_stops_the_run_until_it_is_put_right() {
    let Some(table) = Table::shared() else { return };
    let (folder, mut rig) = rig(&table);
    rig.start(1).await.unwrap();
    rig.write(0, numbered(0..1, 1)).await;
    rig.end().await;
    table.ask("move_partition", json!({"name": "part=0", "location": format!("file:{}/old", folder.path().display())}));
    rig.start(1).await.unwrap();
    rig.write(0, numbered(1..2, 1)).await;
    assert!(rig.checkpoint(true).await.unwrap_err().to_string().contains("/old: move it"));
    assert_refused(&mut rig, "the partition part=0").await;
    table.ask("drop_partition", json!({"name": "part=0"}));
    rig.start(1).await.unwrap();
    assert_eq!(found(&table), spread(0..2, 1));
}
