//! What `check` says, which needs no broker.

use super::*;

fn check(status: i32, source_options: Value, sink: Value) -> String {
    let source = with(with(operator(), json!({"schema": {"n": "bigint", "x": "double"}})), source_options);
    let done = pipeline(source, sink).exits(status, "check p.yaml");
    done.stdout + &done.stderr
}

fn operator() -> Value {
    json!({"type": "pulsar", "url": "pulsar://one.invalid,two.invalid:6650", "topic": "a/b/c"})
}

#[test]
fn the_source_gives_exactly_once_and_the_sink_at_least_once() {
    assert_has(&check(0, json!({}), json!({"type": "file", "path": "out.jsonl"})), &["exactly once"]);
    assert_has(&check(0, json!({}), operator()), &["at least once", "published before its epoch is committed"]);
}

#[test]
fn a_mistake_is_found_without_a_broker() {
    let of_source = [
        (json!({"url": "http://broker:8080"}), "pulsar://HOST:6650"),
        (json!({"url": "pulsar://me:hunter-two@broker"}), "not the URL of a broker"),
        (json!({"url": "pulsar://broker/topic"}), "not the URL of a broker"),
        (json!({"tls": {"ca": "ca.pem"}}), "pulsar+ssl://"),
        (json!({"topic": "a/b"}), "TENANT/NAMESPACE/TOPIC"),
        (json!({"topic": "non-persistent://a/b/c"}), "loses messages"),
        (json!({"topic": ["t", "persistent://public/default/t"]}), "written twice"),
        (json!({"topic": []}), "there is no topic"),
        (json!({"subscription": ""}), "not the name of a subscription"),
    ];
    for (options, words) in of_source {
        let said = check(2, options, operator());
        assert!(said.contains(words) && !said.contains("hunter-two"), "{words}: {said}");
    }
    assert_has(&check(2, json!({}), with(operator(), json!({"key": "x"}))), &["not text or an integer"]);
}
