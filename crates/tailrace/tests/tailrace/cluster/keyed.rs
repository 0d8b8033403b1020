//! Steps with a key give what one undisturbed process gives.

use rdkafka::Message;

use super::fleet::Fleet;
use super::*;
use crate::project::{assert_has, rows};
use crate::running::{Running, dead_letters, with};

const ROUND: i64 = 400;
/// A time at which a window begins, in milliseconds.
const START: i64 = 1_700_000_040_000;

/// A topic of events, of which each is a tenth of a second after the last, give or take, and every tenth is sent twice.
struct Events<'a> {
    kafka: &'a Kafka,
    topic: String,
    sent: i64,
}

impl<'a> Events<'a> {
    fn new(kafka: &'a Kafka) -> Self {
        Self { kafka, topic: kafka.topic(PARTITIONS, &[]), sent: 0 }
    }

    fn source(&self) -> Value {
        let schema = json!({"n": "bigint", "key": "text", "ts": "timestamp"});
        let time = json!({"column": "ts", "max_delay": "5s", "idle_after": "1h"});
        with(topic(self.kafka, &self.topic), json!({"schema": schema, "event_time": time}))
    }

    fn event(n: i64, key: &str, ms: i64) -> String {
        json!({"n": n, "key": key, "ts": chrono::DateTime::from_timestamp_millis(ms).unwrap().to_rfc3339()}).to_string()
    }

    fn feed(&mut self) {
        let numbers = self.sent..self.sent + ROUND;
        self.sent = numbers.end;
        let copies = numbers.flat_map(|n| (0..1 + i64::from(n % 10 == 0)).map(move |copy| (n, copy)));
        let event = |n: i64| Self::event(n, &format!("k{}", n * n % 23), START + n * 100 + n * 7919 % 3000);
        self.kafka.produce(&self.topic, copies.map(|(n, copy)| ((n + copy) as i32 % PARTITIONS, event(n))));
    }

    /// Moves each partition's watermark past all events so far.
    fn flush(&self) {
        let last = |partition| (partition, Self::event(-1 - i64::from(partition), "end", START + 30 * 86_400_000));
        self.kafka.produce(&self.topic, (0..PARTITIONS).map(last));
    }
}

fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut lines: Vec<_> = rows.into_iter().map(|row| row.to_string()).collect();
    lines.sort();
    lines
}

fn committed(kafka: &Kafka, topic: &str) -> Vec<String> {
    sorted(kafka.committed(topic).iter().map(|message| serde_json::from_slice(message.payload().unwrap()).unwrap()))
}

/// Runs `processors`, whose last is `result`, on a cluster of three, and then alone over the same topic.
fn equals_one_process(kafka: &Kafka, processors: Value, events_befall: bool) -> Project {
    let (mut events, output) = (Events::new(kafka), kafka.topic(2, &[]));
    let sink = with(topic(kafka, &output), json!({"input": "result"}));
    let project =
        cluster(kafka, json!({"sources": {"in": events.source()}, "processors": processors, "sinks": {"out": sink}}));
    let mut fleet = Fleet::start(&project, 3);
    match events_befall {
        true => fleet.disturb(9, || events.feed()),
        false => (0..3).for_each(|_| events.feed()),
    }
    events.flush();

    let mut source = with(events.source(), json!({"until": "end"}));
    source["event_time"]["on_end"] = "keep".into();
    let sinks = json!({"out": {"type": "stdout", "input": "result"}});
    let alone = Project::new(json!({"sources": {"in": source}, "processors": processors, "sinks": sinks}).to_string());
    let expected = sorted(rows(&alone.exits(0, "run p.yaml").stdout));
    assert!(expected.len() > 5, "{expected:?}");
    fleet.until("all results are there", |_| committed(kafka, &output).len() >= expected.len());
    fleet.stop();
    let found = committed(kafka, &output);
    assert!(
        found == expected,
        "{} results for {}: {:?}",
        found.len(),
        expected.len(),
        found.iter().find(|one| !expected.contains(one))
    );
    println!("{} results of {} events", expected.len(), events.sent);
    project
}

fn sql(query: &str) -> Value {
    json!({"type": "sql", "query": query})
}

