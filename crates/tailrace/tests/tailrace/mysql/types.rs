//! Every type, by the snapshot and by the log.

use super::*;

/// Each type with some values. Sessions write them in the zone +05:45.
const SAMPLES: [(&str, &[&str]); 52] = [
    ("tinyint", &["-128", "127"]),
    ("tinyint unsigned", &["255"]),
    ("smallint", &["-32768"]),
    ("smallint unsigned", &["65535"]),
    ("mediumint", &["-8388608", "-1", "8388607"]),
    ("mediumint unsigned", &["16777215"]),
    ("int(6) zerofill", &["42", "4294967295"]),
    ("bigint", &["-9223372036854775808"]),
    ("bigint unsigned", &["18446744073709551615"]),
    ("decimal(10,2)", &["-99999999.99", "0.01", "0"]),
    ("decimal(5,5)", &["-0.00001"]),
    ("decimal(38,10)", &["-9999999999999999999999999999.9999999999", "1000000000.000000001"]),
    ("decimal(65,30)", &["-99999999999999999999999999999999999.000000000000000000000000000001", "0"]),
    ("decimal(50,2) zerofill", &["1.5"]),
    ("float", &["0.1", "1.2345678", "3.4028234e38"]),
    ("double", &["0.30000000000000004e0", "-1.7976931348623157e308", "5e-324"]),
    ("bit(1)", &["1", "0"]),
    ("bit(10)", &["b'1000000001'"]),
    ("bit(64)", &["x'ffffffffffffffff'"]),
    ("date", &["'2024-02-29'", "'0001-01-01'", "'9999-12-31'"]),
    ("datetime(3)", &["'1969-12-31 23:59:59.5'"]),
    ("datetime(6)", &["'9999-12-31 23:59:59.999999'"]),
    ("datetime not null default 0", &["0", "'2024-03-31 02:30:00'", "0", "0"]),
    ("timestamp", &["'1970-01-01 05:45:01'"]),
    ("timestamp(5)", &["'2038-01-19 08:59:07.99999'"]),
    ("time", &["'838:59:59'", "'-838:59:59'", "0"]),
    ("time(1)", &["'-00:00:00.5'", "'-01:02:03.4'"]),
    ("time(4)", &["'-00:00:01.0001'"]),
    ("time(6)", &["'-12:34:56.789012'", "'25:00:00.000001'"]),
    ("year", &["1901", "2155", "0"]),
    ("char(5)", &["'ab  '", "''"]),
    ("char(100)", &["'\\t''\"\\\\N\\0é日本🦀'"]),
    ("varchar(300)", &["'ends in a space '"]),
    ("varchar(9) character set latin1", &["'é€ÿ'", "x'81'"]),
    ("varchar(9) character set swe7", &["'Åa'"]),
    ("varchar(9) character set gbk", &["'中文'"]),
    ("varchar(9) character set sjis", &["'日本ｱ\\\\'"]),
    ("varchar(9) character set ujis", &["'丂日ｱ'"]),
    ("varchar(9) character set gb18030", &["'中🦀é'"]),
    ("char(3) character set ucs2", &["'é'"]),
    ("varchar(9) character set utf16", &["'é🦀'"]),
    ("text character set utf16le", &["'é🦀'"]),
    ("char(4) character set utf32", &["'é🦀'"]),
    ("longtext", &["repeat('é', 70000)"]),
    ("binary(4)", &["x'00ff'", "''"]),
    ("varbinary(300)", &["x'00ff5c2700'"]),
    ("mediumblob", &["x'00'", "repeat(x'00ff27', 30000)"]),
    ("enum('a', 'it''s, b', 'c\\\\d', '🦀', '?')", &["2", "3", "4", "5"]),
    ("set('a', 'b', 'c', 'd', 'e', 'f', 'g', '🦀', 'ж')", &["'a,🦀,ж'", "''"]),
    (
        "json",
        &[
            "'{\"bb\": [1, 2.5, 1.0, null], \"a\": {\"é\": \"\\\\n\"}}'",
            "'null'",
            "json_array(repeat('x', 70000), 70000)",
        ],
    ),
    ("geometry", &["st_geomfromtext('polygon((0 0, 1 1, 2 0, 0 0))')"]),
    ("point srid 4326", &["st_geomfromtext('point(1.5 -2)', 4326)"]),
];

