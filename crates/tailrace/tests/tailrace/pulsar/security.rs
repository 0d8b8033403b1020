use super::*;

#[test]
fn a_token_or_a_certificate_signs_in_and_nothing_else_does() {
    let Some(pulsar) = Pulsar::shared() else { return };
    let [url, folder] = ["PULSAR_TLS_URL", "PULSAR_CERTIFICATES"].map(|name| variable("pulsar", name).unwrap());
    let [ca, certificate, key] = ["ca.pem", "client.pem", "client.key"].map(|name| format!("{folder}/{name}"));
    let topic = pulsar.topic(0);
    pulsar.produce(&topic, numbered(0..3), json!({}));

    let with_certificate =
        json!({"url": url, "token": null, "tls": {"ca": ca, "certificate": certificate, "key": key}});
    for options in [json!({"url": url, "tls": {"ca": ca}}), with_certificate] {
        let project = pulsar.reading(&topic, options);
        project.exits(0, "run p.yaml");
        assert_eq!(numbers(&project), [0, 1, 2]);
    }
    let refused = [
        (json!({"token": null}), "check `token`"),
        (json!({"token": "hunter-two"}), "check `token`"),
        (json!({"url": url}), "name its authority in `tls.ca`"),
    ];
    for (options, words) in refused {
        let said = pulsar.reading(&topic, options).exits(1, "run p.yaml").stderr;
        assert!(said.contains(words) && !said.contains("hunter-two"), "{words}: {said}");
    }
}
