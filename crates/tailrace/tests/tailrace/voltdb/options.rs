//! What is refused before a row is written.

use std::io::Write;
use std::net::TcpListener;

use super::*;

fn unconnected(sink: &str, table: &str) -> Project {
    Project::new(format!(
        "
sources:
  src: {{type: file, path: in.jsonl, schema: {{k: bigint, s: text}}}}
  nested: {{type: file, path: in.jsonl, schema: {{tags: 'text[]'}}}}
tables:
  t: {{type: voltdb, servers: 'localhost, [::1]', procedure: Get, schema: {{k: bigint, s: text}}, {table}}}
processors:
  q: {{type: sql, query: 'select t.s from src join t using (k)'}}
sinks:
  out: {{type: voltdb, {sink}}}
"
    ))
}

#[test]
fn check_needs_no_server_and_names_each_mistake() {
    let fine = "input: q, servers: [localhost], table: t";
    assert_has(&unconnected(fine, "key: K").exits(0, "check p.yaml").stdout, &["at least once"]);
    for (sink, table, words) in [
        ("input: q, servers: localhost", "key: k", "`procedure`, or `table`"),
        ("input: q, servers: localhost, table: t, procedure: p", "key: k", "not both"),
        ("input: q, servers: localhost, procedure: p, mode: upsert", "key: k", "only for a `table`"),
        ("input: q, servers: [], table: t", "key: k", "names no server"),
        ("input: q, servers: 'localhost:port', table: t", "key: k", "not an address"),
        ("input: q, servers: localhost, table: t, password: hunter2", "key: k", "needs a `username`"),
        ("input: nested, servers: localhost, table: t", "key: k", "nothing nested"),
        (fine, "key: [k, K]", "each once"),
        (fine, "key: id", "no column `id`"),
        (fine, "key: [k, s]", "is asked by `s`"),
    ] {
        let stderr = unconnected(sink, table).exits(2, "check p.yaml").stderr;
        assert!(stderr.contains(words) && stderr.contains("p.yaml:") && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[test]
fn wrong_credentials_are_exit_1_with_the_cause_and_the_secret_is_nowhere() {
    let Some(database) = Database::shared() else { return };
    let schema = json!({"id": "bigint", "amount": "int", "receipt": "bytes"});
    for (sink, words) in [
        (json!({"table": "deposits", "password": "hunter2"}), "refused the user `tests`"),
        (json!({"table": "deposits", "username": "guest", "password": "guest-secret"}), "does not have permission"),
    ] {
        let secret = sink["password"].as_str().unwrap().to_owned();
        let project = writing(&database, schema.clone(), sink, &[json!({"id": 1})]);
        let done = project.exits(1, RUN);
        assert_has(&done.stderr, &["out", &database.servers, words]);
        assert!(!(done.stderr + &done.stdout).contains(&secret));
        let search = std::process::Command::new("grep").args(["-rq", &secret]).arg(project.path(".tailrace")).status();
        assert_eq!(search.unwrap().code(), Some(1));
        assert_dead(&project, &[]);
    }
}

#[test]
fn a_target_that_is_missing_or_does_not_fit_stops_the_run_and_check_connect() {
    let Some(database) = Database::shared() else { return };
    database.sql(
        "create table $T (id bigint not null, s varchar(9)); create view $T_v (id, n) as select id, count(*) from $T group by id; \
         create procedure $T_in as delete from $T where id in ?;",
    );
    let id = json!({"id": "bigint"});
    for (schema, sink, words) in [
        (&id, json!({"table": "deposit"}), "no table `deposit`; did you mean `DEPOSITS`?"),
        (&id, json!({"table": "$T; drop table $T"}), "no table"),
        (&id, json!({"table": "$T_v"}), "is a view"),
        (&id, json!({"table": "$T", "mode": "upsert"}), "no primary key"),
        (&id, json!({"procedure": "@AdHoc"}), "no procedure `@AdHoc`"),
        (&id, json!({"procedure": "Deposit"}), "takes 3 parameters, but gets 1: `id`"),
        (&id, json!({"procedure": "$T_in"}), "is an array"),
        (&json!({"s": "text"}), json!({"table": "$T"}), "requires `ID`"),
        (&json!({"id": "text"}), json!({"table": "$T"}), "cast it"),
        (&json!({"id": "int", "x": "int"}), json!({"table": "$T"}), "no field for the column `x`"),
    ] {
        let project = writing(&database, schema.clone(), sink, &[json!({})]);
        for command in [RUN, "check p.yaml --connect"] {
            let done = project.exits(1, command);
            assert_has(&(done.stdout + &done.stderr), &["out", words]);
        }
    }
    writing(&database, id, json!({"table": "$T"}), &[json!({"id": 1})]).exits(0, "check p.yaml --connect");
    assert_eq!(database.sql("select count(*) from $T"), [json!([0])]);
}

#[test]
fn a_server_of_another_kind_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sink = json!({"type": "voltdb", "input": "src", "servers": listener.local_addr().unwrap(), "table": "t"});
    let answering = std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        client.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        client
    });
    let project = Project::new(json!({"sources": {"src": {"type": "generate"}}, "sinks": {"out": sink}}).to_string());
    assert_has(&project.exits(1, RUN).stderr, &["does not answer as VoltDB does"]);
    answering.join().unwrap();
}
