//! The binary on logs as applications, containers and syslog servers write them.

mod arrival;
mod container;
mod logfmt;
mod multiline;
mod syslog;
mod times;

use std::fs::{self, File};
use std::io::Write;

use serde_json::{Value, json};
use tailrace_servers::port::Port;

use crate::net::{dead, listening, start, whole_rows};
use crate::project::{Project, assert_has};
use crate::running::{Running, kills, pipeline, with};

fn to_file(source: Value) -> Project {
    pipeline(source, json!({"type": "file", "path": "out.jsonl"}))
}

/// A pipeline from the file `app.log`, which holds `content`.
fn of_log(options: Value, content: impl AsRef<[u8]>) -> Project {
    let project = to_file(with(json!({"type": "file", "path": "app.log"}), options));
    project.write("app.log", content);
    project
}

fn written(project: &Project) -> Vec<Value> {
    whole_rows(&fs::read(project.path("out.jsonl")).unwrap_or_default())
}

/// All that the pipeline has written, after one more run.
#[track_caller]
fn run(project: &Project) -> Vec<Value> {
    project.exits(0, "run p.yaml");
    written(project)
}

fn texts(project: &Project, column: &str) -> Vec<String> {
    written(project).iter().map(|row| row[column].as_str().unwrap().to_owned()).collect()
}

/// Waits until as many rows as `expected` are written, whose `column` must be that.
#[track_caller]
fn arrive(run: &mut Running<'_>, column: &str, expected: &[&str]) {
    let project = run.project();
    run.until(&format!("{expected:?} are written"), || written(project).len() >= expected.len());
    assert_eq!(texts(project, column), expected);
}

fn append(project: &Project, name: &str, text: &str) {
    File::options().create(true).append(true).open(project.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
}

/// Replaces a text in the pipeline file.
fn change(project: &Project, from: &str, to: &str) {
    let file = project.read("p.yaml");
    assert!(file.contains(from), "{file}");
    project.write("p.yaml", file.replace(from, to));
}

/// Follows `app.log` through kills and every kind of rotation. `burst` gives the text to append for a number, and the
/// values of `column` that must come of it, once each.
fn each_record_comes_once(options: Value, column: &str, burst: impl Fn(usize) -> (String, Vec<String>)) {
    let source = json!({"type": "file", "path": "app.log*", "follow": true, "poll_interval": "10ms", "max_rate": 2000});
    let project = to_file(with(source, options));
    let (mut chance, mut expected, mut bursts, mut rotations) = (fastrand::Rng::with_seed(6), Vec::new(), 0, 0);
    let mut log = || {
        let (text, values) = burst(bursts);
        append(&project, "app.log", &text);
        expected.extend(values);
        bursts += 1;
    };
    let mut rotate = || {
        let (log, rotated) = (project.path("app.log"), project.path(&format!("app.log-{rotations:03}")));
        if rotations % 3 == 1 {
            fs::copy(&log, rotated).unwrap();
        } else {
            fs::rename(&log, &rotated).unwrap();
            assert!(rotations % 3 == 0 || std::process::Command::new("gzip").arg(rotated).status().unwrap().success());
        }
        File::create(log).unwrap();
        rotations += 1;
    };
    for _ in 0..kills() {
        let before = written(&project).len();
        let mut run = Running::start(&project, &format!("run p.yaml --workers {}", chance.u8(1..=3)));
        log();
        run.until("it goes on", || written(&project).len() > before);
        rotate();
        log();
        std::thread::sleep(std::time::Duration::from_millis(chance.u64(..300)));
        drop(run);
        log();
        rotate();
    }
    let mut run = start(&project);
    log();
    run.until("it has recovered", || texts(&project, column).contains(expected.last().unwrap()));
    run.until("all has come", || written(&project).len() >= expected.len());
    run.stop();
    let mut found = texts(&project, column);
    found.sort();
    expected.sort();
    assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None);
    assert_eq!((found.len(), dead(&project, "error")), (expected.len(), Vec::new()));
}
