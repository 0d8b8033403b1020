//! The `syslog` sink: its bytes, and what rsyslog makes of them.

use tailrace_servers::port::Port;
use tailrace_servers::{Server, eventually};

use super::*;
use crate::project::assert_has;

/// A text that would end its parameter, or begin another message, if it were not kept as text.
const AWKWARD: &str = "a\"] \\ é\n<0>1 - - - - - - b";

fn events(events: &[Value], sink: Value) -> Project {
    let schema = json!({"at": "timestamp", "level": "text", "host": "text", "user": "text", "text": "text"});
    let options = json!({
        "type": "syslog",
        "facility": "local4",
        "hostname": "gateway",
        "message_id": "ID47",
        "columns": {"timestamp": "at", "severity": "level", "hostname": "host", "message": "text"},
        "structured_data": {"who@32473": ["user"]},
    });
    sending_lines(schema, &events.iter().map(|event| format!("{event}\n")).collect::<String>(), with(options, sink))
}

fn full_event() -> Value {
    json!({"at": "2024-03-14T09:30:00.25+01:00", "level": "WARN", "host": "web-1", "user": AWKWARD, "text": AWKWARD})
}

#[test]
fn messages_have_the_form_of_rfc_5424_and_a_field_that_does_not_fit_fails_its_row() {
    let mut server = udp::Recorder::new();
    let rows = [
        full_event(),
        json!({"level": "loud", "text": "x"}),
        json!({"host": "two words", "text": "x"}),
        json!({"text": ""}),
    ];
    let project = events(&rows, json!({"connect": server.address, "protocol": "udp", "bom": true}));
    project.exits(0, "run p.yaml");
    let user = "a\\\"\\] \\\\ é\n<0>1 - - - - - - b";
    let full = format!(
        "<164>1 2024-03-14T08:30:00.250000Z web-1 tailrace - ID47 [who@32473 user=\"{user}\"] \u{FEFF}{AWKWARD}"
    );
    assert_eq!(server.heard(), [&full, "<166>1 - gateway tailrace - ID47 [who@32473]"]);
    let errors = dead(&project, "error");
    assert_has(&errors[0], &["`level`", "`loud`"]);
    assert_has(&errors[1], &["`host`", "no space"]);
}

#[test]
fn where_a_line_is_a_message_a_line_break_fails_its_row() {
    let port = Port::reserve();
    let mut server = tcp_sink::Recorder::new(&port);
    let rows = [json!({"text": "a\nb"}), json!({"text": "a", "user": "a\nb"}), json!({"text": "c"})];
    let project = events(&rows, json!({"connect": port.to_string(), "framing": "lines"}));
    project.exits(0, "run p.yaml");
    assert_eq!(Vec::from_iter(server.heard()), [b"<166>1 - gateway tailrace - ID47 [who@32473] c\n"]);
    assert_eq!(dead(&project, "error").iter().filter(|error| error.contains("octet_counting")).count(), 2);
}

/// The messages that rsyslog has parsed and kept.
fn kept(server: &Server) -> Vec<Value> {
    whole_rows(&std::fs::read(server.variable("SYSLOG_FILE")).unwrap())
}

fn kept_numbers(server: &Server) -> Vec<i64> {
    kept(server).iter().map(|parts| rows(parts["msg"].as_str().unwrap())[0]["n"].as_i64().unwrap()).collect()
}

#[test]
fn rsyslog_reads_each_part_over_tcp_udp_and_tls() {
    let Some(server) = Server::start("rsyslog") else { return };
    let file = |name| format!("{}/{name}", server.variable("SYSLOG_CERTIFICATES"));
    let tls = json!({"ca": file("ca.pem"), "certificate": file("client.pem"), "key": file("client.key")});
    let [plain, secure] = ["SYSLOG_ADDRESS", "SYSLOG_TLS_ADDRESS"].map(|name| server.variable(name));
    for sink in [
        json!({"connect": plain}),
        json!({"connect": plain, "protocol": "udp"}),
        json!({"connect": secure, "tls": tls}),
    ] {
        events(&[full_event()], sink).exits(0, "run p.yaml");
    }
    eventually("rsyslog has them", || kept(&server).len() >= 3);
    let expected = json!({
        "syslogfacility-text": "local4",
        "syslogseverity-text": "warning",
        "time": "2024-03-14T08:30:00.250000Z",
        "hostname": "web-1",
        "app-name": "tailrace",
        "procid": "-",
        "msgid": "ID47",
        "data": {"who@32473": {"user": AWKWARD}},
        "msg": AWKWARD,
    });
    let parsed = |mut parts: Value| {
        parts["data"] = serde_json::from_str(parts["data"].as_str().unwrap()).unwrap();
        parts
    };
    assert_eq!(kept(&server).into_iter().map(parsed).collect::<Vec<_>>(), vec![expected; 3]);
}

#[test]
fn it_waits_for_an_rsyslog_that_is_down_at_the_start_and_for_one_that_restarts() {
    let Some(server) = Server::start("rsyslog") else { return };
    server.stop();
    let project = sending(json!({"type": "syslog", "connect": server.variable("SYSLOG_ADDRESS")}));
    let mut run = start(&project);
    for outages in 1..=2 {
        run.until("it tells of the outage", || project.read("stderr").matches("trying again").count() >= outages);
        let before = kept(&server).len();
        server.restart();
        run.until("messages arrive", || kept(&server).len() > before + 100);
        server.stop();
    }
    assert_eq!(kept_numbers(&server)[0], 0);
    assert_rising(&kept_numbers(&server));
}

#[test]
fn an_rsyslog_that_stays_up_misses_nothing_through_kills() {
    let Some(server) = Server::start("rsyslog") else { return };
    let project = sending(json!({"type": "syslog", "connect": server.variable("SYSLOG_ADDRESS")}));
    assert_promises(&project, "at most once (out:");
    assert_eq!(kills::a_sink_repeats_only_after_a_kill(&project, || kept_numbers(&server)), 0);
}
