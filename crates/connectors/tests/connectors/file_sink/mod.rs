//! The `file` sink.

mod crashes;
pub mod rig;

use std::collections::HashMap;
use std::time::Duration;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use tailrace_core::Cut;
use tempfile::TempDir;

use rig::{Rig, Snapshot, ids, numbered, rows};

async fn started(options: Value) -> (TempDir, Rig) {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::new(folder.path(), options);
    rig.start(1).await.unwrap();
    (folder, rig)
}

#[tokio::test]
async fn frequent_checkpoints_neither_shrink_row_groups_nor_spill_a_row_again_and_again() {
    let (_folder, mut rig) = started(json!({"path": "out/", "format": "parquet"})).await;
    let mut spilled = HashMap::new();
    for step in 0..100 {
        rig.write(0, numbered(step * 2000..(step + 1) * 2000, 1)).await;
        rig.checkpoint(false).await.unwrap();
        spilled.extend(rig.snapshot.state_files.iter().map(|(name, bytes)| (name.clone(), bytes.len())));
    }
    // A row is 13 bytes in Arrow.
    assert!(spilled.values().sum::<usize>() < 200_000 * 16 * 2);
    let kept_bytes: usize = rig.snapshot.state_files.values().map(|bytes| bytes.len()).sum();
    assert!(kept_bytes < 68_000 * 16, "those of the first row group are dropped");
    rig.start(2).await.unwrap();

    let [file] = &Vec::from_iter(rig.visible().into_values())[..] else { panic!("not one file") };
    let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
    assert_eq!(Vec::from_iter(reader.metadata().row_groups().iter().map(|group| group.num_rows())), [132_000, 68_000]);
    assert_eq!(rig.ids(), Vec::from_iter(0..200_000));
}

#[tokio::test]
async fn partitions_that_the_input_has_left_behind_do_not_crowd_out_full_row_groups() {
    let format = json!({"type": "parquet", "row_group_rows": 10_000});
    let (_folder, mut rig) =
        started(json!({"path": "out/", "format": format, "partition_by": "part", "memory": "300KiB"})).await;
    for step in 0..20 * 14 {
        rig.write(0, rows((step * 2000..(step + 1) * 2000).map(|id| (id, Some((step / 14).to_string()))))).await;
    }
    rig.end().await;
    for file in rig.visible().into_values() {
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let groups = Vec::from_iter(reader.metadata().row_groups().iter().map(|group| group.num_rows()));
        assert_eq!(groups, [10_000, 10_000, 8000]);
    }
    assert_eq!(rig.ids(), Vec::from_iter(0..20 * 28_000));
}

#[tokio::test]
async fn a_cut_after_every_few_rows_keeps_few_segments_and_copies_little() {
    // With the smaller groups, segments are merged that hold notes, and rows that have since gone into a group.
    for (cuts, group_rows) in [(1200, 100_000), (500, 1100), (333, 150)] {
        let format = json!({"type": "parquet", "row_group_rows": group_rows});
        let (_folder, mut rig) = started(json!({"path": "out/", "format": format, "partition_by": "part"})).await;
        let (mut spilled, mut rng) = (HashMap::new(), fastrand::Rng::with_seed(1));
        for cut in 0..cuts {
            let part = rng.choice(["busy", "busy", "busy", "busy", "slow", "slow", "rare"]);
            rig.write(0, rows((cut * 100..(cut + 1) * 100).map(|id| (id, part)))).await;
            rig.checkpoint(false).await.unwrap();
            assert!(rig.snapshot.state_files.len() <= 32);
            spilled.extend(rig.snapshot.state_files.iter().map(|(name, bytes)| (name.clone(), bytes.len())));
        }
        let mut sizes = Vec::from_iter(spilled.into_values());
        sizes.sort_unstable();
        // Merging all of them each time that they were 32 would come to over 8 times as much.
        assert!(sizes.iter().sum::<usize>() < sizes[sizes.len() / 2] * sizes.len() * 4, "{group_rows}");
        rig.start(1).await.unwrap();
        assert_eq!(rig.ids(), Vec::from_iter(0..cuts * 100));
    }
}

