//! The `http` source. Requests are written out by hand, so that they can be as odd as real ones.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tailrace_servers::port::Port;

use crate::net::{assert_promises, dead, listening, numbered, reading, sending_lines, written};
use crate::project::{Project, assert_has, rows};
use crate::running::{Running, kills, pipeline, with};

fn source(port: &Port, more: Value) -> Value {
    with(json!({"type": "http", "listen": port.to_string(), "schema": {"n": "bigint"}}), more)
}

/// Sends a request whose `head` lacks only its last line end, and leaves its answer unread.
fn ask(port: &Port, head: &str, body: &[u8]) -> std::io::Result<TcpStream> {
    let mut stream = TcpStream::connect(port.to_string())?;
    stream.write_all(&[head.as_bytes(), b"\r\nHost: a\r\nConnection: close\r\n\r\n", body].concat())?;
    Ok(stream)
}

fn head(start: &str, headers: &[&str], length: usize) -> String {
    [&[&*format!("{start} HTTP/1.1\r\nContent-Length: {length}")], headers].concat().join("\r\n")
}

/// The status, or 0 if there is none, and the whole answer.
fn answer(stream: std::io::Result<TcpStream>) -> (u16, String) {
    let mut text = String::new();
    drop(stream.and_then(|mut stream| stream.read_to_string(&mut text)));
    (text.split(' ').nth(1).map_or(0, |status| status.parse().unwrap()), text)
}

fn request(port: &Port, start: &str, headers: &[&str], body: impl AsRef<[u8]>) -> (u16, String) {
    answer(ask(port, &head(start, headers, body.as_ref().len()), body.as_ref()))
}

fn post(port: &Port, body: impl AsRef<[u8]>) -> (u16, String) {
    request(port, "POST /", &[], body)
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).and(packed.finish()).unwrap()
}