#[test]
fn every_type_is_copied_alike_by_the_snapshot_and_by_the_log() {
    let Some(db) = Database::new("set time_zone = '+05:45'") else { return };
    let vector: (_, &[_]) = ("vector(3)", &["string_to_vector('[1, 0.1, -3]')"]);
    let samples =
        Vec::from_iter(SAMPLES.into_iter().chain((db.number("select version() like '9%'") == 1).then_some(vector)));
    let columns = Vec::from_iter(samples.iter().enumerate().map(|(at, (kind, _))| format!("c{at} {kind}"))).join(", ");
    db.run(&format!(
        "create table no_key (id int not null, {columns}, doubled int as (id * 2), hidden int invisible default 4, \
         key ((id + 1))); create table keyed like no_key; alter table keyed add primary key (id)"
    ));
    let fill = |first: usize| {
        for (row, table) in (0..4).flat_map(|row| [(row, "keyed"), (row, "no_key")]) {
            let values = Vec::from_iter(samples.iter().map(|(_, values)| *values.get(row).unwrap_or(&"null")));
            db.run(&format!("insert into {table} values ({}, {}, default)", first + row, values.join(", ")));
        }
    };
    let project = copying(&db, until_end());
    fill(0);
    catch_up(&project, &db);
    assert_eq!(db.copied_columns("keyed"), db.columns(&db.name, "keyed"));
    // With no key, a delete from the log takes away a row of the snapshot only if the two are equal.
    fill(10);
    db.run(
        "delete from no_key where id < 10; update no_key set id = id + 10; update keyed set id = id + 100 where id < 2",
    );
    assert!(!catch_up(&project, &db).contains("again"));
}

#[test]
fn json_from_the_log_is_the_text_that_the_server_prints() {
    let Some(db) = Database::new("create table t (id serial, j json)") else { return };
    let project = logging(&db, json!({}));
    project.exits(0, "run p.yaml");
    let mut random = fastrand::Rng::with_seed(1);
    let doubles = (0..600).map(|at| match at % 3 {
        0 => f64::from_bits(random.u64(..0x7ff << 52)),
        1 => (random.f64() - 0.5) * 10f64.powi(random.i32(-20..20)),
        _ => f64::from(random.u8(..)) * 10f64.powi(random.i32(-20..20)),
    });
    let others = [
        "-0e0, 1.50, -0.05, 0, -32769, 65536, 4294967296, 18446744073709551615, true, null, json_object(), json_array()",
        "cast('2020-01-02 03:04:05.6' as datetime(1)), cast('-100:02:03.4' as time(1)), cast('2020-01-02' as date)",
        "x'00ff', b'101', repeat(x'ab', 57), repeat(x'ab', 200), '\\Z\\b\\t\\r/\\\\\"\u{7f}\u{c}\u{2028}🦀'",
    ];
    for items in doubles.map(|number| format!("{number:e}")).chain(others.map(String::from)) {
        db.run(&format!("insert into t (j) values (json_array({items}))"));
    }
    db.run("update t set j = json_set(j, '$[0]', 1) order by id desc limit 1");
    project.exits(0, "run p.yaml");
    let mut logged = Vec::from_iter(written(&project).iter().map(|row| row["j"].as_str().unwrap().to_owned()));
    logged.remove(logged.len() - 2);
    logged.iter().zip(db.run("select j from t order by id")).for_each(|(logged, printed)| assert_eq!(*logged, printed));
    assert_eq!(logged.len(), 603);
}

