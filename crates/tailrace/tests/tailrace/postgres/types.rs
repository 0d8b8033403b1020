//! Column types, both ways.

use super::*;

/// Each type, a value of it, and that value in JSON.
fn samples() -> Vec<(&'static str, &'static str, Value)> {
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    vec![
        ("boolean", "true", json!(true)),
        ("smallint", "-32768", json!(-32768)),
        ("integer", "2147483647", json!(2_147_483_647)),
        ("bigint", "-9223372036854775808", json!(i64::MIN)),
        ("real", "0.1", json!(0.1)),
        ("double precision", "0.30000000000000004", json!(0.300_000_000_000_000_04)),
        ("numeric(10,3)", "-0.125", json!(-0.125)),
        ("numeric(9,0)", "100000000", json!(100_000_000)),
        ("numeric", "1234567890123456789012345678901234567890.5", json!("1234567890123456789012345678901234567890.5")),
        ("text", "a\tb\n\\N \u{8}é", json!("a\tb\n\\N \u{8}é")),
        ("varchar(3)", "", json!("")),
        ("bytea", "\\x00ff5c", json!("AP9c")),
        ("date", "1969-12-31", json!("1969-12-31")),
        ("timestamp", "2024-02-29 23:59:59.000001", json!("2024-02-29T23:59:59.000001Z")),
        ("timestamptz", "1999-12-31 23:00:00-02", json!("2000-01-01T01:00:00Z")),
        ("uuid", uuid, json!(uuid)),
        ("json", "{\"a\":  1}", json!("{\"a\":  1}")),
        ("jsonb", "[1, \"\\\"\"]", json!("[1, \"\\\"\"]")),
        ("mood", "glad", json!("glad")),
        ("positive", "7", json!(7)),
        ("time", "12:34:56.5", json!("12:34:56.5")),
        ("interval", "1 day 2 hours", json!("P1DT2H")),
        ("inet", "192.0.2.0/24", json!("192.0.2.0/24")),
        ("integer[]", "{1,NULL,3}", json!([1, null, 3])),
        ("text[]", r#"{"a,b","NULL",NULL,"","{\"\\}"}"#, json!(["a,b", "NULL", null, "", "{\"\\}"])),
        ("bytea[]", r#"{"\\x00ff5c"}"#, json!(["AP9c"])),
        ("timestamptz[]", "{2024-01-01 00:00Z}", json!(["2024-01-01T00:00:00Z"])),
        ("numeric(4,2)[]", "{1.25}", json!([1.25])),
        ("uuid[]", "{}", json!([])),
    ]
}

/// A table `t` of those types, and the statement that adds a row of the values and one of nulls.
fn sampled(samples: &[(&str, &str, Value)]) -> Option<(Database, String)> {
    let columns = String::from_iter(samples.iter().enumerate().map(|(at, (kind, ..))| format!(", c{at} {kind}")));
    let values = String::from_iter(samples.iter().map(|(_, value, _)| format!(", $${value}$$")));
    let db = Database::new(&format!(
        "create type mood as enum ('glad'); create domain positive as int check (value > 0); \
         create table t (id int primary key {columns}); create table copy (like t including all)"
    ))?;
    for setting in
        ["datestyle = 'German'", "timezone = 'Asia/Kathmandu'", "bytea_output = escape", "extra_float_digits = -5"]
    {
        db.run(&format!("alter database {} set {setting}", db.name));
    }
    Some((db, format!("insert into t values (1 {values}); insert into t values (2)")))
}

#[test]
fn a_query_and_the_log_give_the_same_values_whatever_the_settings_of_the_database() {
    let Some((db, insert)) = sampled(&samples()) else { return };
    db.run(&insert);
    let project = to_file(cdc(&db, json!({})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(2);
    db.run("update t set id = id where id = 1; update t set id = id where id = 2");
    run.until_written(4);
    let mut rows = written(&project);
    rows.iter_mut().for_each(|row| row["op"] = Value::Null);
    assert_eq!(rows[..2], rows[2..]);
    for (at, (kind, _, expected)) in samples().into_iter().enumerate() {
        assert_eq!([&rows[0][format!("c{at}")], &rows[1][format!("c{at}")]], [&expected, &Value::Null], "{kind}");
    }
}

#[test]
fn a_copy_of_a_table_is_the_same_by_copy_by_insert_and_by_upsert() {
    // COPY is used only if it can take every column.
    for (types, key) in [(20, None), (samples().len(), None), (samples().len(), Some("id"))] {
        let samples =
            Vec::from_iter(samples().into_iter().take(types).filter(|(kind, ..)| types > 20 || *kind != "numeric"));
        let Some((db, insert)) = sampled(&samples) else { return };
        db.run(&insert);
        pipeline(db.operator(json!({})), db.operator(json!({"table": "copy", "key": key}))).exits(0, "run p.yaml");
        assert_eq!(db.run("select * from copy order by id"), db.run("select * from t order by id"));
    }
}

#[test]
fn decimals_keep_every_digit_at_every_scale() {
    let scales = [0, 1, 4, 7, 20, 37];
    let columns =
        scales.map(|scale| format!("(sign || substr(digits, 1, width) || 'e-{scale}')::numeric(38, {scale}) s{scale}"));
    let Some(db) = Database::new(&format!(
        "create table t as select {} from generate_series(1, 38) width, unnest(array['', '-']) sign, \
         unnest(array[repeat('9', 38), '1' || repeat('0', 37), repeat('0', 38), repeat('1203', 10)]) digits",
        columns.join(", ")
    )) else {
        return;
    };
    pipeline(db.operator(json!({})), db.operator(json!({"table": "copy", "create": true}))).exits(0, "run p.yaml");
    assert_eq!(db.run("select * from copy"), db.run("select * from t"));
}

#[test]
fn json_and_maps_are_created_as_jsonb_and_come_back() {
    let Some(db) = Database::new("") else { return };
    let schema = json!({"doc": "json", "docs": "json[]", "counts": "map(text, bigint)"});
    let rows = [json!({"a": [1, null]}), json!("text"), Value::Null]
        .map(|doc| json!({"doc": doc, "docs": [doc], "counts": {"k": 1}}));
    of_rows(schema.clone(), rows.clone(), db.operator(json!({"create": true}))).exits(0, "run p.yaml");
    assert_eq!(db.run("select doc -> 'a' -> 0, docs[1] -> 'a' -> 0, counts -> 'k' from t limit 1"), ["1|1|1"]);
    let project = to_file(db.operator(json!({"schema": schema})));
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project), rows);
}

#[test]
fn a_created_table_has_a_type_for_each_column_and_nested_ones_come_back() {
    let Some(db) = Database::new("") else { return };
    let schema =
        json!({"id": "bigint", "at": "timestamp", "tags": "text[]", "grid": "int[][]", "user": {"name": "text"}});
    let row = json!({"id": 1, "at": "2024-01-01T00:00:00Z", "tags": ["a"], "grid": [[1], []], "user": {"name": "Ada"}});
    let nulls = json!({"id": 2, "at": null, "tags": null, "grid": null, "user": null});
    of_rows(schema.clone(), [row.clone(), nulls.clone()], db.operator(json!({"create": true}))).exits(0, "run p.yaml");
    let types =
        "select atttypid::regtype from pg_attribute where attrelid = 't'::regclass and attnum > 0 order by attnum";
    assert_eq!(db.run(types), ["bigint", "timestamp with time zone", "text[]", "jsonb", "jsonb"]);
    let project = to_file(db.operator(json!({"schema": schema})));
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project), [row, nulls]);
}

