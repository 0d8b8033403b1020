//! One sink for all of a database's tables, each of which a catalog knows by its own name.

use serde_json::{Value, json};

use super::rest::Rest;
use super::{Lake, hive, unique_name};
use crate::postgres::database::Database;
use crate::running::with;

/// Copies tables named `Part-N of` to `table`, and finds each by the name that `named` gives for its N.
fn copies_each_table(table: Value, named: impl Fn(i64) -> String) {
    let create =
        |n| format!("create table \"Part-{n} of\" (n bigint primary key); insert into \"Part-{n} of\" values ({n});");
    let Some(db) = Database::new(&String::from_iter((0..12).map(create))) else { return };
    let source = json!({"type": "postgres", "url": db.url, "mode": "cdc", "tables": ["public.*"], "until": "end"});
    let (lake, sink) = (Lake::new(json!({})), with(json!({"type": "iceberg", "input": "in"}), table.clone()));
    lake.0.write("p.yaml", json!({"sources": {"in": source}, "sinks": {"out": sink}}).to_string());
    lake.exits(0, "run p.yaml");
    for n in 0..12 {
        assert_eq!(lake.read(with(table.clone(), json!({"table": named(n)}))), [n]);
    }
}

#[test]
fn the_tables_of_a_database_go_to_a_rest_catalog() {
    let Some(rest) = Rest::on_disk() else { return };
    let outer = unique_name();
    let table = with(rest.table(), json!({"table": format!("{outer}.{{schema}}.{{table}}")}));
    copies_each_table(table, |n| format!("{outer}.public.Part-{n}_of"));
}

#[test]
fn the_tables_of_a_database_go_to_one_new_database_of_a_metastore() {
    let Some((_, table)) = hive::shared() else { return };
    let database = unique_name();
    let table = with(table, json!({"table": format!("{database}_{{schema}}.{{table}}")}));
    copies_each_table(table, |n| format!("{database}_public.part_{n}_of"));
}
