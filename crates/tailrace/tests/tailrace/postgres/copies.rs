//! `mode: cdc` as an updating stream, and the sink that applies one.

use std::time::Duration;

use super::*;

const TABLE: &str = "create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'b')";

#[test]
fn a_copy_follows_each_kind_of_change_with_a_key_that_is_found_or_named() {
    for options in [json!({}), json!({"schema": {"id": "int", "v": "text not null"}, "key": "id"})] {
        let Some(db) = Database::new(TABLE) else { return };
        let project = pipeline(updating(&db, options), to_copy(&db, json!({})));
        let changes = [
            "insert into t values (3, 'c'); update t set v = 'd' where id = 1",
            "update t set id = 4 where id = 2; delete from t where id = 3",
            "delete from t where id = 1; insert into t values (1, 'again'), (5, 'brief'); delete from t where id = 5",
        ];
        for change in changes {
            let mut run = Running::start(&project, "run p.yaml");
            run.until_copy_is(&db, "table t");
            db.run(change);
            run.until_copy_is(&db, "table t");
            run.stop();
        }
        assert_eq!(
            db.run("select contype from pg_constraint where conrelid = 'copy'::regclass and contype <> 'n'"),
            ["p"]
        );
        assert_eq!(reasons(&project), [""; 0]);
        assert_has(&project.exits(0, "explain p.yaml").stdout, &["updating, by (id)"]);
    }
}

#[test]
fn two_copies_equal_their_source_through_kills_in_the_snapshot_and_after_it() {
    let table = "create table t (id int primary key, v int); insert into t select generate_series(1, 600), 0";
    let (Some(db), mut chance) = (Database::new(table), fastrand::Rng::with_seed(16)) else { return };
    // Only the first sink's transaction decides an epoch. The other's deletes are kept in the snapshot.
    let sinks = json!({
        "first": to_copy(&db, json!({"input": "in", "table": "first"})),
        "second": to_copy(&db, json!({"input": "in"})),
    });
    let (sources, checkpoint) = (json!({"in": updating(&db, json!({}))}), json!({"interval": "20ms"}));
    let project = Project::new(json!({"checkpoint": checkpoint, "sources": sources, "sinks": sinks}).to_string());
    let digest = || if db.has("copy") { db.run("select count(*), sum(v) from copy") } else { vec!["0|null".into()] };
    for round in 1..=2 * kills() {
        let rate = if round <= kills() { 200 } else { 5000 };
        let arguments = format!("run p.yaml --workers {} --option sources.in.max_rate={rate}", chance.u8(1..=3));
        let (before, mut run) = (digest(), Running::start(&project, &arguments));
        db.run(&format!(
            "delete from t where id % 17 = {round}; update t set id = id + 1000 where id % 19 = {round}; \
             update t set v = v + 1 where id % 3 = 0; insert into t values (-{round}, 0)"
        ));
        run.until("it goes on", || digest() != before);
        std::thread::sleep(Duration::from_millis(chance.u64(..100)));
    }
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copy_is(&db, "table t");
    run.until_copy_is(&db, "table first");
}

#[test]
fn deletes_are_written_again_when_the_connection_is_lost() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = pipeline(updating(&db, json!({})), to_copy(&db, json!({})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copy_is(&db, "table t");
    db.run(
        "create sequence tries; create function hang_up() returns trigger language plpgsql as $$ begin \
             if nextval('tries') = 1 then perform pg_terminate_backend(pg_backend_pid()); end if; return old; end $$; \
         create trigger hang_up before delete on copy for each row execute function hang_up()",
    );
    db.run("delete from t where id = 1");
    run.until_copy_is(&db, "table t");
    assert_eq!(db.number("select last_value from tries"), 2);
}

#[test]
fn a_table_with_no_key_gives_whole_rows_and_one_that_failed_is_one_dead_letter() {
    let table = "create table t (id int, day date); alter table t replica identity full; \
        insert into t values (1, null), (1, null), (2, null), (3, 'infinity')";
    let Some(db) = Database::new(table) else { return };
    let project = pipeline(updating(&db, json!({})), json!({"type": "file", "path": "out.jsonl", "changelog": true}));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(3);
    db.run("delete from t where ctid = (select min(ctid) from t) or id = 3; update t set id = 4 where id = 2");
    run.until_written(6);
    let mut given = changes(&project);
    given[3..].sort();
    assert_eq!(given[3..], ["delete 1 null", "delete 2 null", "insert 4 null"]);
    assert_eq!(reasons(&project).len(), 1);

    db.run("alter table t add primary key (id), replica identity default; delete from t");
    assert_eq!(run.status(), 1);
    assert_has(&project.read("stderr"), &["its key was () and is now (id: int)"]);
}

#[test]
fn null_is_a_key_like_any_other() {
    let table = "create table t (a int, b text, v int); alter table t replica identity full; \
        insert into t values (1, 'x', 0), (1, null, 0), (null, 'x', 0), (null, null, 0), (2, null, 0)";
    let Some(db) = Database::new(table) else { return };
    let project = pipeline(updating(&db, json!({})), to_copy(&db, json!({"key": ["b", "a"]})));
    let mut run = Running::start(&project, "run p.yaml");
    for change in ["update t set v = 1", "delete from t where a = 1 and b is null", "delete from t where a is null"] {
        run.until_copy_is(&db, "table t");
        db.run(change);
    }
    run.until_copy_is(&db, "table t");
    assert_eq!(reasons(&project), [""; 0]);
}

#[test]
fn a_change_that_fails_says_that_the_old_row_stands_and_a_delete_still_removes_it() {
    let Some(db) = Database::new(&format!(
        "create table t (id int primary key, day date, n int, v text); insert into t select generate_series(1, 4); \
         update t set v = {LARGE} where id = 4; \
         create table copy (id int primary key, day date, n smallint check (n > 0), v text)"
    )) else {
        return;
    };
    let project = pipeline(updating(&db, json!({})), to_copy(&db, json!({"create": false})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copy_is(&db, "table t");
    let failures = [
        ("day = 'infinity' where id = 1", "column `day`"),
        ("n = 0 where id = 2", "check constraint"),
        ("n = 100000 where id = 3", "column `n`"),
    ];
    for (index, (change, words)) in failures.into_iter().enumerate() {
        db.run(&format!("update t set {change}"));
        run.until("it is a dead letter", || reasons(&project).len() > index);
        assert_has(&reasons(&project)[index], &[words, "still there and out of date"]);
    }
    assert_eq!(db.number("select count(*) from copy where day is null and n is null"), 4);
    db.run("delete from t where id < 4; update t set n = 2");
    run.until_copy_is(&db, "table t");
    assert_eq!(reasons(&project).len(), failures.len());
}

#[test]
fn a_truncate_takes_the_rows_away() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = pipeline(updating(&db, json!({})), to_copy(&db, json!({})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copy_is(&db, "table t");
    db.run("truncate t; insert into t values (2, 'again'), (3, 'c')");
    run.until_copy_is(&db, "table t");
}

#[test]
fn a_key_that_the_log_does_not_keep_is_refused_before_anything_is_published() {
    let Some(db) = Database::new(&format!("{TABLE}; create table child (primary key (id)) inherits (t)")) else {
        return;
    };
    for (options, words) in [(json!({"key": []}), "replica identity full"), (json!({"key": "v"}), "set `key: [id]`")] {
        let project = pipeline(updating(&db, options), to_copy(&db, json!({"key": "id"})));
        assert_has(&project.exits(1, "run p.yaml").stderr, &[words]);
    }
    assert_eq!((db.number("select count(*) from pg_publication"), db.slots("1").len()), (0, 0));
}
