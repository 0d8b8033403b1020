//! The binary on logs that rotate.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use crate::project::{Project, rows};
use crate::running::{Running, dead_letters, example, kills, pipeline};

fn append(project: &Project, name: &str, text: &str) {
    File::options().create(true).append(true).open(project.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
}

fn written_lines(project: &Project) -> usize {
    fs::read_to_string(project.path("out.jsonl")).unwrap_or_default().matches('\n').count()
}

#[test]
fn each_line_is_delivered_once_through_kills_and_every_kind_of_rotation() {
    const BURST: usize = 200;
    let source = json!({"type": "file", "path": "app.log*", "follow": true, "poll_interval": "10ms", "max_rate": 2000,
        "format": "json", "schema": {"n": "bigint"}});
    let project = pipeline(source, json!({"type": "file", "path": "out.jsonl"}));
    let (mut chance, mut bursts, mut rotations) = (fastrand::Rng::with_seed(6), 0, 0);
    let mut log = || {
        let lines: String = (bursts * BURST..(bursts + 1) * BURST).map(|n| format!("{{\"n\": {n}}}\n")).collect();
        append(&project, "app.log", &format!("broken {bursts}\n{lines}"));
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
        let before = written_lines(&project);
        let mut run = Running::start(&project, &format!("run p.yaml --workers {}", chance.u8(1..=3)));
        log();
        run.until("it goes on", || written_lines(&project) > before);
        rotate();
        log();
        std::thread::sleep(Duration::from_millis(chance.u64(..300)));
        drop(run);
        log();
        rotate();
    }
    // A clean stop leaves the file as it is committed, so that its length means what it seems to.
    let mut run = Running::start(&project, "run p.yaml");
    log();
    let last = format!(":{}}}", bursts * BURST - 1);
    run.until("it has recovered", || project.read("out.jsonl").contains(&last));
    run.until("all has come", || written_lines(&project) >= bursts * BURST);
    run.stop();

    let mut numbers: Vec<_> =
        rows(&project.read("out.jsonl")).iter().map(|row| row["n"].as_u64().unwrap() as usize).collect();
    numbers.sort_unstable();
    assert!(numbers == Vec::from_iter(0..bursts * BURST), "{} rows of {}", numbers.len(), bursts * BURST);
    let mut broken: Vec<_> = dead_letters(&project)
        .iter()
        .map(|letter| letter["payload"].as_str().unwrap()[7..].parse().unwrap())
        .collect::<Vec<usize>>();
    broken.sort_unstable();
    assert_eq!(broken, Vec::from_iter(0..bursts));
}

#[test]
fn a_quiet_log_lets_the_windows_of_a_busy_one_close() {
    let project = Project::new(
        "
        checkpoint: {interval: 50ms}
        sources:
          logs:
            type: file
            path: '*.jsonl'
            follow: true
            schema: {at: timestamp}
            event_time: {column: at, max_delay: 0s, idle_after: 200ms}
        processors:
          counted:
            type: sql
            query: select window_start, count(*) as n from tumble(logs, at, interval '1 minute') group by window_start
        sinks:
          out: {type: file, input: counted, path: out.txt, format: json}",
    );
    let line = |minute: usize| format!("{{\"at\": \"2024-03-14T09:{minute:02}:00Z\"}}\n");
    project.write("busy.jsonl", line(0) + &line(1));
    project.write("quiet.jsonl", line(0));
    let mut run = Running::start(&project, "run p.yaml");
    run.until("the first window closes", || {
        append(&project, "busy.jsonl", &line(1));
        fs::read_to_string(project.path("out.txt")).is_ok_and(|out| !out.is_empty())
    });
    run.stop();
    assert_eq!(rows(&project.read("out.txt")), [json!({"window_start": "2024-03-14T09:00:00Z", "n": 2})]);
    assert_eq!(dead_letters(&project).len(), 0);
}

#[test]
fn the_example_writes_a_folder_for_each_hour() {
    let project = example("web-log");
    let rows_of = |hour: u8| -> i64 {
        let entries =
            project.path(&format!("out/day=2024-03-14/hour={hour}")).read_dir().into_iter().flatten().flatten();
        let visible = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("part-"));
        let files = visible.map(|entry| SerializedFileReader::new(File::open(entry.path()).unwrap()).unwrap());
        files.map(|file| file.metadata().file_metadata().num_rows()).sum()
    };
    let mut run = Running::start(&project, "run pipeline.yaml --option sinks.lake.roll.idle=10ms");
    run.until("the log is read", || rows_of(10) == 2);
    fs::rename(project.path("access.log"), project.path("access.log.1")).unwrap();
    project.write("access.log", "192.0.2.1 - - [14/Mar/2024:12:00:00 +0100] \"GET / HTTP/1.1\" 200 1 \"-\" \"-\"\n");
    run.until("the next log is read", || rows_of(11) == 1);
    run.stop();
    assert_eq!([9, 10, 11].map(rows_of), [3, 2, 1]);
    assert_eq!(rows(&project.exits(0, "dead-letters list pipeline.yaml").stdout)[0]["position"], "access.log:4");
}
