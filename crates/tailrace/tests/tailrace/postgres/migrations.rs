//! Changes to the definition of a table that is followed.

use super::whole::{REPORT, SHOP, is_copied, is_reported, mirror, shop};
use super::*;

/// After each step the copy of `table` equals it, whether the pipeline runs meanwhile or catches up on two at once.
#[track_caller]
fn assert_followed(setup: &str, table: &str, steps: &[&str]) {
    let (Some(live), Some(stopped)) = (Database::new(setup), Database::new(setup)) else { return };
    let project = mirror(&live, json!({}), None);
    let mut run = Running::start(&project, "run p.yaml");
    for step in ["select"].iter().chain(steps) {
        live.run(step);
        run.until(step, || is_copied(&live, table));
    }
    run.stop();
    assert_eq!(reasons(&project), [""; 0]);

    let project = mirror(&stopped, json!({"until": "end"}), None);
    for steps in [&[][..]].into_iter().chain(steps.chunks(2)) {
        steps.iter().for_each(|step| drop(stopped.run(step)));
        project.exits(0, "run p.yaml");
        assert!(is_copied(&stopped, table), "{steps:?}");
    }
}

const TABLE: &str = "create table t (id int primary key, a int, b text); insert into t select n, n, 'b' || n from generate_series(1, 5) n";

#[test]
fn columns_are_added_widened_and_renamed() {
    let steps = [
        "update t set a = 0 where id = 1; alter table t add c text; update t set c = 'c' where id = 2",
        "alter table t add d numeric(6,2) not null default 1.5; alter table t alter d drop default",
        "alter table t alter id type bigint, alter d type numeric(12,3); insert into t values (5000000000, 1, 'b', 'c', 0.001)",
        "update t set b = 'before' where id = 3; alter table t rename b to e; update t set e = 'after' where id = 4",
        "alter table t rename id to key; delete from t where key = 5",
        "alter table t rename c to x; alter table t rename e to c; alter table t rename x to e",
        "alter table t drop a; alter table t add a int; update t set a = 9 where key = 1",
    ];
    assert_followed(TABLE, "t", &steps);
}

#[test]
fn what_the_log_is_silent_on_is_copied_again() {
    let steps = [
        "alter table t alter a type int using a * 10",
        "update t set b = 'kept' where id = 1",
        "create type mood as enum ('sad', 'ok'); alter table t add m mood; update t set m = 'sad' where id < 3",
        "alter type mood rename value 'sad' to 'low'",
        "create table u (m mood, b text, a int, id int primary key); insert into u values ('ok', 'new', 0, 9); \
         drop table t; alter table u rename to t",
        "update t set a = 1",
    ];
    assert_followed(TABLE, "t", &steps);
}

#[test]
fn a_table_with_no_key_follows_its_columns() {
    let table = "create table t (a int, b text); alter table t replica identity full; insert into t values (1, 'x'), (1, 'x'), (2, 'y')";
    let steps = [
        "alter table t add c int; delete from t where a = 2",
        "alter table t alter a type bigint; update t set c = 1 where ctid = (select min(ctid) from t)",
        "alter table t add g bigint generated always as (a + c) stored; update t set a = 5",
        "truncate t; insert into t values (3, 'z', 1)",
    ];
    assert_followed(table, "t", &steps);
}

#[test]
fn partitions_are_attached_detached_and_truncated() {
    let table = "create table t (id int primary key, v text) partition by range (id); \
        create table low partition of t for values from (0) to (10); create table mid partition of t for values from (10) to (20); \
        insert into t select n, 'v' from generate_series(5, 15) n";
    let steps = [
        "create table high (like t including all); insert into high values (25, 'h'); \
         alter table t attach partition high for values from (20) to (30)",
        "truncate low; insert into t values (1, 'again')",
        "alter table t detach partition mid; update t set v = 'w'",
        "create table top partition of t for values from (30) to (40); update t set id = 35 where id = 25",
        "truncate t; insert into t values (2, 'last')",
    ];
    assert_followed(table, "t", &steps);
}

#[test]
fn tables_that_inherit_come_and_go() {
    let steps = [
        "create table child (primary key (id)) inherits (t); insert into child values (10, 0, 'child')",
        "insert into child values (1, 0, 'moved'); delete from only t where id = 1",
        "update t set a = a + 1; truncate only t",
        "insert into t values (2, 2, 'own'); alter table child no inherit t",
    ];
    assert_followed(TABLE, "t", &steps);
}

