//! A source with `tables`, and the sinks that take them all.

use std::time::Duration;

use super::*;

pub(super) const SHOP: &str = "create table customers (id int primary key, country text, notes text); \
    create table orders (id bigint primary key, customer_id int, total numeric(12,2)); \
    insert into customers select n, (array['de', 'fr', 'jp'])[n % 3 + 1] from generate_series(1, 9) n; \
    insert into orders select n, n % 10, n / 4.0 from generate_series(1, 100) n";
pub(super) const REPORT: &str = "select country, count(*) as n, sum(total) as total \
    from shop.orders o join shop.customers c on customer_id = c.id group by country";

pub(super) fn shop(db: &Database, options: Value) -> Value {
    with(json!({"type": "postgres", "url": db.url, "mode": "cdc", "tables": ["public.*"]}), options)
}

fn to_table(db: &Database, input: &str, table: &str) -> Value {
    json!({"type": "postgres", "url": db.url, "input": input, "table": table, "create": true})
}

/// Copies the schema `public` to `copy`, and keeps the result of a query in `copy.report`.
pub(super) fn mirror(db: &Database, options: Value, query: Option<&str>) -> Project {
    let mut file = json!({
        "checkpoint": {"interval": "50ms"},
        "sources": {"shop": shop(db, options)},
        "sinks": {"copy": to_table(db, "shop", "copy.{table}")},
    });
    if let Some(query) = query {
        file["processors"] = json!({"report": {"type": "sql", "query": query}});
        file["sinks"]["out"] = to_table(db, "report", "copy.report");
    }
    Project::new(file.to_string())
}

/// The rows of a query as JSON, so that neither the order of columns nor a dropped one matters.
fn answer(db: &Database, query: &str) -> Vec<String> {
    db.run(&format!("select jsonb_strip_nulls(to_jsonb(own))::text from ({query}) as own order by 1"))
}

pub(super) fn is_copied(db: &Database, table: &str) -> bool {
    db.has(&format!("copy.{table}"))
        && answer(db, &format!("table copy.{table}")) == answer(db, &format!("table public.{table}"))
}

pub(super) fn is_reported(db: &Database, query: &str) -> bool {
    db.has("copy.report") && answer(db, "table copy.report") == answer(db, &query.replace("shop.", "public."))
}

fn all_is_right(db: &Database) -> bool {
    is_copied(db, "customers") && is_copied(db, "orders") && is_reported(db, REPORT)
}

#[test]
fn a_copy_and_a_result_follow_each_kind_of_change_on_one_slot() {
    let Some(db) = Database::new(&format!("{SHOP}; update customers set notes = {LARGE} where id < 3")) else { return };
    let project = mirror(&db, json!({"until": "end"}), Some(REPORT));
    for change in [
        "select",
        "update customers set country = 'es' where id < 5",
        "update customers set id = -id where id = 1; update customers set id = 1 where id = 2",
        "update customers set country = 'it' where id = 1; delete from customers where id = 1",
        "truncate orders; insert into orders values (1, 3, 1), (200, 4, 2)",
        "insert into orders values (7, 3, 1); truncate orders, customers",
    ] {
        db.run(change);
        project.exits(0, "run p.yaml");
        assert!(all_is_right(&db), "{change}");
    }
    assert_eq!((reasons(&project), db.slots("1").len()), (Vec::new(), 1));
}

#[test]
fn a_reset_deletes_the_rows_that_went_while_the_slot_was_lost() {
    let keyless = "create table visits (page text); alter table visits replica identity full; insert into visits values ('a'), ('a'), ('b')";
    let Some(db) = Database::new(&format!("{SHOP}; {keyless}")) else { return };
    let project = mirror(&db, json!({"until": "end"}), Some(REPORT));
    project.exits(0, "run p.yaml");
    eventually("the slot is free", || db.slots("active") == ["f"]);
    db.slots("pg_drop_replication_slot(slot_name)");
    db.run("delete from customers where country = 'de'; delete from orders where id % 2 = 0");
    db.run("delete from visits where ctid = (select min(ctid) from visits); insert into visits values ('c')");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["is gone", "--reset shop"]);
    project.exits(0, "run p.yaml --reset shop");
    assert!(all_is_right(&db) && is_copied(&db, "visits"));
}

