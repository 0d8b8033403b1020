//! What `check` says.

use super::*;

fn operator(options: Value) -> Value {
    with(json!({"type": "postgres", "url": "postgres://app:hunter2@127.0.0.1/db", "table": "t"}), options)
}

#[test]
fn a_mistake_is_named_with_no_connection_and_no_password() {
    let typed = |options| with(json!({"mode": "cdc", "schema": {"id": "int", "at": "timestamp"}}), options);
    let sources = [
        (json!({"mode": "poll"}), "`poll` needs a `cursor`"),
        (json!({"cursor": "id"}), "`cursor` is for `mode: poll`"),
        (json!({"mode": "poll", "cursor": "id", "interval": "0s"}), "more than 0"),
        (json!({"mode": "cdc", "slot": "My Slot"}), "cannot be a slot's name"),
        (json!({"mode": "cdc", "schema": {"id": "int"}}), "needs the table's `key`"),
        (typed(json!({"key": "di"})), "did you mean `id`"),
        (typed(json!({"key": "id", "metadata": {"op": "op"}})), "a log, which has no `key`"),
        (typed(json!({"key": "id", "metadata": {"u": "unchanged"}})), "no `unchanged`"),
        (typed(json!({"key": "id", "event_time": {"column": "at"}})), "its rows change"),
        (typed(json!({"key": [], "metadata": {"lsn": "lsn"}})), "their metadata would differ"),
        (typed(json!({"key": [], "snapshot": false})), "a row that never came"),
        (json!({"metadata": {"at": "lsn"}}), "no metadata `lsn`"),
        (json!({"table": "a.b.c"}), "not a table's name"),
        (json!({"table": "t".repeat(64)}), "1 to 63 bytes"),
        (json!({"url": "mysql://app:hunter2@127.0.0.1/db"}), "not a PostgreSQL URL"),
        (json!({"url": "postgres://app:hunter2@127.0.0.1/db?sslmode=disable", "tls": {}}), "sslmode=disable"),
    ];
    let sinks = [
        (json!({"key": "di"}), "did you mean `id`"),
        (json!({"op": "op"}), "`op` needs a `key`"),
        (json!({"op": "id", "key": "id"}), "not text"),
        (json!({"unchanged": "op"}), "`unchanged` needs a `key`"),
        (json!({"unchanged": "op", "key": "id"}), "not an array of text"),
        (json!({"table": "tailrace_epochs"}), "cannot share a table"),
    ];
    let sources = sources.map(|(options, words)| (to_file(operator(options)), words));
    let sinks =
        sinks.map(|(options, words)| (of_rows(json!({"id": "int", "op": "text"}), [], operator(options)), words));
    let of_changes = [
        (json!([]), json!({}), "in `key`, or add `changelog: true`"),
        (json!("id"), json!({"op": "id"}), "`op` is for a log of changes"),
    ];
    let of_changes =
        of_changes.map(|(key, sink, words)| (pipeline(operator(typed(json!({"key": key}))), operator(sink)), words));
    for (project, words) in sources.into_iter().chain(sinks).chain(of_changes) {
        let told = project.exits(2, "check p.yaml").stderr;
        assert_has(&told, &[words]);
        assert!(!told.contains("hunter2"), "{told}");
    }
}

#[test]
fn connect_tries_each_operator_and_leaves_nothing_behind() {
    let Some(db) = Database::new("create table t (id int primary key); create table loose (id int)") else { return };
    let check =
        |status, source, sink| pipeline(db.operator(source), db.operator(sink)).exits(status, "check p.yaml --connect");
    let copy = || json!({"table": "copy", "create": true});
    for source in [json!({}), json!({"mode": "poll", "cursor": "id"}), json!({"mode": "cdc"})] {
        assert_has(&check(0, source, copy()).stdout, &["exactly once", "id"]);
    }
    let failures = [
        (json!({"table": "T2"}), copy(), "no table `T2`"),
        (json!({"mode": "poll", "cursor": "di"}), copy(), "did you mean `id`"),
        (json!({"mode": "poll", "cursor": "id", "table": "loose"}), copy(), "name such columns in `key`"),
        (json!({"mode": "cdc", "table": "loose"}), copy(), "replica identity full"),
        (json!({"mode": "cdc", "key": []}), with(copy(), json!({"key": "id"})), "`key: [id]`"),
        (json!({}), json!({"table": "copy"}), "`create: true`"),
        (json!({}), json!({"table": "loose", "key": "id"}), "no primary key or unique index"),
    ];
    for (source, sink, words) in failures {
        let done = check(1, source, sink);
        assert_has(&(done.stdout + &done.stderr), &[words]);
    }
    let made = "select tablename from pg_tables where schemaname = 'public' union select pubname from pg_publication order by 1";
    assert_eq!((db.run(made), db.slots("1").len()), (vec!["loose".into(), "t".into()], 0));
}
