//! The append-only source.

use tailrace::Registry;
use tailrace_conformance::{Record, SourceSuite};

use super::*;

#[test]
fn each_run_reads_what_was_appended_and_nothing_for_a_compaction() {
    for version in [1, 2] {
        // Each append merges the older manifests into its own.
        let properties = json!({"format-version": version, "commit.manifest.min-count-to-merge": 1});
        let Some(lake) = Lake::of_orders(json!({"properties": properties}), json!({})) else { return };
        assert_eq!(lake.run(), orders(0..0, "new"));
        lake.append(0..3);
        assert_eq!(lake.run(), orders(0..3, "new"));
        lake.append(3..6);
        lake.java(json!({"compact": true}));
        lake.append(6..9);
        assert_eq!(lake.run(), orders(0..9, "new"));
        assert_eq!(lake.run(), orders(0..9, "new"));
    }
}

#[test]
fn a_snapshot_that_takes_rows_away_ends_the_run_and_cdc_goes_on() {
    let changes = [
        (json!({"delete": [1]}), "deletes rows", vec![0, 2]),
        (json!({"delete_equal": [{"id": 1}]}), "deletes rows", vec![0, 2]),
        (json!({"overwrite": orders([7], "new")}), "overwrites rows", vec![7]),
    ];
    for (change, words, left) in changes {
        let Some(lake) = Lake::of_orders(json!({}), json!({})) else { return };
        lake.append(0..3);
        lake.run();
        let snapshot = lake.java(change).to_string();
        lake.fails(&[&snapshot, words, "`mode: cdc`"]);
        assert_eq!(lake.output(), orders(0..3, "new"));
        lake.read_with(json!({"mode": "cdc"}));
        std::fs::remove_file(lake.0.path("out.jsonl")).unwrap();
        lake.0.exits(0, "run p.yaml --reset in");
        assert_eq!(ids(&lake.output()), left);
    }
}

#[test]
fn an_upsert_of_new_keys_is_an_append() {
    let Some(lake) = Lake::of_orders(json!({}), json!({})) else { return };
    lake.append(0..3);
    lake.run();
    lake.java(json!({"delete_equal": [{"id": 3}], "add": orders([3], "new")}));
    assert_eq!(lake.run(), orders(0..4, "new"));
}

#[test]
fn skip_deletes_passes_over_deletes_but_not_over_updates() {
    let Some(lake) = Lake::of_orders(json!({}), json!({"skip_deletes": true})) else { return };
    lake.append(0..3);
    lake.run();
    lake.java(json!({"delete": [1]}));
    lake.append(3..5);
    assert_eq!(lake.run(), orders(0..5, "new"));
    lake.java(json!({"delete": [2], "add": orders([2], "paid")}));
    lake.fails(&["overwrites rows"]);
}

#[test]
fn it_goes_on_after_an_expiry_only_if_it_has_missed_no_snapshot() {
    let Some(lake) = Lake::of_orders(json!({}), json!({})) else { return };
    lake.append(0..3);
    lake.run();
    let reached = lake.append(3..6).to_string();
    lake.java(json!({"expire_all_but": 1}));
    assert_eq!(lake.run(), orders(0..6, "new"));
    lake.append(6..9);
    lake.append(9..12);
    lake.java(json!({"expire_all_but": 1}));
    lake.fails(&[&reached, "has expired", "--reset in", "start: latest"]);

    lake.read_with(json!({"start": "latest"}));
    lake.0.exits(0, "run p.yaml --reset in");
    lake.append(12..13);
    assert_eq!(ids(&lake.run()), [0, 1, 2, 3, 4, 5, 12]);
}

#[test]
fn a_rollback_ends_the_run_only_if_its_rows_were_read() {
    let Some(lake) = Lake::of_orders(json!({}), json!({})) else { return };
    let first = lake.append(0..3);
    lake.run();
    lake.append(3..6);
    lake.java(json!({"roll_back_to": first}));
    lake.append(6..7);
    assert_eq!(ids(&lake.run()), [0, 1, 2, 6]);
    lake.java(json!({"roll_back_to": first}));
    lake.fails(&["rolled back", "--reset in"]);
}

#[test]
fn another_table_at_the_same_path_ends_the_run() {
    let lake = Lake::new(json!({}));
    lake.write(&orders(0..3, "new"), json!({}));
    lake.run();
    let other = Lake::new(json!({}));
    other.write(&orders(0..9, "new"), json!({}));
    std::fs::remove_dir_all(lake.0.path("lake")).unwrap();
    std::fs::rename(other.0.path("lake"), lake.0.path("lake")).unwrap();
    lake.fails(&["dropped and created again", "--reset in"]);
}

#[test]
fn each_row_comes_once_through_kills_within_snapshots() {
    const ROWS: i64 = 9000;
    let lake = Lake::new(json!({}));
    for round in 0..i64::from(kills()) {
        let (start, end) = (round * ROWS, (round + 1) * ROWS);
        lake.write(&orders(start..end, "new"), json!({"partition_by": "region"}));
        // The rate leaves half a minute for the kill.
        lake.read_with(json!({"max_rate": 300}));
        Running::start(&lake.0, "run p.yaml").until("some rows have come", || lake.output().len() as i64 > start + 100);
        assert!((lake.output().len() as i64) < end, "the kill fell after the snapshot");
        lake.read_with(json!({}));
        assert!(lake.run() == orders(0..end, "new"));
    }
}

#[test]
fn follow_reads_each_snapshot_as_it_comes() {
    let lake = Lake::new(json!({"follow": true, "poll_interval": "20ms"}));
    lake.write(&orders(0..3, "new"), json!({}));
    let mut run = Running::start(&lake.0, "run p.yaml");
    for end in [6, 9] {
        run.until("it has caught up", || lake.output() == orders(0..end - 3, "new"));
        lake.write(&orders(end - 3..end, "new"), json!({}));
    }
    run.until("it has caught up", || lake.output() == orders(0..9, "new"));
    run.stop();
}

#[test]
fn no_row_is_late_because_another_file_was_read_first() {
    let table = json!({"create": {"id": "int", "region": "string", "at": "timestamptz"}, "partition_by": ["region"]});
    let Some(lake) = Lake::of_orders(table, json!({})) else { return };
    let order = |id: i64| json!({"id": id, "region": (id % 3).to_string(), "at": format!("2024-01-01T00:{id:02}:00Z")});
    lake.java(json!({"append": Vec::from_iter((0..60).map(order))}));
    let query = "select count(*) as n from tumble('lake', at, interval '30 minutes') group by window_start";
    let output = lake.0.command("sql --max-delay 1s").arg(query).output().unwrap();
    assert_eq!(rows(str::from_utf8(&output.stdout).unwrap()), [json!({"n": 30}), json!({"n": 30})]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_source_conforms() {
    let write = |folder: &std::path::Path, lines: String| {
        let source = json!({"type": "file", "path": "in.jsonl", "schema": {"id": "bigint", "text": "text"}});
        let sink = json!({"type": "iceberg", "input": "in", "path": folder.join("lake")});
        let writer = pipeline(source, sink);
        writer.write("in.jsonl", lines);
        writer.exits(0, "run p.yaml");
    };
    SourceSuite::new(Registry::standard(), |_| json!({"type": "iceberg", "path": "lake"}))
        .feed(async |case, records| {
            write(&case.folder, Record::to_lines(records));
            Ok(())
        })
        .setup(async |case| {
            write(&case.folder, String::new());
            Ok(())
        })
        .unopenable(|_| json!({"type": "iceberg", "path": "missing"}))
        .run()
        .await;
}