#[test]
fn an_edited_query_and_a_new_sink_get_all_rows_by_a_new_copy() {
    let Some(db) = Database::new(SHOP) else { return };
    mirror(&db, json!({"until": "end"}), None).exits(0, "check p.yaml --connect");
    let project = mirror(&db, json!({"until": "end"}), None);
    project.exits(0, "run p.yaml");
    let use_query =
        |query: &str| project.write("p.yaml", mirror(&db, json!({"until": "end"}), Some(query)).read("p.yaml"));
    use_query(REPORT);
    project.exits(0, "run p.yaml");
    assert!(all_is_right(&db));

    let edited = REPORT.replace("group by", "where country <> 'de' group by");
    use_query(&edited);
    assert_has(&project.exits(2, "run p.yaml").stderr, &["`--reset report`"]);
    project.exits(0, "run p.yaml --reset report");
    assert!(is_reported(&db, &edited) && is_copied(&db, "orders"));
}

#[test]
fn a_table_with_no_identity_is_named_and_not_published_until_it_has_one() {
    let Some(db) = Database::new(&format!("{SHOP}; create table visits (page text); insert into visits values ('a')"))
    else {
        return;
    };
    let project = mirror(&db, json!({}), None);
    let mut run = Running::start(&project, "run p.yaml");
    run.until("the others are copied", || is_copied(&db, "orders"));
    assert_has(&project.read("stderr"), &["`public.visits` is not followed", "replica identity full"]);
    db.run("update visits set page = 'b'; alter table visits replica identity full");
    run.until("it is copied", || is_copied(&db, "visits"));
    db.run("insert into visits values ('b'), ('c'); delete from visits where page = 'c'");
    run.until("it is followed", || is_copied(&db, "visits"));

    db.run("alter table orders drop constraint orders_pkey");
    run.until("it is no longer published", || {
        db.number("select count(*) from pg_publication_tables where tablename = 'orders'") == 0
    });
    db.run("delete from orders where id > 5; alter table orders add primary key (id)");
    run.until("it is copied again", || is_copied(&db, "orders"));
    run.stop();
    let named = mirror(&db, json!({"tables": ["orders", "missing"]}), None);
    assert_has(&named.exits(1, "run p.yaml").stderr, &["no table `missing`"]);
}

#[test]
fn tables_are_chosen_by_patterns_and_told_apart_by_their_schemas() {
    let tables = "create schema eu; create schema us; create table eu.orders (id int primary key); \
        create table us.orders (like eu.orders including all); create table us.\"Odd/Name\" (like eu.orders including all); \
        create table us.audit_1 (like eu.orders including all); insert into eu.orders values (1); \
        insert into us.orders values (2); insert into us.\"Odd/Name\" values (3)";
    let Some(db) = Database::new(tables) else { return };
    let source = shop(&db, json!({"tables": ["eu.*", "us.*"], "exclude": ["*.audit_*"], "until": "end"}));
    let file = |query: &str, path: &str| {
        let sinks = json!({"all": {"type": "file", "input": "shop", "path": path}, "one": {"type": "file", "input": "q", "path": "out.jsonl"}});
        json!({"sources": {"shop": source}, "processors": {"q": {"type": "sql", "query": query}}, "sinks": sinks})
            .to_string()
    };
    let project = Project::new(file("select id from shop.orders", "{schema}-{table}.jsonl"));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["several schemas", "shop.eu.orders"]);
    project.write("p.yaml", file("select id from shop.us.orders", "{table}.jsonl"));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["would both go to", "{schema}"]);
    project.write("p.yaml", file("select id from shop.us.orders", "{schema}-{table}.jsonl"));
    project.exits(0, "run p.yaml");
    let files =
        ["out", "eu-orders", "us-orders", "us-Odd_Name"].map(|name| rows(&project.read(&format!("{name}.jsonl"))));
    assert_eq!(files, [2, 1, 2, 3].map(|id| vec![json!({"id": id})]));
    assert!(!project.path("us-audit_1.jsonl").exists());
}

#[test]
fn a_copy_gives_way_to_a_migration_and_resumes() {
    let table = "create table t (id int primary key, v text); insert into t select n, repeat('x', 2000) from generate_series(1, 10000) n";
    let Some(db) = Database::new(table) else { return };
    let project = mirror(&db, json!({}), None);
    let mut run = Running::start(&project, "run p.yaml --option sources.shop.max_rate=20");
    run.until("the copy is under way", || db.has("copy.t") && db.number("select count(*) from copy.t") > 0);
    db.run("set lock_timeout = '10s'; alter table t add more int default 7");
    drop(run);
    Running::start(&project, "run p.yaml").until("it is copied", || is_copied(&db, "t"));
}