#[tokio::test]
async fn partition_values_stay_inside_one_name_or_fail_their_row() {
    let (_folder, mut rig) = started(json!({"path": "out/", "format": "csv", "partition_by": ["part"]})).await;
    let good = [
        ("in/out", "in%2Fout"),
        ("40%", "40%25"),
        ("%2F", "%252F"),
        ("k=v", "k%3Dv"),
        ("a b", "a b"),
        ("c+d", "c+d"),
        ("..", ".."),
        ("é", "é"),
        ("\0\n", "%00%0A"),
    ];
    let long = "/".repeat(100);
    let values = good.iter().map(|pair| Some(pair.0));
    rig.write(0, rows((0..).zip(values.chain([None, Some(""), Some("__HIVE_DEFAULT_PARTITION__"), Some(&long)]))))
        .await;
    rig.end().await;

    let found: HashMap<i64, String> = rig
        .visible()
        .iter()
        .map(|(path, bytes)| (ids(path, bytes)[0], path.split('/').nth(1).unwrap().into()))
        .collect();
    let names = good.iter().map(|pair| pair.1).chain(["__HIVE_DEFAULT_PARTITION__"]);
    assert_eq!(found, (0..).zip(names.map(|name| format!("part={name}"))).collect());
    assert!(rig.visible().values().all(|bytes| bytes.starts_with(b"id\n")), "the partition column is left out");
    let rejected = rig.rejected.0.lock();
    assert_eq!(Vec::from_iter(rejected.iter().map(|(row, _)| *row)), [10, 11, 12]);
    assert!(rejected.iter().all(|(_, error)| error.is_about_a_record() && error.to_string().contains("`part`")));
}

#[tokio::test]
async fn many_partitions_exhaust_neither_handles_nor_memory() {
    let options = json!({"path": "out/", "format": "parquet", "partition_by": "part", "memory": "512KiB"});
    let (folder, mut rig) = started(options).await;
    for step in 0..4 {
        rig.write(0, numbered(step * 40_000..(step + 1) * 40_000, 400)).await;
    }
    if cfg!(target_os = "linux") {
        let open = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fd.ok()?.path().read_link().ok());
        assert!((1..=128).contains(&open.filter(|path| path.starts_with(folder.path())).count()));
    }
    rig.checkpoint(false).await.unwrap();
    assert!(rig.snapshot.state_files.values().map(|bytes| bytes.len()).sum::<usize>() < 700 << 10);
    rig.end().await;
    assert_eq!(rig.ids(), Vec::from_iter(0..160_000));
}

#[tokio::test]
async fn rows_spread_thinly_over_partitions_keep_their_order_and_make_one_row_group() {
    let options = json!({"path": "out/", "format": "parquet", "partition_by": "part", "memory": "600KiB"});
    let (_folder, mut rig) = started(options).await;
    // As batches of one row, a few of these steps would fill the memory.
    for step in 0..40 {
        rig.write(0, numbered(step * 300..(step + 1) * 300, 300)).await;
    }
    rig.write(0, numbered(12_000..12_002, 300)).await;
    rig.checkpoint(false).await.unwrap();
    rig.start(1).await.unwrap();
    assert_eq!(rig.ids(), Vec::from_iter(0..12_002));
    for (path, file) in rig.visible() {
        assert!(ids(&path, &file).is_sorted());
        assert_eq!(ParquetRecordBatchReaderBuilder::try_new(file).unwrap().metadata().num_row_groups(), 1);
    }
}

#[tokio::test]
async fn the_loss_of_a_finished_file_before_its_commit_is_an_error() {
    let (folder, mut rig) = started(json!({"path": "out/", "format": "csv"})).await;
    rig.write(0, numbered(0..5, 1)).await;
    rig.sinks[0].prepare(Cut::new(200, true)).await.unwrap();
    std::fs::remove_dir_all(folder.path().join("out")).unwrap();
    assert!(rig.sinks[0].commit(200).await.unwrap_err().to_string().contains("was deleted"));
}

#[tokio::test(start_paused = true)]
async fn files_roll_by_age_and_by_idleness() {
    let roll = json!({"interval": "100s", "idle": "60s"});
    let (_folder, mut rig) =
        started(json!({"path": "out/", "format": "csv", "partition_by": "part", "roll": roll})).await;
    rig.write(0, rows([(0, Some("quiet"))])).await;
    for (id, visible) in [(1, vec![]), (2, vec![0]), (3, vec![0, 1, 2, 3])] {
        rig.write(0, rows([(id, Some("busy"))])).await;
        tokio::time::advance(Duration::from_secs(40)).await;
        rig.checkpoint(false).await.unwrap();
        assert_eq!(rig.ids(), visible);
    }
}

