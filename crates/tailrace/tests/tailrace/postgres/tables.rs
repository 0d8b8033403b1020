//! Lookup joins.

use super::*;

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
