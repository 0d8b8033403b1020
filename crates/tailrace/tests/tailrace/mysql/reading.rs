//! `mode: snapshot`, and the choice of tables and columns.

use super::*;

#[test]
fn a_snapshot_goes_on_after_its_last_key() {
    let Some(db) = Database::new("create table t (id int primary key); insert into t values (2), (1)") else { return };
    let project = to_file(db.operator(json!({})));
    project.exits(0, "run p.yaml");
    db.run("insert into t values (3); alter table t add v int default 7");
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project), [json!({"id": 1}), json!({"id": 2}), json!({"id": 3, "v": 7})]);
}

#[test]
fn a_view_is_read_in_the_types_that_a_schema_declares() {
    let Some(db) =
        Database::new("create view t as select 1 as id, 2.50 as d, cast('[1]' as json) as j, 'left out' as x")
    else {
        return;
    };
    let project = to_file(db.operator(json!({"schema": {"id": "text", "d": "double", "j": "json"}})));
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project), [json!({"id": "1", "d": 2.5, "j": [1]})]);
    let missing = to_file(db.operator(json!({"schema": {"other": "text"}})));
    assert_has(&missing.exits(1, "run p.yaml").stderr, &["has no column `other`"]);
    assert_has(&to_file(db.operator(json!({"mode": "cdc"}))).exits(1, "run p.yaml").stderr, &["is a view"]);
}

#[test]
fn patterns_and_exclusions_choose_the_tables() {
    let tables = ["orders", "order_lines", "order_log", "users", "_orders_gho"];
    let Some(db) = Database::new(&tables.map(|name| format!("create table {name} select 1 as id")).join("; ")) else {
        return;
    };
    copying(&db, json!({"mode": "snapshot", "tables": ["*order*"], "exclude": "*_log"})).exits(0, "run p.yaml");
    assert_eq!(db.run(&format!("show tables in {}", db.copy)), ["order_lines", "orders", "tailrace_epochs"]);
    assert_has(
        &copying(&db, json!({"tables": ["users", "user"]})).exits(1, "run p.yaml").stderr,
        &[".user` does not exist"],
    );
    assert_has(&copying(&db, json!({"tables": "x*"})).exits(1, "run p.yaml").stderr, &["no table"]);
}

#[test]
fn without_a_snapshot_only_changes_are_given() {
    let Some(db) = Database::new("create table t (id int primary key); insert into t values (1)") else { return };
    let project = logging(&db, json!({"snapshot": false}));
    project.exits(0, "run p.yaml");
    db.run("insert into t values (2)");
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project), [json!({"id": 2, "op": "insert"})]);
}

#[test]
fn the_example_copies_its_shop() {
    let Some(server) = own_server() else { return };
    let (url, project) = (server.variable("MYSQL_URL"), crate::running::example("mysql-copy"));
    let session = Session::new(url);
    session.run(project.read("shop.sql").trim_end().trim_end_matches(';'));
    let mut command = project.command("run pipeline.yaml");
    command.env("MYSQL_URL", url);
    let mut run = Running::spawn(&project, command);
    let copied = || {
        session.try_run("select name, status from shop_copy.orders o join shop_copy.customers c on c.id = customer_id")
    };
    run.until("the shop is copied", || copied().is_ok_and(|rows| rows.len() == 3));
    session.run("update shop.orders set status = 'shipped'; delete from shop.customers where name = 'Ada'");
    run.until("the changes are copied", || copied().unwrap() == ["Grace|shipped"]);
}
