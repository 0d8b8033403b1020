//! Passwords, API keys and TLS, on a real Elasticsearch.

use super::*;

fn with_key(server: &Search, index: &str, key: &Value) -> Value {
    server.sink(json!({"index": index, "user": null, "password": null, "api_key": key}))
}

#[test]
fn a_key_that_may_only_write_is_enough_in_either_form() {
    let (Some(server), index) = (Search::elasticsearch(), unique_index()) else { return };
    let key = server.api_key(&index);
    let plain = format!("{}:{}", key["id"].as_str().unwrap(), key["api_key"].as_str().unwrap());
    for key in [&key["encoded"], &json!(plain)] {
        let project = numbered(1, with_key(&server, &index, key));
        assert_has(&project.exits(0, "check p.yaml --connect").stdout, &["at least once", "connected: out"]);
        project.exits(0, "run p.yaml");
    }
    assert_eq!(numbers(&server, &index), [0, 0]);
}

#[test]
fn wrong_credentials_are_exit_1_with_the_cause_and_the_secret_appears_nowhere() {
    let (Some(server), index) = (Search::elasticsearch(), unique_index()) else { return };
    let (secret, for_others) = ("not-the-sesame", server.api_key("others")["encoded"].clone());
    let url = server.sink(json!({}))["url"].as_str().unwrap().replace("://", &format!("://tester:{secret}@"));
    for (sink, words) in [
        (server.sink(json!({"index": index, "password": secret})), "unable to authenticate user [tester]"),
        (server.sink(json!({"index": index, "url": url, "user": null, "password": null})), "unable to authenticate"),
        (with_key(&server, &index, &json!(format!("id:{secret}"))), "401"),
        (with_key(&server, &index, &Value::Null), "missing authentication credentials"),
        (with_key(&server, &index, &for_others), "is unauthorized"),
        (server.sink(json!({"index": index, "tls": null})), "tls.ca"),
    ] {
        let project = numbered(3, sink);
        project.exits(if words == "is unauthorized" { 0 } else { 1 }, "check p.yaml --connect");
        let done = project.exits(1, "run p.yaml");
        assert_has(&done.stderr, &["out", words]);
        let manifests = project.path("state/manifests").read_dir().into_iter().flatten();
        let state = manifests.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap());
        for text in state.chain([done.stdout, done.stderr]) {
            assert!(!text.contains(secret) && !text.contains(for_others.as_str().unwrap()), "{text}");
        }
    }
    assert_eq!(numbers(&server, &index), [0; 0]);
}
