//! No commit shows a part of a source's transaction. Money only moves between accounts, so its sum never changes.

use super::*;

const ACCOUNTS: &str =
    "create table t (id int primary key, cents bigint); insert into t select generate_series(1, 4000), 0";

/// Notes the copy's sum in each of the sink's transactions, all of which end by storing their epoch.
const AUDIT: &str = "create table sums (cents bigint); \
    create function audit() returns trigger language plpgsql as $$ begin \
        insert into sums select sum(cents) from copy; return null; end $$; \
    create trigger audit after insert or update on tailrace_epochs for each row execute function audit()";

/// Takes from the first `count` accounts, and then gives to the last.
fn transfer(count: u32) -> String {
    format!(
        "update t set cents = cents - 3 where id <= {count}; update t set cents = cents + 3 where id > 4000 - {count};"
    )
}

#[test]
fn a_copy_has_the_same_sum_at_every_commit_also_after_a_stop_and_a_kill_in_a_large_transaction() {
    let Some(db) = Database::new(ACCOUNTS) else { return };
    let project = pipeline(updating(&db, json!({})), to_copy(&db, json!({})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copy_is(&db, "table t");
    run.stop();
    db.run(AUDIT);

    // At this rate a chunk has 25 rows, and the source is always behind.
    let slow = "run p.yaml --option sources.in.max_rate=1000";
    db.run(&format!("begin; {} commit;", transfer(7)).repeat(100));
    let mut run = Running::start(&project, slow);
    run.until_copy_is(&db, "table t");
    let commits = db.number("select count(*) from sums");
    assert!(commits >= 3, "a backlog held all results back: {commits} commits");

    // It takes 8 seconds at that rate, so checkpoints fall inside it.
    let manifests = || Vec::from_iter(project.path("state/manifests").read_dir().unwrap().map(|it| it.unwrap().path()));
    let is_inside = |path: &_| std::fs::read_to_string(path).is_ok_and(|text| text.contains("\"transaction\""));
    db.run(&(transfer(2000) + &transfer(2000)));
    run.until("a checkpoint is inside the transaction", || manifests().iter().any(is_inside));
    run.stop();
    let (before, mut run) = (manifests(), Running::start(&project, slow));
    run.until("the next run has begun", || manifests().iter().all(|path| !before.contains(path)));
    drop(run);
    assert_eq!(db.number("select count(*) from sums"), commits);

    Running::start(&project, "run p.yaml").until_copy_is(&db, "table t");
    assert_eq!(db.run("select distinct cents from sums"), ["0"]);
}

#[test]
fn a_result_waits_until_a_snapshot_that_was_cut_off_is_of_one_moment() {
    let Some(db) = Database::new(ACCOUNTS) else { return };
    let sinks = json!({
        "copy": to_copy(&db, json!({"input": "in"})),
        "log": {"type": "file", "input": "in", "path": "out.jsonl", "changelog": true},
    });
    let (sources, checkpoint) = (json!({"in": updating(&db, json!({}))}), json!({"interval": "20ms"}));
    let project = Project::new(json!({"checkpoint": checkpoint, "sources": sources, "sinks": sinks}).to_string());
    let mut run = Running::start(&project, "run p.yaml --option sources.in.max_rate=200");
    run.until("the plain copy has begun", || db.has("copy") && db.number("select count(*) from copy") > 1);
    run.stop();
    db.run(&format!("begin; {} commit;", transfer(1)).repeat(500));

    let mut run = Running::start(&project, "run p.yaml --option sources.in.max_rate=4000");
    run.until_copy_is(&db, "table t");
    run.until_written(4000);
    run.stop();
    let mut rows = Vec::from_iter(written(&project).iter().map(|row| (row["id"].as_i64(), row["cents"].as_i64())));
    rows.sort_unstable();
    let rows = Vec::from_iter(rows.iter().map(|(id, cents)| format!("{}|{}", id.unwrap(), cents.unwrap())));
    assert!(rows == db.run("select * from t order by id"), "the changelog has {} rows", rows.len());
}
