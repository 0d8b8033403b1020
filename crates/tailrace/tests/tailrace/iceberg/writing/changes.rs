use std::time::Duration;

use super::*;

#[test]
fn a_table_follows_random_changes_through_kills() {
    let often =
        json!({"commit_interval": "60ms", "memory": "1MiB", "snapshot_retention": "1s", "partition_by": "part"});
    for sink in [often, json!({"memory": "1MiB"}), json!({})] {
        let (project, mut orders) = Orders::new(sink);
        for _ in 0..kills() {
            let _run = Running::start(&project, FOLLOW);
            for _ in 0..orders.chance.u8(3..8) {
                let count = orders.chance.usize(1..3000);
                orders.change_some(&project, count, 6000);
                std::thread::sleep(Duration::from_millis(orders.chance.u64(..300)));
            }
        }
        project.exits(0, "run p.yaml");
        assert!(orders.are_in(&project));
    }
}

#[test]
fn rows_wait_in_the_state_for_the_commit_interval_and_make_one_file() {
    let (project, mut orders) = Orders::new(json!({}));
    let mut run = Running::start(&project, FOLLOW);
    for _ in 0..5 {
        orders.change(&project, 0..100);
        let generation = crate::queries::generation(&project);
        run.until("it has checkpointed", || crate::queries::generation(&project) >= generation + 2);
    }
    assert_eq!(snapshots(&project).len(), 0);
    run.stop();
    project.exits(0, "run p.yaml");
    assert!(orders.are_in(&project));
    assert_eq!((total(&project, "data-files"), total(&project, "delete-files")), (1, 0));
}

#[test]
fn a_file_whose_rows_are_all_deleted_goes_and_an_idle_run_makes_no_snapshot() {
    let (project, mut orders) = Orders::new(json!({}));
    orders.change(&project, 0..50);
    project.exits(0, "run p.yaml");
    for ids in [0..20, 20..50, 0..0] {
        append(&project, "log.jsonl", ids.map(|id| json!({"op": "delete", "id": id})));
        project.exits(0, "run p.yaml");
    }
    let operations = Vec::from_iter(snapshots(&project).iter().map(|it| it["summary"]["operation"].clone()));
    assert_eq!(operations, ["append", "delete", "delete"]);
    assert_eq!((total(&project, "data-files"), total(&project, "delete-files")), (0, 0));
}

#[test]
fn a_key_makes_appended_rows_replace_those_that_the_table_had_before() {
    let source = json!({"type": "file", "path": "in.jsonl", "schema": {"k": "text", "n": "bigint"}});
    let project = crate::running::pipeline(source, json!({"type": "iceberg", "path": "lake"}));
    let row = |k: Value, n: i64| json!({"k": k, "n": n});
    append(&project, "in.jsonl", [row("a".into(), 1), row("a".into(), 2), row("b".into(), 3), row(Value::Null, 4)]);
    project.exits(0, "run p.yaml");
    append(&project, "in.jsonl", [row("a".into(), 5), row(Value::Null, 6), row("a".into(), 7)]);
    project.exits(0, "run p.yaml --option sinks.out.key=k");
    let expected = [row("b".into(), 3), row(Value::Null, 6), row("a".into(), 7)];
    assert_eq!(query(&project, "select * from 'lake' order by n"), expected);
}

#[test]
fn rising_keys_are_found_again_and_one_that_repeats_replaces_its_row() {
    let source = json!({"type": "file", "path": "in.jsonl", "schema": {"id": "bigint", "n": "bigint"}});
    let project =
        crate::running::pipeline(source, json!({"type": "iceberg", "path": "lake", "key": "id", "memory": "1MiB"}));
    let ids = (-20_000..10_000).chain(9999..30_000).chain(-100..100).chain(30_000..40_000);
    append(&project, "in.jsonl", ids.enumerate().map(|(n, id)| json!({"id": id, "n": n})));
    project.exits(0, "run p.yaml");
    append(&project, "in.jsonl", (39_000..41_000).map(|id| json!({"id": id, "n": -1})));
    project.exits(0, "run p.yaml");
    let counts = "select count(*) as n, count(distinct id) as ids, max(n) filter (where id = 9999) as last from 'lake'";
    assert_eq!(query(&project, counts), [json!({"n": 61_000, "ids": 61_000, "last": 30_000})]);
}

#[test]
fn a_result_with_one_row_has_one_row() {
    let mut pipeline: Value = serde_json::from_str(&pipeline(json!({"input": "total"}))).unwrap();
    pipeline["processors"]["total"] = json!({"type": "sql", "query": "select count(*) as n from orders"});
    let (project, mut orders) = Orders::new(json!({}));
    project.write("p.yaml", pipeline.to_string());
    for ids in [0..30, 10..90] {
        orders.change(&project, ids);
        project.exits(0, "run p.yaml");
        assert_eq!(query(&project, "select * from 'lake'"), [json!({"n": orders.expected.len()})]);
    }
}

#[test]
fn another_partitioning_holds_for_new_rows_and_old_ones_are_still_found() {
    let (project, mut orders) = Orders::new(json!({}));
    for partition_by in
        [json!(null), json!("part"), json!(["bucket(4, id)", "truncate(1000000000, n)"]), json!("part"), json!([])]
    {
        project.write("p.yaml", pipeline(json!({"partition_by": partition_by})));
        orders.change_some(&project, 200, 300);
        project.exits(0, "run p.yaml");
        assert!(orders.are_in(&project));
    }
    let metadata = metadata(&project, "lake");
    assert_eq!((metadata["partition-specs"].as_array().unwrap().len(), &metadata["default-spec-id"]), (3, &json!(0)));
}
