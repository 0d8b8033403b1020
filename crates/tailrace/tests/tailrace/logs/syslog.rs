//! The `syslog` format, and the sink's RFC 3164, by themselves and against rsyslog.

use std::net::{TcpStream, UdpSocket};
use std::time::{Duration, UNIX_EPOCH};

use tailrace_servers::{Server, eventually};

use super::*;
use crate::net::sending_lines;

/// 2020-01-02 and 2019-12-30.
const EARLY_2020: u64 = 1_577_923_200;
const LATE_2019: u64 = 1_577_664_000;

fn set_modified(project: &Project, seconds: u64) {
    let file = File::options().append(true).open(project.path("app.log")).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

/// The values that are not null, with `|` between them.
fn parts(row: &Value) -> String {
    let values = row.as_object().unwrap().values().filter(|value| !value.is_null());
    Vec::from_iter(values.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))).join("|")
}

#[test]
fn messages_of_both_forms_are_read_with_any_of_their_parts_missing() {
    let (messages, expected): (Vec<_>, Vec<_>) = [
        ("<34>Oct 11 22:14:15 web su[7]: failed", "2019-10-11T20:14:15Z|auth|critical|web|su|7|failed"),
        ("Mar  4 09:30:05 web kernel: [ 0.1] up", "2019-03-04T08:30:05Z|web|kernel|[ 0.1] up"),
        ("<13>Mar 4 09:30:05.25 cron: no host", "2019-03-04T08:30:05.250Z|user|notice|cron|no host"),
        ("<166>Mar 04 2012 09:30:05: %ASA-6-1: built", "2012-03-04T08:30:05Z|local4|info|%ASA-6-1|built"),
        ("Mar  4 09:30:05 2001:db8::1 -- MARK --", "2019-03-04T08:30:05Z|2001:db8::1|-- MARK --"),
        ("2024-03-04T09:30:05.5-05:00 web sshd[8]:", "2024-03-04T14:30:05.500Z|web|sshd|8|"),
        ("<11>Error: from Python\0", "user|error|Error: from Python"),
        ("<14>1 file copied", "user|info|1 file copied"),
        ("<0>1 - - - - - -", "kern|emergency|"),
        (
            "<165>1 2003-10-11T22:14:15.003Z web app - ID47 [a@1 k=\"\\\"x\\]\" k=\"C:\\d\"][b] \u{FEFF}text",
            r#"2003-10-11T22:14:15.003Z|local4|notice|web|app|ID47|{"a@1":{"k":["\"x]","C:\\d"]},"b":{}}|text"#,
        ),
    ]
    .into_iter()
    .unzip();
    let bad = ["plain words", "<192>x", "Feb 30 09:30:05 web a: b", "<1>1 - web", "<1>1 - - - - - [a k=\"x] y"];
    let format = json!({"type": "syslog", "timezone": "Europe/Berlin", "year": 2019});
    let project = of_log(json!({"format": format}), [&messages[..], &bad[..]].concat().join("\n"));
    assert_eq!(Vec::from_iter(run(&project).iter().map(parts)), expected);
    assert_eq!(dead(&project, "payload"), bad);
}

#[test]
fn the_year_follows_from_when_the_file_was_written() {
    let log = "Dec 31 23:59:59 web a: old\nJan  1 00:00:01 web a: new\nFeb 29 12:00:00 web a: leap\n";
    // In the second case, the sender's clock is ahead.
    for modified in [EARLY_2020, LATE_2019] {
        let project = of_log(json!({"format": "syslog"}), log);
        set_modified(&project, modified);
        run(&project);
        assert_eq!(texts(&project, "time"), ["2019-12-31T23:59:59Z", "2020-01-01T00:00:01Z", "2016-02-29T12:00:00Z"]);
    }
}

#[test]
fn a_replay_years_later_gives_the_year_of_the_first_reading() {
    let options = json!({"format": "syslog", "schema": {"time": "timestamp", "proc_id": "text not null"}});
    let project = of_log(options, "Dec 30 08:00:00 web a[1]: b\nDec 31 08:00:00 web a: b\n");
    set_modified(&project, EARLY_2020);
    assert_eq!(run(&project).len(), 1);
    change(&project, " not null", "");
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!(texts(&project, "time"), ["2019-12-30T08:00:00Z", "2019-12-31T08:00:00Z"]);
}

#[test]
fn a_counted_message_that_is_too_long_or_cut_short_fails_alone() {
    let counted = |text: &str| format!("{} <14>{text}", text.len() + 4);
    let log = [counted("a\nb"), counted(&"x".repeat(100)), counted("c") + "\n", counted("cut")].concat();
    let project = of_log(json!({"format": "syslog", "max_record_size": "50B"}), &log[..log.len() - 1]);
    run(&project);
    assert_eq!(texts(&project, "message"), ["a\nb", "c"]);
    assert_eq!(dead(&project, "position"), ["app.log:2", "app.log:4"]);
}

