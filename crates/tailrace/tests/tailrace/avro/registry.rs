//! Messages that name their schema in a registry: a real one, and a stand-in for what that does not do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tailrace_core::Planning;
use tailrace_core::tls::TlsOptions;
use tailrace_core::tls::rustls::{ServerConnection, StreamOwned};

use super::*;

fn messages(format: Value) -> Value {
    json!({"type": "file", "path": "messages", "framing": "length_prefixed", "format": format, "schema": "new.avsc"})
}

/// A message of a record of these bytes, after its length.
fn message(id: u32, record: &[u8]) -> Vec<u8> {
    [&(5 + record.len() as u32).to_be_bytes()[..], &[0], &id.to_be_bytes(), record].concat()
}

fn old() -> String {
    record(json!([{"name": "n", "type": "int"}]))
}

/// A pipeline that reads the file `messages`, with `new.avsc` as its reader's schema.
fn reading(format: Value) -> Project {
    let project = Project::new(pipeline(messages(format), json!({"type": "stdout"})));
    project.write(
        "new.avsc",
        record(json!([{"name": "tag", "type": "string", "default": "none"}, {"name": "n", "type": "long"}])),
    );
    project
}

/// The exit status, the messages and the log of a pipeline that writes one row.
fn publish(row: Value, columns: Value, format: Value) -> (Option<i32>, Vec<u8>, String) {
    let sink = json!({"type": "stdout", "framing": "length_prefixed", "format": format});
    let project = Project::new(pipeline(json!({"type": "file", "path": "in.json", "schema": columns}), sink));
    project.write("in.json", row.to_string());
    let output = project.command("run p.yaml").output().unwrap();
    (output.status.code(), output.stdout, String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn a_real_registry_takes_versions_gives_them_back_and_refuses_one_that_is_incompatible() {
    let Some(url) = tailrace_servers::variable("apicurio", "SCHEMA_REGISTRY") else { return };
    let subject = format!("quotes-{:x}", fastrand::u64(..));
    let format = |register: bool| json!({"type": "avro", "registry": url, "subject": subject, "register": register});
    let (status, _, log) = publish(json!({"n": 1}), json!({"n": "int not null"}), format(false));
    assert_eq!(status, Some(1));
    assert_has(&log, &[&subject, "register: true"]);

    let (_, first, _) = publish(json!({"n": 1}), json!({"n": "int not null"}), format(true));
    let (_, again, log) = publish(json!({"n": 1}), json!({"n": "int not null"}), format(false));
    assert!(first.len() == 10 && first == again, "{log}");
    let (_, second, _) =
        publish(json!({"n": 2, "tag": "b"}), json!({"n": "bigint not null", "tag": "text"}), format(true));

    let mut source = messages(json!({"type": "avro", "registry": url}));
    source["schema"] = json!({"n": "bigint", "tag": "text"});
    let project = Project::new(pipeline(source, json!({"type": "stdout"})));
    project.write("messages", [first, message(999_999, &[2]), second].concat());
    assert_has(&project.exits(0, "check p.yaml --connect").stdout, &["connected: the format of in"]);
    assert_eq!(
        rows(&project.exits(0, "run p.yaml").stdout),
        [json!({"n": 1, "tag": null}), json!({"n": 2, "tag": "b"})]
    );
    assert_has(dead_letters(&project)[0]["error"].as_str().unwrap(), &["999999", "does not have it"]);

    let rule = client().put(format!("{url}/config/{subject}")).json(&json!({"compatibility": "BACKWARD"}));
    rule.send().await.unwrap().error_for_status().unwrap();
    let (status, _, log) = publish(json!({"n": "a"}), json!({"n": "text not null"}), format(true));
    assert_eq!(status, Some(1));
    assert_has(&log, &[&subject, "refused the schema", "`n` went from bigint to text"]);
}

pub fn client() -> reqwest::Client {
    let tls = with_planning(Path::new("."), |cx| TlsOptions::default().plan(cx).unwrap());
    reqwest::Client::builder().no_proxy().tls_backend_preconfigured(tls).build().unwrap()
}

fn with_planning<T>(folder: &Path, plan: impl FnOnce(&Planning<'_>) -> T) -> T {
    let (registry, mut input) =
        (tailrace_core::Registry::default(), Arc::new(tailrace::arrow::datatypes::Schema::empty()));
    plan(&Planning::new(&registry, folder, &mut input))
}

/// Answers over TLS. The status 0 hangs up.
struct StandIn {
    url: String,
    certificates: tempfile::TempDir,
    paths: Arc<Mutex<Vec<String>>>,
}

impl StandIn {
    /// `answer` is given the path of each request by `tester`, whose password is `open sesame`.
    fn start(mut answer: impl FnMut(&str) -> (u16, Value) + Send + 'static) -> Self {
        let (listener, certificates) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        tailrace_servers::certificates::write(certificates.path());
        let tls: TlsOptions =
            serde_json::from_value(json!({"certificate": "server.pem", "key": "server.key"})).unwrap();
        let tls = Arc::new(with_planning(certificates.path(), |cx| tls.plan_server(cx).unwrap()));
        let (url, paths) =
            (format!("https://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<String>>>::default());
        let asked = paths.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), client);
                let lines = BufReader::new(Read::by_ref(&mut stream)).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                asked.lock().unwrap().push(path.to_owned());
                let is_known = head.iter().any(|line| line.ends_with(": Basic dGVzdGVyOm9wZW4gc2VzYW1l"));
                if let (status @ 1.., body) = if is_known { answer(path) } else { (401, json!({"error_code": 401})) } {
                    let length = body.to_string().len();
                    let _ = write!(stream, "HTTP/1.1 {status} -\r\nContent-Length: {length}\r\n\r\n{body}");
                }
            }
        });
        Self { url, certificates, paths }
    }

    fn format(&self) -> Value {
        let tls = json!({"ca": self.certificates.path().join("ca.pem")});
        json!({"type": "avro", "registry": self.url, "user": "tester", "password": "open sesame", "tls": tls})
    }
}

