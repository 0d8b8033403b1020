//! Elasticsearch or OpenSearch, asked with `curl`.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Server, variable};

/// A running server.
pub struct Search {
    /// The options by which a sink reaches it.
    options: Value,
}

impl Search {
    /// The Elasticsearch that all tests share, or `None` if the test is to be skipped.
    #[track_caller]
    pub fn elasticsearch() -> Option<Self> {
        Self::secured(|name| variable("elasticsearch", name))
    }

    /// The OpenSearch that all tests share, or `None` if the test is to be skipped.
    #[track_caller]
    pub fn opensearch() -> Option<Self> {
        Some(Self { options: json!({"url": variable("opensearch", "OPENSEARCH_URL")?}) })
    }

    /// A test's own Elasticsearch.
    pub fn on(server: &Server) -> Self {
        Self::secured(|name| Some(server.variable(name).to_owned())).expect("it has every variable")
    }

    fn secured(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let options = json!({
            "url": variable("ELASTICSEARCH_URL")?,
            "user": variable("ELASTICSEARCH_USER")?,
            "password": variable("ELASTICSEARCH_PASSWORD")?,
            "tls": {"ca": variable("ELASTICSEARCH_CA")?},
        });
        Some(Self { options })
    }

    /// A sink that reaches it, with `more` on top.
    pub fn sink(&self, more: Value) -> Value {
        let options =
            [&json!({"type": "elasticsearch"}), &self.options, &more].map(|options| options.as_object().cloned());
        options.into_iter().flatten().flatten().collect()
    }

    /// Gives the answer to a request that must succeed.
    #[track_caller]
    pub fn ask(&self, method: &str, path: &str, body: Value) -> Value {
        let option = |pointer| self.options.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--request", method]);
        if !option("/user").is_empty() {
            curl.args([
                "--cacert",
                option("/tls/ca"),
                "--user",
                &format!("{}:{}", option("/user"), option("/password")),
            ]);
        }
        if !body.is_null() {
            curl.args(["--header", "Content-Type: application/json", "--data-binary", &body.to_string()]);
        }
        let output = curl.arg(format!("{}/{path}", option("/url"))).output().expect("curl can be run");
        let [answer, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{method} {path}: {error}{answer}");
        serde_json::from_str(&answer).expect("the answer is JSON")
    }

    /// Up to 10,000 documents of the indices that begin with `prefix`, each with its `_index`, `_id` and `_source`.
    #[track_caller]
    pub fn documents(&self, prefix: &str) -> Vec<Value> {
        self.ask("POST", &format!("{prefix}*/_refresh"), Value::Null);
        let found = self.ask("POST", &format!("{prefix}*/_search"), json!({"size": 10_000}));
        found["hits"]["hits"].as_array().expect("a list of hits").clone()
    }

    /// An API key that may write to the indices that begin with `prefix`, and do nothing else.
    #[track_caller]
    pub fn api_key(&self, prefix: &str) -> Value {
        let indices = json!([{"names": [format!("{prefix}*")], "privileges": ["index", "auto_configure"]}]);
        self.ask(
            "POST",
            "_security/api_key",
            json!({"name": prefix, "role_descriptors": {"writer": {"indices": indices}}}),
        )
    }
}

/// A name that no other test's indices begin with.
pub fn unique_index() -> String {
    format!("test-{:016x}", fastrand::u64(..))
}
