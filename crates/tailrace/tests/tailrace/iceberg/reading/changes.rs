//! The source with `mode: cdc`.

use std::collections::BTreeMap;

use super::*;

#[test]
fn the_result_equals_the_table_after_any_history() {
    for (seed, table) in
        [json!({"key": "id"}), json!({}), json!({"properties": {"format-version": 3}})].iter().enumerate()
    {
        let table = with(table.clone(), json!({"partition_by": ["region"]}));
        let Some(lake) = Lake::of_orders(table, json!({"mode": "cdc"})) else { return };
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut live = BTreeMap::from_iter((0..30).zip(orders(0..30, "new")));
        let mut history = vec![(lake.append(0..30), live.clone())];
        // Each kind of change comes twice, and a run covers one or several of them.
        let mut kinds = Vec::from_iter((0..7).cycle().take(14));
        random.shuffle(&mut kinds);
        for (round, kind) in kinds.into_iter().enumerate() {
            let (chosen, status) = (random.choose_multiple(0..40, 6), format!("round {round}"));
            let (deleted, written) = (&chosen[..], orders(chosen[..3].iter().copied(), &status));
            if kind < 3 {
                live.retain(|id, _| !deleted.contains(id));
                live.extend(chosen.iter().copied().zip(written.clone()));
            }
            let snapshot = lake.java(match kind {
                0 => json!({"delete": deleted, "add": written}),
                1 => {
                    let key = |order: &Value| json!({"id": order["id"], "region": order["region"]});
                    json!({"delete_equal": Vec::from_iter(orders(chosen.clone(), "").iter().map(key)), "add": written})
                }
                2 => json!({"overwrite": Vec::from_iter(live.values())}),
                3 => {
                    let id = 100 + round as i64;
                    live.extend([id].into_iter().zip(orders([id], "new")));
                    json!({"append": orders([id], "new")})
                }
                4 => json!({"compact": true}),
                5 => {
                    history.truncate(random.usize(1..=history.len()));
                    let (snapshot, rows) = history.pop().unwrap();
                    live = rows;
                    json!({"roll_back_to": snapshot})
                }
                _ => {
                    history.clear();
                    json!({"expire_all_but": 1})
                }
            });
            history.push((snapshot, live.clone()));
            if random.bool() || round == 13 {
                assert_eq!(lake.run(), Vec::from_iter(live.values().cloned()), "table {seed}, round {round}");
            }
        }
    }
}

#[test]
fn a_snapshot_gives_only_the_rows_that_it_changes() {
    let Some(lake) = Lake::of_orders(json!({"key": "id"}), json!({"mode": "cdc"})) else { return };
    assert_has(&lake.0.exits(0, "check p.yaml").stdout, &["updating, by (id)"]);
    lake.append(0..100);
    lake.java(json!({"delete": [1]}));
    lake.run();
    lake.java(json!({"compact": true}));
    lake.java(json!({"delete": [2, 3], "add": orders([3], "paid")}));
    lake.0.exits(0, "run p.yaml --summary summary.json");
    let summary: Value = serde_json::from_str(&lake.0.read("summary.json")).unwrap();
    assert_eq!(summary["operators"]["in"]["in"], 3, "{summary}");
    assert_eq!(lake.output(), [orders([0], "new"), orders([3], "paid"), orders(4..100, "new")].concat());
}

#[test]
fn a_query_sees_each_snapshot_whole_through_kills() {
    const ROWS: i64 = 1500;
    let lake = Lake::new(json!({}));
    let source = json!({"type": "iceberg", "path": "lake", "mode": "cdc", "follow": true, "max_rate": 2000});
    let query = json!({"type": "sql", "query": "select status, count(*) as n from lake group by status"});
    let sink = json!({"type": "file", "input": "counts", "path": "out.jsonl"});
    let pipeline = json!({"checkpoint": {"interval": "50ms"}, "sources": {"lake": source},
        "processors": {"counts": query}, "sinks": {"out": sink}});
    lake.0.write("p.yaml", pipeline.to_string());
    let shows = |status: &str| {
        let counts = lake.output();
        assert!(counts.len() <= 1 && counts.iter().all(|count| count["n"] == ROWS), "{counts:?}");
        counts.iter().any(|count| count["status"] == status)
    };
    for round in 0..kills() {
        let status = format!("round {round}");
        lake.write(&orders(0..ROWS, &status), json!({"key": "id"}));
        let start = std::time::Instant::now();
        Running::start(&lake.0, "run p.yaml").until("it is time for a kill", || {
            shows(&status) || start.elapsed().as_millis() > 700 + 600 * u128::from(round % 3)
        });
        Running::start(&lake.0, "run p.yaml").until("the snapshot shows", || shows(&status));
    }
}

#[test]
fn an_edited_query_is_computed_again_from_the_table() {
    let lake = Lake::new(json!({}));
    let run = |query: &str| {
        let source = json!({"type": "iceberg", "path": "lake", "mode": "cdc"});
        let sink = json!({"type": "file", "input": "q", "path": "out.jsonl"});
        let query = json!({"type": "sql", "query": query});
        let pipeline = json!({"sources": {"lake": source}, "processors": {"q": query}, "sinks": {"out": sink}});
        lake.0.write("p.yaml", pipeline.to_string());
        lake.0.exits(0, "run p.yaml --reset q");
        lake.output()
    };
    lake.write(&orders(0..9, "new"), json!({"key": "id"}));
    assert_eq!(run("select count(*) as n from lake"), [json!({"n": 9})]);
    assert_eq!(run("select count(*) as n from lake where region = 'eu'"), [json!({"n": 3})]);
}

#[test]
fn a_table_that_was_created_again_is_copied_again_and_its_columns_meet_by_name() {
    let Some(lake) = Lake::of_orders(json!({"key": "id"}), json!({"mode": "cdc"})) else { return };
    lake.append(0..5);
    lake.run();
    std::fs::remove_dir_all(lake.0.path("lake")).unwrap();
    lake.java(json!({"create": {"status": "string", "region": "string", "id": "int"}, "key": "id"}));
    lake.append(3..7);
    let log = lake.0.exits(0, "run p.yaml").stderr;
    assert!(log.contains("dropped and created again") && !log.contains("renamed"), "{log}");
    assert_eq!(lake.output(), orders(3..7, "new"));
}
