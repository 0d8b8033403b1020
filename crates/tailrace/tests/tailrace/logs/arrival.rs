//! The metadata field `received_at`.

use std::net::UdpSocket;
use std::time::{SystemTime, UNIX_EPOCH};

use super::*;

fn now_micros() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as i64
}

/// A pipeline that writes times as numbers.
fn stamped(source: Value) -> Project {
    let format = json!({"type": "json", "timestamp_format": "epoch_us"});
    pipeline(source, json!({"type": "file", "path": "out.jsonl", "format": format}))
}

#[track_caller]
fn assert_between(row: &Value, earliest: i64, latest: i64) {
    assert!((earliest..=latest).contains(&row["at"].as_i64().unwrap()), "{row} is not from {earliest} to {latest}");
}

#[test]
fn a_datagram_has_its_time_beside_the_connectors_own_fields() {
    let socket = || UdpSocket::bind("127.0.0.1:0").unwrap();
    let (sender, address) = (socket(), socket().local_addr().unwrap());
    let metadata = json!({"at": "received_at", "from": "peer", "again": "received_at"});
    let project = stamped(json!({"type": "udp", "listen": address, "format": "text", "metadata": metadata}));
    let (mut run, before) = (listening(&project), now_micros());
    sender.send_to(b"hello", address).unwrap();
    arrive(&mut run, "from", &[&sender.local_addr().unwrap().to_string()]);
    let row = &written(&project)[0];
    assert_between(row, before, now_micros());
    assert_eq!(row["at"], row["again"]);
    run.stop();
}

#[test]
fn a_source_of_rows_has_it_too() {
    let (project, before) =
        (stamped(json!({"type": "generate", "count": 1, "metadata": {"at": "received_at"}})), now_micros());
    assert_between(&run(&project)[0], before, now_micros());
}

#[test]
fn a_replayed_dead_letter_keeps_the_time_at_which_it_arrived() {
    let source = json!({"type": "exec", "command": ["printf", r"n=1\nn=two\n"], "format": "logfmt",
        "schema": {"n": "int"}, "metadata": {"at": "received_at"}});
    let (project, before) = (stamped(source), now_micros());
    assert_eq!(run(&project).len(), 1);
    let after = now_micros();
    change(&project, r#""int""#, r#""text""#);
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!(written(&project)[1]["n"], "two");
    assert_between(&written(&project)[1], before, after);
}

#[cfg(feature = "postgres")]
#[test]
fn a_changed_row_has_the_time_of_its_last_change_and_a_delete_cancels_it() {
    let table = "create table t (id int primary key, v int); insert into t values (1, 0), (2, 0), (3, 0)";
    let Some(db) = crate::postgres::database::Database::new(table) else { return };
    let project = stamped(db.operator(json!({"mode": "cdc", "metadata": {"at": "received_at"}})));
    let row = |id: i64| written(&project).into_iter().find(|row| row["id"] == id);
    let (before, mut run) = (now_micros(), start(&project));
    run.until("the table is copied", || row(3).is_some());
    let copied = now_micros();
    db.run("update t set v = 1 where id = 1; delete from t where id = 3");
    run.until("the changes are applied", || row(3).is_none());
    run.stop();
    assert_eq!(written(&project).len(), 2);
    assert_between(&row(1).unwrap(), copied, now_micros());
    assert_between(&row(2).unwrap(), before, copied);
}
