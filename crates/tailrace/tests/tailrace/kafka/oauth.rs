//! OAuth, against a broker that validates each token and ends a connection whose token has expired.

use tailrace_servers::{unique_name, variable};

use super::issuer::{Issuer, now_seconds};
use super::*;
use crate::project::assert_has;

/// The broker's listeners for the test, and for OAuth.
fn listeners() -> Option<(Kafka, Kafka)> {
    Some((Kafka(variable("kafka", "KAFKA_OAUTH_BROKERS")?), Kafka::shared()?)).map(|(oauth, plain)| (plain, oauth))
}

#[test]
fn every_client_signs_in_and_outlives_its_first_tokens() {
    let Some((kafka, oauth)) = listeners() else { return };
    let (issuer, input, output) = (Issuer::start(8), kafka.topic(2, &[]), unique_name());
    let signed_in = |options| with(options, json!({"properties": issuer.properties()}));
    // The key makes an exchange, and `create` needs an admin client.
    let options = json!({
        "state": "state",
        "checkpoint": {"interval": "300ms"},
        "cluster": signed_in(json!({"brokers": oauth.0, "shards": 2})),
        "sources": {"numbers": signed_in(with(source(&oauth, &input), json!({"until": null})))},
        "processors": {"once": {"type": "dedupe", "input": "numbers", "key": "n", "within": "1h"}},
        "sinks": {"out": signed_in(with(operator(&oauth, &output), json!({"input": "once", "create": true})))},
    });
    let project = Project::new(options.to_string());
    issuer.state().failure = Some(503);
    let mut run = Running::start(&project, "run p.yaml --instance a");
    run.says("cannot get an OAuth token");
    issuer.state().failure = None;

    kafka.produce(&input, numbered(0..10, 2));
    run.until("the first rows are written", || kafka.partitions(&output) > 0 && committed(&kafka, &output).len() == 10);
    let expiry = issuer.state().issued.last().unwrap().1;
    run.until("all tokens so far have expired", || now_seconds() > expiry);
    kafka.produce(&input, numbered(5..20, 2));
    run.until("the next rows are written", || committed(&kafka, &output).len() >= 20);
    run.stop();
    assert_eq!(committed(&kafka, &output), Vec::from_iter(0..20));
    issuer.assert_no_secret_in(&project.read("stderr"));
}

#[test]
fn a_run_waits_while_it_can_get_no_new_token_and_ends_when_it_is_refused_one() {
    let Some((kafka, oauth)) = listeners() else { return };
    let (issuer, input) = (Issuer::start(4), kafka.topic(1, &[]));
    let source = with(source(&oauth, &input), json!({"until": null, "properties": issuer.properties()}));
    let project = pipeline(source, stdout());
    let (mut run, printed) = (Running::start(&project, "run p.yaml"), || project.read("stdout").lines().count());
    kafka.produce(&input, numbered(0..1, 1));
    run.until("it reads", || printed() == 1);
    issuer.state().failure = Some(503);
    run.says("trying again");
    issuer.state().failure = None;
    kafka.produce(&input, numbered(1..2, 1));
    run.until("it reads again", || printed() == 2);
    issuer.state().failure = Some(401);
    assert_eq!(run.status(), 1);
    assert_has(&project.read("stderr"), &["401 Unauthorized (invalid_client)"]);
    issuer.assert_no_secret_in(&project.read("stderr"));
}

#[test]
fn a_refused_secret_or_token_ends_the_run_with_the_cause_and_shows_neither() {
    let Some((kafka, oauth)) = listeners() else { return };
    let (issuer, topic) = (Issuer::start(600), kafka.topic(1, &[]));
    for (audience, change, cause) in [
        ("kafka", json!({"sasl.oauthbearer.client.secret": "not-the-one"}), "invalid_client"),
        ("kafka", json!({"sasl.oauthbearer.extensions": "logicalCluster=lkc-2"}), "no such cluster"),
        ("billing", json!({"debug": "security,broker"}), "invalid_token"),
    ] {
        issuer.state().audience = audience;
        let properties = json!({"properties": with(issuer.properties(), change)});
        let reads = pipeline(with(source(&oauth, &topic), properties.clone()), stdout());
        let writes = pipeline(source(&kafka, &topic), with(operator(&oauth, &topic), properties));
        for stderr in [reads, writes].map(|project| project.exits(1, "run p.yaml").stderr) {
            assert_has(&stderr, &[cause]);
            assert!(!stderr.contains("not-the-one"), "{stderr}");
            issuer.assert_no_secret_in(&stderr);
        }
    }
}

#[test]
fn check_finds_a_mistake_and_asks_for_no_token() {
    let (issuer, kafka) = (Issuer::start(600), Kafka("broker.invalid:9092".to_owned()));
    for (status, change, words) in [
        (0, json!({}), ""),
        (2, json!({"sasl.mechanism": "PLAIN"}), "needs `sasl.mechanism: OAUTHBEARER`"),
        (2, json!({"security.protocol": "ssl"}), "security.protocol: sasl_ssl"),
        (2, json!({"sasl.oauthbearer.client.id": ""}), "needs `sasl.oauthbearer.client.id`"),
        (2, json!({"sasl.oauthbearer.token.endpoint.url": "login.invalid/token"}), "expected an `https://` URL"),
        (2, json!({"sasl.oauthbearer.extensions": "logical-cluster"}), "`NAME=VALUE`"),
        (2, json!({"https.ca.location": "missing.pem"}), "cannot read `missing.pem`"),
    ] {
        let source = with(source(&kafka, "in"), json!({"properties": with(issuer.properties(), change)}));
        let stderr = pipeline(source, stdout()).exits(status, "check p.yaml").stderr;
        assert_has(&stderr, &[words]);
        issuer.assert_no_secret_in(&stderr);
    }
    let state = issuer.state();
    assert_eq!((state.issued.len(), state.failures), (0, 0));
}
