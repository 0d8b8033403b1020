//! A whole database of PostgreSQL, into a table for each of its own.

use super::*;
use crate::postgres::database::Database;

fn copy_of(db: &Database) -> Project {
    let source = json!({"type": "postgres", "url": db.url, "mode": "cdc", "tables": ["public.*"], "until": "end"});
    crate::running::pipeline(source, json!({"type": "iceberg", "path": "lake/{table}"}))
}

#[track_caller]
fn assert_same(db: &Database, project: &Project, table: &str, columns: &str) {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |row: &Value| Vec::from_iter(row.as_object().unwrap().values().map(cell)).join("|");
    let mut ours = Vec::from_iter(query(project, &format!("select {columns} from 'lake/{table}'")).iter().map(line));
    let mut theirs = db.run(&format!("select {columns} from {table}"));
    [&mut ours, &mut theirs].into_iter().for_each(|rows| rows.sort());
    assert_eq!(ours, theirs);
}

#[test]
fn columns_are_renamed_widened_and_kept() {
    let Some(db) = Database::new(
        "create table t (id int primary key, a text, b text, price numeric(6,2), gone text not null, at timestamp);
         insert into t select n, 'a' || n, 'b' || n, n, 'g', '2024-01-01' from generate_series(1, 5) n",
    ) else {
        return;
    };
    let project = copy_of(&db);
    project.exits(0, "run p.yaml");
    assert_eq!(metadata(&project, "lake/t")["schemas"][0]["identifier-field-ids"], json!([1]));
    db.run("alter table t rename a to c; alter table t rename b to a; alter table t rename c to b");
    db.run("alter table t rename id to number; alter table t alter number type bigint, alter price type numeric(12,2), drop gone");
    db.run("update t set a = 'new' where number = 2; delete from t where number = 3; insert into t values (5000000000, 'x', 'y')");
    project.exits(0, "run p.yaml");
    let expected = ["number long", "b string", "a string", "price decimal(12, 2)", "gone string", "at timestamp"];
    assert_eq!(columns(&project, "lake/t"), expected);
    assert_same(&db, &project, "t", "number, a, b");

    db.run("alter table t alter price type numeric(14,4); update t set price = 0.0001");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["`price` is now decimal(14,4)", "decimal(12, 2)"]);
}

#[test]
fn a_table_with_no_key_keeps_each_copy_of_a_row() {
    let Some(db) = Database::new(
        "create table t (n int, note text); alter table t replica identity full; create table u (id int primary key);
         insert into t select n % 3, null from generate_series(1, 30) n; insert into u values (1), (2)",
    ) else {
        return;
    };
    let project = copy_of(&db);
    let some = "ctid in (select ctid from t where n = 1 limit 2)";
    for statements in [
        String::new(),
        format!("delete from t where {some}; truncate u"),
        format!("update t set note = 'x' where {some}; insert into t values (1), (1)"),
        format!("alter table t add more int; insert into t values (7, 'y', 1); delete from t where {some}"),
        format!("alter table t drop note; delete from t where {some}; insert into u values (3)"),
        "delete from t where n = 1".to_owned(),
    ] {
        db.run(&statements);
        project.exits(0, "run p.yaml");
        assert_same(&db, &project, "t", "n");
        assert_same(&db, &project, "u", "id");
    }
    assert_has(&project.exits(1, "run p.yaml --fresh").stderr, &["has rows already"]);
}
