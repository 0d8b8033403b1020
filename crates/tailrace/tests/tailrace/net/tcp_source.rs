//! The `tcp` source, at either end.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use tailrace_servers::port::{Port, reset};

use super::*;
use crate::project::assert_has;

fn listen(port: &Port, more: Value) -> Project {
    reading(with(json!({"type": "tcp", "listen": port.to_string()}), more))
}

fn connect(port: &Port, more: Value) -> Project {
    reading(with(json!({"type": "tcp", "connect": port.to_string()}), more))
}

fn send(mut stream: &TcpStream, bytes: impl AsRef<[u8]>) {
    stream.write_all(bytes.as_ref()).unwrap();
}

fn accept(listener: &TcpListener, run: &mut Running) -> TcpStream {
    let mut stream = None;
    run.until("it connects", || {
        stream = listener.accept().ok();
        stream.is_some()
    });
    stream.unwrap().0
}

#[test]
fn a_line_over_the_limit_is_one_dead_letter_and_its_connection_goes_on() {
    let port = Port::reserve();
    let project = listen(&port, json!({"max_record_size": "64B"}));
    let (mut run, client) = (listening(&project), port.connect());
    // Its tail would pass for a record.
    let long = format!("{:>500}", "{\"n\":99}");
    for piece in format!("{}x{long}\n{}", numbered(0..1), numbered(1..2)).as_bytes().chunks(7) {
        send(&client, piece);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    arrive(&project, &mut run, 0..2);
    send(&client, numbered(2..3));
    arrive(&project, &mut run, 0..3);
    run.stop();
    assert_eq!(dead(&project, "position"), [format!("{}:2", client.local_addr().unwrap())]);
    assert_has(&dead(&project, "error")[0], &["max_record_size"]);
}

#[test]
fn clients_that_stall_or_break_hold_up_no_other_and_each_keeps_its_order() {
    let port = Port::reserve();
    let project = listen(&port, json!({"metadata": {"from": "peer"}}));
    let mut run = listening(&project);
    let (_silent, stalled, broken) = (port.connect(), port.connect(), port.connect());
    send(&stalled, "{\"n\"");
    send(&broken, "{\"n\":0}\n{\"n\":1");
    arrive(&project, &mut run, 0..1);
    reset(broken);

    let (clients, lines) = ([(); 20].map(|()| port.connect()), numbered(0..1000));
    for piece in lines.as_bytes().chunks(997) {
        clients.iter().for_each(|client| send(client, piece));
    }
    run.until("the busy clients are read", || written(&project).len() == 20_001);
    let names = clients.iter().chain([&stalled]).map(|client| client.local_addr().unwrap().to_string());
    let names: Vec<_> = names.collect();
    // A stream that is closed in good order needs no last line end.
    send(&stalled, ":7}");
    drop(stalled);
    run.until("the stalled client is read", || written(&project).len() == 20_002);
    run.stop();

    let rows = rows(&project.read("out.jsonl"));
    let from = |name| rows.iter().filter(move |row| row["from"] == name).map(|row| row["n"].as_i64().unwrap());
    assert!(names[..20].iter().all(|name| from(name.as_str()).eq(0..1000)));
    assert!(from(names[20].as_str()).eq([7]));
    assert_eq!(dead(&project, "payload"), ["{\"n\":1"]);
}

#[test]
fn each_connection_has_a_csv_header_of_its_own() {
    let port = Port::reserve();
    let project = listen(&port, json!({"format": "csv", "schema": {"n": "bigint", "s": "text"}}));
    let mut run = listening(&project);
    send(&port.connect(), "n,s\n0,\"a\nb\"\n");
    arrive(&project, &mut run, 0..1);
    send(&port.connect(), "\u{FEFF}s;N\r\nc;1\r\n");
    arrive(&project, &mut run, 0..2);
    assert_eq!(rows(&project.read("out.jsonl")), [json!({"n": 0, "s": "a\nb"}), json!({"n": 1, "s": "c"})]);
}

#[test]
fn records_with_lengths_are_found_wherever_the_reads_end_and_the_input_may_end_with_its_connection() {
    let (port, options) = (Port::reserve(), json!({"framing": "length_prefixed", "on_close": "end"}));
    let record = |n| [&8_u32.to_be_bytes()[..], format!("{{\"n\":\n{n}}}").as_bytes()].concat();
    let feed = |stream: TcpStream| {
        for byte in [record(0), record(1), record(2)[..6].to_vec()].concat() {
            send(&stream, [byte]);
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    };
    for project in [listen(&port, options.clone()), connect(&port, options)] {
        let listener = project.read("p.yaml").contains("connect").then(|| port.listen());
        let mut run = start(&project);
        match listener {
            Some(listener) => feed(accept(&listener, &mut run)),
            None => {
                run.says("listening on");
                feed(port.connect());
            }
        }
        assert_eq!(run.status(), 0);
        assert_eq!((written(&project), dead(&project, "error").len()), (vec![0, 1], 1));
    }
}

#[test]
fn a_silent_client_gives_its_seat_to_one_that_waits() {
    let port = Port::reserve();
    let project = listen(&port, json!({"max_connections": 1, "idle_timeout": "1s"}));
    let (mut run, mut silent) = (listening(&project), port.connect());
    send(&silent, "{\"n\":0}\n{\"n");
    send(&port.connect(), numbered(1..2));
    arrive(&project, &mut run, 0..2);
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    run.stop();
    assert_eq!(dead(&project, "payload"), ["{\"n"]);
    assert_has(&project.read("stderr"), &["max_connections", "sent nothing for 1s"]);
}

#[test]
fn a_port_that_is_taken_ends_the_run_and_is_named() {
    let port = Port::reserve();
    let _stranger = port.listen();
    assert_has(&listen(&port, json!({})).exits(1, "run p.yaml").stderr, &["cannot listen on", &port.to_string()]);
}

#[test]
fn it_waits_for_a_server_that_is_down_at_the_start_and_for_one_that_restarts() {
    let port = Port::reserve();
    let project = connect(&port, json!({}));
    let mut run = start(&project);
    run.says("trying again");
    for round in 0..3 {
        let stream = accept(&port.listen(), &mut run);
        send(&stream, format!("{}{{\"n\":{round}", numbered(100 * round..100 * (round + 1))));
        arrive(&project, &mut run, 0..100 * (round + 1));
        reset(stream);
    }
    run.until("each half line is kept", || dead(&project, "payload") == ["{\"n\":0", "{\"n\":1", "{\"n\":2"]);
    run.stop();
}

#[test]
fn a_source_that_listens_is_at_most_once_through_kills() {
    let port = Port::reserve();
    kills::a_source_loses_only_what_was_in_flight(&listen(&port, json!({})), |run| {
        run.says("listening on");
        let stream = port.connect();
        move |line: &str| send(&stream, line)
    });
}

#[test]
fn a_source_that_connects_is_at_most_once_through_kills() {
    let port = Port::reserve();
    let listener = port.listen();
    kills::a_source_loses_only_what_was_in_flight(&connect(&port, json!({})), |run| {
        let stream = accept(&listener, run);
        move |line: &str| send(&stream, line)
    });
}
