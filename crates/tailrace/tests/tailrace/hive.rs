//! The `hive` sink, with the pipeline and the metastore killed in mid-stream.

use std::fs::File;
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use parquet::file::reader::SerializedFileReader;
use parquet::record::RowAccessor;
use tailrace_servers::Server;
use tailrace_servers::hive::Table;

use crate::project::Project;

const PIPELINE: &str = "
checkpoint: {interval: 50ms}
sources:
  numbers: {type: generate, count: 40000, max_rate: '${RATE}'}
processors:
  parted: {type: sql, query: 'select n, n / 400 as part from numbers'}
sinks:
  lake:
    type: hive
    input: parted
    metastore: ${METASTORE}
    table: default.${TABLE}
    path: lake/
    partition_by: part
    roll: {interval: 100ms}
";

/// A run that is killed when it is dropped.
struct Run(Child);

impl Run {
    fn until(&mut self, project: &Project, is_reached: impl Fn() -> bool) {
        for _ in 0..12_000 {
            if is_reached() {
                return;
            }
            assert_eq!(self.0.try_wait().unwrap(), None, "{}", project.read("log"));
            sleep(Duration::from_millis(10));
        }
        panic!("the run is stuck: {}", project.read("log"));
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The numbers that Hive would find, in order.
fn numbers(table: &Table) -> Vec<i64> {
    let mut numbers = Vec::new();
    for (values, path) in table.files() {
        for row in SerializedFileReader::new(File::open(path).unwrap()).unwrap() {
            let n = row.unwrap().get_long(0).unwrap();
            assert_eq!(values, [(n / 400).to_string()]);
            numbers.push(n);
        }
    }
    numbers.sort_unstable();
    numbers
}

#[test]
fn each_row_reaches_the_table_once_through_kills_of_the_pipeline_and_of_the_metastore() {
    let Some(server) = Server::start("hive") else { return };
    let (table, project, mut rng) = (Table::on(&server), Project::new(PIPELINE), fastrand::Rng::with_seed(4));
    let arguments = |workers: usize, rate: usize| {
        let Table { metastore, name, .. } = &table;
        format!("run p.yaml --workers {workers} --set RATE={rate} --set METASTORE={metastore} --set TABLE={name}")
    };
    let start = |workers| {
        let log = File::create(project.path("log")).unwrap();
        Run(project.command(&arguments(workers, 1000)).stderr(log).spawn().unwrap())
    };
    let folders = || project.path("lake").read_dir().map_or(0, Iterator::count);
    let goes_on = |run: &mut Run| {
        let before = folders();
        run.until(&project, || folders() > before);
    };

    for kill in 0..20 {
        let mut run = start(1 + kill % 3);
        goes_on(&mut run);
        if kill % 10 == 5 {
            server.kill();
            run.until(&project, || project.read("log").contains("trying again"));
            // The first outage is waited out. The second run dies with files that the metastore has not heard of.
            if kill == 5 {
                server.restart();
                run.until(&project, || project.read("log").contains(": it is back"));
                goes_on(&mut run);
            } else {
                drop(run);
                server.restart();
                continue;
            }
        }
        sleep(Duration::from_millis(rng.u64(..400)));
        assert_eq!(run.0.try_wait().unwrap(), None, "{}", project.read("log"));
    }
    let so_far = numbers(&table);
    assert!(!so_far.is_empty() && so_far.is_sorted_by(|a, b| a < b));

    project.exits(0, &arguments(2, 1_000_000));
    assert_eq!(numbers(&table), Vec::from_iter(0..40_000));
}
