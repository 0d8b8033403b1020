//! The `http` sink, against a server that answers as each test says.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailrace_servers::port::Port;
use tokio::runtime::Runtime;

use crate::net::{assert_promises, dead, kills, numbered, numbers, sending, sending_lines, start};
use crate::project::{Project, assert_has};
use crate::running::with;

struct Exchange {
    head: Parts,
    body: Bytes,
    status: StatusCode,
    time: Instant,
}

/// Dropping it is a crash.
pub struct Service {
    exchanges: Arc<Mutex<Vec<Exchange>>>,
    _runtime: Runtime,
}

impl Service {
    /// `answer` is given the number of requests so far, and the body. With `None`, there is never an answer.
    pub fn new(port: &Port, answer: impl Fn(usize, &[u8]) -> Option<Response> + Clone + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let exchanges = Arc::new(Mutex::new(Vec::new()));
        let (kept, listener) = (exchanges.clone(), port.listen());
        let handler = async move |head: Parts, body: Bytes| {
            let response = answer(kept.lock().len(), &body);
            let status = response.as_ref().map_or(StatusCode::PROCESSING, Response::status);
            kept.lock().push(Exchange { head, body, status, time: Instant::now() });
            match response {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        let routes = axum::Router::new().fallback(handler);
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await });
        Self { exchanges, _runtime: runtime }
    }

    pub fn taking_all(port: &Port) -> Self {
        Self::new(port, |_, _| status(200))
    }

    pub fn taken(&self) -> Vec<i64> {
        let exchanges = self.exchanges.lock();
        exchanges.iter().filter(|it| it.status.is_success()).flat_map(|it| numbers(&it.body)).collect()
    }
}

pub fn status(status: u16) -> Option<Response> {
    Some(StatusCode::from_u16(status).unwrap().into_response())
}

pub fn sink(port: &Port, more: Value) -> Value {
    with(json!({"type": "http", "url": format!("http://{port}/")}), more)
}

fn posting(count: i64, sink: Value) -> Project {
    sending_lines(json!({"n": "bigint"}), &numbered(0..count), sink)
}

#[test]
fn a_request_has_the_method_the_headers_and_at_most_a_batch() {
    let port = Port::reserve();
    let service = Service::taking_all(&port);
    let url = format!("http://{port}/a%20b?c=d");
    let options = json!({"url": url, "method": "put", "headers": {"X-Key": "7"}, "token": "sesame", "batch": 4});
    posting(100, sink(&port, options)).exits(0, "run p.yaml");
    let exchanges = std::mem::take(&mut *service.exchanges.lock());
    let bodies = Vec::from_iter(exchanges.iter().map(|it| str::from_utf8(&it.body).unwrap()));
    assert_eq!((bodies.concat(), bodies.iter().map(|body| body.lines().count()).max()), (numbered(0..100), Some(4)));
    let head = &exchanges[0].head;
    assert_eq!((head.method.as_str(), head.uri.to_string().as_str()), ("PUT", "/a%20b?c=d"));
    let headers = ["x-key", "authorization", "content-type"].map(|name| head.headers[name].to_str().unwrap());
    assert_eq!(headers, ["7", "Bearer sesame", "application/x-ndjson"]);

    let url = format!("http://me:open%20sesame@{port}");
    posting(3, sink(&port, json!({"url": url, "format": "csv", "max_body_size": "2B"}))).exits(0, "run p.yaml");
    let exchanges = service.exchanges.lock();
    assert_eq!(Vec::from_iter(exchanges.iter().map(|it| &it.body)), ["n\n0\n", "n\n1\n", "n\n2\n"]);
    assert_eq!(exchanges[0].head.headers["authorization"], "Basic bWU6b3BlbiBzZXNhbWU=");
}

