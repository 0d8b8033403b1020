//! The `hive` sink, with the pipeline and the metastore killed in mid-stream.

use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use parquet::file::reader::SerializedFileReader;
use parquet::record::RowAccessor;
use tailrace_servers::Server;
use tailrace_servers::hive::Table;

use crate::project::Project;
use crate::running::{Running, kills};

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
    let folders = || project.path("lake").read_dir().map_or(0, Iterator::count);
    let goes_on = |run: &mut Running| {
        let before = folders();
        run.until("a partition is begun", || folders() > before);
    };

    for kill in 0..kills() as usize {
        let mut run = Running::start(&project, &arguments(1 + kill % 3, 1000));
        goes_on(&mut run);
        if kill % 10 == 1 {
            // It waits one outage out, and dies in the next with files that the metastore has not heard of.
            server.kill();
            run.says("trying again");
            server.restart();
            run.says(": it is back");
            goes_on(&mut run);
            let outages = || project.read("stderr").matches("trying again").count();
            let before = outages();
            server.kill();
            run.until("it misses the metastore again", || outages() > before);
            drop(run);
            server.restart();
        } else {
            sleep(Duration::from_millis(rng.u64(..400)));
        }
    }
    assert!(numbers(&table).is_sorted_by(|a, b| a < b));

    project.exits(0, &arguments(2, 1_000_000));
    assert_eq!(numbers(&table), Vec::from_iter(0..40_000));
}
