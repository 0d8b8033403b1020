//! Results over rows that change are exact once the input rests.

use std::collections::BTreeMap;

use rdkafka::Message;

use super::fleet::Fleet;
use super::*;
use crate::running::{dead_letters, kills, with};

/// A table that changes at random, and the topic of its changes.
struct Table {
    topic: String,
    keys: i64,
    values: i64,
    /// Each id's column `n`.
    rows: BTreeMap<i64, i64>,
}

impl Table {
    fn new(kafka: &Kafka, keys: i64, values: i64) -> Self {
        Self { topic: kafka.topic(PARTITIONS, &[]), keys, values, rows: BTreeMap::new() }
    }

    fn source(&self, kafka: &Kafka) -> Value {
        with(topic(kafka, &self.topic), json!({"schema": {"op": "text", "id": "bigint", "n": "bigint"}}))
    }

    fn change(&mut self, kafka: &Kafka, chance: &mut fastrand::Rng) {
        let changes = (0..self.keys).map(|_| {
            let (id, n, is_delete) = (chance.i64(0..self.keys), chance.i64(0..self.values), chance.u8(..4) == 0);
            _ = if is_delete { self.rows.remove(&id) } else { self.rows.insert(id, n) };
            (id as i32 % PARTITIONS, json!({"op": is_delete.then_some("delete"), "id": id, "n": n}).to_string())
        });
        kafka.produce(&self.topic, changes);
    }
}

/// What compaction would leave of a topic.
fn compacted(kafka: &Kafka, topic: &str) -> BTreeMap<String, Value> {
    let mut rows = BTreeMap::new();
    for message in kafka.committed(topic) {
        let key = String::from_utf8(message.key().unwrap().to_vec()).unwrap();
        match message.payload() {
            Some(row) => rows.insert(key, serde_json::from_slice(row).unwrap()),
            None => rows.remove(&key),
        };
    }
    rows
}

#[test]
fn a_grouped_join_and_a_global_count_are_exact_once_the_input_rests_after_a_kill() {
    let Some(kafka) = Kafka::shared() else { return };
    // An order's `n` is its shop, and a shop's is its region.
    let (mut orders, mut shops) = (Table::new(&kafka, 300, 20), Table::new(&kafka, 20, 12));
    let (by_region, in_all) = (kafka.topic(2, &[]), kafka.topic(2, &[]));
    let upsert = |log| json!({"type": "upsert", "input": log, "key": "id", "op": "op"});
    let query = "select s.n as region, count(*) as orders, max(o.id) as last
                 from orders o join shops s on o.n = s.id group by s.n";
    let operators = json!({
        "sources": {"order_log": orders.source(&kafka), "shop_log": shops.source(&kafka)},
        "processors": {
            "orders": upsert("order_log"),
            "shops": upsert("shop_log"),
            "regions": {"type": "sql", "query": query},
            "total": {"type": "sql", "query": "select count(*) as orders from orders"},
        },
        "sinks": {
            "by_region": with(topic(&kafka, &by_region), json!({"input": "regions"})),
            "in_all": with(topic(&kafka, &in_all), json!({"input": "total"})),
        },
    });
    let project = cluster(&kafka, operators);
    let (mut fleet, mut chance) = (Fleet::start(&project, 3), fastrand::Rng::with_seed(16));
    let total = |orders: usize| BTreeMap::from([("{}".to_owned(), json!({"orders": orders}))]);
    fleet.until("no rows count as 0", |_| compacted(&kafka, &in_all) == total(0));
    // A shard with so many exchanges is slow to move, so there are fewer events than elsewhere.
    fleet.disturb_times(kills().div_ceil(3), 16, || {
        [&mut orders, &mut shops].into_iter().for_each(|table| table.change(&kafka, &mut chance))
    });

    let mut regions = BTreeMap::<_, Vec<_>>::new();
    for (order, region) in orders.rows.iter().filter_map(|(order, shop)| Some((order, shops.rows.get(shop)?))) {
        regions.entry(region).or_default().push(order);
    }
    let row = |(region, orders): (&i64, Vec<_>)| {
        (region.to_string(), json!({"region": region, "orders": orders.len(), "last": orders.last()}))
    };
    let expected = [BTreeMap::from_iter(regions.into_iter().map(row)), total(orders.rows.len())];
    let found = || [&by_region, &in_all].map(|topic| compacted(&kafka, topic));
    fleet.until("the results are exact", |_| found() == expected);
    fleet.stop();
    assert_eq!(found(), expected);
    assert_eq!(dead_letters(&project), [] as [Value; 0]);
}
