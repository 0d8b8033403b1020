use super::*;

#[test]
fn it_signs_in_over_tls_with_a_password_or_a_certificate_and_a_refusal_ends_the_run() {
    let Some(broker) = Mosquitto::start() else { return };
    let [tls, mutual, user, password] =
        ["MQTT_TLS_URL", "MQTT_MUTUAL_URL", "MQTT_USER", "MQTT_PASSWORD"].map(|name| broker.server.variable(name));
    let trust = json!({"ca": broker.file("ca.pem")});
    let proof =
        with(trust.clone(), json!({"certificate": broker.file("client.pem"), "key": broker.file("client.key")}));
    let sink = |options: &Value| publishing([json!({"n": 0})], with(operator(&broker, "a"), options.clone()));

    for options in [
        json!({"url": tls, "tls": trust, "user": user, "password": password}),
        json!({"url": tls.replace("://", &format!("://{user}:{}@", password.replace('-', "%2D"))), "tls": trust, "version": "3.1.1"}),
        json!({"url": mutual, "tls": proof}),
    ] {
        let project = subscribing(&broker, "a", options.clone());
        let mut run = start(&project, &broker, "a");
        project.exits(0, "check p.yaml --connect");
        sink(&options).exits(0, "run p.yaml");
        has_all(&mut run, &project, 0..1);
        assert!(!project.read("stderr").contains("trying again"), "the probe took the session");
    }

    for (options, cause) in [
        (json!({"user": user, "password": "not-the-one"}), "check `user` and `password`"),
        (json!({"user": user, "password": "not-the-one", "version": "3.1.1"}), "check `user` and `password`"),
        (json!({"url": tls}), "`tls.ca`"),
        (json!({"url": mutual, "tls": trust}), "`tls.certificate`"),
    ] {
        for project in [subscribing(&broker, "a", options.clone()), sink(&options)] {
            for command in ["run p.yaml", "check p.yaml --connect"] {
                let stderr = project.exits(1, command).stderr;
                assert!(stderr.contains(cause) && !stderr.contains("not-the-one"), "{cause}: {stderr}");
            }
        }
    }
}
