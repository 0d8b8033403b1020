//! The `http` source and sink through the conformance kit, and their probes.

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{any, post};
use serde_json::json;
use tailrace_conformance::{Record, SinkSuite, SourceSuite};
use tailrace_servers::port::Port;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::net::{Peer, Recorder, probe_sink, probe_source, registry};

/// It takes rows at `/`, and answers `/STATUS` with that status.
fn service() -> Recorder {
    Recorder::new(|port, heard| {
        let routes = Router::new()
            .route("/", post(async move |body: Bytes| heard.lock().extend(body)))
            .route("/401", any(StatusCode::UNAUTHORIZED))
            .route("/503", any(StatusCode::SERVICE_UNAVAILABLE))
            .layer(DefaultBodyLimit::max(1 << 20));
        let listener = TcpListener::from_std(port.listen()).unwrap();
        async move { axum::serve(listener, routes).await.unwrap() }
    })
}

#[tokio::test]
async fn the_http_source_conforms() {
    let (port, taken) = (Port::reserve(), Port::reserve());
    let _stranger = taken.listen();
    SourceSuite::new(registry(), |_| json!({"type": "http", "listen": port.to_string()}))
        .feed(async |_, records| {
            let (body, mut answer) = (Record::to_lines(records), String::new());
            let head = format!("POST / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: {}", body.len());
            let mut stream = TcpStream::connect(port.to_string()).await?;
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
            stream.read_to_string(&mut answer).await?;
            if answer.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(answer.into()) }
        })
        .unopenable(|_| json!({"type": "http", "listen": taken.to_string()}))
        .run()
        .await;
}

#[tokio::test]
async fn the_http_sink_conforms_with_one_request_at_a_time_and_with_several() {
    for concurrency in [1, 4] {
        let server = Peer::<Recorder>::new();
        let url = || format!("http://{}", server.get().port);
        SinkSuite::new(registry(), |_| json!({"type": "http", "url": url(), "batch": 2, "concurrency": concurrency}))
            .setup(async |_| server.set(service()))
            .read_back(async |_| server.get().records())
            .run()
            .await;
    }
}

#[tokio::test]
async fn a_probe_posts_nothing_and_fails_if_the_service_is_away_or_refuses_the_credentials() {
    let (server, closed) = (service(), Port::reserve());
    let probe = async |port: &Port, path| probe_sink("http", json!({"url": format!("http://{port}/{path}")})).await;
    probe(&server.port, "").await.unwrap();
    assert_eq!(server.records().unwrap(), []);
    for (port, path, cause) in [(&server.port, "401", "401"), (&server.port, "503", "503"), (&closed, "", "refused")] {
        let error = probe(port, path).await.unwrap_err();
        assert!(error.contains(&port.to_string()) && error.contains(cause), "{error}");
    }
    probe_source("http", json!({"listen": closed.to_string()})).await.unwrap();
    probe_source("http", json!({"listen": server.port.to_string()})).await.unwrap_err();
}
