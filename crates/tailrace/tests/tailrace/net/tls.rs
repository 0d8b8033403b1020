//! TLS, with a pipeline at each end.

use std::io::Write;

use tailrace_servers::certificates;
use tailrace_servers::port::Port;

use super::*;
use crate::project::assert_has;

/// Runs a source that asks for certificates, and tries the sink `to` it with the right ones and with wrong ones.
pub fn only_those_who_trust_each_other_get_through(kind: &str, to: impl Fn(&Port) -> Value) {
    let port = Port::reserve();
    let tls = json!({"ca": "ours/ca.pem", "certificate": "ours/server.pem", "key": "ours/server.key"});
    let server = reading(json!({"type": kind, "listen": port.to_string(), "tls": tls}));
    ["ours", "theirs"].into_iter().for_each(|authority| certificates::write(&server.path(authority)));
    let mut run = listening(&server);
    let _stalled_in_its_handshake = port.connect();
    port.connect().write_all(numbered(90..99).as_bytes()).unwrap();

    let client = |trusted: &str, own: Option<&str>| {
        let file = |authority, name| server.path(&format!("{authority}/{name}"));
        let mut tls = json!({"ca": file(trusted, "ca.pem")});
        if let Some(own) = own {
            tls = with(tls, json!({"certificate": file(own, "client.pem"), "key": file(own, "client.key")}));
        }
        sending_lines(json!({"n": "bigint"}), &numbered(0..5000), with(to(&port), json!({"type": kind, "tls": tls})))
    };
    assert_has(&client("theirs", Some("ours")).exits(1, "run p.yaml").stderr, &["TLS failed", "tls.ca"]);
    for own in [None, Some("theirs")] {
        assert_has(&client("ours", own).exits(1, "run p.yaml").stderr, &["TLS failed", "tls.certificate"]);
    }
    client("ours", Some("ours")).exits(0, "run p.yaml");
    arrive(&server, &mut run, 0..5000);
    run.stop();
    assert_eq!(dead(&server, "error"), [""; 0]);
}

#[test]
fn a_source_that_listens_takes_only_clients_that_it_trusts() {
    only_those_who_trust_each_other_get_through("tcp", |port| json!({"connect": port.to_string()}));
}

#[test]
fn a_source_reads_a_sink_that_listens() {
    let (port, tls) = (Port::reserve(), json!({"certificate": "server.pem", "key": "server.key"}));
    let sink = json!({"type": "tcp", "listen": port.to_string(), "tls": tls});
    let server = sending_lines(json!({"n": "bigint"}), &numbered(0..5000), sink);
    certificates::write(&server.path(""));
    let (run, tls) = (listening(&server), json!({"ca": server.path("ca.pem")}));
    let client = reading(json!({"type": "tcp", "connect": port.to_string(), "on_close": "end", "tls": tls}));
    client.exits(0, "run p.yaml");
    assert_eq!((run.status(), written(&client)), (0, Vec::from_iter(0..5000)));
}
