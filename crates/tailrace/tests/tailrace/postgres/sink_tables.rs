//! One sink for all the tables of a source, and tables with no key.

use super::*;

/// A pipeline that copies the schema `public` to the schema `copy`, and ends when it has caught up.
pub(super) fn mirror(db: &Database, sink: Value) -> Project {
    mirror_of(db, json!({"until": "end"}), sink)
}

pub(super) fn mirror_of(db: &Database, source: Value, sink: Value) -> Project {
    let source = with(json!({"type": "postgres", "url": db.url, "mode": "cdc", "tables": ["public.*"]}), source);
    pipeline(source, db.operator(with(json!({"table": "copy.{table}", "create": true}), sink)))
}

/// A table's rows as text, sorted.
pub(super) fn content(db: &Database, table: &str, columns: &str) -> Vec<String> {
    db.run(&format!("select row({columns})::text from {table} as t order by 1"))
}

#[track_caller]
pub(super) fn assert_copied(db: &Database, tables: &[&str]) {
    for table in tables {
        assert_eq!(content(db, &format!("copy.{table}"), "t.*"), content(db, table, "t.*"), "{table}");
    }
}

#[test]
fn the_names_of_source_tables_stay_text() {
    let odd = r#""A.b""; drop table t; --{schema}""#;
    let Some(db) = Database::new(&format!(
        r#"create schema "My Shop"; create table "My Shop".{odd} (id int primary key);
           insert into "My Shop".{odd} values (1);
           create table t (id int primary key); insert into t values (2)"#
    )) else {
        return;
    };
    let source = json!({"until": "end", "tables": ["public.t", r#""My Shop".*"#]});
    mirror_of(&db, source, json!({"table": "Copy_{schema}.{table}"})).exits(0, "run p.yaml");
    assert_eq!(db.run(&format!(r#"table "copy_My Shop".{odd} union all table copy_public.t"#)), ["1", "2"]);
    assert_eq!(db.number("select count(*) from public.tailrace_epochs"), 1);
}

#[test]
fn names_that_clash_or_are_too_long_are_refused_before_anything_is_created() {
    let long = "x".repeat(60);
    let Some(db) = Database::new(&format!(
        "create schema other; create table other.a (id int primary key); create table a (id int primary key); \
         create table {long} (id int primary key)"
    )) else {
        return;
    };
    let cases = [
        (json!(["public.*"]), "copy.t", "put `{table}` in the name"),
        (json!(["public.a", "other.a"]), "copy.{table}", "put `{schema}` in the name"),
        (json!(["public.*"]), "copy.copy_{table}", "63 bytes"),
    ];
    for (tables, table, words) in cases {
        let project = mirror_of(&db, json!({"tables": tables}), json!({"table": table}));
        assert_has(&project.exits(2, "run p.yaml").stderr, &[words]);
    }
    let sink = |table| db.operator(json!({"input": "in", "table": table, "create": true}));
    let source = json!({"type": "postgres", "url": db.url, "mode": "cdc", "tables": ["public.*"]});
    let sinks = json!({"one": sink("copy.{table}"), "other": with(sink("copy.a"), json!({"input": "in.a"}))});
    let project = Project::new(json!({"sources": {"in": source}, "sinks": sinks}).to_string());
    assert_has(&project.exits(2, "run p.yaml").stderr, &["both use the keys of \"copy\".\"a\""]);
    assert_eq!(db.run("select to_regnamespace('copy')"), ["null"]);

    let project = of_rows(json!({"id": "int"}), [], db.operator(json!({"table": "{table}"})));
    assert_has(&project.exits(2, "check p.yaml").stderr, &["a source with `tables`"]);
}

#[test]
fn more_tables_than_are_checked_at_the_start_commit_in_one_transaction() {
    let each = |statement: &str| String::from_iter((0..110).map(|n| statement.replace("NAME", &format!("t{n}"))));
    let Some(db) = Database::new(&each("create table NAME (id int primary key);")) else { return };
    let project = mirror(&db, json!({}));
    project.exits(0, "run p.yaml");
    db.run(&each("insert into NAME values (1);"));
    project.exits(0, "run p.yaml");
    let rows = each("select id, xmin::text from copy.NAME union all ") + "select null, null where false";
    assert_eq!(db.run(&format!("select sum(id), count(distinct xmin) from ({rows}) as rows")), ["110|1"]);
}

#[test]
fn new_keys_and_stored_ones_may_share_a_large_batch() {
    let table = "create table t (id int primary key, v int check (v >= 0)); insert into t values (700, 0), (5000, 0)";
    let Some(db) = Database::new(table) else { return };
    let rows =
        (0..1000).chain([3]).enumerate().map(|(n, id)| json!({"id": id, "v": if id == 9 { -1 } else { n as i64 }}));
    let project = of_rows(json!({"id": "int", "v": "int"}), rows, db.operator(json!({"key": "id"})));
    project.exits(0, "run p.yaml");
    assert_eq!(db.run("select * from t where id <> v order by id"), ["3|1000", "5000|0"]);
    assert_eq!((db.count(), reasons(&project).len()), (1000, 1));
}

#[test]
fn a_delete_takes_away_one_equal_row_of_a_table_with_no_key() {
    let Some(db) = Database::new(
        r#"create table t (n int, doc json, area box, code char(3), price numeric); alter table t replica identity full;
           insert into t select nullif(n % 3, 0), '{"a":  1}', '(0,0),(2,2)', 'x', 1.0 from generate_series(1, 30) n;
           insert into t values (1, '{"a": 1}', '(0,0),(2,2)', 'x', 1.0), (1, '{"a":  1}', '(0,0),(1,4)', 'x', 1.0),
               (1, '{"a":  1}', '(0,0),(2,2)', 'x', 1.00), (null, null, null, null, null)"#,
    ) else {
        return;
    };
    let project = mirror(&db, json!({}));
    for change in [
        "select",
        r#"delete from t where doc::text = '{"a": 1}' or area ~= '(0,0),(1,4)' or scale(price) = 2"#,
        "delete from t where ctid in (select ctid from t order by n nulls first limit 4)",
        "update t set n = 2 where ctid in (select ctid from t where n = 1 limit 3)",
        "delete from t where doc is null; alter table t add later int default 5",
        "truncate t; insert into t (n) values (1), (1)",
    ] {
        db.run(change);
        project.exits(0, "run p.yaml");
        assert_copied(&db, &["t"]);
    }
    assert_eq!(reasons(&project), [""; 0]);
}
