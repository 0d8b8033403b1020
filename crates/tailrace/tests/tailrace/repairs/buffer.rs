//! A webhook with a `buffer`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tailrace_servers::port::Port;

use super::*;
use crate::http::sink::{Service, sink, status};
use crate::net::{numbers, sending, start};

/// A pipeline from `in.log` to the buffered sink `hook`, and to a file.
fn project(hook: Value, lines: &str) -> Project {
    let project = Project::new(
        json!({
            "state": "state",
            "checkpoint": {"interval": "20ms"},
            "sources": {"in": {"type": "file", "path": "in.log", "format": "json", "schema": {"n": "int"}}},
            "sinks": {
                "hook": with(json!({"input": "in", "buffer": "1MiB"}), hook),
                "out": {"type": "file", "input": "in", "path": "out.jsonl"},
            },
            "dead_letters": {"type": "file", "path": "copies/", "format": "json"},
        })
        .to_string(),
    );
    project.write("in.log", lines);
    project
}

fn edit(project: &Project, change: impl FnOnce(&mut Value)) {
    let mut pipeline = serde_json::from_str(&project.read("p.yaml")).unwrap();
    change(&mut pipeline);
    project.write("p.yaml", pipeline.to_string());
}

/// A project whose run has left three rows in its buffer, since nobody listened on `port`.
fn left_waiting(port: &Port) -> Project {
    let project = project(json!({"type": "tcp", "connect": port.to_string()}), &numbered(0..3));
    let mut run = start(&project);
    run.says("goes on until its buffer is empty");
    assert_eq!(written(&project), [0, 1, 2]);
    run.stop();
    assert_has(&project.read("stderr"), &["still holds 3 rows", "stopped after"]);
    project
}

/// What a run sends to `port`.
fn received(project: &Project, port: &Port) -> String {
    let listener = port.listen();
    let run = start(project);
    listener.set_nonblocking(false).unwrap();
    let text = std::io::read_to_string(listener.accept().unwrap().0).unwrap();
    assert_eq!(run.status(), 0);
    text
}

#[test]
fn rows_outlast_a_stop_and_no_edit_leaves_them_behind() {
    let port = Port::reserve();
    let project = left_waiting(&port);
    let original = project.read("p.yaml");
    edit(&project, |it| drop(it["sinks"]["hook"].as_object_mut().unwrap().remove("buffer")));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["no longer has a `buffer`", "3 rows", "--reset hook"]);
    edit(&project, |it| drop(it["sinks"].as_object_mut().unwrap().remove("hook")));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["is no longer in the pipeline", "3 rows"]);

    project.write("p.yaml", original);
    edit(&project, |it| it["sources"]["in"]["schema"] = json!({"n": "bigint", "note": "text"}));
    append(&project, "in.log", "{\"n\":3,\"note\":\"new\"}\n");
    let rows = crate::project::rows(&received(&project, &port));
    let notes = Value::from_iter(rows.iter().map(|row| json!([row["n"], row["note"]])));
    assert_eq!(notes, json!([[0, null], [1, null], [2, null], [3, "new"]]));
    edit(&project, |it| drop(it["sinks"].as_object_mut().unwrap().remove("hook")));
    project.exits(0, "run p.yaml");
    assert_eq!(project.path("state/attachments/hook").read_dir().unwrap().count(), 0);
}

#[test]
fn a_waiting_row_that_would_get_a_wrong_null_is_a_dead_letter() {
    let port = Port::reserve();
    let project = left_waiting(&port);
    edit(&project, |it| it["sources"]["in"]["schema"] = json!({"m": "int"}));
    assert_eq!(received(&project, &port), "");
    assert_eq!(dead(&project, "payload"), ["{\"n\":0}", "{\"n\":1}", "{\"n\":2}"]);
    assert_has(&dead(&project, "error")[0], &["`n` in place of `m`"]);
}

#[test]
fn a_row_that_is_rejected_later_is_a_dead_letter_with_its_position_and_can_be_replayed() {
    let (port, is_strict) = (Port::reserve(), Arc::new(AtomicBool::new(true)));
    let strict = is_strict.clone();
    let service = Service::new(&port, move |_, body| {
        status(if strict.load(SeqCst) && numbers(body).contains(&7) { 400 } else { 200 })
    });
    let project = project(sink(&port, json!({})), &numbered(0..10));
    project.exits(0, "run p.yaml");
    assert_eq!(service.taken(), [0, 1, 2, 3, 4, 5, 6, 8, 9]);
    let [letter] = &dead_letters(&project)[..] else { panic!("{:?}", dead_letters(&project)) };
    assert_eq!([&letter["operator"], &letter["source"], &letter["payload"]], ["hook", "in", "{\"n\":7}"]);
    assert_has(&format!("{} {}", letter["position"], letter["error"]), &["in.log:8", "400"]);
    let copies = project.path("copies").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let copies = String::from_iter(copies.filter_map(|path| std::fs::read_to_string(path).ok()));
    assert_has(&copies, &[letter["id"].as_str().unwrap()]);

    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["0 of 1 dead letter passed"]);
    edit(&project, |it| it["sources"]["in"]["follow"] = true.into());
    let run = running(&project, project.command("run p.yaml"), 10);
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["0 of 1 dead letter passed"]);
    assert_eq!(dead(&project, "id"), [letter["id"].as_str().unwrap()]);
    is_strict.store(false, SeqCst);
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["1 of 1 dead letter passed"]);
    assert_eq!(service.taken()[9..], [10, 7]);
    run.stop();
}

#[test]
fn a_sink_that_is_slow_to_finish_is_waited_for() {
    let command = json!(["sh", "-c", "cat > part; sleep 5; mv part whole"]);
    let project = project(json!({"type": "exec", "command": command}), &numbered(0..3));
    project.exits(0, "run p.yaml");
    assert_eq!(project.read("whole"), numbered(0..3));
}

#[test]
fn a_sink_that_cannot_fall_behind_refuses_a_buffer() {
    let http = |more| with(json!({"type": "http", "url": "http://localhost/"}), more);
    for (sink, words) in [
        (json!({"type": "file", "path": "out.jsonl", "buffer": "1GiB"}), "exactly once"),
        (json!({"type": "stdout", "buffer": "1GiB"}), "keeps nothing"),
        (http(json!({"buffer": "0B"})), "larger than 0"),
        (http(json!({"buffer": "1GiB", "on_error": {"then": "nack"}})), "once it is in the buffer"),
    ] {
        assert_has(&sending(sink).exits(2, "check p.yaml").stderr, &["p.yaml:1", words]);
    }
}