#[test]
fn what_may_pass_later_is_sent_again_no_sooner_than_asked_and_what_was_taken_is_not() {
    let port = Port::reserve();
    let service = Service::new(&port, |count, _| match count {
        1 => Some((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()),
        3 => status(408),
        4 => status(500),
        6 => status(503),
        _ => status(204),
    });
    let project = posting(10, sink(&port, json!({"batch": 2, "on_error": {"retries": 0}})));
    project.exits(0, "run p.yaml");
    assert_eq!((service.taken(), dead(&project, "error").len()), (Vec::from_iter(0..10), 0));
    let exchanges = service.exchanges.lock();
    assert!(exchanges[2].time - exchanges[1].time >= Duration::from_secs(1));
}

#[test]
fn a_request_with_no_answer_is_sent_again() {
    let port = Port::reserve();
    let service = Service::new(&port, |count, _| status(200).filter(|_| count > 0));
    let done = posting(1, sink(&port, json!({"timeout": "1s"}))).exits(0, "run p.yaml");
    assert_has(&done.stderr, &["no answer within `timeout`"]);
    assert_eq!(service.taken()[0], 0);
}

#[test]
fn only_the_rows_at_fault_fail_and_their_letters_show_no_secret() {
    let port = Port::reserve();
    let service = Service::new(&port, |_, body| match numbers(body).iter().find(|n| [13, 77].contains(*n)) {
        Some(n) => Some((StatusCode::BAD_REQUEST, format!("no {n}\nat /hooks/hidden for sesame")).into_response()),
        None => status(200),
    });
    let project = posting(100, sink(&port, json!({"url": format!("http://{port}/hooks/hidden"), "token": "sesame"})));
    let done = project.exits(0, "run p.yaml");
    assert_eq!(service.taken(), Vec::from_iter((0..100).filter(|n| ![13, 77].contains(n))));
    assert_eq!(dead(&project, "payload"), ["{\"n\":13}", "{\"n\":77}"]);
    let errors = dead(&project, "error").concat();
    assert_has(&errors, &["400 Bad Request: no 13 at *** for ***"]);
    assert!(["sesame", "hidden"].iter().all(|secret| !errors.contains(secret) && !done.stderr.contains(secret)));
}

#[test]
fn wrong_credentials_and_redirects_end_the_run_and_the_next_loses_nothing() {
    let port = Port::reserve();
    let service = Service::new(&port, |count, _| match count {
        0 => status(401),
        1 => Some((StatusCode::FOUND, [("location", "/b")]).into_response()),
        _ => status(200),
    });
    let project = posting(5, sink(&port, json!({})));
    assert_has(&project.exits(1, "run p.yaml").stderr, &["401", "credentials"]);
    assert_has(&project.exits(1, "run p.yaml").stderr, &["302", "redirects are not followed"]);
    project.exits(0, "run p.yaml");
    assert_eq!((service.taken(), dead(&project, "error").len()), (Vec::from_iter(0..5), 0));
}

#[test]
fn nothing_is_lost_to_a_server_that_is_down_at_the_start_or_restarts() {
    let port = Port::reserve();
    let project = sending(sink(&port, json!({"batch": 7})));
    let (mut run, mut taken) = (start(&project), Vec::new());
    for outages in 1..=3 {
        run.until("it tells of the outage", || project.read("stderr").matches("trying again").count() >= outages);
        let service = Service::taking_all(&port);
        run.until("it tells of the return", || project.read("stderr").matches(": it is back").count() >= outages);
        run.until("rows arrive", || service.taken().len() > 100);
        let exchanges = service.exchanges.clone();
        drop(service);
        taken.extend(exchanges.lock().iter().flat_map(|it| numbers(&it.body)));
    }
    taken.sort_unstable();
    taken.dedup();
    assert!(taken.iter().copied().eq(0..taken.len() as i64));
}

#[test]
fn it_is_at_least_once_through_kills() {
    let port = Port::reserve();
    let (service, project) = (Service::taking_all(&port), sending(sink(&port, json!({}))));
    assert_promises(&project, "at least once (out:");
    assert_eq!(kills::a_sink_repeats_only_after_a_kill(&project, || service.taken()), 0);
}
