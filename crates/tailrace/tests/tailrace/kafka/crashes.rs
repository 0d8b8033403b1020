//! Kills of the pipeline and of the broker. `TAILRACE_KILLS` is the pipeline's number; the broker's is a seventh of it.

use std::fs::File;
use std::time::Duration;

use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::json;
use tailrace::arrow::array::AsArray;
use tailrace::arrow::datatypes::Int64Type;
use tailrace_servers::Server;

use super::*;

const PARTITIONS: i32 = 3;
const ROUND: i64 = 3000;

fn parquet_numbers(project: &Project) -> Vec<i64> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir(project.path("lake")).unwrap().map(Result::unwrap) {
        assert!(entry.file_name().to_string_lossy().starts_with("part-"), "{entry:?} was left");
        for rows in ParquetRecordBatchReader::try_new(File::open(entry.path()).unwrap(), 8192).unwrap() {
            numbers.extend(rows.unwrap().column(0).as_primitive::<Int64Type>().values());
        }
    }
    numbers.sort_unstable();
    numbers
}

#[test]
fn nothing_is_lost_or_repeated_through_kills_of_the_pipelines_and_of_the_broker() {
    let Some(server) = Server::start("kafka") else { return };
    let kills = crate::running::kills();
    let kafka = Kafka(server.variable("KAFKA_BROKERS").to_owned());
    let [input, output, copies] = [(); 3].map(|()| kafka.topic(PARTITIONS, &[]));
    let sinks = [
        ("to-kafka", with(operator(&kafka, &output), json!({"key": "n"}))),
        ("to-parquet", json!({"type": "file", "path": "lake/", "format": "parquet", "roll": {"interval": "1s"}})),
        ("at-least-once", with(operator(&kafka, &copies), json!({"delivery": "at_least_once"}))),
    ];
    let live = |group| json!({"group": group, "until": null, "max_rate": 1000});
    let projects = sinks.map(|(group, sink)| (group, pipeline(with(source(&kafka, &input), live(group)), sink)));
    let (mut chance, mut rounds) = (fastrand::Rng::with_seed(4), 0);
    // Each has a backlog, and has committed a part of it.
    let mut be_busy = |runs: &mut [Running; 3]| {
        let progress = |group| kafka.group_offsets(group, &input, PARTITIONS);
        let before = projects.each_ref().map(|(group, _)| progress(group));
        let round = numbered(rounds * ROUND..(rounds + 1) * ROUND, PARTITIONS.into());
        kafka.produce(&input, round.chain([(0, format!("broken {rounds}"))]));
        rounds += 1;
        for ((run, (group, _)), before) in runs.iter_mut().zip(&projects).zip(before) {
            run.until(&format!("{group} goes on"), || progress(group) > before);
        }
    };

    for kill in 0..kills {
        let arguments = format!("run p.yaml --workers {}", chance.u8(1..=3));
        let mut runs = projects.each_ref().map(|(_, project)| Running::start(project, &arguments));
        be_busy(&mut runs);
        if kill % 7 == 0 {
            server.kill();
            runs.iter_mut().for_each(|run| run.says("trying again"));
            server.restart();
            be_busy(&mut runs);
        }
        std::thread::sleep(Duration::from_millis(chance.u64(..300)));
    }

    for (_, project) in &projects {
        project.exits(0, "run p.yaml --option sources.in.until=end --option sources.in.max_rate=1000000");
        let broken: Vec<_> = (0..rounds).map(|round| json!(format!("broken {round}"))).collect();
        assert_eq!(dead_letters(project).iter().map(|letter| letter["payload"].clone()).collect::<Vec<_>>(), broken);
    }
    let (expected, mut copied) = (Vec::from_iter(0..rounds * ROUND), committed(&kafka, &copies));
    copied.dedup();
    for (sink, found) in
        [("kafka", committed(&kafka, &output)), ("parquet", parquet_numbers(&projects[1].1)), ("at least once", copied)]
    {
        assert!(found == expected, "{sink} has {} rows of {}", found.len(), expected.len());
    }
    println!("{} rows through {kills} kills of each pipeline and {} of the broker", expected.len(), kills.div_ceil(7));
}
