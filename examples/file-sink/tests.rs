//! The sink and its format, under the conformance kit and in a typed pipeline.

mod pairs;
mod sink;

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::json;
use tailrace::{Configure, Files, Pipeline, Registry, Stream};
use tailrace_conformance::{Record, SinkSuite};

use crate::sink::WorkerFiles;

fn registry() -> Registry {
    Registry::standard().with::<WorkerFiles>().with::<pairs::Pairs>()
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Person {
    id: i64,
    name: Option<String>,
}

fn people(folder: &Path) -> Stream<Person> {
    fs::write(folder.join("in.jsonl"), "{\"id\": 1, \"name\": \"Ada \\\"A\\\"\"}\n{\"id\": 2}\n").unwrap();
    Pipeline::new("test").registry(registry()).folder(folder).workers(3).source(Files::json("in.jsonl"))
}

/// The names of the files in a folder, and all their text.
fn written(folder: &Path) -> (Vec<String>, String) {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    let text = names.iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect();
    (names, text)
}

#[tokio::test]
async fn it_conforms() {
    SinkSuite::new(registry(), |_| json!({"type": "worker_files"}))
        .setup(async |case| Ok(fs::write(case.folder.join("a-file"), "")?))
        .unopenable(|_| json!({"type": "worker_files", "folder": "a-file"}))
        .read_back(async |case| Record::from_lines(written(&case.folder.join("out")).1.as_bytes()))
        .run()
        .await;
}

#[test]
fn each_worker_has_a_file_in_the_format_that_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let sink = WorkerFiles { prefix: "people".into(), ..WorkerFiles::default() };
    let report = people(folder.path()).sink(sink.named("out").option("format", "pairs")).run().unwrap();
    let (names, text) = written(&folder.path().join("out"));
    assert_eq!(names, ["people-0.log", "people-1.log", "people-2.log"]);
    assert_eq!(text, "id=1 name=\"Ada \\\"A\\\"\"\nid=2\n");
    assert_eq!(report.operators["out"].named("bytes_written").get(), text.len() as u64);
}

#[test]
fn a_closure_can_be_its_encoder() {
    let folder = tempfile::tempdir().unwrap();
    let sink = WorkerFiles::default().encoder("txt", |person: Person, line| write!(line, "#{}", person.id));
    people(folder.path()).sink(sink).run().unwrap();
    assert_eq!(written(&folder.path().join("out")).1, "#1\n#2\n");
}

#[test]
fn an_option_that_is_set_from_code_is_held_to_its_range() {
    let folder = tempfile::tempdir().unwrap();
    let sink = WorkerFiles { buffer_kib: 0, ..WorkerFiles::default() };
    let error = people(folder.path()).sink(sink).check().unwrap_err().to_string();
    assert!(error.contains("buffer_kib") && error.contains("at least 1"), "{error}");
}
