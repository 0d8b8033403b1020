//! `mode: cdc`.

use super::*;

const TABLE: &str = "create table t (id int primary key, v text); insert into t values (1, 'a')";

fn until_following(run: &mut Running, db: &Database) {
    let query = "select count(*) from pg_stat_activity where datname = current_database() and query like 'START%'";
    run.until("it follows the log", || db.number(query) == 1);
}

#[test]
fn each_kind_of_change_comes_in_the_order_of_the_commits() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = to_file(cdc(&db, json!({"metadata": {"op": "op", "lsn": "lsn", "at": "committed_at"}})));
    let (mut run, late) = (Running::start(&project, "run p.yaml"), Session::new(&db.url));
    run.until_written(1);
    late.run("begin; insert into t values (3, 'undone'); rollback; begin; insert into t values (9, 'late')");
    db.run("insert into t values (2, 'b'); update t set v = 'c' where id = 1; update t set id = 4 where id = 2");
    late.run("commit");
    db.run("delete from t where id = 1; truncate t; insert into t values (5, null)");
    run.until_written(8);
    run.stop();
    let expected = [
        "read 1 a",
        "insert 2 b",
        "update 1 c",
        "delete 2 null",
        "insert 4 b",
        "insert 9 late",
        "delete 1 null",
        "insert 5 null",
    ];
    assert_eq!(changes(&project), expected);
    let rows = written(&project);
    assert!(
        rows.is_sorted_by_key(|row| row["lsn"].as_i64())
            && rows[0]["lsn"].is_null()
            && rows[1]["lsn"] == rows[4]["lsn"]
    );
    let age = format!("now() - timestamptz '{}'", rows[1]["at"].as_str().unwrap());
    assert_eq!(db.run(&format!("select {age} between '0s' and '1h'")), ["t"]);
    assert_has(&reasons(&project).concat(), &["truncated"]);
}

