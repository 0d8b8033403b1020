//! Sources that are sent their records scale out with no broker.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use tailrace_servers::eventually;

use super::*;
use crate::project::{assert_has, rows};
use crate::running::dead_letters;

#[test]
fn each_instance_writes_what_was_sent_to_it_into_one_folder() {
    let project = Project::new(
        "state: state
cluster: {}
sources: {in: {type: tcp, listen: '127.0.0.1:${PORT}', on_close: end, schema: {n: bigint}}}
sinks: {out: {type: file, input: in, path: out/, format: json}}",
    );
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
    let start = |port| project.command(&format!("run p.yaml --instance at-{port} --set PORT={port}")).spawn().unwrap();
    for (mut child, port) in ports.map(start).into_iter().zip(ports) {
        let lines = format!("{{\"n\":{port}}}\nbroken\n");
        let send = || TcpStream::connect(("127.0.0.1", port))?.write_all(lines.as_bytes());
        eventually("it listens", || send().is_ok());
        assert!(child.wait().unwrap().success());
    }

    let files =
        project.path("out").read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let mut written: Vec<_> = files.flat_map(|path| rows(&std::fs::read_to_string(path).unwrap())).collect();
    written.sort_by_key(|row| row["n"] != ports[0]);
    assert_eq!(written, ports.map(|port| json!({"n": port})));
    project.write("p.yaml", project.read("p.yaml").replace("${PORT}", "1"));
    assert_eq!(dead_letters(&project).len(), 2);

    project.write("p.yaml", project.read("p.yaml").replace("cluster: {}", ""));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["is a cluster's"]);
}
