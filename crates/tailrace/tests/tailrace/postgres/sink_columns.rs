//! The columns of the tables that the sink creates and alters.

use super::sink_tables::{assert_copied, content, mirror, mirror_of};
use super::*;

/// Each built-in type that a table may have, less the aliases such as `regclass`, and a value of it.
const BUILT_IN: [(&str, &str); 61] = [
    ("boolean", "t"),
    ("smallint", "-32768"),
    ("integer", "7"),
    ("bigint", "9223372036854775807"),
    ("real", "NaN"),
    ("double precision", "-Infinity"),
    ("numeric", "1.500"),
    ("numeric(5,2)", "-0.25"),
    ("numeric(60,30)", "1e-30"),
    ("money", "12.5"),
    ("text", "a\\\"b,{}"),
    ("varchar(4)", "é "),
    ("varchar", ""),
    ("char(4)", "x"),
    ("bpchar", "x  "),
    ("\"char\"", "x"),
    ("name", "n"),
    ("bytea", "\\x00ff"),
    ("date", "1969-12-31"),
    ("timestamp", "2024-02-29 23:59:59.000001"),
    ("timestamp(0)", "2024-02-29 23:59:59"),
    ("timestamptz", "1999-12-31 23:00:00-02"),
    ("time", "24:00:00"),
    ("time(2)", "12:34:56.78"),
    ("timetz", "12:00:00+05:45"),
    ("interval", "-1 year 2 mons -3 days 04:05:06.7"),
    ("interval day to second(1)", "36 hours"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("json", "{\"a\":  1, \"a\": 2}"),
    ("jsonb", "null"),
    ("jsonpath", "$.a[*] ? (@ > 1)"),
    ("xml", "<a b=\"c\">d</a>"),
    ("bit(3)", "101"),
    ("varbit(5)", "10"),
    ("inet", "192.0.2.1"),
    ("cidr", "2001:db8::/32"),
    ("macaddr", "08:00:2b:01:02:03"),
    ("macaddr8", "08:00:2b:01:02:03:04:05"),
    ("point", "(1.5,2)"),
    ("line", "{1,2,3}"),
    ("lseg", "[(0,0),(1,1)]"),
    ("box", "(1,1),(0,0)"),
    ("path", "[(0,0),(1,1)]"),
    ("polygon", "((0,0),(1,1),(1,0))"),
    ("circle", "<(0,0),2>"),
    ("tsvector", "a:1 'b c':2A"),
    ("tsquery", "a & !b"),
    ("int4range", "empty"),
    ("int8range", "[1,)"),
    ("numrange", "(1.0,2.50]"),
    ("daterange", "[2024-01-01,infinity)"),
    ("tsrange", "[2024-01-01,2024-01-02)"),
    ("tstzrange", "[2024-01-01 00:00+02,)"),
    ("int4multirange", "{[1,2),[5,7)}"),
    ("oid", "4294967295"),
    ("xid", "7"),
    ("xid8", "18446744073709551615"),
    ("tid", "(1,2)"),
    ("pg_lsn", "16/B374D848"),
    ("pg_snapshot", "10:20:10,14"),
    ("int2vector", "1 2"),
];

/// Each column's name and type, and whether it is `not null`.
fn columns(db: &Database, table: &str) -> Vec<String> {
    db.run(&format!(
        "select concat_ws(' ', attname, format_type(atttypid, atttypmod), case when attnotnull then 'not null' end) \
         from pg_attribute where attrelid = '{table}'::regclass and attnum > 0 and not attisdropped order by attnum"
    ))
}

#[test]
fn every_built_in_type_and_an_array_of_it_is_copied_as_it_is() {
    let numbered = || BUILT_IN.iter().enumerate();
    let kinds = String::from_iter(numbered().map(|(at, (kind, _))| format!(", c{at} {kind}, a{at} {kind}[]")));
    let values = numbered().map(|(_, (kind, value))| format!(", $v${value}$v$, array[$v${value}$v$::{kind}]"));
    let values = String::from_iter(values);
    // The rows of `linked` go through the temporary table, and those of `loose` are deleted by all of their values.
    let tables = ["keyed", "linked", "loose"];
    let Some(db) = Database::new(&format!(
        "create table keyed (id int primary key {kinds}); create table linked (like keyed including all); \
         create table loose (like keyed); alter table loose replica identity full"
    )) else {
        return;
    };
    let project = mirror(&db, json!({}));
    project.exits(0, "run p.yaml");
    db.run("alter table copy.linked add foreign key (id) references copy.linked");
    let inserts = format!("insert into NAME values (1 {values}), (2 {values}); insert into NAME values (3)");
    for change in [&inserts, "update NAME set id = -id where id > 1"] {
        tables.iter().for_each(|table| drop(db.run(&change.replace("NAME", table))));
        project.exits(0, "run p.yaml");
        assert_eq!(reasons(&project), [""; 0]);
        assert_copied(&db, &tables);
    }
    assert_eq!(columns(&db, "copy.keyed"), columns(&db, "keyed"));
}

#[test]
fn enums_are_created_and_grow_and_a_type_that_the_target_lacks_is_text() {
    let Some(db) = Database::new(
        "create type mood as enum ('sad', 'it''s fine'); create type pair as (a int, b text); \
         create domain short as varchar(3); \
         create table t (id int primary key, m mood not null, ms mood[], p pair, ps pair[], s short, r regclass, \
             twice int generated always as (2 * id) stored); \
         insert into t values (1, 'sad', '{sad}', '(1,x)', array['(1,x)'::pair], 'abc', 't')",
    ) else {
        return;
    };
    let Some(target) = Database::new("") else { return };
    let project = mirror(&db, json!({"url": target.url}));
    project.exits(0, "run p.yaml");
    let expected =
        ["m copy.mood not null", "ms copy.mood[]", "p text", "ps text[]", "s character varying(3)", "r text"];
    assert_eq!(columns(&target, "copy.t")[1..7], expected);
    db.run("alter type mood add value 'calm' after 'sad'; alter type mood add value 'glad'");
    db.run("insert into t (id, m, ms) values (2, 'glad', '{calm}')");
    project.exits(0, "run p.yaml");
    assert_eq!(target.run("select enum_range(null::copy.mood)"), db.run("select enum_range(null::mood)"));
    assert_eq!(content(&target, "copy.t", "t.*"), content(&db, "t", "t.*"));
}

#[test]
fn a_copy_follows_each_migration() {
    let Some(db) = Database::new(
        "create table t (id int primary key, n smallint not null, name varchar(2) not null, price numeric(4,2), \
             tag uuid, gone int not null); \
         insert into t values (1, 1, 'a', 1.25, gen_random_uuid(), 7), (2, 2, 'b', null, null, 8)",
    ) else {
        return;
    };
    let project = mirror(&db, json!({}));
    let migrations = [
        "select",
        "alter table t add channel text not null default 'web'",
        "alter table t alter id type bigint, alter n type int; \
         insert into t values (5000000000, 70000, 'c', 0, null, 9)",
        "alter table t alter name type varchar(9), alter price type numeric(9,3); \
         update t set name = 'longer', price = 1000.125",
        "alter table t alter tag type text, alter price type numeric; \
         update t set tag = 'any', price = 1e-9 where id = 2",
        "alter table t alter n drop not null; update t set n = null where id = 1",
        "alter table t rename name to title; alter table t add name text; update t set name = 'new' where id = 1",
        "alter table t drop gone; insert into t (id, title) values (3, 'd')",
        "alter table t drop channel; alter table t rename name to channel",
    ];
    for migration in migrations {
        db.run(migration);
        project.exits(0, "run p.yaml");
        let names = db
            .run("select attname from pg_attribute where attrelid = 't'::regclass and attnum > 0 and not attisdropped");
        assert_eq!(content(&db, "copy.t", &names.join(", ")), content(&db, "t", &names.join(", ")), "{migration}");
    }
    let expected = [
        "id bigint not null",
        "n integer",
        "title character varying(9) not null",
        "price numeric",
        "tag text",
        "gone integer",
        "channel_dropped text",
        "channel text",
    ];
    assert_eq!((columns(&db, "copy.t"), reasons(&project)), (expected.map(String::from).to_vec(), Vec::new()));
}

#[test]
fn a_sink_that_cannot_follow_names_the_column_and_loses_nothing() {
    let cases = [
        ("", true, "add coupon text", "must be owner"),
        ("create view copy.v as table copy.t", false, "alter n type bigint", "used by a view"),
    ];
    for (obstacle, is_plain, migration, words) in cases {
        let Some(db) = Database::new(
            "create table t (id int primary key, n int); insert into t values (1, 1); create schema copy; \
             create table copy.t (like t including all)",
        ) else {
            return;
        };
        let plain = db.url_of_plain_role();
        db.run(&format!("grant all on schema copy to plain; grant all on copy.t to plain; {obstacle}"));
        let project = mirror(&db, json!({"url": if is_plain { &plain } else { &db.url }, "create": false}));
        project.exits(0, "run p.yaml");
        db.run(&format!("alter table t {migration}; insert into t values (2, 2)"));
        let column = format!("column `{}`", migration.split(' ').nth(1).unwrap());
        assert_has(&project.exits(1, "run p.yaml").stderr, &[&column, words, "by hand"]);
        db.run(&format!("drop view if exists copy.v; alter table copy.t {migration}"));
        project.exits(0, "run p.yaml");
        assert_copied(&db, &["t"]);
    }
}

#[test]
fn a_required_column_that_was_dropped_before_a_new_start_comes_to_allow_nulls() {
    let Some(db) = Database::new(
        "create table t (id int primary key); insert into t values (1); create schema copy; \
         create table copy.t (id int primary key, gone int not null, own int not null default 7)",
    ) else {
        return;
    };
    mirror(&db, json!({})).exits(0, "run p.yaml");
    assert_eq!(columns(&db, "copy.t"), ["id integer not null", "gone integer", "own integer not null"]);
    assert_eq!(db.run("table copy.t"), ["1|null|7"]);
}

#[test]
fn a_column_that_the_target_generates_is_not_written() {
    let Some(db) = Database::new(
        "create table t (id int primary key, twice int generated always as (2 * id) stored, v text); \
         insert into t (id, v) values (1, 'a'); create schema copy; create table copy.t (like t including all)",
    ) else {
        return;
    };
    mirror_of(&db, json!({"until": "end"}), json!({"create": false})).exits(0, "run p.yaml");
    assert_eq!(db.run("table copy.t"), ["1|2|a"]);
}

#[test]
fn create_adds_and_widens_columns_and_leaves_a_users_own_types_alone() {
    let table = "create table t (id smallint, price numeric(6,4), tag uuid, name varchar(3) not null)";
    let Some(db) = Database::new(table) else { return };
    let schema = json!({"ID": "bigint", "price": "decimal(8,2)", "tag": "text", "name": "text", "days": "date[]"});
    let project = of_rows(schema, [json!({"ID": 70_000, "name": "a"})], db.operator(json!({"create": true})));
    project.exits(0, "check p.yaml --connect");
    assert_eq!(columns(&db, "t").len(), 4);
    project.exits(0, "run p.yaml");
    let expected =
        ["id bigint", "price numeric(10,4)", "tag uuid", "name character varying(3) not null", "days date[]"];
    assert_eq!((columns(&db, "t"), db.count()), (expected.map(String::from).to_vec(), 1));
}
