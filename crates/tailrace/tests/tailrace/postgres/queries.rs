//! Queries between `mode: cdc` and the sink. Each result must equal the database's own answer to the same query.

use std::time::Duration;

use super::*;

const SHOP: &str = "create table customers (id int primary key, country text, notes text); \
    create table orders (id int primary key, customer_id int, total numeric(12,2), status text); \
    insert into customers select n, (array['de', 'fr', null])[n % 3 + 1] from generate_series(1, 20) n; \
    insert into orders select n, n % 25, n / 7.0, 'new' from generate_series(1, 300) n";

/// A pipeline from the tables that `query` names to the table `copy`.
fn of_query(db: &Database, query: &str) -> Project {
    let tables = ["customers", "orders"].into_iter().filter(|table| query.contains(table));
    let pipeline = json!({
        "checkpoint": {"interval": "20ms"},
        "sources": Value::from_iter(tables.map(|table| (table, updating(db, json!({"table": table}))))),
        "processors": {"result": {"type": "sql", "query": query}},
        "sinks": {"out": to_copy(db, json!({"input": "result"}))},
    });
    Project::new(pipeline.to_string())
}

/// Checks the result after the snapshot and after each of `changes`.
fn follows(db: &Database, query: &str, changes: &[&str]) {
    let project = of_query(db, query);
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copy_is(db, query);
    for change in changes {
        db.run(change);
        run.until_copy_is(db, query);
    }
    run.stop();
    assert_eq!(reasons(&project), [""; 0]);
}

#[test]
fn a_filter_passes_deletes_and_takes_away_a_row_that_no_longer_matches() {
    let Some(db) = Database::new(SHOP) else { return };
    let changes = [
        "delete from orders where id % 5 = 0",
        "update orders set status = 'cancelled' where id % 3 = 0",
        "update orders set status = 'new', id = -id where id < 50",
    ];
    follows(&db, "select id, total from orders where status = 'new'", &changes);
}

#[test]
fn an_order_meets_the_price_that_the_table_had_at_its_time() {
    let setup = "create table prices (sku text primary key, price int); insert into prices values ('a', 1)";
    let Some(db) = Database::new(setup) else { return };
    let joined = "select price from orders o asof join prices p match_condition (o.at >= p.changed_at) using (sku)";
    let orders = json!({"type": "file", "path": "in.jsonl", "schema": {"sku": "text", "at": "timestamp"}});
    let pipeline = json!({
        "sources": {
            "log": cdc(&db, json!({"table": "prices", "until": "end", "metadata": {"op": "op", "at": "committed_at"}})),
            "orders": with(orders, json!({"event_time": {"column": "at"}})),
        },
        "processors": {
            "timed": {"type": "sql", "query": "select *, coalesce(at, to_timestamp(0)) as changed_at from log"},
            "prices": {"type": "upsert", "input": "timed", "key": "sku", "op": "op", "event_time": {"column": "changed_at"}},
            "priced": {"type": "sql", "query": joined},
        },
        "sinks": {"out": {"type": "file", "input": "priced", "path": "out.jsonl"}},
    });
    let project = Project::new(pipeline.to_string());
    project.write("in.jsonl", "");
    project.exits(0, "run p.yaml");
    let changes = ["select", "update prices set price = 2", "delete from prices", "insert into prices values ('a', 3)"];
    let order_after = |change| {
        db.run(change);
        db.run("select json_build_object('sku', 'a', 'at', clock_timestamp())").concat() + "\n"
    };
    project.write("in.jsonl", changes.map(order_after).concat());
    project.exits(0, "run p.yaml");
    assert_eq!(Value::from_iter(written(&project).iter().map(|row| row["price"].clone())), json!([1, 2, null, 3]));
}

#[test]
fn an_aggregate_with_no_key_is_one_row_and_none_once_its_condition_fails() {
    let Some(db) = Database::new(SHOP) else { return };
    let changes = ["delete from orders where id > 100", "delete from orders", "insert into orders values (1, 1, 2)"];
    follows(&db, "select count(*) as n, max(total) as high from orders having count(*) > 0", &changes);
}

#[test]
fn a_large_value_that_no_step_reads_does_not_hold_back_its_row() {
    let Some(db) = Database::new(&format!("{SHOP}; update customers set notes = {LARGE} where id = 1")) else { return };
    let changes = ["update customers set country = 'es' where id = 1", "delete from customers where country is null"];
    follows(&db, "select country, count(*) as n from customers group by country", &changes);
}

#[test]
fn a_join_and_its_groups_equal_the_answer_of_the_database_through_kills() {
    let (Some(db), mut chance) = (Database::new(SHOP), fastrand::Rng::with_seed(16)) else { return };
    let query = "select c.country, count(*) as n, sum(o.total) as total, max(o.total) as high \
        from orders o join customers c on o.customer_id = c.id where o.status <> 'cancelled' group by c.country";
    let project = of_query(&db, query);
    for _ in 0..kills() {
        let mut run = Running::start(&project, &format!("run p.yaml --workers {}", chance.u8(1..=3)));
        run.until_copy_is(&db, query);
        for _ in 0..40 {
            let n = chance.u32(..350);
            let changes = [
                format!("delete from orders where id = {n}"),
                format!("update orders set status = 'cancelled' where id = {n}"),
                format!("insert into orders values ({n}, {n} % 25, {n}, 'new') on conflict do nothing"),
                format!("update customers set country = nullif('c' || {n} % 4, 'c0') where id = {n} % 20"),
            ];
            db.run(&changes[chance.usize(..changes.len())]);
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    Running::start(&project, "run p.yaml").until_copy_is(&db, query);
    assert_eq!(reasons(&project), [""; 0]);
}
