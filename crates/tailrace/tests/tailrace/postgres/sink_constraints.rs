//! Foreign keys and unique values in the sink's tables.

use super::sink_tables::{assert_copied, content, mirror, mirror_of};
use super::*;

const TABLES: [&str; 4] = ["customers", "orders", "cards", "notes"];
/// The source has no constraints, but each of its transactions ends with those of [`constraints`] satisfied.
const SHOP: &str = "create sequence ids; create schema copy; \
    create table customers (id int primary key, boss int, last_order int, mail text not null, code int not null); \
    create table orders (id int primary key, customer int not null, place int not null); \
    create table cards (id int primary key, code int not null); \
    create table notes (about int, body json); alter table notes replica identity full";
const CHANGES: &str = "delete from customers where random() < 0.1; delete from orders where random() < 0.1; \
    delete from cards where random() < 0.1; delete from notes where random() < 0.1; \
    insert into customers select nextval('ids'), 0, 0, nextval('ids') || '@', nextval('ids') \
        from generate_series(1, 4); \
    insert into orders select nextval('ids'), 0, nextval('ids') from generate_series(1, 6); \
    insert into cards select nextval('ids'), 0 from generate_series(1, 3); \
    insert into notes select 0, '{}' from generate_series(1, 8); \
    update customers set id = nextval('ids') where random() < 0.05; \
    update customers set code = nextval('ids') where random() < 0.05";

fn constraints(action: &str) -> String {
    let action = format!("on delete {action} on update {action}");
    let tables = TABLES.map(|table| format!("create table copy.{table} (like {table} including all);")).concat();
    format!(
        "{tables} create unique index on copy.customers (lower(mail)); alter table copy.orders add unique (place); \
         alter table copy.customers add check (mail like '%@'), add unique (code), \
             add foreign key (boss) references copy.customers {action}, \
             add foreign key (last_order) references copy.orders {action}; \
         alter table copy.orders add foreign key (customer) references copy.customers {action}; \
         alter table copy.cards add foreign key (code) references copy.customers (code) {action}; \
         alter table copy.notes add foreign key (about) references copy.orders {action}"
    )
}

fn random_transaction(chance: &mut fastrand::Rng) -> String {
    let mut statements = format!("select setseed({}); {CHANGES};", chance.f64());
    for (table, column) in [("customers", "mail"), ("customers", "code"), ("orders", "place")] {
        let share = [0.0, 0.1, 1.0][chance.usize(..3)];
        statements += &format!(
            "with chosen as materialized (select id, {column}, row_number() over (order by id) as giver, \
                 row_number() over (order by random()) as taker from {table} where random() < {share}) \
             update {table} set {column} = one.{column} from chosen one join chosen other on one.giver = other.taker \
             where {table}.id = other.id;"
        );
    }
    let references = [
        ("customers", "boss", "customers", "id"),
        ("customers", "last_order", "orders", "id"),
        ("orders", "customer", "customers", "id"),
        ("cards", "code", "customers", "code"),
        ("notes", "about", "orders", "id"),
    ];
    for (child, column, parent, key) in references {
        statements += &format!(
            "update {child} child set {column} = (select {key} from {parent} where child.{column} is not null \
             order by random() limit 1) where {column} not in (select {key} from {parent}) or random() < 0.05;"
        );
    }
    statements
}

#[test]
fn constraints_that_the_source_satisfies_refuse_nothing_and_cascades_lose_nothing() {
    for (seed, action) in (17..).zip(["no action", "restrict", "cascade", "set null"]) {
        let Some(db) = Database::new(&format!("{SHOP}; {}", constraints(action))) else { return };
        let (mut chance, project) = (fastrand::Rng::with_seed(seed), mirror_of(&db, json!({}), json!({})));
        (0..5).for_each(|_| drop(db.run(&random_transaction(&mut chance))));
        let mut run = Running::start(&project, "run p.yaml");
        let is_copied = |table: &&str| content(&db, &format!("copy.{table}"), "t.*") == content(&db, table, "t.*");
        for round in 0..4 * kills() {
            db.run(&random_transaction(&mut chance));
            run.until(&format!("{action}: round {round} is copied"), || TABLES.iter().all(is_copied));
        }
        run.stop();
        assert_eq!(reasons(&project), [""; 0], "{action}");
    }
}

