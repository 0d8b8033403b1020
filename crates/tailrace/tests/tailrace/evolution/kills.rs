//! Kills around the changes of columns.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::parquet_rows;
use crate::project::Project;
use crate::running::{Running, dead_letters, kills};

const PIPELINE: &str = "
checkpoint: {interval: 20ms}
sources:
  events: {type: file, path: 'in/*.jsonl', follow: true, poll_interval: 10ms}
sinks:
  lake: {type: file, input: events, path: lake/, format: parquet, partition_by: part}
  log: {type: file, input: events, path: out.jsonl}
";

#[test]
fn each_row_arrives_once_with_its_fields_through_kills() {
    let (project, mut rng, steps) = (Project::new(PIPELINE), fastrand::Rng::with_seed(17), 3 * kills() as usize);
    std::fs::create_dir(project.path("in")).unwrap();
    // Each step's records have a field of their own, and each brings a new file.
    let publish = |step: usize| {
        let record = |id: usize| format!("{}\n", json!({"id": id, "part": id % 3, format!("f{step}"): id}));
        project.write("in/.next", String::from_iter((100 * step..100 * (step + 1)).map(record)));
        std::fs::rename(project.path("in/.next"), project.path(&format!("in/{step:04}.jsonl"))).unwrap();
    };
    let has = |step: usize| {
        let last = format!("\"f{step}\":{}", 100 * step + 99);
        std::fs::read_to_string(project.path("out.jsonl")).is_ok_and(|text| text.contains(&last))
    };
    publish(0);
    for first in (1..steps).step_by(3) {
        let mut run = Running::start(&project, &format!("run p.yaml --workers {}", rng.usize(1..4)));
        for step in [first, first + 1] {
            publish(step);
            run.until("the new field is written", || has(step));
        }
        publish(first + 2);
        sleep(Duration::from_millis(rng.u64(..80)));
    }
    project.write("p.yaml", PIPELINE.replace(", follow: true, poll_interval: 10ms", ""));
    project.exits(0, "run p.yaml");

    let count = 100 * (steps + 1);
    let log = crate::project::rows(&project.read("out.jsonl"));
    assert_eq!(log.len(), count);
    assert!(log.iter().enumerate().all(|(id, row)| row["id"] == id && row[format!("f{}", id / 100)] == id));
    let mut ids = Vec::from_iter(parquet_rows(&project, "lake").iter().map(|row| {
        let id: usize = row.strip_prefix("{id: ").unwrap().split(',').next().unwrap().parse().unwrap();
        assert!(row.contains(&format!("f{}: {id}", id / 100)), "{row}");
        id
    }));
    ids.sort_unstable();
    assert_eq!((ids, dead_letters(&project).len()), (Vec::from_iter(0..count), 0));
}