#[test]
fn generated_columns_have_their_values() {
    let steps = [
        "alter table t add g text generated always as (upper(b) || a) stored",
        "insert into t values (6, 6, 'it''s'); update t set a = null where id = 1; delete from t where id = 2",
        &format!("update t set b = {LARGE} where id = 3"),
        "update t set a = 30 where id = 3",
    ];
    assert_followed(TABLE, "t", &steps);
}

#[test]
fn a_query_is_rebuilt_when_what_it_holds_has_changed() {
    let Some(db) = Database::new(SHOP) else { return };
    let query = "select o.*, country from shop.orders o join shop.customers c on customer_id = c.id";
    let project = mirror(&db, json!({"until": "end"}), Some(query));
    project
        .write("p.yaml", project.read("p.yaml").replace("\"input\":\"report\"", "\"input\":\"report\",\"key\":\"id\""));
    for step in [
        "select",
        "delete from customers where id = 1; alter table customers alter id type bigint; delete from customers where id = 2",
        "alter table orders add coupon text; update orders set coupon = 'spring' where id = 3; delete from orders where id = 4",
        "update orders set total = 0 where id = 3",
    ] {
        db.run(step);
        project.exits(0, "run p.yaml");
        assert!(is_reported(&db, query), "{step}");
    }
    assert_eq!(reasons(&project), [""; 0]);
}

#[test]
fn a_column_that_no_query_reads_costs_no_new_copy() {
    let Some(db) = Database::new(SHOP) else { return };
    let project = mirror(&db, json!({"until": "end"}), Some(REPORT));
    project.exits(0, "run p.yaml");
    db.run("alter table orders add coupon text; alter table customers drop notes; update orders set total = 0 where id = 1");
    project.exits(0, "run p.yaml --summary summary.json");
    let summary: Value = serde_json::from_str(&project.read("summary.json")).unwrap();
    assert_eq!(summary["operators"]["shop"]["in"], 1);
    assert!(is_reported(&db, REPORT));
}

#[test]
fn a_changelog_takes_away_the_rows_that_it_gave_before_the_change() {
    let Some(db) = Database::new(TABLE) else { return };
    let sinks = json!({"out": {"type": "file", "input": "shop.t", "path": "out.jsonl", "changelog": true}});
    let project =
        Project::new(json!({"sources": {"shop": shop(&db, json!({"until": "end"}))}, "sinks": sinks}).to_string());
    project.exits(0, "run p.yaml");
    db.run(
        "alter table t alter id type bigint, add c int; update t set c = 1 where id = 2; delete from t where id = 3",
    );
    project.exits(0, "run p.yaml");
    let mut later = Vec::from_iter(
        written(&project)[5..].iter().map(|row| format!("{} {} {} {}", row["op"], row["id"], row["b"], row["c"])),
    );
    later.sort();
    assert_eq!(later.join(", ").replace('"', ""), "delete 2 b2 null, delete 3 b3 null, insert 2 b2 1");
}

#[test]
fn what_cannot_be_followed_stops_the_run_and_loses_nothing() {
    let Some(db) = Database::new(SHOP) else { return };
    let project = mirror(&db, json!({"until": "end"}), Some(REPORT));
    project.exits(0, "run p.yaml");
    db.run("delete from orders where id = 1; alter table customers alter notes type int using 0");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["`notes` was text and is now int", "--reset shop"]);
    db.run("alter table customers alter notes type text; alter table customers rename country to land");
    assert_has(
        &project.exits(1, "run p.yaml").stderr,
        &["`public.customers.country` was renamed to `land`", "cannot follow"],
    );
    db.run("alter table customers rename land to country");
    project.exits(0, "run p.yaml");
    assert!(is_copied(&db, "orders") && is_copied(&db, "customers") && is_reported(&db, REPORT));

    db.run("alter table orders drop total");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["`public.orders.total` was dropped", "cannot follow"]);
}

#[test]
fn a_poll_follows_its_columns() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = to_file(db.operator(json!({"mode": "poll", "cursor": "id", "interval": "50ms"})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(5);
    db.run("alter table t add c int, drop b; insert into t values (6, 6, 7)");
    run.until_written(6);
    assert_eq!(written(&project)[5], json!({"id": 6, "a": 6, "b": null, "c": 7}));
}
