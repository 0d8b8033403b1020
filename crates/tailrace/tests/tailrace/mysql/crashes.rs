//! Kills of the pipeline and of the server, while the application writes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::*;

const ROWS: usize = 20_000;

/// Runs `during` while another session makes random transactions, each of which keeps the sum of `v` in both tables at 0.
fn while_writing(db: &Database, during: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (session, mut random) = (Session::new(&db.url), fastrand::Rng::with_seed(1));
            while !is_done.load(Relaxed) {
                let id = random.usize(1..=ROWS);
                session.run(&format!(
                    "begin; update t set v = v + 1 where id = 'k{id}'; insert into no_key values (-1); \
                     delete from no_key where v = 0 limit 1; commit"
                ));
                std::thread::sleep(Duration::from_millis(3));
            }
        });
        let _stop = Stop(&is_done);
        during();
    });
}

fn tables() -> String {
    format!(
        "create table t (id varchar(9) primary key, v int); create table no_key (v int); \
         insert into t select concat('k', n), 0 from {}; insert into no_key select 0 from {}",
        numbers(ROWS),
        numbers(500)
    )
}

#[test]
fn a_copy_survives_kills_and_shows_only_whole_transactions() {
    let Some(db) = Database::new(&tables()) else { return };
    let (project, mut random) = (copying(&db, json!({})), fastrand::Rng::with_seed(2));
    let query = format!("select count(*), sum(v) + (select sum(v) from {0}.no_key) from {0}.t", db.copy);
    while_writing(&db, || {
        for _ in 0..kills() {
            let _run = Running::start(&project, "run p.yaml");
            std::thread::sleep(Duration::from_millis(random.u64(200..1500)));
        }
        let mut run = Running::start(&project, "run p.yaml");
        run.until("the first copy is whole", || db.try_run(&query).is_ok_and(|row| row == [format!("{ROWS}|0")]));
        for _ in 0..50 {
            assert_eq!(db.run(&query), [format!("{ROWS}|0")]);
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    Running::start(&project, "run p.yaml").until_copied(&db);
}

#[test]
fn a_log_has_each_row_once_and_then_each_of_its_changes_though_its_copy_is_cut_off() {
    let Some(db) = Database::new(&tables()) else { return };
    let project = logging(&db, json!({"max_rate": 10_000}));
    while_writing(&db, || {
        for _ in 0..kills() {
            let (before, mut run) = (written(&project).len(), Running::start(&project, "run p.yaml"));
            run.until("more is written", || before >= ROWS / 2 || written(&project).len() > before);
        }
        project.exits(0, "run p.yaml");
    });
    project.exits(0, "run p.yaml");
    let mut values = BTreeMap::new();
    for row in written(&project) {
        let (value, is_read) = (row["v"].as_i64().unwrap(), row["op"] == "read");
        assert_eq!(values.insert(row["id"].to_string(), value), (!is_read).then_some(value - 1), "{row}");
    }
    assert_eq!((values.len(), values.values().sum()), (ROWS, db.number("select sum(v) from t")));
}

#[test]
fn a_server_that_is_killed_is_waited_for() {
    let Some(server) = own_server() else { return };
    let mut db = Database::at(server.variable("MYSQL_URL"), &tables());
    let project = copying(&db, json!({}));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copied(&db);
    db.run("update t set v = 1; delete from no_key limit 100");
    server.kill();
    server.restart();
    db.reconnect();
    db.run("delete from t where id like 'k1%'; insert into no_key values (5)");
    run.until_copied(&db);
    run.stop();
}

#[test]
fn neither_an_open_transaction_nor_a_migration_waits_for_a_slow_copy() {
    let Some(db) = Database::new(&format!("{}; set lock_wait_timeout = 20", tables())) else { return };
    let (project, open) = (copying(&db, json!({"max_rate": 100})), Session::new(&db.url));
    open.run("begin; insert into no_key values (7)");
    let mut run = Running::start(&project, "run p.yaml");
    run.until("the copy has begun", || {
        db.try_run(&format!("select 1 from {}.t limit 1", db.copy)).is_ok_and(|it| it.len() == 1)
    });
    db.run("alter table t add w int default 4");
    drop(run);
    open.run("commit");
    project.write("p.yaml", project.read("p.yaml").replace("\"max_rate\":100", "\"until\":\"end\""));
    catch_up(&project, &db);
}