#[test]
fn a_windowed_count_is_that_of_one_process_while_instances_die_join_and_freeze() {
    let Some(kafka) = Kafka::shared() else { return };
    let query = "select key, window_start, count(*) as events, sum(n) as total
                 from tumble(\"in\", ts, interval '10 seconds') group by key, window_start";
    let project = equals_one_process(&kafka, json!({"result": sql(query)}), true);
    assert_eq!(dead_letters(&project), [] as [Value; 0]);
}

#[test]
fn running_values_are_those_of_one_process() {
    let Some(kafka) = Kafka::shared() else { return };
    let query = "select n, sum(n) over (partition by key order by ts range interval '10 seconds' preceding) as total,
                 lag(n) over (order by ts) as previous from \"in\"";
    let project = equals_one_process(&kafka, json!({"result": sql(query)}), false);
    assert_eq!(dead_letters(&project), [] as [Value; 0]);
}

#[test]
fn as_of_joins_full_joins_and_patterns_are_those_of_one_process() {
    let Some(kafka) = Kafka::shared() else { return };
    let processors = json!({
        "even": sql("select * from \"in\" where n % 2 = 0 and n >= 0"),
        "odd": sql("select * from \"in\" where n % 2 = 1"),
        "result": sql("select 'as of' as kind, a.n as x, b.n as y from even a asof join odd b match_condition (a.ts >= b.ts) using (key)
                       union all select 'full', a.n, b.n from even a full join odd b
                           on a.key = b.key and b.ts between a.ts and a.ts + interval '1 second'
                       union all select 'pattern', x, y from odd match_recognize (partition by key order by ts
                           measures a.n as x, b.n as y pattern (a b) within interval '5 seconds' define b as b.n > a.n)"),
    });
    let project = equals_one_process(&kafka, processors, false);
    assert_eq!(dead_letters(&project), [] as [Value; 0]);
}

#[test]
fn rows_and_watermarks_cross_one_exchange_after_another() {
    let Some(kafka) = Kafka::shared() else { return };
    let processors = json!({
        "once": {"type": "dedupe", "input": "in", "key": ["n"], "within": "1h"},
        "pairs": sql("select a.key, a.ts, a.n + b.n as total from once a join once b
                      on a.key = b.key and b.ts between a.ts and a.ts + interval '2 seconds' and a.n >= 0"),
        "counts": sql("select key, window_start, count(*) as events from hop(once, ts, interval '10 seconds', interval '30 seconds')
                       group by key, window_start"),
        "result": sql("select key, cast(ts as text) as at, total from pairs
                       union all select key, cast(window_start as text), events from counts"),
    });
    let project = equals_one_process(&kafka, processors, false);
    assert_has(&project.exits(0, "explain p.yaml").stdout, &["3 shards", "once.1", "pairs.1", "counts.1"]);
}

#[test]
fn a_row_that_fails_on_any_shard_is_listed_with_its_offset() {
    let Some(kafka) = Kafka::shared() else { return };
    let mut events = Events::new(&kafka);
    let query =
        "select key, count(*) as events from tumble(\"in\", ts, interval '10 seconds') group by key, window_start";
    let sinks = json!({"out": {"type": "blackhole", "input": "counts"}});
    let project = cluster(
        &kafka,
        json!({"sources": {"in": events.source()}, "processors": {"counts": sql(query)}, "sinks": sinks}),
    );
    events.feed();
    let bad = |partition| [(partition, "broken".to_owned()), (partition, Events::event(0, "late", START))];
    kafka.produce(&events.topic, (0..PARTITIONS).flat_map(bad));
    let mut fleet = Fleet::start(&project, 2);
    fleet.until("all have failed", |_| dead_letters(&project).len() >= 8);
    fleet.stop();

    let letters = dead_letters(&project);
    for (operator, count) in [("in", 4), ("counts", 4)] {
        let own = letters.iter().filter(|letter| letter["operator"] == operator && letter["source"] == "in");
        let splits = own.map(|letter| letter["position"].as_str().unwrap().split(':').next().unwrap().to_owned());
        let expected = (0..count).map(|partition| format!("{}/{partition}", events.topic));
        assert_eq!(sorted(splits.map(Value::from)), sorted(expected.map(Value::from)));
    }
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["0 of 8"]);
    project.exits(0, "dead-letters discard p.yaml --operator counts");
    assert_eq!(dead_letters(&project).len(), 4);
    assert_has(&project.exits(2, "run p.yaml --option cluster.shards=4").stderr, &["in 3 shards"]);

    // A shard that began anew would write everything again.
    std::fs::remove_dir_all(project.path("state/shards/0001")).unwrap();
    assert_has(&project.exits(1, "run p.yaml --instance alone").stderr, &["shards/0001", "has lost its manifests"]);
}

#[test]
fn a_replayed_record_reaches_the_shard_of_its_key() {
    let Some(kafka) = Kafka::shared() else { return };
    let (input, output) = (kafka.topic(PARTITIONS, &[]), kafka.topic(1, &[]));
    let operators = json!({
        "sources": {"in": with(topic(&kafka, &input), json!({"schema": {"key": "text", "n": "${KIND:-bigint}"}}))},
        "processors": {"once": {"type": "dedupe", "input": "in", "key": ["key"], "within": "1h"}},
        "sinks": {"out": with(topic(&kafka, &output), json!({"input": "once"}))},
    });
    let project = cluster(&kafka, operators);
    let event = |partition, key: &str, n: Value| (partition, json!({"key": key, "n": n}).to_string());
    let unfit = (0..PARTITIONS).map(|at| event(at, ["old", "new"][at as usize % 2], 0.5.into()));
    kafka.produce(&input, unfit.chain([event(0, "old", 1.into())]));
    let mut fleet = Fleet::start(&project, 1);
    fleet.until("one has passed", |_| dead_letters(&project).len() == 4 && committed(&kafka, &output).len() == 1);
    fleet.stop();

    project.write("p.yaml", project.read("p.yaml").replace(":-bigint", ":-double"));
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["4 of 4"]);
    let mut fleet = Fleet::start(&project, 1);
    fleet.until("the other has", |_| committed(&kafka, &output).len() >= 2);
    fleet.stop();
    assert_eq!(committed(&kafka, &output), [r#"{"key":"new","n":0.5}"#, r#"{"key":"old","n":1}"#]);
}

#[test]
fn two_processes_of_one_name_are_told_so() {
    let Some(kafka) = Kafka::shared() else { return };
    let sinks = json!({"out": {"type": "blackhole", "input": "in"}});
    let project = cluster(&kafka, json!({"sources": {"in": Events::new(&kafka).source()}, "sinks": sinks}));
    let log = std::fs::File::create(project.path("first")).unwrap();
    let mut first = project.command("run p.yaml --instance twin").stderr(log).spawn().unwrap();
    tailrace_servers::eventually("it has joined", || project.read("first").contains("taking it"));
    let second = Running::start(&project, "run p.yaml --instance twin");
    assert_eq!(first.wait().unwrap().code(), Some(1));
    assert_has(&project.read("first"), &["`twin`", "--instance"]);
    second.stop();
}
