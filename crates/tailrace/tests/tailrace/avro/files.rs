//! Folders of container files. `TAILRACE_KILLS` is the number of kills.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tailrace::testing::Test;
use tailrace::{Configure, Files, Pipeline, Spec};

use super::*;

const COUNT: i64 = 60_000;

fn folder(path: &str) -> Value {
    json!({"type": "file", "path": path, "format": "avro"})
}

#[test]
fn each_row_is_copied_once_through_kills_within_blocks() {
    let project = Project::new(pipeline(json!({"type": "generate", "count": COUNT}), folder("in/")));
    project.exits(0, "run p.yaml --state first");
    project.write("p.yaml", pipeline(folder("in/"), folder("out/")));
    let epoch = || {
        let names = project.path("state/manifests").read_dir().into_iter().flatten().flatten();
        names.filter_map(|entry| entry.file_name().to_str()?.parse::<u64>().ok()).max()
    };
    let mut chance = fastrand::Rng::with_seed(4);
    for _ in 0..crate::running::kills() {
        let (workers, codec) = (chance.u8(1..=3), ["zstd", "deflate", "none"][chance.usize(..3)]);
        let mut command = project.command(&format!("run p.yaml --workers {workers} --option sources.in.max_rate=2000"));
        command.args(["--option", "checkpoint.interval=50ms", "--option"]);
        command.arg(format!("sinks.out.format.compression={codec}"));
        let mut run = command.stderr(Stdio::null()).spawn().unwrap();
        for _ in 0..4 {
            let before = epoch();
            while epoch() <= before {
                assert_eq!(run.try_wait().unwrap(), None);
                sleep(Duration::from_millis(10));
            }
        }
        sleep(Duration::from_millis(chance.u64(..100)));
        run.kill().and_then(|()| run.wait()).unwrap();
    }
    project.exits(0, "run p.yaml --summary last.json");
    let last: Value = serde_json::from_str(&project.read("last.json")).unwrap();
    assert!((1..COUNT).contains(&last["operators"]["in"]["in"].as_i64().unwrap()), "{last}");

    project.write("p.yaml", pipeline(folder("out/"), json!({"type": "stdout"})));
    let copied = rows(&project.exits(0, "run p.yaml --state third").stdout);
    let mut numbers: Vec<_> = copied.iter().map(|row| row["n"].as_i64().unwrap()).collect();
    numbers.sort_unstable();
    assert!(numbers == Vec::from_iter(0..COUNT), "{} rows", numbers.len());
}

#[test]
fn an_avsc_file_gives_any_format_its_columns_and_a_row_that_misfits_is_a_dead_letter() {
    let sink = json!({"type": "file", "path": "out/", "format": {"type": "avro", "schema": "quote.avsc"}});
    let project = Project::new(pipeline(json!({"type": "file", "path": "in.csv", "schema": "quote.avsc"}), sink));
    let venue = json!({"type": "enum", "name": "Venue", "symbols": ["NYSE"]});
    project.write("quote.avsc", record(json!([{"name": "n", "type": "int"}, {"name": "venue", "type": venue}])));
    project.write("in.csv", "venue,n\nNYSE,1\nLSE,2\nNYSE,3\n");
    project.exits(0, "run p.yaml");
    let [letter] = &dead_letters(&project)[..] else { panic!("expected one dead letter") };
    assert_has(&letter.to_string(), &["in.csv:3", "`LSE` is not among"]);

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Quote {
        n: i64,
        venue: String,
    }
    let files = Files::avro(project.path("out/")).named("in");
    let typed = Pipeline::new("typed").source::<Quote>(files).sink(Spec::new("blackhole").named("out"));
    let outcome = Test::of(&typed).keep("in").real_time().run().unwrap();
    assert_eq!(outcome.rows::<Quote>("out").unwrap(), [1, 3].map(|n| Quote { n, venue: "NYSE".to_owned() }));
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    let source = |schema| json!({"type": "file", "path": "in.avro", "schema": schema});
    for (source, sink, words) in [
        (source("absent.avsc"), folder("out/"), "cannot read the Avro schema `absent.avsc`"),
        (source("quote.avsc"), json!({"type": "file", "path": "out.avro"}), "a single avro file"),
        (source("quote.avsc"), json!({"type": "stdout", "format": "avro"}), "length_prefixed"),
    ] {
        let project = Project::new(pipeline(source, sink));
        project.write("quote.avsc", record(json!([{"name": "n", "type": "int"}])));
        assert_has(&project.exits(2, "check p.yaml").stderr, &["p.yaml:1", words]);
    }
}