#[test]
fn a_large_value_that_is_read_later_never_shows_beside_an_older_row() {
    // `size` is always the length of the large value, which most updates leave alone.
    let table = format!(
        "create table t (id int primary key, n int, size int, v text); insert into t select generate_series(1, 3), 0, 102400, {LARGE}"
    );
    let Some(db) = Database::new(&table) else { return };
    let file = json!({
        "checkpoint": {"interval": "10ms"},
        "sources": {"shop": shop(&db, json!({}))},
        "processors": {"q": {"type": "sql", "query": "select id, n, size - length(v) as v from shop.t"}},
        "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl", "changelog": true}},
    });
    let (project, mut chance) = (Project::new(file.to_string()), fastrand::Rng::with_seed(17));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(3);
    for _ in 0..300 {
        let more = if chance.u8(..4) == 0 { ", v = v || 'x', size = size + 1" } else { "" };
        db.run(&format!("update t set n = n + 1{more} where id = {}", chance.u8(1..=3)));
        std::thread::sleep(Duration::from_millis(chance.u64(..4)));
    }
    db.run("update t set n = -1");
    run.until("the last change comes", || written(&project).iter().filter(|row| row["n"] == -1).count() == 3);
    assert!(written(&project).iter().all(|row| row["v"] == 0));
}

#[test]
fn a_transaction_that_outgrows_the_replay_buffer_is_written_again_whole() {
    let Some(db) = Database::new("create table t (id int primary key, v text)") else { return };
    let project = mirror(&db, json!({"until": "end"}), None);
    project.exits(0, "run p.yaml");
    db.run(
        "create sequence tries; alter table copy.t add check (id <> 5); \
         create function hang_up() returns trigger language plpgsql as $$ begin \
             if nextval('tries') = 1000 then perform pg_terminate_backend(pg_backend_pid()); end if; return new; end $$; \
         create trigger hang_up after insert on copy.t for each row execute function hang_up(); \
         insert into t select n, repeat('x', 100000) from generate_series(1, 1100) n",
    );
    assert_has(&project.exits(0, "run p.yaml").stderr, &["writing the epoch again"]);
    assert_eq!(db.run("select count(*), sum(id), sum(length(v)) from copy.t"), ["1099|605545|109900000"]);
    assert_eq!(reasons(&project).len(), 1);
}

#[test]
fn a_log_has_the_last_changes_of_a_table_that_is_dropped() {
    let Some(db) = Database::new(SHOP) else { return };
    let sinks = json!({"out": {"type": "file", "input": "shop", "path": "{table}.jsonl"}});
    let source = shop(&db, json!({"until": "end", "snapshot": false, "metadata": {"op": "op"}}));
    let project = Project::new(json!({"sources": {"shop": source}, "sinks": sinks}).to_string());
    project.exits(0, "run p.yaml");
    db.run("insert into orders values (500, 1, 1); delete from customers where id = 1");
    db.run("drop table orders");
    project.exits(0, "run p.yaml");
    assert_eq!(rows(&project.read("orders.jsonl"))[0]["id"], 500);
    assert_eq!(rows(&project.read("customers.jsonl"))[0]["op"], "delete");
}

#[test]
fn a_slot_is_never_left_behind_unnoticed() {
    let Some(db) = Database::new(SHOP) else { return };
    let project = mirror(&db, json!({"until": "end"}), None);
    let file = project.read("p.yaml");
    project.exits(0, "run p.yaml");
    project.write("p.yaml", file.replace("\"shop\"", "\"store\""));
    assert_has(
        &project.exits(2, "run p.yaml").stderr,
        &["`shop` was renamed", &db.slots("slot_name")[0], "tailrace retire"],
    );
    assert_has(&project.exits(1, "retire p.yaml").stderr, &["pg_drop_replication_slot"]);

    project.write("p.yaml", &file);
    eventually("the slot is free", || db.slots("active") == ["f"]);
    assert_has(&project.exits(0, "retire p.yaml").stderr, &["dropped the replication slot"]);
    assert_eq!((db.slots("1").len(), db.number("select count(*) from pg_publication")), (0, 0));
    assert_has(&project.exits(0, "retire p.yaml").stderr, &["no source holds anything"]);
    project.write("p.yaml", file.replace("\"shop\"", "\"store\""));
    project.exits(0, "run p.yaml --reset copy");
}

#[test]
fn the_example_passes_its_test_with_no_server_and_follows_a_database() {
    let project = Project::new(include_str!("../../../../../examples/postgres-copy/pipeline.yaml"));
    project.exits(0, "test p.yaml");
    let Some(db) = Database::new(include_str!("../../../../../examples/postgres-copy/shop.sql")) else { return };
    let mut run = Running::start(&project, &format!("run p.yaml --set SHOP={0} --set REPORTS={0}", db.url));
    run.until("it is copied", || is_copied(&db, "orders") && db.has("copy.revenue"));
    db.run("alter table orders add coupon text; update orders set status = 'cancelled' where id = 3");
    let revenue = || db.run("select country, total from copy.revenue order by 1");
    run.until("it is followed", || is_copied(&db, "orders") && revenue() == ["DE|55.40"]);
}
