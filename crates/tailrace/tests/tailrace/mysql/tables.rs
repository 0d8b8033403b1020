//! Lookup joins.

use super::*;

#[test]
fn a_table_gives_the_same_matches_whole_and_by_key() {
    let table = "create table t (n tinyint, code varchar(9) character set latin1, name text, key (n, code)); \
        insert into t values (1, 'é', 'Ada'), (2, 'é', null), (1, 'x', 'Grace')";
    let Some(db) = Database::new(table) else { return };
    let keys = [(1, "é"), (70_000, "é"), (1, "'); drop table t -- "), (1, "日本"), (2, "é"), (1, "X"), (1, "x ")];
    for load in ["whole", "by_key"] {
        let project = Project::new(
            json!({
                "sources": {"src": {"type": "file", "path": "in.jsonl", "schema": {"id": "int", "n": "int", "code": "text"}}},
                "tables": {"t": db.operator(json!({"load": load}))},
                "processors": {"q": {"type": "sql", "query": "select id, name from src join t using (n, code)"}},
                "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl"}},
            })
            .to_string(),
        );
        let lines = (0..).zip(keys).map(|(id, (n, code))| format!("{}\n", json!({"id": id, "n": n, "code": code})));
        project.write("in.jsonl", String::from_iter(lines));
        project.exits(0, "run p.yaml");
        assert_eq!(written(&project), [json!({"id": 0, "name": "Ada"}), json!({"id": 4, "name": null})], "{load}");
    }
}
