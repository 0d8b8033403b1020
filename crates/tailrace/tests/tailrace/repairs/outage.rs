//! A buffered webhook that answers 503, beside a PostgreSQL sink.

use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tailrace_servers::port::Port;

use super::*;
use crate::http::sink::{Service, sink, status};
use crate::postgres::database::Database;

struct Scene {
    project: Project,
    db: Database,
    service: Service,
    is_down: Arc<AtomicBool>,
    _port: Port,
}

impl Scene {
    fn new(buffer: &str) -> Option<Self> {
        let (db, port, is_down) = (Database::new("")?, Port::reserve(), Arc::new(AtomicBool::new(true)));
        let down = is_down.clone();
        let service = Service::new(&port, move |_, _| status(if down.load(SeqCst) { 503 } else { 200 }));
        let pipeline = json!({
            "state": "state",
            "checkpoint": {"interval": "100ms"},
            "sources": {"in": {"type": "generate", "max_rate": 1000}},
            "sinks": {
                "hook": sink(&port, json!({"input": "in", "buffer": buffer})),
                "table": db.operator(json!({"input": "in", "create": true})),
            },
        });
        Some(Self { project: Project::new(pipeline.to_string()), db, service, is_down, _port: port })
    }

    fn start(&self) -> Running<'_> {
        let mut run = Running::start(&self.project, "run p.yaml --http 0");
        run.says("trying again");
        run.until("it has committed", || self.metric("checkpoints_total", "") > 1);
        run
    }

    fn get(&self, path: &str) -> String {
        let log = self.project.read("stderr");
        let address = log.split_once("watch it at http://").unwrap().1.split_once('/').unwrap().0;
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    fn metric(&self, name: &str, operator: &str) -> i64 {
        let (text, start, label) =
            (self.get("/metrics"), format!("tailrace_{name}{{"), format!("operator=\"{operator}\""));
        let line = text.lines().find(|line| line.starts_with(&start) && (operator.is_empty() || line.contains(&label)));
        line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    fn after_commits(&self, run: &mut Running, count: i64) {
        let goal = self.metric("checkpoints_total", "") + count;
        run.until("it goes on committing", || self.metric("checkpoints_total", "") >= goal);
    }

    /// Ends the outage, and checks that both sinks have every row, and the webhook in order.
    fn recover(&self, mut run: Running) {
        let waiting = self.db.count();
        self.is_down.store(false, SeqCst);
        run.until("the webhook has caught up", || self.service.taken().last() > Some(&waiting));
        run.until("rows have left the buffer", || self.metric("buffer_rows", "hook") < self.db.count() - waiting);
        run.stop();
        // A slow machine may have left the last rows to the next run.
        let count = self.db.count();
        self.project.exits(0, &format!("run p.yaml --option sources.in.count={count}"));
        assert_eq!(self.db.run("select count(distinct n), max(n) + 1 from t"), [format!("{count}|{count}")]);
        let mut next = 0;
        for n in self.service.taken() {
            assert!(n <= next, "{n} came before {next}");
            next = next.max(n + 1);
        }
        assert_eq!(next, count);
    }
}

/// `TAILRACE_OUTAGE_SECONDS` is the length of the outage.
#[test]
fn the_other_sink_stays_within_two_commits_of_its_source_and_kills_lose_nothing() {
    let Some(scene) = Scene::new("64MiB") else { return };
    let seconds = std::env::var("TAILRACE_OUTAGE_SECONDS").map_or(2, |seconds| seconds.parse().unwrap());
    let (began, mut samples) = (Instant::now(), 0);
    for kill in 1..=kills() {
        // A commit that was under way at the kill may still arrive, which only makes this too low.
        let resumed = scene.db.count();
        let mut run = scene.start();
        loop {
            let read = resumed + scene.metric("records_in_total", "in");
            scene.after_commits(&mut run, 2);
            assert!(scene.db.count() >= read);
            samples += 1;
            if began.elapsed() >= Duration::from_secs(seconds) * kill / kills() {
                break;
            }
        }
        assert!(scene.metric("buffer_rows", "hook") >= resumed.max(1));
        assert_has(&scene.get("/readyz"), &["200 OK", "\"warning\"", "\"hook\""]);
    }
    println!("{} rows and {samples} samples in an outage of {:?}", scene.db.count(), began.elapsed());
    assert!(scene.service.taken().is_empty());
    scene.recover(scene.start());
}

#[test]
fn a_full_buffer_holds_the_sources_up_until_its_sink_is_back() {
    let Some(scene) = Scene::new("8KiB") else { return };
    let mut run = scene.start();
    run.says("is full");
    scene.after_commits(&mut run, 2);
    let read = scene.metric("records_in_total", "in");
    scene.after_commits(&mut run, 3);
    assert_eq!(
        [scene.metric("records_in_total", "in"), scene.metric("buffer_rows", "hook"), scene.db.count()],
        [read; 3]
    );
    assert!(scene.metric("buffer_bytes", "hook") >= scene.metric("buffer_limit_bytes", "hook"));
    assert_has(&scene.get("/healthz"), &["503", "\"hook\""]);
    assert_has(&scene.get("/status.json"), &["\"limitBytes\":8192"]);
    scene.recover(run);
}
