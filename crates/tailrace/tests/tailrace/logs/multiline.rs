//! Records of several lines, from every kind of source.

use std::process::Stdio;

use super::*;

const TRACE: &str = "\njava.lang.IllegalStateException: [card] declined\n\tat Shop.pay(Shop.java:7)\n\t... 3 more";

fn joining(timeout: &str) -> Value {
    json!({"format": "text", "multiline": {"start": r"^\d", "timeout": timeout}})
}

fn java(pattern: &str) -> Value {
    json!({"format": {"type": "regex", "pattern": pattern}, "multiline": {"start": r"^\d{4}-"}})
}

fn java_log() -> String {
    format!("2024-03-04 09:30:00,120 [main] INFO started\n2024-03-04 09:30:01,500 [pay-1] ERROR no payment{TRACE}\n")
}

#[test]
fn a_stack_trace_lands_in_the_last_group() {
    let schema = json!({"schema": {"at": "timestamp", "thread": "text", "message": "text"}});
    let project = of_log(with(java(r"^(?<at>\S+ \S+) \[(?<thread>.*)\] \w+ (?<message>.*)$"), schema), java_log());
    let failed = json!({"at": "2024-03-04T09:30:01.500Z", "thread": "pay-1", "message": format!("no payment{TRACE}")});
    assert_eq!(
        run(&project),
        [json!({"at": "2024-03-04T09:30:00.120Z", "thread": "main", "message": "started"}), failed]
    );
}

#[test]
fn a_log_from_windows_gives_the_same_rows() {
    for options in [java(r"^\S+ (?<message>.*)$"), joining("1s")] {
        let [unix, windows] =
            [java_log(), java_log().replace('\n', "\r\n")].map(|log| run(&of_log(options.clone(), log)));
        assert_eq!((windows.len(), windows), (2, unix));
    }
}

#[test]
fn a_pattern_may_give_the_trace_a_group_and_one_with_no_place_for_it_keeps_a_dead_letter() {
    let project = of_log(java(r"(?<level>[A-Z]{4,}) (?<message>.*)(?:\n(?<trace>(?s:.*)))?"), java_log());
    assert_eq!(run(&project)[1], json!({"level": "ERROR", "message": "no payment", "trace": &TRACE[1..]}));

    let project = of_log(java(r"^\S+ \S+ \S+ (?<level>\w+)"), java_log());
    assert_eq!(run(&project), [json!({"level": "INFO"})]);
    assert_has(&dead(&project, "error")[0], &["no group takes the record's further lines"]);
    assert!(dead(&project, "payload")[0].ends_with(TRACE));
    change(&project, r"\\w+)", ".*)");
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!(texts(&project, "level"), ["INFO".to_owned(), format!("ERROR no payment{TRACE}")]);
}

#[test]
fn each_record_is_delivered_once_through_kills_and_every_kind_of_rotation() {
    each_record_comes_once(joining("500ms"), "line", |burst| {
        // Some files hold a single record, all of which is open when they are rotated.
        let numbers = 0..if burst % 2 == 0 { 200 } else { 1 };
        let records = Vec::from_iter(numbers.map(|n| format!("{burst} {n}{}", TRACE.repeat((n + burst) % 3))));
        (records.join("\n") + "\n", records)
    });
}

#[test]
fn an_open_record_waits_through_a_kill_and_ends_with_its_rotated_file() {
    let project = of_log(with(joining("1h"), json!({"follow": true, "poll_interval": "10ms"})), "1\n2\n a\n");
    arrive(&mut start(&project), "line", &["1"]);
    append(&project, "app.log", " b\n3\n");
    let mut run = start(&project);
    arrive(&mut run, "line", &["1", "2\n a\n b"]);
    append(&project, "app.log", " c\n");
    fs::rename(project.path("app.log"), project.path("app.log.1")).unwrap();
    project.write("app.log", "4\n5\n");
    arrive(&mut run, "line", &["1", "2\n a\n b", "3\n c", "4"]);
    run.stop();
}

#[test]
fn a_quiet_file_gives_its_last_record_and_later_lines_are_a_record_of_their_own() {
    let project = of_log(with(joining("50ms"), json!({"follow": true, "poll_interval": "10ms"})), "1\n a\n");
    let mut run = start(&project);
    arrive(&mut run, "line", &["1\n a"]);
    append(&project, "app.log", " b\n c\n2\n");
    arrive(&mut run, "line", &["1\n a", " b\n c", "2"]);
    run.stop();
}

#[test]
fn start_latest_passes_over_the_last_record_too() {
    let options = json!({"follow": true, "poll_interval": "10ms", "start": "latest"});
    let project = of_log(with(joining("50ms"), options), "1\n2\n a\n");
    let mut run = start(&project);
    run.says("passes over");
    append(&project, "app.log", "3\n b\n");
    arrive(&mut run, "line", &["3\n b"]);
    run.stop();
}

