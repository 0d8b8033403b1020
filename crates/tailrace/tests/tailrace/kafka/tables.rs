//! One sink that takes all the tables of a database.

use super::*;
use crate::postgres::database::Database;
use crate::project::assert_has;

const TABLES: &str = "
    create table orders (id int primary key, total numeric(6,2));
    create table \"order lines\" (order_id int, line int, sku text, primary key (order_id, line));
    insert into orders values (1, 1.5), (2, 2.5);
    insert into \"order lines\" values (1, 1, 'a');";

fn copying(db: &Database, sink: Value) -> Project {
    pipeline(json!({"type": "postgres", "url": db.url, "mode": "cdc", "tables": ["public.*"], "until": "end"}), sink)
}

/// Each message's key and value, in the order of the keys and then of the offsets.
fn messages(kafka: &Kafka, topic: &str) -> Vec<[Value; 2]> {
    let json = |bytes: Option<&[u8]>| bytes.map_or(Value::Null, |bytes| serde_json::from_slice(bytes).unwrap());
    let mut found = Vec::from_iter(kafka.committed(topic).iter().map(|it| [json(it.key()), json(it.payload())]));
    found.sort_by_key(|[key, _]| key.to_string());
    found
}

#[test]
fn each_table_has_its_topic_and_key_and_a_new_table_or_column_follows() {
    let (Some(kafka), Some(db)) = (Kafka::shared(), Database::new(TABLES)) else { return };
    let project = copying(&db, with(operator(&kafka, &format!("{}.{{table}}", db.name)), json!({"create": true})));
    let of = |table: &str| messages(&kafka, &format!("{}.{table}", db.name));
    project.exits(0, "run p.yaml");
    db.run("delete from orders where id = 1; alter table orders add note text; update orders set note = 'x'");
    db.run("create table shops (name text primary key); insert into shops values ('7')");
    project.exits(0, "run p.yaml");
    assert_eq!(
        of("orders"),
        [
            [json!(1), json!({"id": 1, "total": 1.5})],
            [json!(1), Value::Null],
            [json!(2), json!({"id": 2, "total": 2.5})],
            [json!(2), json!({"id": 2, "total": 2.5, "note": "x"})],
        ]
    );
    assert_eq!(of("order_lines"), [[json!({"order_id": 1, "line": 1}), json!({"order_id": 1, "line": 1, "sku": "a"})]]);
    assert_eq!(of("shops"), [[json!(7), json!({"name": "7"})]]);
}

#[test]
fn events_name_their_table_and_a_delete_is_an_event_and_then_a_tombstone() {
    let (Some(kafka), Some(db)) = (Kafka::shared(), Database::new(TABLES)) else { return };
    let options = json!({"create": true, "format": {"type": "debezium", "include_schema": false}});
    let project = copying(&db, with(operator(&kafka, &format!("{}.{{schema}}.{{table}}", db.name)), options));
    project.exits(0, "run p.yaml");
    db.run("delete from orders where id = 1");
    project.exits(0, "run p.yaml");
    let [[key, written], [_, deleted], [_, tombstone], _] =
        &messages(&kafka, &format!("{}.public.orders", db.name))[..]
    else {
        panic!("there are not four messages")
    };
    assert_eq!((key, &written["after"]), (&json!({"id": 1}), &json!({"id": 1, "total": "1.50"})));
    assert!(written["op"] == "u" && written["before"].is_null() && written["source"]["table"] == "orders");
    assert!(deleted["op"] == "d" && deleted["before"] == json!({"id": 1, "total": null}) && tombstone.is_null());

    db.run("alter table orders rename id to number; insert into orders values (3, 1)");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["`id` is now `number`", "new topic"]);
}

#[test]
fn tables_that_would_share_a_topic_are_refused() {
    let (Some(kafka), Some(db)) = (Kafka::shared(), Database::new(TABLES)) else { return };
    assert_has(&copying(&db, operator(&kafka, "all")).exits(2, "run p.yaml").stderr, &["{table}"]);
    db.run("create table order_lines (id int primary key)");
    assert_has(&copying(&db, operator(&kafka, "a.{table}")).exits(2, "run p.yaml").stderr, &["share the topic"]);
}

#[test]
fn each_topic_has_its_own_limit_on_a_message() {
    let tables = "create table a (id int primary key, text text); create table b (like a including all);
        insert into a values (1, repeat('x', 30000)), (2, ''); insert into b select * from a";
    let (Some(kafka), Some(db)) = (Kafka::shared(), Database::new(tables)) else { return };
    kafka.create(&format!("{}.a", db.name), 1, &[("max.message.bytes", "20000")]);
    let project = copying(&db, with(operator(&kafka, &format!("{}.{{table}}", db.name)), json!({"create": true})));
    project.exits(0, "run p.yaml");
    assert_eq!(["a", "b"].map(|table| messages(&kafka, &format!("{}.{table}", db.name)).len()), [1, 2]);
    assert_has(&dead_letters(&project)[0]["error"].to_string(), &["too large", ".a`"]);
}

#[test]
fn kills_lose_and_repeat_no_change_of_any_table() {
    let tables = "create table a (n int primary key); create table b (n int primary key)";
    let (Some(kafka), Some(db)) = (Kafka::shared(), Database::new(tables)) else { return };
    let project = copying(&db, with(operator(&kafka, &format!("{}.{{table}}", db.name)), json!({"create": true})));
    project.exits(0, "run p.yaml");
    project.write("live.yaml", project.read("p.yaml").replace(r#","until":"end""#, ""));
    let (mut random, mut count) = (fastrand::Rng::with_seed(17), 0);
    for _ in 0..crate::running::kills() {
        let mut run = Running::start(&project, "run live.yaml");
        run.until("it follows the log", || db.slots("active") == ["t"]);
        for _ in 0..random.usize(20..60) {
            db.run(&format!("insert into a values ({count}); insert into b values ({count}); select pg_sleep(0.02)"));
            count += 1;
        }
    }
    project.exits(0, "run p.yaml");
    for table in ["a", "b"] {
        assert_eq!(committed(&kafka, &format!("{}.{table}", db.name)), Vec::from_iter(0..count));
    }
}
