//! Tables that change while they are followed.

use super::*;

const TABLE: &str = "create table t (id int primary key, a int, b varchar(5), e enum('x', 'y'), d decimal(6,2)); \
    insert into t values (1, 10, 'one', 'x', 1.25), (2, 20, 'two', 'y', 2.75)";

/// Makes a copy, runs the statements while the pipeline is stopped, and gives what its next run said.
#[track_caller]
fn after(db: &Database, statements: &str) -> String {
    let project = copying(db, until_end());
    catch_up(&project, db);
    db.run(statements);
    catch_up(&project, db)
}

#[test]
fn a_change_that_keeps_the_rows_needs_no_new_copy() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = copying(&db, until_end());
    catch_up(&project, &db);
    for statements in [
        "alter table t add c text first, add index (a); update t set c = 'new' where id = 2",
        "/* a, b */ ALTER TABLE `t` RENAME COLUMN a TO `a 2`; update t set `a 2` = 5 where id = 2",
        "alter table t change b b2 varchar(50), modify `a 2` bigint; update t set `a 2` = 1 << 40, b2 = 'over five'",
        "alter table t modify e enum('x', 'y', 'z'), modify d decimal(12,4); update t set e = 'z', d = 0.0001 where id = 2",
        "alter table t drop c; alter table t add f int; alter table t add g int; insert into t (id, g) values (3, 1)",
        "create table if not exists t (id int); optimize table t; alter table t alter f set default 1",
    ] {
        db.run(&format!("update t set d = d + 1; {statements}"));
        assert!(!catch_up(&project, &db).contains("again"), "{statements}");
    }
    let columns =
        ["id|int|NO", "a 2|bigint|YES", "b2|varchar(50)|YES", "e|enum('x','y','z')|YES", "d|decimal(12,4)|YES"];
    assert_eq!(db.copied_columns("t"), [&columns[..], &["c|text|YES", "f|int|YES", "g|int|YES"]].concat());
}

#[test]
fn a_change_of_values_that_the_log_lacks_reaches_the_copy() {
    for statements in [
        "alter table t add c int not null default 7",
        "alter table t add c int default 7; alter table t alter c drop default",
        "alter table t add c int as (a + 1)",
        "alter table t modify d decimal(6,0); alter table t modify d decimal(6,2)",
        "alter table t modify e enum('w', 'x', 'y'); insert into t (id, e) values (3, 'w')",
        "alter table t drop a, add a int",
        "alter table t rename column a to c, add a text; update t set a = 'new' where id = 1",
        "create table u like t; alter table u rename column id to n; insert into u select * from t; drop table t; \
         rename table u to t",
        "alter table t add c int; update t set c = a; alter table t rename column a to c, rename column c to a",
        "alter table t add c int first; insert into t (id, c) values (3, 1); alter table t drop c",
        "alter table t modify b varchar(5) character set utf16; update t set b = 'é' where id = 1",
        "set sql_log_bin = 0; alter table t add c int first; set sql_log_bin = 1; update t set c = id",
    ] {
        let Some(db) = Database::new(TABLE) else { return };
        assert_has(&after(&db, statements), &["copying", "again"]);
    }
}

#[test]
fn a_table_that_is_swapped_in_takes_the_place_of_the_old_one() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = copying(&db, json!({}));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copied(&db);
    db.run(
        "create table _t_gho like t; alter table _t_gho add c int default 3; insert into _t_gho select *, 4 from t limit 1; \
         rename table t to _t_del, _t_gho to t; drop table _t_del; insert into t (id) values (9)",
    );
    run.until_copied(&db);
    assert_eq!(db.run(&format!("show tables in {}", db.copy)), ["t", "tailrace_epochs"]);
}

#[test]
fn tables_come_and_go_with_no_restart() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = copying(&db, json!({}));
    let mut run = Running::start(&project, "run p.yaml");
    for statements in [
        "do 1",
        "create table `new one's` (`a``b` int); insert into `new one's` values (1), (1), (null)",
        "create table selected as select * from t",
        "rename table selected to renamed; delete from renamed limit 1",
        "truncate t; insert into t (id) values (5)",
        "alter table `new one's` add c int; delete from `new one's` limit 1",
        "drop table t, renamed, `new one's`",
    ] {
        db.run(statements);
        run.until_copied(&db);
    }
    run.says("is gone");
    db.run("create table t (id int primary key, z int); insert into t values (6, 6)");
    run.until_copied(&db);
}

#[test]
fn rows_that_move_with_a_partition_reach_the_copy() {
    let Some(db) = Database::new(&format!(
        "create table t (id int primary key) partition by range (id) (partition a values less than (4), \
         partition b values less than (7), partition c values less than maxvalue); insert into t select n from {}; \
         create table other (id int primary key); insert into other values (100)",
        numbers(9)
    )) else {
        return;
    };
    let project = copying(&db, until_end());
    catch_up(&project, &db);
    for clause in ["truncate partition a", "exchange partition c with table other", "/*!50100 drop partition b */"] {
        db.run(&format!("alter table t {clause}"));
        catch_up(&project, &db);
    }
    assert_eq!(db.run(&format!("select id from {}.t", db.copy)), ["100"]);
}

#[test]
fn a_change_that_cannot_be_followed_stops_the_run_and_loses_nothing() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = copying(&db, until_end());
    catch_up(&project, &db);
    db.run("alter table t modify a varchar(9); insert into t (id, a) values (3, '30')");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["`a` was int and is now text", "--reset in"]);
    db.run("alter table t modify a int");
    catch_up(&project, &db);
}

#[test]
fn a_log_reads_its_table_again_only_when_changes_are_missing() {
    let Some(db) = Database::new(TABLE) else { return };
    let project = logging(&db, json!({}));
    project.exits(0, "run p.yaml");
    db.run("alter table t add c int not null default 7; update t set a = 0 where id = 1");
    project.exits(0, "run p.yaml");
    db.run("create table u like t; insert into u (id) values (3); rename table t to old, u to t");
    project.exits(0, "run p.yaml");
    let changes =
        Vec::from_iter(written(&project).iter().map(|row| format!("{} {} {}", row["op"], row["id"], row["c"])));
    assert_eq!(changes.join(", ").replace('"', ""), "read 1 null, read 2 null, update 1 7, read 3 7");
    assert_has(&reasons(&project).concat(), &["are missing", "it was replaced"]);
}
