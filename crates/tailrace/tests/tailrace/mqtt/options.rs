//! What `check` says, which needs no broker.

use super::*;

fn check(status: i32, source_options: Value, sink_options: Value) -> String {
    let operator = json!({"type": "mqtt", "url": "mqtt://broker.invalid", "topic": "a/b"});
    let source = with(with(operator.clone(), json!({"schema": {"n": "bigint"}})), source_options);
    let done = pipeline(source, with(operator, sink_options)).exits(status, "check p.yaml");
    done.stdout + &done.stderr
}

#[test]
fn the_guarantee_follows_the_qos() {
    assert_has(&check(0, json!({"version": 5}), json!({"qos": 2, "version": "3.1.1"})), &["at least once"]);
    assert_has(&check(0, json!({"qos": 0}), json!({})), &["at most once"]);
    assert_has(&check(0, json!({}), json!({"qos": 0})), &["at most once"]);
}

#[test]
fn a_mistake_is_found_without_a_broker_and_shows_no_password() {
    let of_source = [
        (json!({"url": "broker:1883"}), "mqtt://HOST:1883"),
        (json!({"url": "mqtt://me:hunter-two@broker:99999"}), "not a broker's URL"),
        (json!({"url": "mqtt://me:hunter-two@broker/plant"}), "in `topic`"),
        (json!({"url": "wss://broker"}), "WebSocket"),
        (json!({"url": "mqtt://me:hunter-two@broker", "user": "you"}), "has a user too"),
        (json!({"password": "hunter-two"}), "needs a `user`"),
        (json!({"tls": {"ca": "ca.pem"}}), "mqtts://"),
        (json!({"topic": "a/#/b"}), "one whole level"),
        (json!({"topic": "$share/g"}), "$share/GROUP/FILTER"),
        (json!({"topic": []}), "there is no topic"),
        (json!({"qos": 3}), "out of range"),
        (json!({"version": 4}), "3.1.1"),
        (json!({"keep_alive": "10ms"}), "from 1s to 18h"),
        (json!({"client_id": ""}), "it is empty"),
    ];
    let of_sink = [
        (json!({"topic": "a/+"}), "wildcard"),
        (json!({"topic": null}), "or `topic_column`"),
        (json!({"topic_column": "n"}), "not both"),
        (json!({"topic": null, "topic_column": "n"}), "not text"),
    ];
    for (options, words) in of_source {
        let said = check(2, options, json!({}));
        assert!(said.contains(words) && !said.contains("hunter-two"), "{words}: {said}");
    }
    of_sink.into_iter().for_each(|(options, words)| assert_has(&check(2, json!({}), options), &[words]));
    assert_has(&check(2, json!({"client_id": "one"}), json!({"client_id": "one"})), &["the client id `one`"]);
}