#[test]
fn only_the_rows_that_break_a_constraint_are_dead_letters() {
    let Some(db) = Database::new(&format!(
        "{SHOP}; {}; alter table copy.customers add own serial; \
         insert into customers select n, null, null, n || '@', n from generate_series(1, 5) n; \
         insert into orders select n, n, n from generate_series(1, 5) n; insert into notes values (1, '1'), (4, '4')",
        constraints("cascade")
    )) else {
        return;
    };
    let project = mirror(&db, json!({}));
    project.exits(0, "run p.yaml");
    let own = db.run("select own from copy.customers where id <= 5 order by id");
    db.run(
        "update customers set mail = 3 - id || '@' where id < 3; \
         insert into customers values (6, 7, null, '6@', 6), (7, 6, null, '7@', 7), (8, null, null, 'bad', 8), \
             (9, null, null, '3@', 9); \
         insert into orders values (6, 6, 6), (8, 8, 8), (10, 99, 10); \
         update orders set customer = 99 where id = 4; delete from customers where id = 4",
    );
    project.exits(0, "run p.yaml");
    let customers = db.run("select id, mail from copy.customers order by id");
    assert_eq!(customers, ["1|2@", "2|1@", "3|3@", "4|4@", "5|5@", "6|6@", "7|7@"]);
    assert_eq!(db.run("select own from copy.customers where id <= 5 order by id"), own);
    assert_eq!(db.run("select id from copy.orders where id = customer order by id"), ["1", "2", "3", "4", "5", "6"]);
    assert_copied(&db, &["notes"]);
    let reasons = reasons(&project);
    assert_eq!(reasons.len(), 6, "{reasons:?}");
    let words = ["customers_mail_check", "(lower(mail))=(3@)", "(customer)=(8)", "(customer)=(99)", "would delete"];
    assert_has(&reasons.join("\n"), &words);
}

#[test]
fn a_foreign_key_that_is_added_while_the_pipeline_runs_holds() {
    let Some(db) = Database::new("create table t (id int primary key, up int); insert into t values (0, 0)") else {
        return;
    };
    let project = pipeline(updating(&db, json!({})), to_copy(&db, json!({})));
    let mut run = Running::start(&project, "run p.yaml");
    run.until_copy_is(&db, "table t");
    db.run("alter table copy add foreign key (up) references copy on delete cascade");
    db.run("insert into t select n, n % 30000 + 1 from generate_series(1, 30000) n; update t set up = 1 where id = 0");
    run.until_copy_is(&db, "table t");
    db.run("update t set id = -1 where id = 1; update t set up = -1 where up = 1");
    run.until_copy_is(&db, "table t");
    assert_eq!(reasons(&project), [""; 0]);
}

#[test]
fn a_refused_row_is_found_in_a_transaction_that_is_too_large_to_keep() {
    let Some(db) = Database::new(
        "create table t (id int primary key, up int, v text); create table copy (like t including all); \
         alter table copy add foreign key (up) references copy; \
         insert into t select n, n % 400 + 1, repeat('x', 100000) from generate_series(1, 400) n; \
         insert into t values (401, 999, '')",
    ) else {
        return;
    };
    let project = pipeline(updating(&db, json!({"until": "end"})), to_copy(&db, json!({})));
    assert_has(&project.exits(0, "run p.yaml").stderr, &["writing the epoch again"]);
    assert_eq!((db.number("select count(*) from copy"), reasons(&project).len()), (400, 1));
    assert_has(&reasons(&project)[0], &["(up)=(999)"]);
}

#[test]
fn a_unique_value_moves_without_deleting_a_row_that_another_table_cascades_from() {
    let Some(db) = Database::new(
        "create table t (id int primary key, place int); insert into t select n, n from generate_series(1, 5) n; \
         create table copy (id int primary key, place int unique); \
         create table own (id int references copy on delete cascade)",
    ) else {
        return;
    };
    let project = pipeline(updating(&db, json!({"until": "end"})), to_copy(&db, json!({})));
    project.exits(0, "run p.yaml");
    db.run("insert into own select id from copy; update t set place = place + 1");
    project.exits(0, "run p.yaml");
    assert_eq!(content(&db, "copy", "t.*"), content(&db, "t", "t.*"));
    assert_eq!((db.number("select count(*) from own"), reasons(&project).len()), (5, 0));
}

#[test]
fn partitioned_tables_keep_their_foreign_keys() {
    let partitioned = |table: &str, columns: &str| {
        format!(
            "create table {table} ({columns}) partition by range (id); \
             create table {table}_low partition of {table} for values from (minvalue) to (5); \
             create table {table}_high partition of {table} default;"
        )
    };
    let Some(db) = Database::new(&format!(
        "create table a (id int primary key); create table b (id int primary key, a int); create schema copy; {} {} \
         insert into a select generate_series(1, 9); insert into b select id, 10 - id from a",
        partitioned("copy.a", "id int primary key"),
        partitioned("copy.b", "id int primary key, a int references copy.a on delete cascade"),
    )) else {
        return;
    };
    let project = mirror(&db, json!({}));
    for change in ["select", "update a set id = -id; update b set a = -a", "delete from a; delete from b"] {
        db.run(change);
        project.exits(0, "run p.yaml");
        assert_copied(&db, &["a", "b"]);
    }
    assert_eq!(reasons(&project), [""; 0]);
}

#[test]
fn a_key_that_changes_only_its_case_stays_in_a_table_that_ignores_case() {
    let Some(db) = Database::new(
        "create extension citext; create table t (id citext primary key); \
         insert into t select 'k' || n from generate_series(1, 50) n",
    ) else {
        return;
    };
    let project = mirror(&db, json!({}));
    project.exits(0, "run p.yaml");
    db.run("alter table t replica identity full; update t set id = upper(id)");
    project.exits(0, "run p.yaml");
    assert_copied(&db, &["t"]);
}
