//! What else a binlog may hold, and a binlog that is gone.

use super::*;

const TABLES: &str = "create table t (id int primary key, v int, j json); create table no_key (v int); \
    insert into t values (1, 1, '[1, 2]'), (2, 2, '[3]'); insert into no_key values (1), (1)";

#[test]
fn compressed_and_xa_transactions_are_followed() {
    let Some(db) = Database::new(TABLES) else { return };
    let (project, xa, id) = (copying(&db, until_end()), Session::new(&db.url), &db.name);
    catch_up(&project, &db);
    let prepare = |n: i32| {
        let writes = format!("insert into t (id) values ({n}); insert into no_key values ({n})");
        format!("xa start '{id}{n}'; {writes}; xa end '{id}{n}'")
    };
    xa.run(&format!("{}; xa prepare '{id}3'; {}; xa prepare '{id}4'", prepare(3), prepare(4)));
    xa.run(&format!("{}; xa commit '{id}5' one phase", prepare(5)));
    db.run("set binlog_transaction_compression = on");
    db.run(&format!("insert into no_key select n from {}; update t set v = 9 where id = 1", numbers(3000)));
    let said = catch_up(&project, &db);
    xa.run(&format!("xa commit '{id}3'; xa rollback '{id}4'"));
    assert!(!(said + &catch_up(&project, &db)).contains("again"));
    assert_eq!(db.run("select id from t"), ["1", "2", "3", "5"]);
}

#[test]
fn a_session_whose_changes_the_log_has_only_in_part_causes_a_new_copy() {
    let Some(db) = Database::new(&format!("{TABLES}; create table plain (v int) engine = MyISAM")) else { return };
    let project = copying(&db, until_end());
    catch_up(&project, &db);
    for statements in [
        "set binlog_row_image = minimal; update t set v = 3; delete from t where id = 2",
        "set binlog_row_value_options = partial_json; update t set j = json_set(j, '$[0]', 7)",
        "set binlog_format = statement; update t set v = v + 1; insert into no_key values (2)",
    ] {
        Session::new(&db.url).run(statements);
        assert_has(&catch_up(&project, &db), &["copying", "again"]);
    }
    db.run("begin; insert into t (id) values (7); savepoint s; insert into t (id) values (8); rollback to s; commit");
    db.run("insert into plain values (1)");
    catch_up(&project, &db);
}

#[test]
fn a_log_gives_each_change_with_its_metadata() {
    let Some(db) = Database::new(TABLES) else { return };
    let project = logging(&db, json!({"metadata": {"op": "op", "lsn": "lsn", "n": "sequence", "at": "committed_at"}}));
    project.exits(0, "run p.yaml");
    db.run("begin; update t set v = 5 where id = 1; update t set id = 3 where id = 2; commit; delete from t where id = 1; truncate t");
    project.exits(0, "run p.yaml");
    let rows = written(&project);
    let changes =
        Vec::from_iter(rows.iter().map(|row| format!("{} {} {} {}", row["op"], row["id"], row["v"], row["n"])));
    let expected = ["read 1 1 null", "read 2 2 null", "update 1 5 1", "delete 2 2 2", "insert 3 2 3", "delete 1 5 1"];
    assert_eq!(changes.join(", ").replace('"', ""), expected.join(", "));
    assert!(
        rows[2]["lsn"] == rows[4]["lsn"]
            && rows[4]["lsn"].as_i64() < rows[5]["lsn"].as_i64()
            && rows[5]["at"].is_string()
    );
    assert_has(&reasons(&project).concat(), &["was truncated"]);
}

#[test]
fn settings_and_logs_that_would_lose_changes_are_refused_and_a_reset_repairs_the_copy() {
    let (Some(server), Some(other)) = (own_server(), Database::new("")) else { return };
    let db = Database::at(server.variable("MYSQL_URL"), TABLES);
    let project = copying(&db, until_end());
    for (setting, value) in [("binlog_row_image", "minimal"), ("binlog_format", "mixed")] {
        db.run(&format!("set global {setting} = {value}"));
        assert_has(&project.exits(1, "run p.yaml").stderr, &[setting, "set persist"]);
        db.run(&format!("set global {setting} = default"));
    }
    catch_up(&project, &db);
    db.run("flush binary logs; insert into t (id) values (3); flush binary logs");
    catch_up(&project, &db);

    db.run("delete from t where id = 1; delete from no_key limit 1; flush binary logs");
    let last = db.run("show binary log status")[0].split('|').next().unwrap().to_owned();
    tailrace_servers::eventually("the old files are purged", || {
        db.run(&format!("purge binary logs to '{last}'; show binary logs")).len() == 1
    });
    assert_has(&project.exits(1, "run p.yaml").stderr, &["purged", "--reset in", "binlog_expire_logs_seconds"]);
    project.exits(0, "run --reset in p.yaml");
    assert_eq!(db.difference(), None);

    let address = |url: &str| url.rsplit_once('/').unwrap().0.to_owned();
    project.write("p.yaml", project.read("p.yaml").replacen(&address(&db.url), &address(&other.url), 1));
    assert_has(&project.exits(1, "run p.yaml").stderr, &["is another one", "--reset in"]);
}

#[test]
fn a_transaction_that_is_in_the_log_but_not_yet_visible_is_not_missed() {
    let Some(server) = own_server() else { return };
    let db = Database::at(server.variable("MYSQL_URL"), TABLES);
    let project = to_file(db.operator(json!({"mode": "cdc", "until": "end"})));
    db.run("set global binlog_group_commit_sync_delay = 1000000");
    std::thread::scope(|scope| {
        scope.spawn(|| Session::new(&db.url).run("insert into t (id) values (3)"));
        let is_committing = || db.run("show processlist").concat().contains("waiting for handler commit");
        tailrace_servers::eventually("the insert is committing", is_committing);
        project.exits(0, "run p.yaml");
    });
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project).len(), 3);
}
