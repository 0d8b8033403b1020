//! Snapshots and polls.

use super::*;

fn poll(db: &Database, options: Value) -> Project {
    to_file(db.operator(with(json!({"mode": "poll", "cursor": "id", "interval": "20ms"}), options)))
}

/// Waits until a poll is held up by an open transaction.
fn until_waiting(run: &mut Running, db: &Database) {
    let waiting = "select count(*) from pg_stat_activity where datname = current_database() \
        and application_name = 'tailrace' and query like '%virtualtransaction%' and state_change < now() - interval '0.2s'";
    run.until("the poll waits", || db.number(waiting) > 0);
}

#[test]
fn a_row_that_commits_late_is_read_and_one_that_is_rolled_back_holds_nothing_up() {
    let Some(db) = Database::new("create table t (id int primary key); insert into t values (40)") else { return };
    let (project, late) = (poll(&db, json!({"grace": "0s"})), Session::new(&db.url));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_written(1);
    for (id, ending, count) in [(41, "commit", 3), (43, "rollback", 4)] {
        late.run(&format!("begin; insert into t values ({id})"));
        db.run(&format!("insert into t values ({id} + 1)"));
        until_waiting(&mut run, &db);
        late.run(ending);
        run.until_written(count);
    }
    late.run("begin; select count(*) from t");
    db.run("insert into t values (45)");
    run.until_written(5);
    run.stop();
    assert_eq!(ids(&project), [40, 41, 42, 44, 45]);
}

#[test]
fn columns_that_change_while_a_poll_waits_are_followed() {
    for (change, row) in
        [("add c int default 7", json!({"id": 3, "b": 3, "c": 7})), ("drop b", json!({"id": 3, "b": null}))]
    {
        let setup = "create table t (id int primary key, b int); insert into t values (1, 1)";
        let Some(db) = Database::new(setup) else { return };
        let (project, late) = (poll(&db, json!({"grace": "0s"})), Session::new(&db.url));
        let mut run = Running::start(&project, "run p.yaml");
        run.until_written(1);
        late.run("begin; insert into t values (2, 2)");
        db.run("insert into t values (3, 3)");
        until_waiting(&mut run, &db);
        late.run(&format!("alter table t {change}; commit"));
        run.until_written(3);
        assert_eq!(written(&project)[2], row);
    }
}

#[test]
fn a_transaction_that_began_earlier_and_writes_later_has_its_grace() {
    let Some(db) = Database::new("create table t (id int primary key, at timestamptz default now())") else { return };
    let (project, late) = (poll(&db, json!({"cursor": "at", "grace": "10m"})), Session::new(&db.url));
    late.run("begin");
    db.run("insert into t values (2)");
    let mut run = Running::start(&project, "run p.yaml");
    until_waiting(&mut run, &db);
    late.run("insert into t values (1); commit");
    run.until_written(2);
    db.run("update t set at = now() where id = 1");
    run.until_written(3);
    assert_eq!(ids(&project), [1, 2, 1]);
}

#[test]
fn rows_with_equal_cursors_are_each_read_once_across_a_stop() {
    let table = "create table base as select n as id, date '2024-01-01' as day from generate_series(250, 1, -1) n; \
        insert into base values (0, null); create view t as select * from base";
    let Some(db) = Database::new(table) else { return };
    let project = poll(&db, json!({"cursor": "day", "key": "id", "until": "end"}));
    let mut run = Running::start(&project, "run p.yaml --option sources.in.max_rate=5");
    run.until_written(2);
    run.stop();
    assert_has(&project.read("stderr"), &["`day` is null"]);
    assert!(ids(&project).len() < 250);
    project.exits(0, "run p.yaml");
    assert_eq!(ids(&project), Vec::from_iter(1..=250));
    let other = project.exits(1, "run p.yaml --option sources.in.cursor=id").stderr;
    assert_has(&other, &["public.t by day, id", "public.t by id", "--reset in"]);
}

#[test]
fn a_snapshot_with_no_key_goes_on_only_if_what_it_read_is_unchanged() {
    let Some(db) = Database::new("create table t as select unnest(array[3, 1, 1]) as id") else { return };
    let project = to_file(db.operator(json!({})));
    project.exits(0, "run p.yaml");
    db.run("insert into t values (2); alter table t add added int");
    assert_has(&project.exits(0, "run p.yaml").stderr, &["after the 3 rows", "`added` was added"]);
    project.exits(0, "run p.yaml");
    db.run("delete from t where id = 3");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["no key", "--reset in"]);
    assert_eq!(ids(&project), [3, 1, 1, 2]);
}

#[test]
fn the_builder_reads_and_writes_a_table() {
    use tailrace::{Configure, Pipeline, Spec};

    #[derive(serde::Serialize, serde::Deserialize)]
    struct Row {
        id: i64,
    }

    let Some(db) = Database::new("create table t as select generate_series(1, 4) as id, 'unread' as note") else {
        return;
    };
    let (table, folder) = (|name| Spec::new("postgres").option("url", &db.url).option("table", name), Project::new(""));
    let even =
        Pipeline::new("even").state(folder.path("state")).source::<Row>(table("t")).filter(|row| row.id % 2 == 0);
    let even = even.sink(table("even").option("create", true));
    tokio::runtime::Runtime::new().unwrap().block_on(even.run_until(std::future::pending())).unwrap();
    assert_eq!(db.run("select * from even"), ["2", "4"]);
}
