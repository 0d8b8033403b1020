//! Three brokers, whose leaders are killed. That happens a third as often as `TAILRACE_KILLS` says, since a node is slow
//! to start again.

use std::path::Path;

use rdkafka::consumer::{BaseConsumer, Consumer};
use tailrace_servers::{PATIENCE, Server, eventually};

use super::*;

const PARTITIONS: i32 = 3;
const ROUND: i64 = 2000;
const EPOCHS: &str = "tailrace-epochs";
const COORDINATORS: &str = "__transaction_state";

/// For each partition of a topic, its leader and its number of replicas in sync.
fn replicas(client: &BaseConsumer, topic: &str) -> Vec<(i32, usize)> {
    let metadata = client.fetch_metadata(Some(topic), PATIENCE).unwrap();
    let mut partitions = Vec::from_iter(metadata.topics()[0].partitions());
    partitions.sort_by_key(|partition| partition.id());
    partitions.iter().map(|partition| (partition.leader(), partition.isr().len())).collect()
}

/// A node that stays dead until this is dropped.
struct Dead(std::path::PathBuf);

impl Dead {
    fn kill(server: &Server, node: i32) -> Self {
        let folder = Path::new(server.variable("KAFKA_NODES")).join(node.to_string());
        std::fs::write(folder.join("hold"), "").unwrap();
        let id = std::fs::read_to_string(folder.join("pid")).unwrap().trim().parse().unwrap();
        // SAFETY: it takes no pointer. The process is a running node of this test's own server.
        assert_eq!(unsafe { libc::kill(id, libc::SIGKILL) }, 0);
        Self(folder.join("hold"))
    }
}

impl Drop for Dead {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.0));
    }
}

#[test]
fn nothing_is_lost_or_repeated_through_kills_of_leaders() {
    let Some(server) = Server::start("kafka3") else { return };
    let (kafka, kills) =
        (Kafka(server.variable("KAFKA_NODES_BROKERS").to_owned()), crate::running::kills().div_ceil(3));
    let [input, output, even, odd] = [(); 4].map(|()| kafka.topic(PARTITIONS, &[]));
    let route = format!("select n, case n % 2 when 0 then '{even}' else '{odd}' end as topic from numbers");
    let live = json!({"group": "copier", "until": null, "max_rate": 1000});
    // The first Kafka sink decides each epoch, and the second has its rows kept in state.
    let options = json!({
        "state": "state",
        "checkpoint": {"interval": "100ms"},
        "sources": {"numbers": with(source(&kafka, &input), live)},
        "processors": {"route": {"type": "sql", "query": route}},
        "sinks": {
            "copy": with(operator(&kafka, &output), json!({"input": "numbers", "key": "n"})),
            "routed": with(operator(&kafka, ""), json!({"input": "route", "topic": {"column": "topic"}})),
            "file": {"type": "file", "input": "numbers", "path": "out.jsonl"},
        },
    });
    let (project, client) = (Project::new(options.to_string()), kafka.client::<BaseConsumer>(&[]));
    let mut rounds = 0;
    // It then has a backlog, and has committed some rows of this round.
    let mut be_busy = |run: &mut Running| {
        kafka.produce(&input, numbered(rounds * ROUND..(rounds + 1) * ROUND, PARTITIONS.into()));
        let written = || std::fs::read_to_string(project.path("out.jsonl")).map_or(0, |text| text.lines().count());
        run.until("the pipeline goes on", || written() as i64 > rounds * ROUND);
        rounds += 1;
    };

    let mut run = Running::start(&project, "run p.yaml");
    // Each node coordinates some transactions, and leads a partition of each topic with rows.
    let topics = [EPOCHS, COORDINATORS, &output, &input, &even, &odd];
    be_busy(&mut run);
    for kill in 0..kills as usize {
        let is_in_sync = |topic: &&str| replicas(&client, topic).iter().all(|(_, in_sync)| *in_sync == 3);
        eventually("all replicas are in sync", || topics.iter().all(is_in_sync));
        be_busy(&mut run);
        let (topic, partition) = (topics[kill % 3], if kill % 3 == 0 { 0 } else { kill / 3 % 3 });
        let leader = replicas(&client, topic)[partition].0;
        let dead = Dead::kill(&server, leader);
        // The pipeline lives through every other failover, and is killed in the middle of the rest.
        if kill % 2 == 0 {
            be_busy(&mut run);
        }
        drop(run);
        run = Running::start(&project, "run p.yaml");
        be_busy(&mut run);
        eventually("another node leads", || ![leader, -1].contains(&replicas(&client, topic)[partition].0));
        // The last one is not needed again.
        if kill + 1 == kills as usize {
            std::mem::forget(dead);
        }
    }
    drop(run);

    project.exits(0, "run p.yaml --option sources.numbers.until=end --option sources.numbers.max_rate=1000000");
    let (all, of) = (0..rounds * ROUND, |topic| committed(&kafka, topic));
    for (sink, found, expected) in [
        ("the copy", of(&output), Vec::from_iter(all.clone())),
        ("the even topic", of(&even), all.clone().step_by(2).collect()),
        ("the odd topic", of(&odd), all.clone().skip(1).step_by(2).collect()),
        ("the file", sorted(rows(&project.read("out.jsonl"))), all.clone().collect()),
    ] {
        assert!(found == expected, "{sink} has {} rows of {}", found.len(), expected.len());
    }
    assert_eq!(dead_letters(&project), Vec::<Value>::new());
    println!("{} rows through {kills} kills of leaders", all.end);
}
