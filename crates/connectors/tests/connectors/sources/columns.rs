//! A source that follows its columns tells of others before it gives a row that needs them.

use std::sync::Arc;

use arrow::array::*;
use serde_json::json;
use tailrace_core::{Chunk, Read, schema};

use super::parquet::{file, shown};
use super::{Project, placed};

async fn following(options: serde_json::Value, first: (&str, Vec<u8>)) -> Project {
    let mut project = Project::new(options);
    project.write(first.0, first.1);
    project.discover().await.unwrap();
    project.cx.follows_columns = true;
    project
}

/// One run to the end, which is opened anew at each change. Gives the columns of each change, and the chunks.
async fn run(project: &mut Project, limit: usize) -> (Vec<String>, Vec<Chunk>) {
    let (mut source, mut changes, mut chunks) = (project.start().await, Vec::new(), Vec::new());
    loop {
        match source.read(limit).await.unwrap() {
            Read::Chunk(chunk) => {
                project.commit(&chunk);
                chunks.push(chunk);
            }
            Read::Columns(columns) => {
                assert_ne!(columns, project.cx.schema);
                changes.push(schema::describe(columns.fields()));
                project.cx.schema = columns;
                source = project.start().await;
            }
            _ => return (changes, chunks),
        }
    }
}

fn array(values: impl Array + 'static) -> ArrayRef {
    Arc::new(values)
}

#[tokio::test]
async fn a_parquet_file_brings_new_and_wider_columns() {
    let nested = |fields: Vec<(&str, ArrayRef)>| array(StructArray::try_from(fields).unwrap());
    let (int, bigint) = (array(Int32Array::from(vec![1])), array(Int64Array::from(vec![1 << 40])));
    let first = file(vec![("id", int.clone()), ("at", nested(vec![("x", int.clone())]))]);
    let mut project = following(json!({"path": "in/", "format": "parquet"}), ("in/1.parquet", first)).await;
    let at = nested(vec![("y", array(BooleanArray::from(vec![true]))), ("x", bigint.clone())]);
    project.write("in/2.parquet", file(vec![("ID", bigint), ("at", at), ("unset", array(NullArray::new(1)))]));
    project.write("in/day=3/3.parquet", file(vec![("note", array(StringArray::from(vec!["n"]))), ("id", int)]));

    let (changes, chunks) = run(&mut project, 100).await;
    assert_eq!(changes, ["id: bigint, at: {x: bigint, y: boolean}, note: text, day: text"]);
    assert_eq!(shown(&chunks), ["1|{x: 1}", "1099511627776|{x: 1099511627776, y: true}||", "1||n|3"]);
}

#[tokio::test]
async fn parquet_integers_become_doubles_only_for_a_fraction_and_if_none_is_rounded() {
    const LONG: i64 = (1 << 53) + 1;
    let integers = |n: i64| file(vec![("n", array(Int64Array::from(vec![n])))]);
    let doubles = |n: f64| file(vec![("n", array(Float64Array::from(vec![n])))]);
    for (later, expected) in [
        (vec![doubles(2.0)], vec!["1", "2"]),
        (vec![doubles(2.5), integers(3), integers(LONG)], vec!["1", "2.5", "3.0", "!{\"n\":9007199254740993}"]),
        (vec![integers(LONG), doubles(2.5)], vec!["1", "9007199254740993", "!{\"n\":2.5}"]),
    ] {
        let mut project = following(json!({"path": "*.parquet"}), ("0.parquet", integers(1))).await;
        later.iter().zip(1..).for_each(|(content, nth)| project.write(&format!("{nth}.parquet"), content));
        assert_eq!(shown(&run(&mut project, 100).await.1), expected);
    }
}

#[tokio::test]
async fn a_new_columns_type_comes_from_more_than_the_first_small_chunk() {
    let mut project = following(json!({"path": "*.csv"}), ("1.csv", b"id\n1\n".to_vec())).await;
    project.write("2.csv", "id,zip\n2,12345\n3,01067\n");
    let (changes, chunks) = run(&mut project, 1).await;
    assert_eq!(changes, ["id: bigint, zip: text"]);
    assert_eq!(placed(&chunks), ["1.csv:2=1", "2.csv:2=2,12345", "2.csv:3=3,01067"]);
}

#[tokio::test]
async fn a_new_key_in_each_of_many_files_takes_few_plans() {
    let mut project = following(json!({"path": "*.jsonl"}), ("000.jsonl", br#"{"id":0}"#.to_vec())).await;
    (1..300).for_each(|nth| project.write(&format!("{nth:03}.jsonl"), format!("{{\"k{nth}\":1}}\n")));
    let (changes, chunks) = run(&mut project, 1).await;
    assert_eq!((changes.len(), project.cx.schema.fields().len(), placed(&chunks).len()), (2, 300, 300));
}

#[tokio::test]
async fn a_source_that_does_not_follow_keeps_its_columns() {
    let column = |name| file(vec![(name, array(Int32Array::from(vec![1])))]);
    let mut project = following(json!({"path": "*.parquet"}), ("1.parquet", column("id"))).await;
    project.write("2.parquet", column("other"));
    project.cx.follows_columns = false;
    let (changes, chunks) = run(&mut project, 100).await;
    assert_eq!((changes.len(), shown(&chunks)), (0, vec!["1".to_owned(), String::new()]));
}
