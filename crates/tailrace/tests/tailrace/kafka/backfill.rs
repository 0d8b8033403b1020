//! `docs/backfill.md`, with its own files and commands.

use std::path::Path;
use std::process::Command;

use tailrace::arrow::temporal_conversions::timestamp_ms_to_datetime;

use super::ranges::{KEPT, MARCH_MS, group, send};
use super::*;
use crate::postgres::database::Database;

const HOUR_MS: i64 = 3_600_000;
const HOURS: i64 = 72;

/// One section of the guide, over a topic with an order for each half hour of three days.
struct Section {
    project: Project,
    commands: String,
    kafka: Kafka,
    topic: String,
    database: Database,
}

impl Section {
    fn new(heading: &str) -> Option<Self> {
        let (kafka, database, project) = (Kafka::shared()?, Database::new("")?, Project::new(""));
        let topic = kafka.topic(2, KEPT);
        // An order reaches the topic up to 40 minutes late, so some cross midnight on their way.
        let order = |id: i64| {
            let placed_ms = MARCH_MS + id * HOUR_MS / 2;
            let placed_at = format!("{}Z", timestamp_ms_to_datetime(placed_ms).unwrap());
            ((id % 2) as i32, placed_ms + id % 2 * 2_400_000, json!({"id": id, "total": 10, "placed_at": placed_at}))
        };
        send(&kafka.client(&[]), &topic, (0..HOURS * 2).map(order));

        let guide =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/backfill.md")).unwrap();
        let section = guide.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let mut commands = String::new();
        for (kind, text) in section.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            match kind.strip_prefix("yaml write=") {
                Some(name) => project.write(name, text.replace("topic: orders", &format!("topic: {topic}"))),
                None if kind == "sh" => commands += text,
                None => {}
            }
        }
        Some(Self { project, commands, kafka, topic, database })
    }

    #[track_caller]
    fn run(&self, commands: &str) {
        let programs = Path::new(env!("CARGO_BIN_EXE_tailrace")).parent().unwrap().display();
        let mut shell = Command::new("sh");
        shell.args(["-ec", commands]).current_dir(self.project.path("."));
        shell.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap())).env("KAFKA_BROKERS", &self.kafka.0);
        let output = shell.env("REPORTS", self.database.operator(json!({}))["url"].as_str().unwrap()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The ids in the files of a folder.
    fn ids(&self, folder: &str) -> Vec<i64> {
        let files = std::fs::read_dir(self.project.path(folder)).unwrap().map(|entry| entry.unwrap().path());
        let all = files.flat_map(|path| rows(&std::fs::read_to_string(path).unwrap()));
        sorted(all.map(|row| json!({"n": row["id"]})))
    }
}

#[test]
fn a_day_of_a_table_is_computed_again_and_no_other_row_changes() {
    let Some(section) = Section::new("Recompute a range in a table") else { return };
    section.database.run(
        "create table revenue (hour timestamptz primary key, total numeric);
         insert into revenue select timestamptz '2025-03-01Z' + n * interval '1 hour', 1 from generate_series(0, 71) n",
    );
    for commands in [&section.commands, &section.commands, &format!("rm -r state\n{}", section.commands)] {
        section.run(commands);
        let days = "select count(*), min(total)::int, max(total)::int from revenue
                    group by (hour at time zone 'UTC')::date order by min(hour)";
        assert_eq!(section.database.run(days), ["24|1|1", "24|20|20", "24|1|1"]);
    }
}

#[test]
fn a_day_of_a_folder_is_replaced() {
    let Some(section) = Section::new("Replace a partition of a folder") else { return };
    for (day, id) in [("01", 0), ("02", 48)] {
        std::fs::create_dir_all(section.project.path(&format!("lake/day=2025-03-{day}"))).unwrap();
        section.project.write(&format!("lake/day=2025-03-{day}/part-old.jsonl"), json!({"id": id}).to_string());
    }
    section.run(&section.commands);
    assert_eq!(section.ids("lake/day=2025-03-01"), [0]);
    assert_eq!(section.ids("lake/day=2025-03-02"), Vec::from_iter(48..96));
}

#[test]
fn history_and_a_live_pipeline_write_each_message_once_through_kills() {
    let Some(section) = Section::new("Add history behind a live pipeline") else { return };
    let Section { project, database, kafka, topic, .. } = &section;
    // This one was stamped before the seam, and came after it.
    send(
        &kafka.client(&[]),
        topic,
        [(0, MARCH_MS, json!({"id": 1000, "total": 1, "placed_at": "2025-03-01T00:00:00Z"}))],
    );
    database.run("create table orders (id bigint, total numeric, placed_at timestamptz)");
    let count = || database.run("select count(*) from orders")[0].parse::<i64>().unwrap();
    let url = database.operator(json!({}))["url"].as_str().unwrap().to_owned();
    let start = |arguments: &str| {
        let mut command = project.command(arguments);
        command.env("KAFKA_BROKERS", &kafka.0).env("REPORTS", &url);
        Running::spawn(project, command)
    };
    let mut live = start("run live.yaml");
    live.until("the live pipeline has caught up", || count() == 50);
    for _ in 0..crate::running::kills().min(5) {
        let before = count();
        let slowly = "run history.yaml --option sources.orders.max_rate=10 --option checkpoint.interval=100ms";
        start(slowly).until("history is written", || count() > before);
    }
    section.run("tailrace run history.yaml");
    live.stop();
    assert_eq!(database.run("select count(*), count(distinct id) from orders"), ["145|145"]);
}

#[test]
fn a_pipeline_goes_on_where_another_consumer_stopped() {
    let Some(section) = Section::new("Take over from another consumer") else { return };
    let group = group(&section.kafka, &section.topic, &[70, 71]);
    section.project.write("p.yaml", section.project.read("billing.yaml").replace("old-billing", &group));
    section.run("tailrace run p.yaml --option sources.orders.until=end");
    assert_eq!(section.database.run("select id from orders order by id"), ["140", "142", "143"]);
}
