//! Joins with what a procedure returns.

use super::*;

/// Joins `in.jsonl` with the table `t`, into `out.jsonl`.
pub fn joining(database: &Database, table: Value, query: &str, records: &[Value]) -> Project {
    let pipeline = json!({
        "checkpoint": {"interval": "100ms"},
        "sources": {"src": {"type": "file", "path": "in.jsonl", "schema": {"k": "bigint", "s": "text"}}},
        "tables": {"t": voltdb(database, table)},
        "processors": {"q": {"type": "sql", "query": query}},
        "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl"}},
    });
    let project = Project::new(pipeline.to_string());
    project.write("in.jsonl", lines(records));
    project
}

fn joined(project: &Project) -> Value {
    project.exits(0, RUN);
    let values = |row: &Value| row.as_object().unwrap().values().cloned().collect::<Value>();
    rows(&project.read("out.jsonl")).iter().map(values).collect()
}

fn keys(keys: &[i64]) -> Vec<Value> {
    keys.iter().map(|key| json!({"k": key})).collect()
}

#[test]
fn the_columns_are_found_and_every_type_is_read_with_its_null() {
    let Some(database) = Database::shared() else { return };
    database.sql(
        "create table $T (id smallint, a tinyint, b smallint, c integer, d bigint, e float, f decimal, g varchar(9), \
         h varbinary(2), i timestamp); \
         create procedure $T_get as select a, b, c, d, e, f, g, h, i from $T where id = ?;",
    );
    database.sql(
        "insert into $T values (1, -127, -2, -3, -9007199254740993, 0.5, -1.25, 'é', x'00ff', '1969-12-31 23:59:59.999999'); \
         insert into $T (id) values (2);",
    );
    let (table, query) = (json!({"procedure": "$T_get", "key": "id"}), "select t.* from src join t on t.id = src.k");
    let project = joining(&database, table, query, &keys(&[1, 3, 65537, -32768, 2]));
    let full = json!([1, -127, -2, -3, -9007199254740993_i64, 0.5, -1.25, "é", "AP8=", "1969-12-31T23:59:59.999999Z"]);
    assert_eq!(joined(&project), json!([full, [2, null, null, null, null, null, null, null, null, null]]));
}

#[test]
fn a_key_has_any_number_of_rows_and_one_that_the_procedure_fails_on_fails_alone() {
    let Some(database) = Database::shared() else { return };
    database.sql(
        "create table $T (k bigint, s varchar(9), n bigint); \
         create procedure $T_get as select k, s, 12 / n as q from $T where k = ? order by n; \
         create procedure $T_from as select k, n as q from $T where k >= ? and s = ? order by k, n;",
    );
    let values = ["1, 'a', 1", "1, 'b', 2", "2, 'a', 0", "3, 'a', 4"];
    database.sql(&values.map(|row| format!("insert into $T values ({row});")).concat());
    let table = json!({"procedure": "$T_get", "key": "k", "schema": {"K": "bigint", "q": "int"}});
    let project =
        joining(&database, table, "select src.k, q from src left join t using (k)", &keys(&[1, 2, 3, 4, 2, 1]));
    assert_eq!(joined(&project), json!([[1, 12], [1, 6], [3, 3], [4, null], [1, 12], [1, 6]]));
    assert_dead(&project, &[(2, &["the table `t`", "divide 12 by 0"]), (5, &["divide 12 by 0"])]);

    // Neither a further equality, nor rows that come for other keys too, repeat a match.
    let records = [json!({"k": 1, "s": "a"}), json!({"k": 1, "s": "b"}), json!({"k": 3, "s": "a"})];
    let query = "select q from src join t on t.s = src.s and t.k = src.k";
    for (table, expected) in [
        (json!({"procedure": "$T_get", "key": "k"}), json!([[12], [6], [3]])),
        (json!({"procedure": "$T_from", "key": ["k", "s"]}), json!([[1], [2], [4]])),
    ] {
        assert_eq!(joined(&joining(&database, table, query, &records)), expected);
    }
}

#[test]
fn a_key_is_asked_for_once_unless_the_cache_has_no_room() {
    let Some(database) = Database::shared() else { return };
    database.sql("create table $T (k bigint); create procedure $T_get as select k from $T where k = ?;");
    let calls = |cache: &str| {
        let count = || {
            let all = database.call("@Statistics", json!(["PROCEDUREPROFILE", 0]));
            all.iter().find(|row| row[1] == format!("{}_get", database.name)).map_or(0, |row| row[3].as_u64().unwrap())
        };
        let table =
            json!({"procedure": "$T_get", "key": "k", "schema": {"k": "bigint"}, "cache": cache, "refresh": "1h"});
        let (project, before) =
            (joining(&database, table, "select src.k from src join t using (k)", &keys(&[1; 40])), count());
        project.exits(0, "run p.yaml --workers 1 --option sources.src.max_rate=100");
        count().saturating_sub(before)
    };
    // A change of the schema by another test resets the statistics, and the next try then passes.
    assert!((0..20).any(|_| calls("1MiB") == 1) && (0..20).any(|_| calls("1B") > 1));
}

#[test]
fn a_procedure_that_does_not_fit_the_table_is_named() {
    let Some(database) = Database::shared() else { return };
    database.sql(
        "create table $T (k bigint, p geography_point); create procedure $T_get as select k from $T where k = ?; \
         create procedure $T_all as select * from $T where k = ?; create procedure $T_drop as delete from $T where k = ?;",
    );
    let schema = json!({"k": "bigint", "s": "text"});
    for (table, words) in [
        (json!({"procedure": "$T_drop", "key": "k"}), "only reads"),
        (json!({"procedure": "$T_get", "key": ["k", "s"]}), "takes 1 parameters, but `key` names 2"),
        (json!({"procedure": "$T_all", "key": "k"}), "`AsText`"),
        (json!({"procedure": "$T_get", "key": "k", "schema": schema}), "returns no column `s`"),
        (json!({"procedure": "$T_get", "key": "k", "password": "hunter2"}), "refused the user"),
    ] {
        let project = joining(&database, table, "select src.k from src join t using (k)", &keys(&[1]));
        let stderr = project.exits(1, RUN).stderr;
        assert!(stderr.contains(words) && !stderr.contains("hunter2"), "{stderr}");
    }
}
