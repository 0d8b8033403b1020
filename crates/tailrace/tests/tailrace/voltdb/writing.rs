//! Rows into tables and procedures.

use super::*;

#[test]
fn every_type_arrives_as_it_was_and_what_would_be_taken_for_null_is_refused() {
    let Some(database) = Database::shared() else { return };
    database.sql(
        "create table $T (row_id integer not null, flag tinyint, small smallint, big bigint, ratio float, price decimal, \
         name varchar(20), raw varbinary(4), seen timestamp, born timestamp, place geography_point, spare bigint)",
    );
    let schema = json!({
        "name": "text", "Row Id": "bigint", "flag": "boolean", "small": "int", "big": "bigint", "ratio": "double",
        "price": "decimal(30,13)", "raw": "bytes", "seen": "timestamp", "born": "date", "place": "text",
    });
    let full = json!({
        "name": "é'); drop\0😀", "Row Id": 1, "flag": true, "small": -32767, "big": i64::MAX, "ratio": -0.1,
        "price": "-12345678901234567.000000000001", "raw": "AP8=", "seen": "1969-12-31T23:59:59.999999Z",
        "born": "1970-01-02", "place": "POINT (1.5 -2.0)",
    });
    let with = |column: &str, value: Value| json!({"Row Id": 3, column: value});
    let records = [
        full,
        json!({"Row Id": 2, "name": ""}),
        with("big", json!(i64::MIN)),
        with("small", json!(-32768)),
        with("small", json!(32768)),
        with("ratio", json!(f64::MIN)),
        with("price", json!("0.0000000000001")),
        with("name", json!("x".repeat(21))),
        with("name", json!("x".repeat(2 << 20))),
        with("place", json!("nowhere")),
        json!({"name": "no id"}),
    ];
    let project = writing(&database, schema, json!({"table": "$T"}), &records);
    project.exits(0, RUN);
    let (name, price, day) = (&records[0]["name"], &records[0]["price"], 86_400_000_000_i64);
    let expected = [
        json!([1, 1, -32767, i64::MAX, "-0.1", price, name, "00ff", -1, day, "POINT (1.5 -2.0)", null]),
        json!([2, null, null, null, null, null, "", null, null, null, null, null]),
    ];
    assert_eq!(database.sql("select * from $T order by row_id"), expected);
    assert_dead(
        &project,
        &[
            (3, &["`big`", "for null"]),
            (4, &["`small`", "for null"]),
            (5, &["`small`", "does not fit"]),
            (6, &["`ratio`", "for null"]),
            (7, &["`price`", "does not fit"]),
            (8, &["VARCHAR(20)", "NAME"]),
            (9, &["`name`", "limit is 1048576"]),
            (10, &["nowhere"]),
            (11, &["`Row Id`", "not null"]),
        ],
    );
}

#[test]
fn a_rejected_row_among_good_ones_is_a_dead_letter_and_the_counts_add_up() {
    let Some(database) = Database::shared() else { return };
    database.sql("create table $T (id bigint not null primary key, s varchar(20)); partition table $T on column id;");
    let mut records = Vec::from_iter((0..2000).map(|id| json!({"id": id, "s": "first"})));
    records.insert(1200, json!({"id": 7, "s": "second"}));
    let project = writing(&database, json!({"id": "bigint", "s": "text"}), json!({"table": "$T"}), &records);
    project.exits(0, &format!("{RUN} --summary summary.json"));
    assert_eq!(database.sql("select s, count(*) from $T group by s"), [json!(["first", 2000])]);
    assert_dead(&project, &[(1201, &["CONSTRAINT VIOLATION", "UNIQUE"])]);
    assert!(!project.exits(0, "dead-letters list p.yaml").stdout.contains("first"), "it shows another row");
    let counts = &project.read("summary.json").parse::<Value>().unwrap()["operators"]["out"];
    assert_eq!([&counts["in"], &counts["out"], &counts["dead_lettered"]], [2001, 2000, 1]);
}

#[test]
fn a_procedure_in_java_gets_the_columns_in_order_and_may_abort() {
    let Some(database) = Database::shared() else { return };
    let id = fastrand::i64(0..);
    let records = [5, -1, 7].map(|amount| json!({"account": id, "sum": amount, "slip": "AQI="}));
    let schema = json!({"account": "bigint", "sum": "bigint", "slip": "bytes"});
    let project = writing(&database, schema, json!({"procedure": "deposit"}), &records);
    project.exits(0, RUN);
    let deposits = database.sql(&format!("select amount, receipt from deposits where id = {id} order by amount"));
    assert_eq!(json!(deposits), json!([[5, "0102"], [7, "0102"]]));
    assert_dead(&project, &[(2, &["a deposit cannot be negative"])]);
}

#[test]
fn a_column_that_is_left_out_takes_its_default_or_stays_as_it_is() {
    let Some(database) = Database::shared() else { return };
    database
        .sql("create table $T (kind varchar(9) default 'new' not null, id bigint not null primary key, s varchar(9))");
    database.sql("insert into $T values ('old', 1, 'a')");
    let schema = json!({"s": "text", "id": "bigint"});
    let records = [json!({"id": 2, "s": "'?"}), json!({"id": 4, "s": "far too long"}), json!({"id": 5})];
    let inserting = writing(&database, schema.clone(), json!({"table": "$T"}), &records);
    inserting.exits(0, RUN);
    assert_dead(&inserting, &[(2, &["VARCHAR(9)"])]);
    let records = [json!({"id": 1, "s": "b"}), json!({"id": 3, "s": "c"})];
    writing(&database, schema, json!({"table": "$T", "mode": "upsert"}), &records).exits(0, RUN);
    let expected = json!([["old", 1, "b"], ["new", 2, "'?"], ["new", 3, "c"], ["new", 5, null]]);
    assert_eq!(json!(database.sql("select * from $T order by id")), expected);
}

#[test]
fn the_last_upsert_of_a_key_wins() {
    let Some(database) = Database::shared() else { return };
    database.sql(
        "create table $T (k bigint not null primary key, n bigint, spare bigint); partition table $T on column k;",
    );
    let records = Vec::from_iter((0..1500).map(|n| json!({"k": n / 15, "n": n})));
    for schema in [json!({"k": "bigint", "n": "bigint", "spare": "bigint"}), json!({"k": "bigint", "n": "bigint"})] {
        database.sql("delete from $T");
        writing(&database, schema, json!({"table": "$T", "mode": "upsert"}), &records).exits(0, RUN);
        assert_eq!(database.sql("select count(*) from $T where n = k * 15 + 14"), [json!([100])]);
    }
}
