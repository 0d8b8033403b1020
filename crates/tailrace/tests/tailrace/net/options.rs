//! Mistakes in the options, which `check` finds with no socket.

use super::*;
use crate::project::assert_has;

#[test]
fn a_mistake_is_named_with_its_remedy() {
    let tcp = |more| with(json!({"type": "tcp"}), more);
    let syslog = |more| sending(with(json!({"type": "syslog", "connect": "514"}), more));
    for (project, words) in [
        (reading(tcp(json!({}))), "needs `listen` or `connect`"),
        (reading(tcp(json!({"listen": 9000, "connect": 9000}))), "cannot both"),
        (reading(tcp(json!({"listen": "tcp://localhost:9000"}))), "write HOST:PORT"),
        (reading(tcp(json!({"listen": 70000}))), "from 1 to 65535"),
        (reading(tcp(json!({"listen": 9000, "tls": {}}))), "needs a `certificate` and a `key`"),
        (reading(tcp(json!({"listen": 9000, "idle_timeout": "0s"}))), "longer than 0"),
        (reading(tcp(json!({"connect": 9000, "max_connections": 2}))), "goes with `listen`"),
        (reading(tcp(json!({"listen": 9000, "on_error": {"then": "nack"}}))), "nack"),
        (reading(json!({"type": "udp", "listen": 9000, "receive_buffer": "2GiB"})), "out of range"),
        (sending(tcp(json!({"connect": 9000, "max_backlog": "1MiB"}))), "goes with `listen`"),
        (pipeline(tcp(json!({"listen": 9000, "format": "text"})), tcp(json!({"listen": 9000}))), "127.0.0.1:9000"),
        (syslog(json!({"severity": "warnign"})), "did you mean `warning`"),
        (syslog(json!({"app_name": "two words"})), "no space"),
        (syslog(json!({"protocol": "udp", "tls": {}})), "goes with `protocol: tcp`"),
        (syslog(json!({"columns": {"timestamp": "n"}})), "not a timestamp"),
        (syslog(json!({"structured_data": {"a=b": ["n"]}})), "cannot be a name"),
    ] {
        assert_has(&project.exits(2, "check p.yaml").stderr, &["p.yaml:1", words]);
    }
}
