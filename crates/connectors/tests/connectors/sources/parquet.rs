use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Int8Type, Int32Type};
use arrow::util::display::array_value_to_string;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use tailrace_core::host::{Content, Opaque};
use tailrace_core::{Chunk, schema};

use super::Project;

pub fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let columns = columns.into_iter().map(|(name, values)| (name, values.clone(), values.is_nullable()));
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(70)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn project(columns: Vec<(&str, ArrayRef)>) -> Project {
    let project = Project::new(json!({"path": "a.parquet"}));
    project.write("a.parquet", file(columns));
    project
}

/// Each row's values, or `!` and its payload if it was rejected, in the order of their places.
pub fn shown(chunks: &[Chunk]) -> Vec<String> {
    let mut all = Vec::new();
    for chunk in chunks {
        let chunk = chunk.inner().clone().resolved().unwrap();
        let Content::Rows(rows) = &chunk.content else { continue };
        let values = |row| rows.columns().iter().map(move |column| array_value_to_string(column, row).unwrap());
        let good = (0..rows.num_rows()).map(|row| (chunk.places.get(row), values(row).collect::<Vec<_>>().join("|")));
        let bad = chunk.rejected.iter().map(|row| (row.place, format!("!{}", String::from_utf8_lossy(&row.payload))));
        let mut both: Vec<_> = good.chain(bad).collect();
        both.sort();
        all.extend(both.into_iter().map(|(_, text)| text));
    }
    all
}

async fn read_as(kind: Value, values: impl Array + 'static) -> Vec<String> {
    let mut project = project(vec![("V", Arc::new(values))]);
    project.cx.schema = schema::parse(&json!({"v": kind})).unwrap();
    shown(&project.read().await.unwrap())
}

#[tokio::test]
async fn foreign_types_become_ours() {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int16Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    map.append(true).unwrap();
    let mut project = project(vec![
        ("big", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("city", Arc::new(DictionaryArray::<Int8Type>::from_iter(["Oslo"]))),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![-1]).with_timezone("Asia/Tokyo"))),
        ("list", Arc::new(LargeListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(1), None])]))),
        ("map", Arc::new(map.finish())),
    ]);
    let columns = project.discover().await.unwrap();
    assert!(columns.starts_with("big: decimal(20,0), city: text, at: timestamp, list: int[], map: {"), "{columns}");
    let rows = shown(&project.read().await.unwrap());
    assert!(rows[0].starts_with("18446744073709551615|Oslo|1969-12-31T23:59:59.999Z|[1, ]|[{key"), "{rows:?}");
}

#[tokio::test]
async fn a_value_that_does_not_fit_fails_its_row_alone() {
    let doubles = || Float64Array::from(vec![Some(1.5), Some(-0.0), None, Some(1e300)]);
    assert_eq!(read_as(json!("bigint"), doubles()).await, [r#"!{"V":1.5}"#, "0", "", r#"!{"V":1e+300}"#]);
    assert_eq!(read_as(json!("float"), doubles()).await, ["1.5", "-0.0", "", r#"!{"V":1e+300}"#]);
    let integers = Int64Array::from(vec![Some(1 << 40), None, Some(2)]);
    assert_eq!(read_as(json!("int not null"), integers).await, [r#"!{"V":1099511627776}"#, r#"!{"V":null}"#, "2"]);
    let decimals = Decimal128Array::from(vec![1230, 1234]).with_precision_and_scale(9, 3).unwrap();
    assert_eq!(read_as(json!("decimal(4,2)"), decimals).await, ["1.23", r#"!{"V":1.234}"#]);
    let nanos = TimestampNanosecondArray::from(vec![1000, 1001]);
    let expected = ["1970-01-01T00:00:00.000001Z", r#"!{"V":"1970-01-01T00:00:00.000001001"}"#];
    assert_eq!(read_as(json!("timestamp"), nanos).await, expected);
    let days = StringArray::from(vec!["2024-02-29", "2024-02-30", "2024-02-29T01:00:00"]);
    let expected = ["2024-02-29", r#"!{"V":"2024-02-30"}"#, r#"!{"V":"2024-02-29T01:00:00"}"#];
    assert_eq!(read_as(json!("date"), days).await, expected);
    let texts = StringArray::from(vec!["0.5", "1e999"]);
    assert_eq!(read_as(json!("double"), texts).await, ["0.5", r#"!{"V":"1e999"}"#]);
    let prices = StringArray::from(vec!["1.50", "1.505", "x"]);
    assert_eq!(read_as(json!("decimal(4,2)"), prices).await, ["1.50", r#"!{"V":"1.505"}"#, r#"!{"V":"x"}"#]);
}

#[tokio::test]
async fn a_nested_value_that_does_not_fit_fails_its_row_alone() {
    let lists = [Some(vec![Some(1)]), None, Some(vec![]), Some(vec![None, Some(2)]), Some(vec![Some(3)])];
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
    assert_eq!(read_as(json!(["bigint not null"]), lists).await, ["[1]", "", "[]", r#"!{"V":[null,2]}"#, "[3]"]);

    let child: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None, None]));
    let (fields, children, _) = StructArray::try_from(vec![("A", child)]).unwrap().into_parts();
    let structs = StructArray::new(fields, children, Some(vec![true, true, false].into()));
    let expected = ["{a: 1, b: }", r#"!{"V":{"A":null}}"#, ""];
    assert_eq!(read_as(json!({"a": "bigint not null", "b": "text"}), structs).await, expected);
}

#[tokio::test]
async fn a_kill_after_any_chunk_loses_and_repeats_no_row() {
    let numbers = Int64Array::from_iter((0..300).map(|n| (n % 7 != 0).then_some(n)));
    let mut project = project(vec![("n", Arc::new(numbers))]);
    project.cx.schema = schema::parse(&json!({"n": "int not null"})).unwrap();
    let mut rows = Vec::new();
    for limit in (1..30).chain([1000]) {
        rows.extend(shown(&project.run("file", limit, 2).await.unwrap()));
    }
    let expected = (0..300).map(|n| if n % 7 == 0 { r#"!{"n":null}"#.into() } else { n.to_string() });
    assert_eq!(rows, expected.collect::<Vec<_>>());
}

#[tokio::test]
async fn partition_folders_give_columns() {
    let mut project = Project::new(json!({"path": "lake/", "format": "parquet"}));
    for folder in ["day=2024-03-14/city=a%2Fb", "day=2024-03-15/city=__HIVE_DEFAULT_PARTITION__"] {
        project.write(&format!("lake/{folder}/0.parquet"), file(vec![("id", Arc::new(Int32Array::from(vec![1])))]));
    }
    assert_eq!(project.discover().await.unwrap(), "id: int, day: text, city: text");
    let columns = schema::parse(&json!({"id": "int", "day": "date", "city": "text"})).unwrap();
    project.cx.schema = schema::pruned(&columns, &[1, 2]);
    assert_eq!(shown(&project.read().await.unwrap()), ["|2024-03-14|a/b", "|2024-03-15|"]);
}

#[tokio::test]
async fn a_file_that_cannot_be_read_as_asked_is_named() {
    let mut project = project(vec![("n", Arc::new(Int32Array::from(vec![1])))]);
    project.cx.schema = schema::parse(&json!({"n": "timestamp"})).unwrap();
    assert!(project.failure().await.starts_with("a.parquet: its column `n` is int, not timestamp"));
    project.write("a.parquet", "PAR1 and no more");
    assert!(project.failure().await.starts_with("a.parquet: it is not a whole Parquet file"));
}
