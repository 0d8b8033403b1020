//! The sink.

use std::sync::Arc;

use tailrace::Registry;
use tailrace::arrow::array::{Int64Array, RecordBatch};
use tailrace::arrow::datatypes::{DataType, Field, Schema};
use tailrace_core::host::{Opaque, Rejections};
use tailrace_core::{Batch, Context, Error, ErrorKind, Planning, SinkPlan, TransactionalSink};

use super::*;

#[test]
fn a_table_is_created_for_each_of_the_pipelines_types() {
    let Some(db) = Database::new("") else { return };
    let schema = json!({
        "k": "text", "b": "boolean", "n": "bigint not null", "f": "double", "d": "decimal(9,2)", "day": "date",
        "at": "timestamp", "bytes": "bytes", "list": "int[]", "nested": {"a": "text"}, "text": "text",
    });
    let row = |key: &str, n: i32| {
        json!({
            "k": key, "b": true, "n": n, "f": 0.1, "d": 1.5, "day": "2024-02-29", "at": "2100-01-01T00:00:00.000001Z",
            "bytes": "YWI=", "list": [1, null], "nested": {"a": "'"}, "text": "'); drop table t\\\u{0}🦀",
        })
    };
    let rows = [row("a", 1), row("A", 2), row("a ", 3), row("a", 4)];
    of_rows(schema, rows, db.operator(json!({"create": true, "key": "k"}))).exits(0, "run p.yaml");
    assert_eq!(db.run("select k, n from t order by n"), ["A|2", "a |3", "a|4"]);
    assert_eq!(
        db.run("select b, f, d, day, at, bytes, list, nested, text from t limit 1"),
        ["1|0.1|1.50|2024-02-29|2100-01-01 00:00:00.000001|ab|[1, null]|{\"a\": \"'\"}|'); drop table t\\\0🦀"]
    );
    assert_eq!(db.columns(&db.name, "t")[..3], ["k|varchar(768)|NO", "b|tinyint(1)|YES", "n|bigint|NO"]);
}

#[test]
fn a_refused_row_is_a_dead_letter_and_its_neighbours_are_written() {
    let Some(db) = Database::new(
        "create table parent (id int primary key); create table t (id tinyint primary key, u int unique, p int, \
         name varchar(2) character set latin1 check (name <> 'no'), d decimal(3,1), at datetime, filled int default 7, \
         foreign key (p) references parent (id))",
    ) else {
        return;
    };
    let bad = [
        (json!({"id": 300}), "Out of range"),
        (json!({"u": 1}), "a row with another key"),
        (json!({"p": 1}), "foreign key"),
        (json!({"name": "long"}), "too long"),
        (json!({"name": "日"}), "Incorrect string"),
        (json!({"name": "no"}), "Check constraint"),
        (json!({"d": 0.25}), "`d`"),
        (json!({"at": "2024-01-01T00:00:00.5Z"}), "`at`"),
    ];
    let rows = (2..).zip(&bad).map(|(id, (row, _))| with(json!({"id": id}), row.clone()));
    let rows = [json!({"id": 1, "u": 1})].into_iter().chain(rows).chain([json!({"id": 99})]);
    let schema = json!({"id": "int", "u": "int", "p": "int", "name": "text", "d": "double", "at": "timestamp"});
    let project = of_rows(schema, rows, db.operator(json!({"key": "id"})));
    project.exits(0, "run p.yaml");
    assert_eq!(db.run("select id, u, filled from t order by id"), ["1|1|7", "99|null|7"]);
    assert_eq!(reasons(&project).len(), bad.len());
    assert_has(&reasons(&project).concat(), &bad.map(|(_, reason)| reason));
}

#[test]
fn a_table_that_cannot_take_the_input_is_refused_before_any_row() {
    let tables = "create table t (id int); create table plain (id int) engine = MyISAM; create table more (id int, n int not null)";
    let Some(db) = Database::new(tables) else { return };
    for (options, words) in [
        (json!({"table": "missing"}), "`create: true`"),
        (json!({"key": "id"}), "no unique index on (id)"),
        (json!({"table": "plain"}), "engine = InnoDB"),
        (json!({"table": "more"}), "requires `n`"),
    ] {
        let project = of_rows(json!({"id": "int"}), [json!({"id": 1})], db.operator(options));
        assert_has(&project.exits(1, "run p.yaml").stderr, &[words]);
    }
}

