//! Lookup joins.

use super::*;
use crate::operating::lookups::{Shop, shop};

const UUID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";

fn joined(source: Value, table: Value, query: &str) -> Project {
    let (processors, sink) =
        (json!({"q": {"type": "sql", "query": query}}), json!({"type": "file", "input": "q", "path": "out.jsonl"}));
    let file =
        json!({"sources": {"src": source}, "tables": {"t": table}, "processors": processors, "sinks": {"out": sink}});
    Project::new(file.to_string())
}

#[test]
fn a_table_gives_the_same_matches_whole_and_by_key() {
    let table = format!(
        "create table t (n smallint, u uuid, name text); insert into t values (1, '{UUID}', 'Ada'), (2, '{UUID}', null)"
    );
    let Some(db) = Database::new(&table) else { return };
    let keys =
        [(1, UUID), (70_000, UUID), (1, "'); drop table t; --"), (1, "\0"), (2, UUID), (1, &UUID.to_uppercase())];
    for load in ["whole", "by_key"] {
        let source = json!({"type": "file", "path": "in.jsonl", "schema": {"id": "int", "n": "int", "u": "text"}});
        let project =
            joined(source, db.operator(json!({"load": load})), "select id, name from src join t using (n, u)");
        project.write(
            "in.jsonl",
            String::from_iter((0..).zip(keys).map(|(id, (n, u))| format!("{}\n", json!({"id": id, "n": n, "u": u})))),
        );
        project.exits(0, "run p.yaml");
        assert_eq!(written(&project), [json!({"id": 0, "name": "Ada"}), json!({"id": 4, "name": null})], "{load}");
    }
}

#[test]
fn a_refresh_brings_new_rows_also_after_the_connection_was_lost() {
    for load in ["whole", "by_key"] {
        let Some(db) = Database::new("create table t as select 0::bigint as k, 1 as id") else { return };
        let (source, table) =
            (json!({"type": "generate", "max_rate": 50}), db.operator(json!({"load": load, "refresh": "50ms"})));
        let project = joined(source, table, "select id from src join t on k = n % 2");
        let mut run = Running::start(&project, "run p.yaml");
        run.until_written(1);
        db.run("select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and application_name = 'tailrace'");
        db.run("update t set id = 2");
        run.until("the new row is used", || ids(&project).last() == Some(&2));
        run.stop();
        assert_eq!((ids(&project)[0], reasons(&project)), (1, Vec::new()));
    }
}

#[test]
fn a_new_customer_matches_the_next_order_and_a_changed_one_follows() {
    let Some(db) = Database::new("create table t (id int primary key, name text); insert into t values (1, 'Ada')")
    else {
        return;
    };
    let project = shop(db.operator(json!({})));
    let mut shop = Shop::open(&project);
    shop.finds_new_customers_at_once(|id, name| drop(db.run(&format!("insert into t values ({id}, '{name}')"))));
    db.run("update t set name = 'Ada King' where id = 1");
    eventually("the new name is used", || shop.name_of(1) == "Ada King");
}

#[test]
fn a_table_that_is_asked_by_key_is_judged_by_check_and_soon_forgets_a_miss() {
    let Some(db) = Database::new("create table t (id int primary key, name text); insert into t values (1, 'Ada')")
    else {
        return;
    };
    let project = shop(db.operator(json!({"load": "by_key"})));
    let report = project.exits(0, "check p.yaml --connect").stdout;
    assert!(report.contains("name  text") && !report.contains("not judged"), "{report}");
    Shop::open(&project)
        .finds_new_customers_at_once(|id, name| drop(db.run(&format!("insert into t values ({id}, '{name}')"))));
}

#[test]
fn check_compares_the_state_with_the_slot_and_the_epochs_beside_a_run() {
    let Some(db) = Database::new("create table t (id int primary key); insert into t values (1)") else { return };
    let slot = tailrace_servers::unique_name().replace('-', "_");
    let project = pipeline(updating(&db, json!({"slot": slot})), to_copy(&db, json!({})));
    let mut run = Running::start(&project, "run p.yaml");
    for id in 2..5 {
        run.until_copy_is(&db, "table t");
        db.run(&format!("insert into t values ({id})"));
        assert_has(&project.exits(0, "check p.yaml --connect").stdout, &["fits its state"]);
    }
    run.until_copy_is(&db, "table t");
    run.stop();
    assert!(!project.read("stderr").contains("WARN"), "{}", project.read("stderr"));

    db.run("delete from tailrace_epochs");
    project.exits(0, "retire p.yaml");
    let said = project.exits(1, "check p.yaml --connect").stderr;
    assert_has(&said, &["out: ", "no record of any epoch", "in: ", "is gone"]);
    project.exits(0, "check p.yaml --connect --fresh");
}

#[test]
fn check_refuses_a_position_in_another_table() {
    let tables = "create table t (id int primary key); insert into t values (1); create table u (like t including all)";
    let Some(db) = Database::new(tables) else { return };
    let project = to_file(db.operator(json!({})));
    project.exits(0, "run p.yaml");
    for command in ["check p.yaml --connect", "run p.yaml"] {
        assert_has(
            &project.exits(1, &format!("{command} --option sources.in.table=u")).stderr,
            &["its position is in"],
        );
    }
}
