//! The `udp` source and sink.

use std::net::UdpSocket;

use tailrace_servers::eventually;

use super::*;
use crate::project::assert_has;

fn socket() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").unwrap()
}

/// A server that reads only when it is asked what it has.
pub struct Recorder {
    pub address: String,
    socket: Option<UdpSocket>,
    datagrams: Vec<String>,
}

impl Recorder {
    pub fn new() -> Self {
        let socket = socket();
        Self { address: socket.local_addr().unwrap().to_string(), socket: Some(socket), datagrams: Vec::new() }
    }

    /// It keeps its port, but takes datagrams only from itself, so the system refuses all others.
    fn go_down(&self) {
        self.socket.as_ref().unwrap().connect(&self.address).unwrap();
    }

    fn come_up(&mut self) {
        self.socket = None;
        eventually("the port is free", || {
            self.socket = UdpSocket::bind(&self.address).ok();
            self.socket.is_some()
        });
    }

    pub fn heard(&mut self) -> &[String] {
        let (socket, mut datagram) = (self.socket.as_ref().unwrap(), vec![0; 1 << 16]);
        socket.set_nonblocking(true).unwrap();
        while let Ok(length) = socket.recv(&mut datagram) {
            self.datagrams.push(String::from_utf8(datagram[..length].to_vec()).unwrap());
        }
        &self.datagrams
    }

    fn numbers(&mut self) -> Vec<i64> {
        numbers((self.heard().join("\n") + "\n").as_bytes())
    }
}

#[test]
fn a_datagram_is_one_record_and_knows_its_sender() {
    let (address, senders) = (socket().local_addr().unwrap(), [socket(), socket()]);
    let project =
        reading(json!({"type": "udp", "listen": address, "max_record_size": "20B", "metadata": {"from": "peer"}}));
    let mut run = listening(&project);
    let (long, two) = (format!("{:30}", "{\"n\":9}"), "{\"n\":8}\n{\"n\":9}");
    for (sender, datagram) in
        [(0, "{\"n\":\n0}"), (1, "{\"n\":"), (1, "9}"), (0, &long), (0, two), (1, "{\"n\":1}\r\n")]
    {
        senders[sender].send_to(datagram.as_bytes(), address).unwrap();
    }
    arrive(&project, &mut run, 0..2);
    run.stop();
    let expected = [0, 1].map(|n| json!({"n": n, "from": senders[n].local_addr().unwrap()}));
    assert_eq!(rows(&project.read("out.jsonl")), expected);
    let mut payloads = dead(&project, "payload");
    payloads.sort();
    assert_eq!(payloads, ["9}", "{\"n\":", two, &long]);
}

#[test]
#[cfg(target_os = "linux")]
fn datagrams_that_the_system_drops_are_warned_about() {
    let (address, sender) = (socket().local_addr().unwrap(), socket());
    let project = reading(json!({"type": "udp", "listen": address, "receive_buffer": "1B", "max_rate": 10}));
    let mut run = listening(&project);
    numbered(0..200).lines().for_each(|line| drop(sender.send_to(line.as_bytes(), address)));
    run.says("raise `receive_buffer`");
}

#[test]
fn the_source_is_at_most_once_through_kills() {
    let (address, sender) = (socket().local_addr().unwrap(), socket());
    kills::a_source_loses_only_what_was_in_flight(&reading(json!({"type": "udp", "listen": address})), |run| {
        run.says("listening on");
        |line: &str| assert_eq!(sender.send_to(line.as_bytes(), address).unwrap(), line.len())
    });
}

#[test]
fn a_row_that_fits_no_datagram_is_a_dead_letter() {
    let mut server = Recorder::new();
    let lines = format!("{{\"s\":\"a\\nb\"}}\n{{\"s\":\"{}\"}}\n{{\"s\":\"c\"}}\n", "x".repeat(70_000));
    let project = sending_lines(
        json!({"s": "text"}),
        &lines,
        json!({"type": "udp", "connect": server.address, "format": "text"}),
    );
    project.exits(0, "run p.yaml");
    assert_eq!(server.heard(), ["a\nb", "c"]);
    assert_has(&dead(&project, "error").concat(), &["70000 bytes are more than a datagram holds"]);
}

#[test]
fn the_sink_waits_for_a_server_that_is_down_at_the_start_and_for_one_that_restarts() {
    let mut server = Recorder::new();
    server.go_down();
    let project = sending(json!({"type": "udp", "connect": server.address}));
    let mut run = start(&project);
    for outages in 1..=3 {
        run.until("it tells of the outage", || project.read("stderr").matches("trying again").count() >= outages);
        let before = server.numbers().len();
        server.come_up();
        run.until("rows arrive", || server.numbers().len() > before + 100);
        run.until("it tells of the return", || project.read("stderr").matches(": it is back").count() >= outages);
        server.go_down();
    }
    assert_eq!(server.numbers()[0], 0);
    assert_rising(&server.numbers());
}

#[test]
fn the_sink_goes_on_through_kills() {
    let mut server = Recorder::new();
    let project = sending(json!({"type": "udp", "connect": server.address}));
    assert_promises(&project, "at most once (out:");
    kills::a_sink_repeats_only_after_a_kill(&project, || server.numbers());
}
