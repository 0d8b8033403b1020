//! What foreign keys do to rows, which the binlog lacks before MySQL 9.6.

use super::*;

const TABLES: &str = "create table a (id int primary key, code varchar(9) not null unique); \
    create table b (id int primary key, a int, code varchar(9), \
        foreign key (a) references a (id) on delete cascade on update cascade, \
        foreign key (code) references a (code) on delete set null on update cascade); \
    create table c (b int, n int, primary key (b, n), foreign key (b) references b (id) on delete cascade on update cascade); \
    create table tree (id int primary key, up int, foreign key (up) references tree (id) on delete cascade)";

/// Many of them break a constraint, and do nothing.
fn write_at_random(db: &Database, random: &mut fastrand::Rng, count: usize) {
    for _ in 0..count {
        let [a, other, b, more] = [9, 9, 40, 40].map(|most| random.u8(..most));
        let statement = match random.u8(..20) {
            0..3 => format!("insert into a values ({a}, 'k{other}')"),
            3..9 => format!("insert into b values ({b}, {a}, '{}{other}')", ["k", "K"][usize::from(more % 2)]),
            9..12 => format!("insert into c values ({b}, {a})"),
            12 => format!("delete from a where id = {a}"),
            13 => format!("update a set id = {other} where id = {a}"),
            14 => format!("update a set code = 'k{b}' where id = {a}"),
            15 => format!("update b set id = {more} where id = {b}"),
            16 => format!("insert into tree values ({a}, null)"),
            17 | 18 => format!("insert into tree values ({b}, {a})"),
            _ => format!("delete from tree where id = {a}"),
        };
        drop(db.try_run(&statement));
    }
}

#[test]
fn cascades_are_followed_without_copying_a_table_again() {
    let Some(db) = Database::new(TABLES) else { return };
    let (project, mut random) = (copying(&db, json!({})), fastrand::Rng::with_seed(1));
    write_at_random(&db, &mut random, 200);
    let mut run = Running::start(&project, "run p.yaml");
    for _ in 0..4 {
        run.until_copied(&db);
        write_at_random(&db, &mut random, 200);
    }
    db.run("set foreign_key_checks = 0; delete from a limit 1; set foreign_key_checks = 1");
    run.until_copied(&db);
    assert!(db.number("select count(*) from c") > 0 && !project.read("stderr").contains("again"));
}

#[test]
fn cascades_while_the_pipeline_is_stopped_reach_the_copy() {
    let Some(db) = Database::new(TABLES) else { return };
    let (project, mut random) = (copying(&db, until_end()), fastrand::Rng::with_seed(2));
    for _ in 0..3 {
        write_at_random(&db, &mut random, 200);
        catch_up(&project, &db);
    }
}

#[test]
fn a_cascade_comes_through_tables_that_are_not_read_and_reaches_one_with_no_key() {
    let Some(db) = Database::new(&format!(
        "{TABLES}; create table notes (b int, foreign key (b) references b (id) on delete cascade); \
         insert into a values (1, 'x'), (2, 'y'); insert into b values (1, 1, null), (2, 2, null); \
         insert into c values (1, 1), (2, 2); insert into notes values (1), (1), (2)"
    )) else {
        return;
    };
    let project = copying(&db, json!({"tables": ["c", "notes"]}));
    let mut run = Running::start(&project, "run p.yaml");
    let query = format!("select b from {0}.c union all select b from {0}.notes", db.copy);
    run.until("the rows are copied", || db.try_run(&query).is_ok_and(|rows| rows.len() == 5));
    db.run("delete from a where id = 1");
    run.until("the rows are deleted", || db.run(&query) == ["2", "2"]);
}

#[test]
fn a_parent_that_the_user_cannot_see_is_named_unless_the_log_has_its_cascades() {
    let Some(db) = Database::new(TABLES) else { return };
    let (url, name) = (db.url_of_user("replication slave, replication client, process", "usage"), &db.name);
    db.run(&format!("grant select on c to {name}"));
    let project = logging(&db, json!({"url": url, "table": "c"}));
    match db.run("show variables like 'innodb_native_foreign_keys'").is_empty() {
        true => assert_has(&project.exits(1, "run p.yaml").stderr, &[".b`, whose changes cascade", "SELECT"]),
        false => drop(project.exits(0, "run p.yaml")),
    }
}