#[test]
fn a_value_that_its_type_cannot_hold_is_a_dead_letter_that_a_wider_schema_replays() {
    let Some(db) = Database::new(
        "create table t (id int primary key, at timestamptz, n numeric(5,2), list int[], doc jsonb); \
         insert into t (id, at) values (1, now()), (2, 'infinity'), (3, '0044-03-15 BC'); insert into t (id, n) values (4, 'NaN'); \
         insert into t (id, list) values (5, '{{1},{2}}'), (6, '[0:1]={1,2}'); insert into t (id, doc) values (7, '{\"a\": 1.5}')",
    ) else {
        return;
    };
    let schema = json!({"id": "int", "at": "timestamp", "n": "decimal(5,2)", "list": "int[]", "doc": {"a": "int"}});
    let project = to_file(db.operator(json!({"schema": schema})));
    project.exits(0, "run p.yaml");
    assert_eq!(ids(&project), [1]);
    let reasons = reasons(&project);
    assert_eq!(reasons.len(), 6);
    reasons
        .iter()
        .zip(["`at`", "`at`", "`n`", "`list`", "`list`", "`doc.a`"])
        .for_each(|(reason, name)| assert_has(reason, &[name]));

    let wider = json!({"doc": "text", "list": "text", "n": "text", "at": "text", "id": "int"});
    project.write("p.yaml", project.read("p.yaml").replace(&schema.to_string(), &wider.to_string()));
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!(ids(&project), [1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(written(&project)[1]["at"], "infinity");
}

#[test]
fn money_is_read_and_written_as_a_decimal() {
    let table = "create table t (id int primary key, m money, ms money[]); create table copy (id int, m money); \
        insert into t values (1, -1234.5, '{0.05, 1000}'), (2, null, null), (3, 92233720368547758.07, '{}')";
    let Some(db) = Database::new(table) else { return };
    let schema = json!({"id": "int", "m": "decimal(19,2)", "ms": "decimal(19,2)[]"});
    let project = to_file(db.operator(json!({"schema": schema})));
    project.exits(0, "run p.yaml");
    assert_has(&project.read("out.jsonl"), &[r#""m":-1234.50,"ms":[0.05,1000.00]"#, r#""m":92233720368547758.07"#]);

    let source = db.operator(json!({"schema": {"id": "int", "m": "decimal(19,2)"}}));
    pipeline(source, db.operator(json!({"table": "copy"}))).exits(0, "run p.yaml");
    assert_eq!(db.run("select id, m from copy order by id"), db.run("select id, m from t order by id"));
}

#[test]
fn numbers_and_times_are_the_same_whether_or_not_an_unusual_value_is_beside_them() {
    let table = "create table t (id int primary key, big bigint, amount numeric(20,2), day date, at timestamptz, local timestamp); \
        insert into t select n, (n - 250) * 36028797018963967, (n - 250) ^ 7::numeric / 100, date '0001-01-01' + n * 7001, \
            timestamptz '1969-12-31Z' + n ^ 3 * interval '100.000501 s', timestamp '0001-01-01' + n * interval '7001 d 61.01 s' \
        from generate_series(0, 499) n; insert into t values (500)";
    let Some(db) = Database::new(table) else { return };
    let copy = |name: &str| {
        let project = pipeline(db.operator(json!({})), db.operator(json!({"table": name, "create": true})));
        project.exits(0, "run p.yaml");
        let differences = format!("(select * from t where id <= 500 except table {name})");
        assert_eq!(db.run(&differences), [""; 0]);
        reasons(&project).len()
    };
    assert_eq!(copy("usual"), 0);
    db.run("insert into t values (501, 0, 'NaN', 'infinity', 'infinity', '-infinity')");
    assert_eq!(copy("mixed"), 1);
}