#[tokio::test]
async fn files_of_records_roll_at_the_record_that_reaches_the_size() {
    let (_folder, mut rig) = started(json!({"path": "out/", "format": "csv", "roll": {"size": 68}})).await;
    rig.write(0, numbered(100..130, 1)).await;
    rig.end().await;
    assert_eq!(Vec::from_iter(rig.visible().values().map(|bytes| bytes.len())), [68; 3]);
}

#[tokio::test]
async fn two_pipelines_share_a_folder() {
    let options = json!({"path": "out/", "format": "csv"});
    let (folder, mut first) = started(options.clone()).await;
    first.write(0, numbered(0..5, 1)).await;
    first.checkpoint(false).await.unwrap();
    let mut second = Rig::new(folder.path(), options);
    (second.state_id, second.fresh) = ("b", true);
    second.start(1).await.unwrap();
    second.write(0, numbered(5..9, 1)).await;
    second.end().await;
    first.start(1).await.unwrap();
    assert_eq!(first.ids(), Vec::from_iter(0..9));
}

#[tokio::test]
async fn an_edited_sink_finishes_its_files_as_they_were_begun() {
    let (_folder, mut rig) = started(json!({"path": "out/", "format": {"type": "parquet", "row_group_rows": 4}})).await;
    rig.write(0, numbered(0..5, 1)).await;
    rig.write(0, numbered(5..7, 1)).await;
    rig.checkpoint(false).await.unwrap();
    rig.options = json!({"path": "other/", "format": "csv", "partition_by": "part"});
    rig.start(1).await.unwrap();
    assert_eq!(rig.ids(), Vec::from_iter(0..7));
}

#[tokio::test]
async fn the_loss_of_an_unfinished_file_is_an_error() {
    let (folder, mut rig) = started(json!({"path": "out/", "format": "csv"})).await;
    rig.write(0, numbered(0..5, 1)).await;
    rig.checkpoint(false).await.unwrap();
    std::fs::remove_dir_all(folder.path().join("out")).unwrap();
    assert!(rig.checkpoint(true).await.unwrap_err().to_string().contains("was deleted"));
    assert!(rig.start(1).await.unwrap_err().to_string().contains("was deleted"));
}

#[tokio::test]
async fn one_file_that_is_not_as_it_was_left_is_kept_unless_fresh() {
    let (folder, mut rig) = started(json!({"path": "out.csv"})).await;
    let path = folder.path().join("out.csv");
    rig.write(0, numbered(1..2, 1)).await;
    rig.end().await;
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "id,part\n1,0\n");
    let cases =
        [("id\n", "shortened"), ("id,part\n2,0\n", "replaced"), ("id,part\n1,0\n2,0\n", "added to"), ("x", "exists")];
    for (content, why) in cases {
        if why == "exists" {
            rig.snapshot = Snapshot::default();
        }
        std::fs::write(&path, content).unwrap();
        let error = rig.start(1).await.unwrap_err().to_string();
        assert!([why, "out.csv", "--fresh"].iter().all(|word| error.contains(word)), "{error}");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), content);
    }
    rig.fresh = true;
    rig.start(1).await.unwrap();
    rig.end().await;
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "id,part\n");
}

#[test]
fn a_mistake_in_the_options_says_what_to_do() {
    for (options, words) in [
        (json!({"path": "out.parquet"}), "end `path` with `/`"),
        (json!({"path": "out.csv", "partition_by": "part"}), "end `path` with `/`"),
        (json!({"path": "out"}), "format: json"),
        (json!({"path": "out/"}), "format: json"),
        (json!({"path": "out.csv.gz"}), "drop that extension"),
        (json!({"path": "out/", "format": "csv", "partition_by": "prat"}), "did you mean `part`"),
        (json!({"path": "out/", "format": "csv", "partition_by": ["id", "part"]}), "fewer columns"),
        (json!({"path": "out/", "format": "csv", "roll": {"size": 0}}), "out of range"),
    ] {
        let error = Rig::new("nowhere".as_ref(), options).plan().err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn one_csv_file_refuses_a_new_column_by_its_name_and_is_left_alone() {
    for header in [true, false] {
        let (_folder, mut rig) = started(json!({"path": "out.csv", "format": {"header": header}})).await;
        rig.write(0, numbered(0..3, 1)).await;
        rig.end().await;
        let before = rig.files();
        rig.add_column();
        let error = rig.start(1).await.unwrap_err().to_string();
        assert!(error.contains("no place for `c2`") && error.contains("another `path`"), "{error}");
        assert_eq!(rig.files(), before);
    }
}