#[test]
fn a_copy_with_the_constraints_of_its_source_takes_changes_in_any_order() {
    let tables = "create table a (id int primary key, u int unique, twice int as (id * 2), n int default 3 comment 'kept, too'); \
        create table b (id int primary key, a int, foreign key (a) references a (id))";
    let Some(db) = Database::new(tables) else { return };
    db.run(&format!("create database {0}; use {0}; {tables}; use {1}", db.copy, db.name));
    db.run(&format!("insert into a (id, u) select n, n from {0}; insert into b select n, n from {0}", numbers(40)));
    let project = copying(&db, until_end());
    catch_up(&project, &db);
    db.run(
        "begin; update a set u = -u; update a set u = -u % 40 + 1; delete from b where id < 9; delete from a where id < 9; \
         insert into a (id, u) values (50, 2); insert into b values (1, 50); commit; alter table a modify n bigint",
    );
    catch_up(&project, &db);
    assert_has(
        &db.run(&format!("show create table {}.a", db.copy)).concat(),
        &["`n` bigint DEFAULT '3' COMMENT 'kept, too'"],
    );
}

#[test]
fn results_of_queries_are_kept_by_null_keys_as_one_row_and_as_a_changelog() {
    let Some(db) =
        Database::new("create table t (id int primary key, g text); insert into t values (1, null), (2, 'a')")
    else {
        return;
    };
    let query = |text: &str| json!({"type": "sql", "query": text});
    let sink = |input: &str, table: &str| db.operator(json!({"input": input, "table": table, "create": true}));
    let file = json!({
        "state": "state",
        "sources": {"src": db.operator(json!({"mode": "cdc", "until": "end"}))},
        "processors": {"groups": query("select g, count(*) as n from src group by g"), "all": query("select count(*) as n from src")},
        "sinks": {"a": sink("groups", "by_group"), "b": sink("all", "total"), "c": with(sink("src", "history"), json!({"changelog": true}))},
    });
    let project = Project::new(file.to_string());
    project.exits(0, "run p.yaml");
    db.run("begin; insert into t values (3, null), (4, 'A'); delete from t where id = 2; commit");
    project.exits(0, "run p.yaml");
    assert_eq!(db.run("select * from by_group order by n"), ["A|1", "null|2"]);
    assert_eq!(db.run("select * from total"), ["3"]);
    assert_eq!(
        db.run("select op, id from history order by id, op"),
        ["insert|1", "delete|2", "insert|2", "insert|3", "insert|4"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_run_holds_up_nobody_and_commits_nothing_when_it_wakes() {
    struct NoRejections;
    impl Rejections for NoRejections {
        fn reject(&self, row: usize, error: Error) {
            panic!("row {row}: {error}");
        }
    }
    let Some(db) = Database::new("") else { return };
    let schema = Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, true)]));
    let start = async || {
        let (registry, mut input) = (tailrace_core::Registry::from(Registry::standard()), schema.clone());
        let options = json!({"url": db.url, "table": "t", "key": "n", "create": true});
        let plan: SinkPlan =
            registry.plan("mysql", &options, &[], &mut Planning::new(&registry, "".as_ref(), &mut input)).unwrap();
        let mut sink = plan.inner().transactional.clone().unwrap()();
        sink.open(&Context::detached("out")).await.unwrap();
        (sink.roll_back().await.unwrap(), sink)
    };
    let write = async |sink: &mut dyn TransactionalSink, numbers: &[i64]| {
        let rows = RecordBatch::try_new(schema.clone(), vec![Arc::new(Int64Array::from(numbers.to_vec()))]).unwrap();
        sink.write(&Batch::new(rows, Default::default(), Arc::new(NoRejections))).await.unwrap();
    };
    let (_, mut frozen) = start().await;
    write(&mut *frozen, &[1]).await;
    frozen.commit(1).await.unwrap();
    write(&mut *frozen, &[2, 3]).await;

    let (found, mut heir) = start().await;
    assert_eq!(found, Some(1));
    write(&mut *heir, &[2]).await;
    assert_eq!(frozen.commit(2).await.unwrap_err().kind(), ErrorKind::Unavailable);
    heir.commit(102).await.unwrap();
    write(&mut *heir, &[4]).await;
    assert_has(&frozen.roll_back().await.unwrap_err().to_string(), &["another run has taken"]);
    heir.commit(103).await.unwrap();
    assert_eq!(db.run("select n from t order by n"), ["1", "2", "4"]);
}