#[test]
fn an_outage_is_waited_out_each_id_is_fetched_once_and_what_is_no_avro_schema_fails_its_message() {
    let mut outages = vec![503, 0, 429];
    let registry = StandIn::start(move |path| match (outages.pop(), path) {
        (Some(status), _) => (status, json!({})),
        (_, "/schemas/ids/1") => (200, json!({"schema": old()})),
        (_, "/schemas/ids/2") => {
            let schema = record(json!([{"name": "n", "type": "int"}, {"name": "gone", "type": "other.Venue"}]));
            (200, json!({"schema": schema, "references": [{"name": "other.Venue", "subject": "a/b", "version": 3}]}))
        }
        (_, "/subjects/a%2Fb/versions/3?deleted=true") => {
            (200, json!({"schema": json!({"type": "enum", "name": "other.Venue", "symbols": ["A"]}).to_string()}))
        }
        (_, "/schemas/ids/3") => (200, json!({"schema": "syntax = \"proto3\";", "schemaType": "PROTOBUF"})),
        _ => (404, json!({"error_code": 40403, "message": "Schema not found"})),
    });
    let project = reading(registry.format());
    let good = [message(1, &[2]), message(2, &[4, 0])].concat().repeat(5000);
    project.write("messages", [good, message(3, &[2]), message(4, &[2]), b"\0\0\0\x02{}".to_vec()].concat());
    let read = rows(&project.exits(0, "run p.yaml --workers 3").stdout);
    assert!(read.len() == 10_000 && read.chunks(2).all(|pair| pair == [1, 2].map(|n| json!({"tag": "none", "n": n}))));
    let errors: Vec<_> = dead_letters(&project).iter().map(|letter| letter["error"].to_string()).collect();
    assert_eq!(errors.len(), 3);
    errors.iter().zip(["PROTOBUF", "id 4", "zero byte"]).for_each(|(error, words)| assert_has(error, &[words]));
    assert_eq!(registry.paths.lock().unwrap().len(), 3 + 5);
}

#[test]
fn a_schema_of_only_bytes_has_no_length_in_its_messages() {
    let registry = StandIn::start(|_| (200, json!({"id": 1, "schema": "\"bytes\""})));
    let project = reading(registry.format());
    project.write("new.avsc", "\"bytes\"");
    project.write("messages", [message(1, b"abc"), message(1, b"")].concat());
    assert_eq!(rows(&project.exits(0, "run p.yaml").stdout), [json!({"value": "YWJj"}), json!({"value": ""})]);

    let mut format = registry.format();
    (format["schema"], format["subject"]) = (json!(project.path("new.avsc")), "blobs".into());
    let (_, written, log) = publish(json!({"v": "YWJj".repeat(50)}), json!({"v": "bytes"}), format);
    assert_eq!(written, message(1, &b"abc".repeat(50)), "{log}");
}

#[test]
fn wrong_credentials_an_unknown_authority_and_a_wrong_path_end_the_run_with_no_secret_shown() {
    let registry = StandIn::start(|_| (404, json!({"error_code": 404, "message": "HTTP 404 Not Found"})));
    let with_password = registry.url.replace("://", "://tester:close%20sesame@");
    for (changes, words) in [
        (json!({"password": "close sesame"}), "refused access"),
        (json!({"registry": with_password, "user": null, "password": null}), "refused access"),
        (json!({"tls": null}), "tls.ca"),
        (json!({}), "check `registry`"),
    ] {
        let mut format = registry.format();
        format.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let project = reading(format);
        project.write("messages", message(1, &[2]));
        for command in ["check p.yaml --connect", "run p.yaml"] {
            let log = project.exits(1, command).stderr;
            assert!(log.contains(words) && !log.contains("sesame"), "{log}");
        }
        assert!(dead_letters(&project).is_empty());
    }
}