fn bsd_sink(options: Value) -> Project {
    let rows = [
        json!({"at": "2024-03-04T08:30:05.25Z", "app": "shop", "pid": 7, "text": "paid"}),
        json!({"at": "2024-03-14T08:30:05Z", "app": "a:b", "text": "x"}),
        json!({"at": "2024-03-14T08:30:05Z", "text": "no pid"}),
    ];
    let sink = json!({"type": "syslog", "rfc": 3164, "timezone": "Europe/Berlin", "hostname": "web", "facility": "auth",
        "columns": {"timestamp": "at", "app_name": "app", "proc_id": "pid", "message": "text"}});
    let schema = json!({"at": "timestamp", "app": "text", "pid": "int", "text": "text"});
    sending_lines(schema, &rows.map(|row| format!("{row}\n")).concat(), with(sink, options))
}

#[test]
fn the_sink_writes_rfc_3164_and_refuses_what_has_no_place_in_it() {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    let project = bsd_sink(json!({"connect": server.local_addr().unwrap(), "protocol": "udp"}));
    project.exits(0, "run p.yaml");
    server.set_nonblocking(true).unwrap();
    for expected in ["<38>Mar  4 09:30:05 web shop[7]: paid", "<38>Mar 14 09:30:05 web tailrace: no pid"] {
        let (mut datagram, mut length) = ([0; 100], 0);
        eventually("it arrives", || server.recv(&mut datagram).map(|received| length = received).is_ok());
        assert_eq!(str::from_utf8(&datagram[..length]).unwrap(), expected);
    }
    assert_has(&dead(&project, "error")[0], &["`app`", "`:`"]);
    for (options, words) in [
        (json!({"message_id": "x"}), "has no `message_id`"),
        (json!({"structured_data": {"a@1": ["app"]}}), "has no `structured_data`"),
        (json!({"rfc": 5424}), "`timezone` goes with `rfc: 3164`"),
    ] {
        assert_has(&bsd_sink(with(json!({"connect": "514"}), options)).exits(2, "check p.yaml").stderr, &[words]);
    }
}

#[test]
fn rsyslog_reads_the_sinks_rfc_3164_over_tcp_and_udp() {
    let Some(server) = Server::start("rsyslog") else { return };
    let kept = || whole_rows(&fs::read(server.variable("SYSLOG_FILE")).unwrap());
    for (protocol, count) in [("tcp", 2), ("udp", 4)] {
        bsd_sink(json!({"connect": server.variable("SYSLOG_ADDRESS"), "protocol": protocol})).exits(0, "run p.yaml");
        eventually("rsyslog has them", || kept().len() >= count);
    }
    let show = |parts: &Value| {
        let [facility, host, app, pid, text, time] =
            ["syslogfacility-text", "hostname", "app-name", "procid", "msg", "time"]
                .map(|name| parts[name].as_str().unwrap());
        format!("{} {facility} {host} {app} {pid}{text}", &time[5..19])
    };
    let expected = ["03-04T09:30:05 auth web shop 7 paid", "03-14T09:30:05 auth web tailrace - no pid"];
    assert_eq!(Vec::from_iter(kept().iter().map(show)), expected.repeat(2));
}

#[test]
fn what_rsyslog_forwards_and_writes_to_its_files_is_read() {
    let Some(server) = Server::start("rsyslog") else { return };
    let (onward, folder) = (server.variable("SYSLOG_ONWARD_ADDRESS"), server.variable("SYSLOG_FOLDER"));
    let format = json!({"format": {"type": "syslog", "year": 2024}});
    let [tcp, udp] = ["tcp", "udp"].map(|kind| to_file(with(json!({"type": kind, "listen": onward}), format.clone())));
    let (mut over_tcp, mut over_udp) = (listening(&tcp), listening(&udp));
    let message = "<38>1 2024-03-04T09:30:05Z web sshd 812 - [who@32473 user=\"ada\"] Accepted key\n";
    TcpStream::connect(server.variable("SYSLOG_RELAY_ADDRESS")).unwrap().write_all(message.as_bytes()).unwrap();

    let bsd = "2024-03-04T09:30:05Z|auth|info|web|sshd|812|Accepted key";
    let current = r#"2024-03-04T09:30:05Z|auth|info|web|sshd|812|{"who@32473":{"user":"ada"}}|Accepted key"#;
    for (run, expected) in [(&mut over_tcp, &[bsd, current][..]), (&mut over_udp, &[bsd][..])] {
        let project = run.project();
        run.until("rsyslog forwards it", || written(project).len() >= expected.len());
        let mut found = Vec::from_iter(written(project).iter().map(parts));
        found.sort();
        assert_eq!(found, expected);
    }
    for name in ["traditional.log", "precise.log"] {
        let path = format!("{folder}/{name}");
        eventually("rsyslog writes its file", || fs::read(&path).is_ok_and(|log| log.ends_with(b"\n")));
        let rows = run(&to_file(with(json!({"type": "file", "path": path}), format.clone())));
        assert_eq!(Vec::from_iter(rows.iter().map(parts)), ["2024-03-04T09:30:05Z|web|sshd|812|Accepted key"]);
    }
}
