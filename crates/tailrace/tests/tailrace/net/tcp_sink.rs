//! The `tcp` sink, at either end.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use tailrace_servers::port::Port;

use super::*;

/// A server that reads only when it is asked what it has. Dropping it is a crash.
pub struct Recorder {
    listener: TcpListener,
    connections: Vec<(TcpStream, Vec<u8>)>,
}

impl Recorder {
    pub fn new(port: &Port) -> Self {
        Self { listener: port.listen(), connections: Vec::new() }
    }

    /// The bytes of each connection.
    pub fn heard(&mut self) -> impl Iterator<Item = &[u8]> {
        self.connections.extend(self.listener.incoming().map_while(Result::ok).map(|stream| (stream, Vec::new())));
        self.connections.iter_mut().map(|(stream, bytes)| read_on(stream, bytes))
    }

    fn numbers(&mut self) -> Vec<i64> {
        self.heard().flat_map(numbers).collect()
    }
}

/// Appends what has come, without waiting.
fn read_on<'a>(mut stream: &TcpStream, bytes: &'a mut Vec<u8>) -> &'a [u8] {
    stream.set_nonblocking(true).unwrap();
    drop(stream.read_to_end(bytes));
    bytes
}

/// Rows that together are more than the system buffers for a peer that does not read.
fn wide_rows(sink: Value) -> (Project, i64) {
    let (text, count) = ("x".repeat(10_000), 3000);
    let lines: String = (0..count).map(|n| format!("{{\"n\":{n},\"s\":\"{text}\"}}\n")).collect();
    (sending_lines(json!({"n": "bigint", "s": "text"}), &lines, sink), count)
}

#[test]
fn it_waits_for_a_server_that_is_down_at_the_start_and_for_one_that_restarts() {
    let port = Port::reserve();
    let project = sending(json!({"type": "tcp", "connect": port.to_string()}));
    let (mut run, mut received) = (start(&project), Vec::new());
    for outages in 1..=3 {
        run.until("it tells of the outage", || project.read("stderr").matches("trying again").count() >= outages);
        let mut server = Recorder::new(&port);
        run.until("rows arrive", || server.numbers().len() > 100);
        let numbers = server.numbers();
        assert!(numbers.windows(2).all(|pair| pair[0] + 1 == pair[1]));
        received.extend(numbers);
    }
    assert_eq!(received[0], 0);
    assert_rising(&received);
}

#[test]
fn after_a_cut_in_mid_row_the_next_connection_begins_with_the_header_and_a_whole_row() {
    let port = Port::reserve();
    let (project, count) = wide_rows(json!({"type": "tcp", "connect": port.to_string(), "format": "csv"}));
    let (server, mut run) = (Recorder::new(&port), start(&project));
    let mut first = None;
    run.until("it connects", || {
        first = server.listener.accept().ok();
        first.is_some()
    });
    first.unwrap().0.read_exact(&mut vec![0; 100_000]).unwrap();

    server.listener.set_nonblocking(false).unwrap();
    let second = std::io::read_to_string(server.listener.accept().unwrap().0).unwrap();
    assert_eq!(run.status(), 0);
    let rows = second.strip_prefix("n,s\n").or(second.strip_prefix("n,s\r\n")).unwrap().lines();
    let rows: Vec<_> =
        rows.map(|row| row.split_once(',').map(|(n, s)| (n.parse().unwrap(), s.len())).unwrap()).collect();
    assert!(rows[0].0 >= 9 && rows.iter().copied().eq((rows[0].0..count).map(|n| (n, 10_000))));
}

#[test]
fn a_server_that_stays_up_misses_nothing_through_kills() {
    let port = Port::reserve();
    let (mut server, project) = (Recorder::new(&port), sending(json!({"type": "tcp", "connect": port.to_string()})));
    assert_promises(&project, "at most once (out:");
    assert_eq!(kills::a_sink_repeats_only_after_a_kill(&project, || server.numbers()), 0);
}

#[test]
fn rows_wait_for_the_first_client_and_a_later_one_gets_the_header_and_what_follows() {
    let port = Port::reserve();
    let project = sending(json!({"type": "tcp", "listen": port.to_string(), "format": "csv"}));
    let mut run = listening(&project);
    let clients = [(); 2].map(|()| {
        let (stream, mut bytes) = (port.connect(), Vec::new());
        run.until("rows arrive", || read_on(&stream, &mut bytes).len() > 2000);
        (stream, bytes)
    });
    run.stop();
    let [early, late] = clients.map(|(stream, mut bytes)| {
        let mut lines = str::from_utf8(read_on(&stream, &mut bytes)).unwrap().lines();
        assert_eq!(lines.next(), Some("n,time"));
        lines.map(|line| line.split_once(',').unwrap().0.parse().unwrap()).collect::<Vec<usize>>()
    });
    assert!(early.iter().copied().eq(0..early.len()));
    assert!(late[0] > 0 && early.ends_with(&late));
}

#[test]
fn a_client_that_does_not_read_is_disconnected_and_holds_up_no_other() {
    let port = Port::reserve();
    let (project, count) = wide_rows(json!({"type": "tcp", "listen": port.to_string(), "max_backlog": "1MiB"}));
    let run = listening(&project);
    let stalled = port.connect();
    let numbers = numbers(std::io::read_to_string(port.connect()).unwrap().as_bytes());
    assert_eq!(run.status(), 0);
    assert_eq!(numbers, Vec::from_iter(numbers[0]..count));
    let disconnected = format!("disconnected {}", stalled.local_addr().unwrap());
    crate::project::assert_has(&project.read("stderr"), &[&disconnected, "max_backlog"]);
}
