//! Lookup joins.

use super::*;
use crate::operating::lookups::{Shop, shop};

#[test]
fn a_table_gives_the_same_matches_whole_and_by_key() {
    let table = "create table t (n tinyint, code varchar(9) character set latin1, name text, key (n, code)); \
        insert into t values (1, 'é', 'Ada'), (2, 'é', null), (1, 'x', 'Grace')";
    let Some(db) = Database::new(table) else { return };
    let keys = [(1, "é"), (70_000, "é"), (1, "'); drop table t -- "), (1, "日本"), (2, "é"), (1, "X"), (1, "x ")];
    for load in ["whole", "by_key"] {
        let project = Project::new(
            json!({
                "sources": {"src": {"type": "file", "path": "in.jsonl", "schema": {"id": "int", "n": "int", "code": "text"}}},
                "tables": {"t": db.operator(json!({"load": load}))},
                "processors": {"q": {"type": "sql", "query": "select id, name from src join t using (n, code)"}},
                "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl"}},
            })
            .to_string(),
        );
        let lines = (0..).zip(keys).map(|(id, (n, code))| format!("{}\n", json!({"id": id, "n": n, "code": code})));
        project.write("in.jsonl", String::from_iter(lines));
        project.exits(0, "run p.yaml");
        assert_eq!(written(&project), [json!({"id": 0, "name": "Ada"}), json!({"id": 4, "name": null})], "{load}");
    }
}

#[test]
fn a_new_customer_matches_the_next_order_and_a_changed_one_follows() {
    let table = "create table t (id int primary key, name text); insert into t values (1, 'Ada')";
    let Some(db) = Database::new(table) else { return };
    let project = shop(db.operator(json!({})));
    let mut shop = Shop::open(&project);
    shop.finds_new_customers_at_once(|id, name| drop(db.run(&format!("insert into t values ({id}, '{name}')"))));
    db.run("update t set name = 'Ada King' where id = 1");
    tailrace_servers::eventually("the new name is used", || shop.name_of(1) == "Ada King");
}

#[test]
fn check_compares_the_state_with_the_binlog_and_the_epochs() {
    let Some(db) = Database::new("create table t (id int primary key); insert into t values (1)") else { return };
    let project = copying(&db, until_end());
    catch_up(&project, &db);
    assert_has(&project.exits(0, "check p.yaml --connect").stdout, &["fits its state"]);
    db.run(&format!("delete from {}.tailrace_epochs", db.copy));
    for command in ["check p.yaml --connect", "run p.yaml"] {
        assert_has(&project.exits(1, command).stderr, &["no record of any epoch"]);
    }
}
