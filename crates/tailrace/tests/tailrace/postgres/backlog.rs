//! A source that starts far behind, or whose epochs are large. Most tests have their own server, where no other writes
//! to the log.

use std::time::Duration;

use super::whole::{is_copied, mirror};
use super::*;

const CATCHING_UP: &str = "reads its backlog with queries";
const TABLE: &str = "create table t (id int primary key, v int)";

/// Each number as a transaction of its own, which inserts a hundred rows, updates ten and deletes one.
fn transactions(db: &Database, numbers: std::ops::Range<u32>) {
    for first in numbers.map(|number| number * 100) {
        db.run(&format!(
            "insert into t select generate_series({first}, {first} + 99), 0; \
             update t set v = 1 where id between {first} and {first} + 9; delete from t where id = {first}"
        ));
    }
}

fn log_of(count: u32) -> Vec<String> {
    let transaction = |first: u32| {
        let inserts = (first..first + 100).map(|id| format!("insert {id} 0"));
        inserts.chain((first..first + 10).map(|id| format!("update {id} 1"))).chain([format!("delete {first} null")])
    };
    (0..count).flat_map(|number| transaction(number * 100)).collect()
}

#[test]
fn a_backlog_that_is_read_in_pieces_gives_each_change_once_and_in_order_through_kills() {
    let Some(server) = own_server() else { return };
    let (db, mut chance) = (Database::of(&server), fastrand::Rng::with_seed(18));
    db.run(TABLE);
    // A transaction takes about 15 KiB of the log, so most pieces end inside one.
    let project = to_file(cdc(&db, json!({"catch_up_size": "100KiB"})));
    project.exits(0, "run p.yaml --option sources.in.until=end");
    let count = 10 * kills() + 20;
    transactions(&db, 0..count);
    for _ in 0..kills() {
        let before = written(&project).len();
        let mut run = Running::start(&project, "run p.yaml --option sources.in.max_rate=3000");
        run.until_written(before + 1);
        std::thread::sleep(Duration::from_millis(chance.u64(..150)));
    }
    let mut run = Running::start(&project, "run p.yaml");
    run.says(CATCHING_UP);
    run.until("it streams again", || db.run("select state from pg_stat_replication") == ["streaming"]);
    transactions(&db, count..count + 2);
    run.until_written(log_of(count + 2).len());
    run.stop();
    assert_eq!(changes(&project), log_of(count + 2));
}

#[test]
fn a_run_that_ends_with_a_piece_moves_the_slot_and_one_whose_query_fails_streams() {
    let Some(server) = own_server() else { return };
    let db = Database::of(&server);
    db.run(TABLE);
    let project = to_file(cdc(&db, json!({"until": "end", "catch_up_size": "8MiB"})));
    project.exits(0, "run p.yaml");
    transactions(&db, 0..30);
    let end = &db.run("select pg_current_wal_lsn()")[0];
    assert_has(&project.exits(0, "run p.yaml").stderr, &[CATCHING_UP]);
    assert_eq!(db.slots(&format!("confirmed_flush_lsn >= '{end}', active")), ["t|f"]);

    db.run("alter database postgres set work_mem = '64kB'; alter database postgres set temp_file_limit = 0");
    transactions(&db, 30..60);
    assert_has(&project.exits(0, "run p.yaml").stderr, &["streams its backlog", "temp_file_limit"]);

    transactions(&db, 60..90);
    let streamed = project.exits(0, "run p.yaml --option sources.in.catch_up_size=0B");
    assert!(!streamed.stderr.contains("backlog"), "{}", streamed.stderr);
    assert_eq!(changes(&project), log_of(90));
}

#[test]
fn a_backlog_with_migrations_and_large_values_is_followed_in_pieces() {
    let Some(server) = own_server() else { return };
    let db = Database::of(&server);
    db.run(&format!("{TABLE}; create table notes (id int primary key, n int, body text)"));
    db.run(&format!("insert into notes select generate_series(1, 3), 0, {LARGE}"));
    let project = mirror(&db, json!({"until": "end", "catch_up_size": "64KiB"}), None);
    project.exits(0, "run p.yaml");
    let migrations = ["alter table t add w text", "truncate t", "alter table t alter v type bigint", "select"];
    for (round, migration) in (0..).zip(migrations) {
        transactions(&db, round * 5..round * 5 + 5);
        db.run(&format!("update notes set n = n + 1; {migration}"));
    }
    assert_has(&project.exits(0, "run p.yaml").stderr, &[CATCHING_UP]);
    assert!(is_copied(&db, "t") && is_copied(&db, "notes"));
}

#[test]
fn each_key_is_written_once_a_commit_when_a_copy_or_a_transaction_outgrows_memory() {
    // These rows take more than the mirror holds, and far less than that on the server.
    let insert =
        |first: u32| format!("insert into t select generate_series({first}, {first} + 219), 0, repeat('x', 500000)");
    let Some(db) = Database::new(&format!(
        "create table t (id int primary key, v int, body text); {}; \
         create table copy (id int primary key, v int, body text); create table writes (id int, xid bigint); \
         create function note() returns trigger language plpgsql as $$ begin \
             insert into writes values (coalesce(new.id, old.id), txid_current()); return null; end $$; \
         create trigger note after insert or update or delete on copy for each row execute function note()",
        insert(0)
    )) else {
        return;
    };
    let project = pipeline(updating(&db, json!({"until": "end"})), to_copy(&db, json!({"create": false})));
    let mut run = Running::start(&project, "run p.yaml --option sources.in.max_rate=100");
    run.until("a part of the copy shows", || db.number("select count(*) from copy") > 0);
    drop(run);
    db.run("update t set v = 1 where id % 50 = 0; delete from t where id % 50 = 1");
    let run_to_end = || project.exits(0, "run p.yaml --option checkpoint.interval=1h");
    run_to_end();
    db.run(&format!(
        "update t set v = 2 where id < 5; delete from t where id = 7; {}; insert into t values (7, 7, 'again'); \
         update t set v = 3 where id in (2, 1000, 1219); delete from t where id in (3, 1001)",
        insert(1000)
    ));
    run_to_end();
    let digest = |table: &str| db.run(&format!("select id, v, length(body) from {table} order by id"));
    assert_eq!(digest("copy"), digest("t"));
    assert_eq!(db.run("select id from writes group by id, xid having count(*) > 1"), [""; 0]);
    assert_eq!(db.number("select count(distinct xid) from writes where id >= 1000"), 1);

    db.run("truncate t");
    run_to_end();
    assert_eq!(db.number("select count(*) from copy"), 0);
}
