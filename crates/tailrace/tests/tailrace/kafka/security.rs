use serde_json::json;
use tailrace_servers::variable;

use super::*;
use crate::project::assert_has;

struct Secured {
    kafka: Kafka,
    input: String,
    output: String,
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap()
}

fn certificate(name: &str) -> String {
    format!("{}/{name}", setting("KAFKA_CERTIFICATES"))
}

fn password(mechanism: &str, password: &str) -> Value {
    json!({
        "security.protocol": "sasl_ssl",
        "ssl.ca.location": "authority.pem",
        "sasl.mechanism": mechanism,
        "sasl.username": setting("KAFKA_USER"),
        "sasl.password": password,
    })
}

impl Secured {
    fn new() -> Option<Self> {
        let kafka = variable("kafka", "KAFKA_SASL_BROKERS").and_then(|_| Kafka::shared())?;
        let [input, output] = [(); 2].map(|()| kafka.topic(1, &[]));
        kafka.produce(&input, numbered(0..3, 1));
        Some(Self { kafka, input, output })
    }

    /// A pipeline that reads, or writes, or both, at the secured `listener`.
    fn project(&self, listener: &str, properties: Value, (reads, writes): (bool, bool)) -> Project {
        let secured = json!({"brokers": setting(listener), "properties": properties});
        let at = |options, is_secured| if is_secured { with(options, secured.clone()) } else { options };
        let (source, sink) = (source(&self.kafka, &self.input), operator(&self.kafka, &self.output));
        let project = pipeline(at(source, reads), at(sink, writes));
        std::fs::copy(certificate("ca.pem"), project.path("authority.pem")).unwrap();
        project
    }
}

#[test]
fn it_signs_in_over_tls_with_each_kind_of_password_or_with_a_certificate() {
    let Some(secured) = Secured::new() else { return };
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let properties = password(mechanism, &setting("KAFKA_PASSWORD"));
        secured.project("KAFKA_SASL_BROKERS", properties, (true, true)).exits(0, "run p.yaml");
    }
    let properties = json!({
        "security.protocol": "ssl",
        "ssl.ca.location": certificate("ca.pem"),
        "ssl.certificate.location": certificate("client.pem"),
        "ssl.key.location": certificate("client.key"),
    });
    secured.project("KAFKA_TLS_BROKERS", properties, (true, true)).exits(0, "run p.yaml");
    assert_eq!(committed(&secured.kafka, &secured.output), [[0; 4], [1; 4], [2; 4]].concat());
}

#[test]
fn a_wrong_password_or_an_unknown_authority_ends_the_run_with_the_cause() {
    let Some(secured) = Secured::new() else { return };
    let right = password("SCRAM-SHA-512", &setting("KAFKA_PASSWORD"));
    let cases = [
        (password("SCRAM-SHA-512", "not-the-one"), "invalid credentials"),
        (with(right.clone(), json!({"ssl.ca.location": certificate("client.pem")})), "certificate verify failed"),
        (with(right, json!({"ssl.ca.location": "missing.pem"})), "ssl.ca.location"),
    ];
    for (properties, cause) in cases {
        for ends in [(true, false), (false, true)] {
            let stderr = secured.project("KAFKA_SASL_BROKERS", properties.clone(), ends).exits(1, "run p.yaml").stderr;
            assert_has(&stderr, &[cause]);
            assert!(!stderr.contains(properties["sasl.password"].as_str().unwrap()), "{stderr}");
        }
    }
}