#[test]
fn values_have_their_meaning_outside_mysql() {
    let table = "create table t (id int primary key, at timestamp(1), local datetime, d date, t time(1), u bigint unsigned, \
        b bit(1), e enum('a', 'b'), s set('x', 'y'), text varchar(3) character set latin1); set time_zone = '+02:00'";
    let values =
        "'2024-01-01 01:00:00.5', '2024-01-01 01:00:00', 0, '-30:00:00.5', 18446744073709551615, 1, 2, 3, 'é€'";
    let Some(db) = Database::new(&format!("{table}; insert into t values (1, {values})")) else { return };
    let project = logging(&db, json!({}));
    assert_has(&project.exits(0, "run p.yaml").stderr, &["zero dates", "dates_as_text"]);
    db.run(&format!("insert into t values (2, {values})"));
    project.exits(0, "run p.yaml");
    let expected = json!({
        "at": "2023-12-31T23:00:00.500Z", "local": "2024-01-01T01:00:00Z", "d": null, "t": "-30:00:00.5",
        "u": 18446744073709551615u64, "b": true, "e": "b", "s": "x,y", "text": "é€",
    });
    let row = |id: i32, op: &str| with(expected.clone(), json!({"id": id, "op": op}));
    assert_eq!(written(&project), [row(1, "read"), row(2, "insert")]);
}

#[test]
fn a_date_that_no_calendar_has_is_a_dead_letter_unless_dates_are_text() {
    let table = "create table t (id int primary key, d date, at datetime(2)); set sql_mode = 'ALLOW_INVALID_DATES'";
    let Some(db) = Database::new(&format!("{table}; insert into t values (0, null, null), (1, '2020-00-15', 0)"))
    else {
        return;
    };
    let (strict, as_text) = (logging(&db, json!({})), copying(&db, json!({"until": "end", "dates_as_text": true})));
    for statement in ["do 1", "insert into t values (2, 0, '2021-02-31 01:02:03.4'), (3, 0, 0)"] {
        db.run(statement);
        strict.exits(0, "run p.yaml");
        catch_up(&as_text, &db);
    }
    assert_eq!(written(&strict).len(), 2);
    assert_has(&reasons(&strict).concat(), &["`d`: 2020-00-15 is not in the calendar", "2021-02-31 01:02:03.40"]);
    assert_eq!(db.copied_columns("t"), db.columns(&db.name, "t"));
}

#[test]
fn keys_of_every_kind_are_paged_through_and_changed() {
    let keys = [
        ("varchar(9) collate utf8mb4_0900_ai_ci", "concat(elt(n % 3 + 1, 'a', 'B', 'é'), n)"),
        ("varchar(9) character set utf16", "concat(elt(n % 2 + 1, 'z', 'É'), n)"),
        ("enum('z', 'a', 'm')", "n % 3 + 1"),
        ("set('z', 'a')", "n % 4"),
        ("binary(3)", "char(n % 7)"),
        ("bit(9)", "n % 5"),
        ("bigint unsigned", "18446744073709551615 - n % 4"),
        ("decimal(50,2)", "n % 5 - 2.5"),
        ("float", "n % 5 / 10"),
        ("time(1)", "sec_to_time((n % 5 - 2) * 400000.5)"),
        ("timestamp(1)", "from_unixtime(1000000.5 + n % 5)"),
        ("year", "n % 3"),
    ];
    let Some(db) = Database::new("") else { return };
    for (at, (kind, value)) in keys.iter().enumerate() {
        db.run(&format!("create table t{at} (k {kind}, n int, primary key (k, n))"));
        db.run(&format!("insert into t{at} select {value}, n from {}", numbers(700)));
    }
    let project = copying(&db, until_end());
    assert_has(&catch_up(&project, &db), &["8,400"]);
    db.run("update t0 set k = upper(k); update t1 set k = lower(k)");
    (0..keys.len()).for_each(|at| drop(db.run(&format!("delete from t{at} where n % 3 = 0"))));
    catch_up(&project, &db);
}
