//! The binary as a server and as a client of HTTP.

pub mod sink;
mod source;

use serde_json::json;

use crate::net::{reading, sending, tls};
use crate::project::assert_has;
use crate::running::with;

#[test]
fn https_takes_only_those_who_trust_each_other() {
    tls::only_those_who_trust_each_other_get_through(
        "http",
        |port| json!({"url": format!("https://{port}"), "compression": "gzip"}),
    );
}

#[test]
fn a_mistake_is_named_and_shows_no_secret() {
    let source = |more| reading(with(json!({"type": "http", "listen": 8080}), more));
    let sink = |more| sending(with(json!({"type": "http", "url": "http://localhost/"}), more));
    for (project, words) in [
        (source(json!({"path": "events"})), "such as `/events`"),
        (source(json!({"token": "open sesame"})), "no space"),
        (source(json!({"buffer": "1MiB"})), "cannot hold one body"),
        (source(json!({"timeout": "0s"})), "longer than 0"),
        (sink(json!({"url": "ftp://me:sesame@localhost/"})), "neither `http://` nor `https://`"),
        (sink(json!({"tls": {}})), "needs a `url` with `https://`"),
        (sink(json!({"headers": {"X-Note": "a\r\nHost: b"}})), "line break"),
        (sink(json!({"headers": {"Content-Length": "3"}})), "the sink sets it"),
        (sink(json!({"headers": {"Authorization": "Basic sesame"}, "token": "sesame"})), "`Authorization` already"),
    ] {
        let message = project.exits(2, "check p.yaml").stderr;
        assert_has(&message, &["p.yaml:1", words]);
        assert!(!message.contains("sesame"), "{message}");
    }
}
