//! Another writer of the same table, and what may be done to a table behind the sink's back.

use std::process::Command;

use super::*;
use crate::queries::generation;

fn copy(project: &Project, from: &str, to: &str) {
    assert!(Command::new("cp").arg("-a").args([from, to].map(|name| project.path(name))).status().unwrap().success());
}

#[test]
fn waiting_deletes_follow_their_rows_through_another_writers_compaction() {
    let (project, mut orders) = Orders::new(json!({"memory": "1MiB"}));
    orders.change(&project, 0..20_000);
    project.exits(0, "run p.yaml");
    let mut run = Running::start(&project, FOLLOW);
    // These are more than its buffer holds, so most are resolved to positions at once.
    for ids in [0..6000, 3000..9000] {
        orders.change(&project, ids);
        let before = generation(&project);
        run.until("it has checkpointed", || generation(&project) >= before + 2);
    }

    let source = json!({"type": "file", "path": "in.jsonl", "schema": {"id": "bigint", "part": "int", "n": "bigint"}});
    let other = crate::running::pipeline(source, json!({"type": "iceberg", "path": project.path("lake")}));
    for id in 20_000..20_005 {
        orders.expected.insert(id, json!({"id": id, "part": 0, "n": 0}));
        append(&other, "in.jsonl", [orders.expected[&id].clone()]);
        other.exits(0, "run p.yaml");
    }
    assert!(snapshots(&project).iter().any(|snapshot| snapshot["summary"]["operation"] == "replace"));

    orders.change(&project, 19_990..20_003);
    run.stop();
    project.exits(0, "run p.yaml");
    assert!(orders.are_in(&project));
}

#[test]
fn a_new_state_takes_the_table_over() {
    let (project, mut orders) = Orders::new(json!({"partition_by": "part"}));
    for _ in 0..2 {
        orders.change_some(&project, 500, 500);
        project.exits(0, "run p.yaml");
    }
    std::fs::remove_dir_all(project.path("state")).unwrap();
    project.write("p.yaml", pipeline(json!({})));
    project.write("log.jsonl", "");
    let ids = Vec::from_iter(orders.expected.keys().copied().step_by(2));
    for id in ids {
        orders.expected.insert(id, json!({"id": id, "part": 9, "n": 0}));
        append(&project, "log.jsonl", [orders.expected[&id].clone()]);
    }
    project.exits(0, "run p.yaml");
    assert!(orders.are_in(&project));
}

#[test]
fn a_table_that_lacks_committed_rows_stops_the_run_until_it_is_restored() {
    let (project, mut orders) = Orders::new(json!({}));
    for _ in 0..2 {
        orders.change(&project, 0..10);
        project.exits(0, "run p.yaml");
    }
    let (good, first) = (metadata(&project, "lake"), snapshots(&project)[0]["snapshot-id"].clone());
    let roll_back = |it: &mut Value| {
        (it["current-snapshot-id"], it["refs"]["main"]["snapshot-id"]) = (first.clone(), first.clone())
    };
    let empty = |it: &mut Value| (it["current-snapshot-id"], it["refs"]) = (Value::Null, json!({}));
    let replace = |it: &mut Value| it["table-uuid"] = "9c12d441-03fe-4693-9a96-a0705ddf69c1".into();
    let forget = |it: &mut Value| it["properties"] = json!({});
    orders.change(&project, 5..15);
    for (edit, words) in [
        (&roll_back as &dyn Fn(&mut Value), "was rolled back"),
        (&empty, "was replaced"),
        (&replace, "was replaced by another"),
        (&forget, "was put back to older metadata"),
    ] {
        edit_metadata(&project, edit);
        assert_has(&project.exits(1, "run p.yaml").stderr, &[words, "--fresh"]);
        edit_metadata(&project, |it| *it = good.clone());
    }
    project.exits(0, "run p.yaml");
    assert!(orders.are_in(&project));

    std::fs::remove_dir_all(project.path("lake")).unwrap();
    assert_has(&project.exits(1, "run p.yaml").stderr, &["was dropped"]);
    project.exits(0, "run p.yaml --fresh");
    assert!(orders.are_in(&project));
}

#[test]
fn an_old_copy_of_the_state_repeats_nothing() {
    let (project, mut orders) = Orders::new(json!({}));
    orders.change(&project, 0..10);
    project.exits(0, "run p.yaml");
    copy(&project, "state", "backup");
    orders.change(&project, 5..15);
    project.exits(0, "run p.yaml");
    assert_has(&project.exits(1, "run p.yaml --option state=backup").stderr, &["the state is an old copy"]);
    assert!(orders.are_in(&project));
}