#[test]
fn a_body_is_a_record_an_array_or_lines_and_is_answered_whatever_the_checkpoint_interval() {
    let port = Port::reserve();
    let project = reading(source(&port, json!({"metadata": {"from": "peer"}})));
    let mut run = Running::start(&project, "run p.yaml --option checkpoint.interval=1h");
    run.says("listening on");
    let many = numbered(7..50_000);
    let chunks = "4\r\n{\"n\"\r\n4\r\n:6}\n\r\n0\r\n\r\n";
    for ((status, text), records) in [
        (post(&port, "{\"n\":0}"), 1),
        (post(&port, "\u{FEFF}{\r\n  \"n\": 1\r\n}\r\n"), 1),
        (request(&port, "POST /?a=b", &["Content-Type: text/plain"], "[{\"n\":2},\n {\"n\":3}]"), 2),
        (post(&port, "{\"n\":4}\n\n{\"n\":\"four\"}\n{\"n\":5}\n"), 3),
        (post(&port, ""), 0),
        (post(&port, "[]"), 0),
        (answer(ask(&port, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked", chunks.as_bytes())), 1),
        (request(&port, "POST /", &["Content-Encoding: gzip"], gzip(&many)), 49_993),
    ] {
        assert!(status == 200 && text.ends_with(&format!("{{\"records\":{records}}}\n")), "{text}");
    }
    assert_eq!(written(&project), Vec::from_iter(0..50_000));
    assert_eq!(dead(&project, "payload"), ["{\"n\":\"four\"}"]);
    assert_has(rows(&project.read("out.jsonl"))[0]["from"].as_str().unwrap(), &["127.0.0.1:"]);
}

#[test]
fn a_request_that_is_refused_says_why_and_gives_no_record() {
    let port = Port::reserve();
    let project = reading(source(&port, json!({"path": "/in", "token": "sesame\n", "max_body_size": "1KiB"})));
    let (run, one, long) = (listening(&project), numbered(9..10), numbered(0..1000));
    let (token, packed) = ("Authorization: bearer sesame", "Content-Encoding: gzip");
    let in_chunks = format!("POST /in HTTP/1.1\r\n{token}\r\nTransfer-Encoding: chunked");
    let cut_short = ask(&port, &head("POST /in", &[token], 100), one.as_bytes()).unwrap();
    cut_short.shutdown(std::net::Shutdown::Write).unwrap();
    for ((status, text), expected, words) in [
        (request(&port, "POST /in", &[], &one), 401, "www-authenticate: Bearer"),
        (request(&port, "POST /in", &["Authorization: Bearer sesam"], &one), 401, "token"),
        (request(&port, "POST /out", &[token], &one), 404, "path"),
        (request(&port, "GET /in", &[token], ""), 405, "allow: POST"),
        (request(&port, "POST /in", &[token, "Content-Encoding: br"], &one), 415, "gzip"),
        (request(&port, "POST /in", &[token, packed], &one), 400, "gzip"),
        (request(&port, "POST /in", &[token, packed], &gzip(&one)[..20]), 400, "gzip"),
        (answer(Ok(cut_short)), 400, "cut short"),
        (request(&port, "POST /in", &[token], &long), 413, "max_body_size"),
        (answer(ask(&port, &head("POST /in", &[token], 1 << 40), b"")), 413, "max_body_size"),
        (answer(ask(&port, &in_chunks, format!("{:x}\r\n{long}\r\n", long.len()).as_bytes())), 413, "max_body_size"),
        (request(&port, "POST /in", &[token, packed], gzip(&one.repeat(1000))), 413, "max_body_size"),
    ] {
        assert!(status == expected && text.contains(words), "{text}");
    }
    assert_eq!(request(&port, "POST /in/", &[token], numbered(0..1)).0, 200);
    run.stop();
    assert_eq!((written(&project), dead(&project, "error").len()), (vec![0], 0));
    assert!(!project.read("stderr").contains("sesame"));
}

#[test]
fn a_slow_client_is_cut_off_and_holds_up_no_other() {
    let port = Port::reserve();
    let project = reading(source(&port, json!({"timeout": "3s"})));
    let _run = listening(&project);
    let (mut in_its_head, in_its_body) = (port.connect(), ask(&port, &head("POST /", &[], 100), b"{\"n\":9}\n"));
    in_its_head.write_all(b"POST / HT").unwrap();
    assert_eq!(post(&port, numbered(0..1)).0, 200);
    assert_eq!((answer(in_its_body).0, answer(Ok(in_its_head)).0), (408, 0));
    assert_eq!(written(&project), [0]);
}

#[test]
fn while_its_sink_is_away_requests_wait_and_those_past_the_buffer_get_503() {
    let (port, away) = (Port::reserve(), Port::reserve());
    let project = pipeline(
        source(&port, json!({"max_body_size": "100B", "buffer": "100B"})),
        json!({"type": "http", "url": format!("http://{away}")}),
    );
    let (mut run, body) = (listening(&project), numbered(0..10));
    let waiting = ask(&port, &head("POST /", &[], body.len()), body.as_bytes());
    run.says("trying again");
    let (status, text) = post(&port, numbered(10..20));
    assert!(status == 503 && text.contains("retry-after: 1"), "{text}");

    let behind = reading(source(&away, json!({})));
    let _behind = listening(&behind);
    assert_eq!((answer(waiting).0, post(&port, numbered(10..20)).0), (200, 200));
    assert_eq!(written(&behind), Vec::from_iter(0..20));
}

#[test]
fn a_nack_is_a_422_which_the_http_sink_narrows_down_to_its_row() {
    let port = Port::reserve();
    let project = Project::new(
        json!({
            "sources": {"in": source(&port, json!({}))},
            "processors": {"q": {"type": "sql", "query": "select 6 / n as n from \"in\"", "on_error": {"then": "nack"}}},
            "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl"}},
        })
        .to_string(),
    );
    let _run = listening(&project);
    let (status, text) = post(&port, numbered(0..1));
    assert!(status == 422 && text.contains("zero"), "{text}");

    let client = sending_lines(
        json!({"n": "bigint"}),
        &numbered(0..4),
        json!({"type": "http", "url": format!("http://{port}")}),
    );
    client.exits(0, "run p.yaml");
    assert_eq!(dead(&client, "payload"), ["{\"n\":0}"]);
    assert!([6, 3, 2].iter().all(|n| written(&project).contains(n)));
    assert_eq!(dead(&project, "error"), [""; 0]);
}

#[test]
fn what_got_200_survives_kills_and_stops_and_only_what_got_none_is_repeated() {
    const RECORDS: i64 = 20;
    let port = Port::reserve();
    let project = reading(source(&port, json!({})));
    assert_promises(&project, "at least once (in:");
    let (next, mut chance) = (AtomicI64::new(0), fastrand::Rng::with_seed(6));
    let (mut unanswered, mut resent) = (Vec::new(), Vec::new());
    let passes = |first: i64| post(&port, numbered(first..first + RECORDS)).0 == 200;
    for round in 0..=kills() {
        let mut run = listening(&project);
        assert!(unanswered.drain(..).all(passes));
        let goal = next.load(Relaxed) + RECORDS * chance.i64(10..40);
        std::thread::scope(|scope| {
            let client = || std::iter::repeat_with(|| next.fetch_add(RECORDS, Relaxed)).find(|first| !passes(*first));
            let clients = [(); 4].map(|()| scope.spawn(client));
            run.until("requests pass", || next.load(Relaxed) > goal);
            // A stop answers all that it commits, so it causes no repeat.
            let is_killed = round > 0;
            if is_killed {
                drop(run)
            } else {
                run.stop()
            }
            unanswered.extend(clients.map(|client| client.join().unwrap().unwrap()));
            resent.extend(unanswered.iter().copied().filter(|_| is_killed));
        });
    }
    let run = listening(&project);
    assert!(unanswered.into_iter().all(passes));
    run.stop();

    let mut numbers = written(&project);
    numbers.sort_unstable();
    assert_eq!(
        numbers.windows(2).find(|pair| pair[0] == pair[1] && !resent.contains(&(pair[0] / RECORDS * RECORDS))),
        None
    );
    numbers.dedup();
    assert!(numbers.into_iter().eq(0..next.into_inner()));
}
