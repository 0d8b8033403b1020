//! Tables in a real Hive metastore, beside pyiceberg's `HiveCatalog`, which relies on the metastore's lock alone.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};
use tailrace_servers::hive::Table;
use tailrace_servers::s3::Place;

use super::relay::{Fate, relay};
use super::{Lake, exits, has_pyiceberg, numbers, other_engine, read_by_pyiceberg, unique_name};
use crate::project::assert_has;
use crate::running::{Running, with};

#[track_caller]
pub fn shared() -> Option<(Table, Value)> {
    let hive = Table::shared().filter(|_| has_pyiceberg())?;
    let table = behind(&hive, |_| Fate::Answered);
    Some((hive, table))
}

/// The options of the table, behind a relay that asks `fate` about each call.
fn behind(hive: &Table, fate: impl Fn(&str) -> Fate + Send + Sync + 'static) -> Value {
    json!({"catalog": {"type": "hive", "url": relay(&hive.metastore, fate)}, "table": format!("default.{}", hive.name)})
}

#[test]
fn a_table_is_registered_as_iceberg_does_it_and_follows_new_columns() {
    let Some((hive, table)) = shared() else { return };
    let lake = Lake::new(json!({}));
    lake.write_to(table.clone(), json!({"schema": {"n": "bigint", "place": {"city": "text"}}}));
    lake.exits(0, "check p.yaml --connect");
    assert_eq!(hive.read(), Value::Null);
    lake.load(0..3);
    let entry = hive.read();
    assert_eq!(entry["kind"], "EXTERNAL_TABLE");
    assert_eq!(entry["columns"], json!(["n bigint", "place struct<city:string>"]));
    assert_eq!([&entry["parameters"]["table_type"], &entry["parameters"]["numRows"]], ["ICEBERG", "3"]);

    // The metastore refuses a new field in a struct, which must not stop the table.
    let writer = Lake::new(json!({}));
    writer.write_to(table.clone(), json!({"schema": {"n": "bigint", "place": {"city": "text", "zip": "text"}}}));
    writer.load(3..6);
    assert_eq!(read_by_pyiceberg(&table), numbers(0..6));
    assert_eq!(lake.read(table), numbers(0..6));
}

#[test]
fn a_missing_database_is_created_in_the_warehouse() {
    let Some(((_, mut table), place)) = shared().zip(Place::shared()) else { return };
    let database = unique_name();
    table["catalog"]["warehouse"] = place.url("").into();
    let table = with(table, json!({"table": format!("{database}.Numbers"), "s3": place.options()}));
    Lake::new(table.clone()).load(0..3);
    assert!(!place.names(&format!("{database}.db/numbers/data/")).is_empty());
    assert_eq!(read_by_pyiceberg(&table), numbers(0..3));
}

#[test]
fn a_table_that_is_not_icebergs_is_refused() {
    let Some((hive, table)) = shared() else { return };
    hive.ask("create", json!({"columns": ["n bigint"]}));
    let before = hive.read();
    assert_has(&Lake::new(table).exits(1, "run p.yaml"), &["is not an Iceberg table"]);
    assert_eq!(hive.read(), before);
}

#[test]
fn no_commit_is_lost_beside_another_engine_that_appends() {
    let Some((_, table)) = shared() else { return };
    exits(0, &mut other_engine(&table, "create"));
    let lake = Lake::new(json!({}));
    lake.write_to(with(table.clone(), json!({"commit_interval": "300ms"})), json!({"follow": true}));
    let mut run = Running::spawn(&lake.0, lake.command("run p.yaml"));
    let (mut other, mut end) = (other_engine(&table, "append 0 5").stderr(Stdio::null()).spawn().unwrap(), 5);
    run.until("the other engine is done", || {
        // On a slow machine the other engine would lose every race, so the rows come to an end.
        if end < 300 {
            lake.add(end..end + 1);
            end += 1;
        }
        other.try_wait().unwrap().is_some()
    });
    assert!(other.wait().unwrap().success());
    run.stop();
    lake.write_to(table.clone(), json!({}));
    lake.load(0..0);
    assert_eq!(read_by_pyiceberg(&table), numbers(0..end));
}

#[test]
fn another_engines_lock_is_waited_for_and_never_freed() {
    let Some((_, table)) = shared() else { return };
    let lake = Lake::new(with(table.clone(), json!({"commit_timeout": "2m"})));
    lake.load(0..1);
    let mut holder = other_engine(&table, "lock").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(holder.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();

    lake.add(1..2);
    let mut run = Running::spawn(&lake.0, lake.command("run p.yaml"));
    run.says("is locked by analyst");
    assert_eq!(lake.read(table.clone()), numbers(0..1));
    assert!(holder.wait().unwrap().success());
    assert_eq!(run.status(), 0);
    assert_eq!(lake.read(table), numbers(0..2));
}

#[test]
fn a_lock_that_a_kill_left_is_freed_and_a_lost_answer_repeats_no_row() {
    let Some((hive, table)) = shared() else { return };
    let lake = Lake::new(table.clone());
    lake.load(0..1);
    let is_applied = Arc::new(AtomicBool::new(false));
    let applied = is_applied.clone();
    let losing = behind(&hive, move |method| match method.starts_with("alter_table") {
        true => Fate::Lost(applied.clone()),
        false => Fate::Answered,
    });
    lake.write_to(losing, json!({}));
    lake.add(1..2);
    let mut run = Running::spawn(&lake.0, lake.command("run p.yaml"));
    run.until("an answer is lost", || is_applied.load(SeqCst));
    drop(run);

    lake.write_to(table.clone(), json!({}));
    lake.load(2..3);
    assert_eq!(read_by_pyiceberg(&table), numbers(0..3));
}

#[test]
fn with_no_locks_the_metastore_compares_the_old_location() {
    let Some((hive, table)) = shared() else { return };
    let other = Lake::new(table.clone());
    other.load(0..1);
    let is_first = AtomicBool::new(true);
    let lockless = behind(&hive, move |method| {
        if method.starts_with("alter_table") && is_first.swap(false, SeqCst) {
            other.load(1..2);
        }
        if method.contains("lock") { Fate::Failed } else { Fate::Answered }
    });
    let lake = Lake::new(with(lockless, json!({"commit_timeout": "2m"})));
    assert_has(&lake.load(2..3), &["the metastore's locks do not work"]);
    assert_eq!(read_by_pyiceberg(&table), numbers(0..3));
}
