use std::time::Duration;

use super::*;

#[test]
fn small_files_are_merged_and_deletes_folded_in_while_rows_come() {
    let (project, mut orders) = Orders::new(json!({"commit_interval": "30ms"}));
    orders.change(&project, 0..20_000);
    let mut run = Running::start(&project, FOLLOW);
    for _ in 0..30 {
        run.until("the table has the changes", || project.path("lake/metadata/version-hint.text").exists());
        let before = version(&project, "lake");
        orders.change_some(&project, 300, 20_000);
        run.until("it has committed", || version(&project, "lake") > before);
    }
    run.until("the table is right", || orders.are_in(&project));
    run.stop();
    project.exits(0, "run p.yaml");
    assert!(orders.are_in(&project));
    assert!(
        total(&project, "data-files") <= 4 && total(&project, "position-deletes") < 2000,
        "{:?}",
        snapshots(&project).last()
    );
}

#[test]
fn a_rewrite_finishes_while_each_commit_empties_the_file_before_it() {
    let (project, mut orders) = Orders::new(json!({"commit_interval": "30ms"}));
    let batch = "run p.yaml --option sinks.out.commit_interval=1h";
    for ids in [0..30_000, 0..10] {
        orders.change(&project, ids);
        project.exits(0, batch);
    }
    append(&project, "log.jsonl", (10..3000).map(|id| json!({"op": "delete", "id": id})));
    orders.expected.retain(|id, _| !(10..3000).contains(id));
    project.exits(0, batch);
    assert!(total(&project, "position-deletes") > 2000);
    let mut run = Running::start(&project, FOLLOW);
    run.until("the deletes are folded in", || {
        orders.change(&project, 0..10);
        total(&project, "position-deletes") < 1000
    });
    run.stop();
    project.exits(0, "run p.yaml");
    assert!(orders.are_in(&project));
}

#[test]
fn short_runs_finish_their_upkeep() {
    let (project, mut orders) = Orders::new(json!({}));
    for run in 0..12 {
        orders.change(&project, 10 * run..10 * run + 10);
        project.exits(0, "run p.yaml");
    }
    assert!(orders.are_in(&project) && total(&project, "data-files") <= 4);
}

#[test]
fn expiry_deletes_only_what_the_sink_wrote_and_nothing_holds() {
    let (project, mut orders) = Orders::new(json!({"snapshot_retention": "100ms"}));
    orders.change(&project, 0..100);
    project.exits(0, "run p.yaml");
    let (tagged, first, tagged_rows) =
        (snapshots(&project)[0].clone(), files(&project.path("lake/data")), orders.expected.clone());
    edit_metadata(&project, |it| it["refs"]["audit"] = json!({"type": "tag", "snapshot-id": tagged["snapshot-id"]}));
    // One is as a crash of the first run would have left it.
    let stray = first[0].replace(".parquet", "99.parquet");
    let foreign = ["00000-0-spark.parquet", "tailrace-0123456789abcdef-0-00000000-1.parquet"];
    foreign.iter().chain([&&*stray]).for_each(|name| project.write(&format!("lake/data/{name}"), "PAR1"));

    for _ in 0..5 {
        // Each run replaces or deletes every row.
        orders.change(&project, 0..100);
        std::thread::sleep(Duration::from_millis(150));
        project.exits(0, "run p.yaml");
    }
    assert!(orders.are_in(&project));
    let (left, snapshots) = (files(&project.path("lake/data")), snapshots(&project));
    assert!(snapshots.len() <= 3 && snapshots[0] == tagged, "{snapshots:?}");
    assert_eq!(left.len(), snapshots.len() + foreign.len(), "{left:?}");
    assert!(!left.contains(&stray) && foreign.iter().all(|name| left.iter().any(|own| own == name)));
    let lists = files(&project.path("lake/metadata")).into_iter().filter(|name| name.ends_with("-list.avro"));
    assert_eq!(lists.count(), snapshots.len());

    edit_metadata(&project, |it| {
        it["current-snapshot-id"] = tagged["snapshot-id"].clone();
        it["refs"]["main"]["snapshot-id"] = tagged["snapshot-id"].clone();
    });
    assert!(query(&project, "select * from 'lake' order by id").iter().eq(tagged_rows.values()));
}

#[test]
fn a_table_that_forbids_it_keeps_its_snapshots() {
    let (project, mut orders) =
        Orders::new(json!({"snapshot_retention": "1ms", "properties": {"gc.enabled": "false"}}));
    for _ in 0..3 {
        orders.change(&project, 0..10);
        project.exits(0, "run p.yaml");
    }
    assert_eq!(snapshots(&project).len(), 3);
}