#[test]
fn a_later_run_repeats_nothing_and_rejects_a_record_that_has_grown() {
    let project = of_log(joining("1s"), "1\n a\n");
    run(&project);
    append(&project, "app.log", "2\n");
    run(&project);
    append(&project, "app.log", " b\n3\n");
    run(&project);
    assert_eq!(texts(&project, "line"), ["1\n a", "2", "3"]);
    assert_eq!(dead(&project, "payload"), ["2\n b"]);
}

#[test]
fn an_overlong_record_is_one_dead_letter() {
    let options = with(joining("1s"), json!({"max_record_size": "1KiB", "metadata": {"number": "line"}}));
    let project = of_log(options, format!("1\n2{}\n3\n", "\n\tat Shop.pay(Shop.java:7)".repeat(10_000)));
    assert_eq!(run(&project), [json!({"line": "1", "number": 1}), json!({"line": "3", "number": 10_003})]);
    assert_eq!(dead(&project, "position"), ["app.log:2"]);
    assert_has(&dead(&project, "error")[0], &["max_record_size", "1KiB"]);
}

#[test]
fn standard_input_gives_a_record_when_it_is_quiet_and_when_it_ends() {
    let project = to_file(with(json!({"type": "stdin"}), joining("50ms")));
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = project.command("run p.yaml");
    command.stdin(Stdio::from(reader));
    let mut run = Running::spawn(&project, command);
    writer.write_all(b"1\n a\n").unwrap();
    arrive(&mut run, "line", &["1\n a"]);
    writer.write_all(b"2\n b\n3").unwrap();
    drop(writer);
    assert_eq!((run.status(), texts(&project, "line")), (0, ["1\n a", "2\n b", "3"].map(String::from).to_vec()));
}

#[test]
fn each_tcp_client_has_records_of_its_own() {
    let port = Port::reserve();
    let source = json!({"type": "tcp", "listen": port.to_string()});
    let project = to_file(with(source.clone(), joining("1h")));
    let mut run = listening(&project);
    let (mut one, mut other) = (port.connect(), port.connect());
    one.write_all(b"1\n2\n a\n").unwrap();
    arrive(&mut run, "line", &["1"]);
    other.write_all(b"3\n c\n").unwrap();
    drop(other);
    arrive(&mut run, "line", &["1", "3\n c"]);
    one.write_all(b" b\n4\n").unwrap();
    arrive(&mut run, "line", &["1", "3\n c", "2\n a\n b"]);
    tailrace_servers::port::reset(one);
    arrive(&mut run, "line", &["1", "3\n c", "2\n a\n b", "4"]);
    run.stop();

    let project = to_file(with(source, joining("50ms")));
    let (mut run, mut quiet) = (listening(&project), port.connect());
    quiet.write_all(b"5\n d\n").unwrap();
    arrive(&mut run, "line", &["5\n d"]);
    run.stop();
}

#[test]
fn a_program_that_crashes_has_its_stack_trace_delivered() {
    let script = r"if [ -e crashed ]; then echo 2; else touch crashed; printf '1\n a\n'; exit 3; fi";
    let project = to_file(with(json!({"type": "exec", "command": ["sh", "-c", script]}), joining("1h")));
    assert_eq!(run(&project), [json!({"line": "1\n a"}), json!({"line": "2"})]);
}

#[cfg(all(feature = "serial", target_os = "linux"))]
#[test]
fn a_serial_port_gives_a_record_when_it_is_quiet() {
    let project = to_file(with(json!({"type": "serial", "port": "tty"}), joining("500ms")));
    let (terminal, mut run) = (tailrace_servers::terminal::Terminal::plug(project.path("tty")), start(&project));
    // A line that is on its way when the port opens is a dead letter, and any other first line is a record.
    terminal.send("0\n1\n a\n");
    run.until("the record is written", || texts(&project, "line").last().is_some_and(|last| last == "1\n a"));
    run.stop();
}

#[test]
fn it_is_refused_where_records_are_not_lines() {
    let (file, multiline) = (json!({"type": "file", "path": "app.log"}), json!({"multiline": {"start": "^a"}}));
    for (options, words) in [
        (json!({"type": "udp", "listen": "9000", "format": "text"}), "the udp source has no option `multiline`"),
        (with(file.clone(), json!({"format": "csv"})), "finds the ends of its records itself"),
        (json!({"type": "stdin"}), "finds the ends of its records itself"),
        (with(file.clone(), json!({"framing": "length_prefixed"})), "length prefix"),
        (with(file.clone(), json!({"multiline": {"start": "("}})), "not a regular expression"),
        (with(file, json!({"multiline": {"start": "a", "timeout": "0s"}})), "more than 0"),
    ] {
        assert_has(&to_file(with(multiline.clone(), options)).exits(2, "check p.yaml").stderr, &[words]);
    }
}