#[test]
fn lsn_and_sequence_order_all_changes() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = to_file(cdc(&db, json!({"metadata": {"op": "op", "lsn": "lsn", "sequence": "sequence"}})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(1);
    db.run("update t set v = 'b'; update t set id = 2; update t set v = 'c'");
    db.run("delete from t");
    run.until_written(6);
    let places = Vec::from_iter(written(&project).iter().map(|row| (row["lsn"].as_i64(), row["sequence"].as_i64())));
    assert!(places.is_sorted_by(|one, next| one < next), "{places:?}");
    assert_eq!(Vec::from_iter(places.iter().map(|place| place.1)), [None, Some(1), Some(2), Some(3), Some(4), Some(1)]);
}

#[test]
fn a_large_value_that_an_update_left_alone_is_given_marked_or_refused_and_never_null_in_silence() {
    let Some(db) = Database::new(&format!(
        "create table t (id int primary key, v text, status int); insert into t values (1, {LARGE})"
    )) else {
        return;
    };
    let [plain, marked] =
        [json!({}), json!({"metadata": {"op": "op", "unchanged": "unchanged"}})].map(|more| to_file(cdc(&db, more)));
    let mut runs = [&plain, &marked].map(|project| Running::start(project, "run p.yaml"));
    runs.iter_mut().for_each(|run| run.until_written(1));
    db.run("update t set status = 1; alter table t replica identity full; update t set status = 2");
    for (mut run, count) in runs.into_iter().zip([2, 3]) {
        run.until_written(count);
        run.stop();
    }
    let (large, rows) = (json!(db.run("select v from t")[0]), written(&marked));
    assert!(written(&plain).iter().all(|row| row["v"] == large && row["status"] != 1));
    assert_has(&reasons(&plain).concat(), &["column `v`", "replica identity full"]);
    assert_eq!(rows[1], json!({"id": 1, "v": null, "status": 1, "op": "update", "unchanged": ["v"]}));
    assert!(rows[2] == json!({"id": 1, "v": large, "status": 2, "op": "update", "unchanged": []}));
}

#[test]
fn the_slot_moves_on_while_the_table_is_quiet_but_never_past_what_is_uncommitted() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = to_file(cdc(&db, json!({})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(1);
    db.run("create table other as select generate_series(1, 20000)");
    let has_passed = |lsn: &[String]| db.slots(&format!("confirmed_flush_lsn >= '{}'", lsn[0])) == ["t"];
    let end = db.run("select pg_current_wal_lsn()");
    run.until("the slot is at the end", || has_passed(&end));
    run.stop();

    let mut run = Running::start(&project, "run p.yaml --option checkpoint.interval=1h");
    let within = db.run("insert into t values (2, 'b'); select pg_current_wal_insert_lsn() + 1");
    let told = format!("select count(*) from pg_stat_replication where write_lsn >= '{}' and pid = ", within[0]);
    run.until("the server knows that it was received", || db.number(&(told.clone() + &db.slots("active_pid")[0])) > 0);
    assert!(!has_passed(&within));
    drop(run);
    let mut run = Running::start(&project, "run p.yaml");
    run.until("it is committed", || has_passed(&within));
    run.stop();
    assert_eq!(changes(&project), ["read 1 a", "insert 2 b"]);
}

#[test]
fn a_snapshot_that_is_cut_off_twice_gives_each_row_once_and_then_each_later_change_to_it() {
    // This order of keys is neither that of their bytes nor that of their numbers.
    let table = "create table t (k text collate \"und-x-icu\", id int, v int, primary key (k, id)); \
        insert into t select (array['a', 'B', 'c', 'D'])[1 + n / 100], n, 0 from generate_series(0, 399) n";
    let Some(db) = Database::new(table) else { return };
    let project = to_file(cdc(&db, json!({})));
    for count in [110, 220] {
        let mut run = Running::start(&project, "run p.yaml --option sources.in.max_rate=60");
        run.until_written(count);
        run.stop();
        db.run("update t set v = v + 1");
    }
    db.run("delete from t where id in (0, 399)");
    let mut run = Running::start(&project, "run p.yaml");
    db.run("insert into t values ('z', 400, 2)");
    run.until("the last row comes", || ids(&project).contains(&400));
    db.run("update t set v = 3 where id = 400");
    run.until("its change comes", || changes(&project).contains(&"update 400 3".to_owned()));
    run.stop();

    let mut table = std::collections::BTreeMap::new();
    for row in written(&project) {
        let (id, v) = (row["id"].as_i64().unwrap(), row["v"].as_i64());
        let before = if row["op"] == "delete" { table.remove(&id) } else { table.insert(id, v.unwrap()) };
        match row["op"].as_str().unwrap() {
            "update" => assert_eq!(before.map(|before| before + 1), v, "{row}"),
            op => assert_eq!(before.is_some(), op == "delete", "{row}"),
        }
    }
    assert_eq!(
        Vec::from_iter(table.iter().map(|(id, v)| format!("{id}|{v}"))),
        db.run("select id, v from t order by id")
    );
}

#[test]
fn a_transaction_that_is_cut_off_goes_on_where_it_was() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = to_file(cdc(&db, json!({"snapshot": false})));
    let mut run = Running::start(&project, "run p.yaml --option sources.in.max_rate=20");
    until_following(&mut run, &db);
    db.run("insert into t select generate_series(2, 2000)");
    run.until_written(5);
    run.stop();
    let mut run = Running::start(&project, "run p.yaml");
    run.until("the last row comes", || ids(&project).last() == Some(&2000));
    assert_eq!(ids(&project), Vec::from_iter(2..=2000));
}

#[test]
fn a_partitioned_table_is_mirrored_with_its_deletes() {
    let table = "create table t (id int primary key, v text not null) partition by range (id); \
        create table low partition of t for values from (0) to (10); create table high partition of t default; \
        insert into t values (1, 'a'), (2, 'b'), (11, 'c'); create table mirror (like t including all)";
    let Some(db) = Database::new(table) else { return };
    let project = pipeline(cdc(&db, json!({})), db.operator(json!({"table": "mirror", "key": "id", "op": "op"})));
    let mut run = Running::start(&project, "run p.yaml");
    let is_mirrored = || db.run("select * from mirror order by id") == db.run("select * from t order by id");
    run.until("the snapshot is there", is_mirrored);
    db.run("update t set id = 12 where id = 1; delete from t where id = 2; update high set v = 'd'; insert into low values (3, 'e')");
    run.until("the changes are there", is_mirrored);
}

#[test]
fn a_table_with_no_key_is_followed_once_the_log_has_its_whole_rows() {
    let Some(db) = Database::new("create table t as select 1 as id, 'a' as v") else { return };
    let project = to_file(cdc(&db, json!({})));
    assert_has(&project.exits(1, "run p.yaml").stderr, &["alter table t replica identity full"]);
    db.run("update t set v = 'b'; alter table t replica identity full");
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(1);
    db.run("update t set v = 'c'; delete from t");
    run.until_written(3);
    assert_eq!(changes(&project), ["read 1 b", "update 1 c", "delete 1 c"]);
}

#[test]
fn changes_that_cannot_be_had_stop_the_run_until_it_is_reset() {
    let of_slot = |call: &str| format!("select {call} from pg_replication_slots where database = current_database()");
    let cases = [
        (of_slot("pg_drop_replication_slot(slot_name)"), "is gone"),
        (of_slot("pg_replication_slot_advance(slot_name, pg_current_wal_lsn())"), "another reader"),
        (format!("drop table t; {TABLE}"), "was dropped"),
    ];
    let Some(db) = Database::new(TABLE) else { return };
    let project = to_file(cdc(&db, json!({})));
    for (count, (harm, words)) in (1..).zip(cases) {
        let mut run = Running::start(&project, if count == 1 { "run p.yaml" } else { "run p.yaml --reset in" });
        run.until_written(count);
        run.stop();
        eventually("the slot is free", || db.slots("active") == ["f"]);
        db.run("update t set v = 'missed'");
        db.run(&harm);
        assert_has(&project.exits(1, "run p.yaml").stderr, &[words, "--reset in"]);
    }
    let mut run = Running::start(&project, "run p.yaml --reset in");
    run.until_written(4);
    assert_eq!(changes(&project), ["read 1 a", "read 1 missed", "read 1 missed", "read 1 a"]);
    db.run("alter table t alter v type text using 'rewritten'");
    run.until("the log's gap is a dead letter", || reasons(&project).concat().contains("has rewritten its rows"));
}

#[test]
fn a_pipeline_with_no_state_leaves_no_slot_behind() {
    let Some(db) = Database::new(TABLE) else { return };
    let sinks = json!({"out": {"type": "stdout", "input": "in"}});
    let project = Project::new(json!({"sources": {"in": cdc(&db, json!({}))}, "sinks": sinks}).to_string());
    let mut run = Running::start(&project, "run p.yaml");
    run.until("the snapshot is shown", || project.read("stdout").contains("read"));
    db.run("delete from t");
    run.until("the change is shown", || project.read("stdout").contains("delete"));
    assert_eq!(db.slots("temporary"), ["t"]);
    run.stop();
    eventually("the slot is gone", || db.slots("1").is_empty());
    assert_eq!(db.number("select count(*) from pg_publication"), 0);
}

#[test]
fn the_example_turns_changes_into_parquet() {
    let Some(db) = Database::new(include_str!("../../../../../examples/postgres-changes/orders.sql")) else { return };
    let project = Project::new(include_str!("../../../../../examples/postgres-changes/pipeline.yaml"));
    let mut run = Running::start(&project, &format!("run p.yaml --set POSTGRES_URL={}", db.url));
    until_following(&mut run, &db);
    let within = db.run("update orders set status = 'shipped' where id = 1; select pg_current_wal_insert_lsn() + 1");
    run.until("the change is committed", || db.slots(&format!("confirmed_flush_lsn >= '{}'", within[0])) == ["t"]);
    run.stop();
    let lake = to_file(json!({"type": "file", "path": project.path("out")}));
    lake.exits(0, "run p.yaml");
    let mut rows = Vec::from_iter(
        written(&lake).iter().map(|row| format!("{} {} {}", row["op"], row["id"], row["status"]).replace('"', "")),
    );
    // Each worker has a file of its own.
    rows.sort();
    assert_eq!(rows, ["read 1 placed", "read 2 placed", "read 3 shipped", "update 1 shipped"]);
}
