use super::*;

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    for (sink, words) in [
        (json!({"partition_by": "dya(id)"}), "`dya(id)` is no partition transform"),
        (json!({"partition_by": "day(id)"}), "cannot partition by a column of bigint"),
        (json!({"partition_by": "bucket(0, id)"}), "bucket(N, column)"),
        (json!({"partition_by": ["bucket(16", "id)"]}), "put an item with a comma in quotes"),
        (json!({"partition_by": ["part", "identity(part)"]}), "repeats an earlier partition"),
        (json!({"partition_by": "prat"}), "did you mean `part`"),
        (json!({"key": []}), "`key` names no column"),
        (json!({"commit_interval": "0s"}), "more than 0"),
        (json!({"memory": "1KiB"}), "at least 1MiB"),
        (json!({"properties": {"format-version": "3"}}), "sets `format-version` by itself"),
    ] {
        let (project, _) = Orders::new(sink);
        assert_has(&project.exits(2, "run p.yaml").stderr, &[words]);
        assert!(!project.path("lake").exists());
    }
}

#[test]
fn an_input_that_a_table_cannot_hold_is_refused_with_the_way_on() {
    for (query, words) in [
        ("select part from orders", "has no key to find a row by"),
        ("select id, cast('2024-01-01' as timestamp(9)) as at from orders", "`at` has nanoseconds"),
    ] {
        let mut pipeline: Value = serde_json::from_str(&pipeline(json!({"input": "q"}))).unwrap();
        pipeline["processors"]["q"] = json!({"type": "sql", "query": query});
        assert_has(&Project::new(pipeline.to_string()).exits(2, "check p.yaml").stderr, &[words]);
    }
}
