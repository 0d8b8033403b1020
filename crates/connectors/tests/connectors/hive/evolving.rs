//! An input whose columns change.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema};
use serde_json::{Value, json};
use tailrace_core::database::ColumnInfo;
use tailrace_servers::hive::Table;

use super::existing::{assert_refused, create};
use super::{columns, found, read, rig, spread};
use crate::file_sink::rig::{Rig, numbered};

/// One run that writes the row `id`, with null in the columns after `id` and `part`.
async fn run(rig: &mut Rig, id: i64, schema: Value) {
    rig.schema = columns(schema);
    rig.start(2).await.unwrap();
    let mut arrays = numbered(id..id + 1, 1).columns().to_vec();
    arrays.extend(rig.schema.fields()[2..].iter().map(|field| new_null_array(field.data_type(), 1)));
    rig.write(1, RecordBatch::try_new(rig.schema.clone(), arrays).unwrap()).await;
    rig.end().await;
}

#[tokio::test]
async fn its_own_table_and_its_partitions_gain_and_widen_columns() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    let narrow = json!({"id": "bigint", "part": "text", "qty": "int", "rate": "float", "price": "decimal(5,2)",
        "n": "bigint", "at": {"x": "int", "old": "text"}, "items": [{"n": "int"}]});
    run(&mut rig, 0, narrow.clone()).await;
    rig.has_evolved = true;
    let wide = json!({"id": "bigint", "part": "text", "qty": "bigint", "rate": "double", "price": "decimal(6,4)",
        "n": "double", "at": {"y": "date", "X": "bigint"}, "items": [{"n": "int", "sku": "text"}], "note": "text"});
    run(&mut rig, 1, wide).await;
    run(&mut rig, 2, narrow).await;

    let expected = json!([
        "id bigint",
        "qty bigint",
        "rate double",
        "price decimal(7,4)",
        "n double",
        "at struct<x:bigint,old:string,y:date>",
        "items array<struct<n:int,sku:string>>",
        "note string"
    ]);
    let after = table.read();
    assert_eq!((&after["columns"], &after["partitions"]["part=0"]["columns"]), (&expected, &expected));
    assert_eq!(found(&table), spread(0..3, 1));

    rig.schema = columns(json!({"id": "bigint", "part": "text", "qty": "text"}));
    assert_refused(&mut rig, "the column `qty` is text").await;
}

#[tokio::test]
async fn another_table_is_altered_only_for_an_input_that_has_evolved_and_never_rounded() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    create(&table, &rig, json!({"columns": ["id int the row's number", "at struct<x:smallint>", "n bigint"]}));
    rig.schema = columns(json!({"id": "bigint", "part": "text", "at": {"y": "int"}, "n": "double"}));
    assert_refused(&mut rig, "no field for the column `at.y`").await;

    rig.has_evolved = true;
    rig.start(1).await.unwrap();
    let mut arrays = numbered(0..2, 1).columns().to_vec();
    let n: ArrayRef = Arc::new(Float64Array::from(vec![1.0, 1.5]));
    arrays.extend([new_null_array(rig.schema.field(2).data_type(), 2), n]);
    rig.write(0, RecordBatch::try_new(rig.schema.clone(), arrays).unwrap()).await;
    rig.end().await;
    let expected = json!(["id bigint the row's number", "at struct<x:smallint,y:int>", "n bigint"]);
    assert_eq!((&table.read()["columns"], found(&table)), (&expected, spread(0..1, 1)));
    assert_eq!(rig.rejected.0.lock()[0].1.to_string(), "column `n`: 1.5 does not fit bigint");
}

#[tokio::test]
async fn a_renamed_column_keeps_the_name_under_which_the_older_files_have_it() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    run(&mut rig, 0, json!({"id": "bigint", "part": "text"})).await;
    let renamed = ColumnInfo { former_names: vec!["id".to_owned()], ..ColumnInfo::default() };
    let id = renamed.on(Field::clone(rig.schema.field(0)).with_name("order_id"));
    (rig.schema, rig.has_evolved) = (Arc::new(Schema::new(vec![id, rig.schema.field(1).clone()])), true);
    rig.start(1).await.unwrap();
    rig.write(0, rig.numbered(3..4)).await;
    rig.end().await;
    assert_eq!(table.read()["columns"], json!(["id bigint"]));
    assert!(table.files().iter().all(|(_, path)| read(path).num_columns() == 1));
    assert_eq!(found(&table), [(0, "0".into()), (3, "0".into())]);
}
