use std::fs;

use serde_json::json;

use super::{Project, gzip, placed, zstd};

const NOTHING: [&str; 0] = [];

fn logs() -> Project {
    Project::new(json!({"path": ".", "format": "text"}))
}

fn numbered(range: std::ops::Range<usize>) -> String {
    range.map(|n| format!("line {n}\n")).collect()
}

#[tokio::test]
async fn a_kill_after_any_chunk_loses_and_repeats_nothing() {
    let mut project = logs();
    let content = numbered(0..1500);
    project.write("a", &content);
    project.write("b.gz", gzip(&content));
    project.write("c.zst", zstd(&content));
    project.write("d", format!("\u{feff}{content}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let whole = project.placed().await;
    assert_eq!(whole.len(), 6000);

    project.cx.positions.clear();
    let (mut random, mut pieces) = (fastrand::Rng::with_seed(7), Vec::new());
    loop {
        // This changes the files' stamps, so that each run has to prove its position by content.
        for name in ["a", "b.gz", "c.zst", "d"] {
            project.write(".new", fs::read(project.path(name)).unwrap());
            project.rename(".new", name);
        }
        let records = placed(&project.run("file", random.usize(1..200), random.usize(1..4)).await.unwrap());
        if records.is_empty() {
            break;
        }
        pieces.extend(records);
        assert!(pieces.len() <= whole.len());
    }
    assert_eq!(pieces, whole);
}

#[tokio::test]
async fn a_later_run_reads_new_files_and_appended_lines() {
    let mut project = logs();
    project.write("a", "1\n2");
    assert_eq!(project.placed().await, ["a:1=1", "a:2=2"]);
    assert!(project.read().await.unwrap().is_empty());
    project.append("a", "\n3\n");
    project.write("b", "4\n");
    assert_eq!(project.placed().await, ["a:3=3", "b:1=4"]);
}

#[tokio::test]
async fn a_header_is_remembered_across_runs() {
    let mut project = Project::new(json!({"path": "a.csv"}));
    project.write("a.csv", "id,name\n1,x\n2,y\n");
    project.discover().await.unwrap();
    assert_eq!(project.placed().await, ["a.csv:2=1,x", "a.csv:3=2,y"]);
    project.append("a.csv", "3,z\n");
    assert_eq!(project.placed().await, ["a.csv:4=3,z"]);
}

#[tokio::test]
async fn a_file_that_differs_only_in_its_middle_is_another_file() {
    let mut project = logs();
    project.write("a", numbered(0..3000));
    project.read().await.unwrap();
    project.write("a", numbered(0..3001).replace("line 1500", "LINE 1500"));
    assert_eq!(project.placed().await.len(), 3001);
}

#[tokio::test]
async fn a_line_that_was_not_yet_read_may_be_mended() {
    let mut project = logs();
    project.write("a", "1\nbad\n3\n");
    project.run("file", 1, 1).await.unwrap();
    project.write("a", "1\n2\n3\n");
    assert_eq!(project.placed().await, ["a:2=2", "a:3=3"]);
}

#[tokio::test]
async fn rotation_repeats_nothing_even_if_the_new_file_begins_alike() {
    let mut project = logs();
    project.write("a.log", "1\n2\n");
    project.run("file", 1, 1).await.unwrap();
    project.rename("a.log", "a.log.1");
    project.write("a.log", "1\n9\n");
    assert_eq!(project.placed().await, ["a.log:1=1", "a.log:2=9", "a.log.1:2=2"]);

    fs::remove_file(project.path("a.log.1")).unwrap();
    project.write("a.log.2.gz", gzip("1\n2\n3\n"));
    project.rename("a.log", "a.log.1");
    assert_eq!(project.placed().await, ["a.log.2.gz:3=3"]);
    assert_eq!(project.placed().await, NOTHING);
    assert!(!project.cx.positions.contains_key("a.log"));
}

#[tokio::test]
async fn a_log_that_was_copied_and_truncated_is_read_once() {
    let mut project = logs();
    project.write("a.log", numbered(0..100));
    project.read().await.unwrap();
    project.write("a.log.1", numbered(0..101));
    project.write("a.log", "new\n");
    assert_eq!(project.placed().await, ["a.log:1=new", "a.log.1:101=line 100"]);
}

#[tokio::test]
async fn an_archive_beside_its_original_is_not_read_again() {
    let mut project = logs();
    project.write("a.log", numbered(0..100));
    project.read().await.unwrap();
    project.write("a.log.zst", zstd(numbered(0..100)));
    assert_eq!(project.placed().await, NOTHING);
}

#[tokio::test]
async fn files_of_equal_content_are_each_read() {
    let mut project = logs();
    project.write("a", "1\n");
    project.write("b", "1\n");
    assert_eq!(project.placed().await, ["a:1=1", "b:1=1"]);
    project.write("c", "1\n");
    fs::remove_file(project.path("a")).unwrap();
    assert_eq!(project.placed().await, ["c:1=1"]);
}

#[tokio::test]
async fn a_file_that_is_left_out_for_a_run_keeps_its_position() {
    let mut project = logs();
    project.write("a", "1\n");
    project.write("b", "2\n");
    project.read().await.unwrap();
    project.options["exclude"] = json!("a");
    project.read().await.unwrap();
    project.options["exclude"] = json!([]);
    assert_eq!(project.placed().await, NOTHING);
}

#[tokio::test]
async fn latest_passes_over_only_what_the_first_run_finds() {
    let mut project = Project::new(json!({"path": "*.log", "start": "latest"}));
    project.write("a.log", "1\n");
    assert_eq!(project.placed().await, NOTHING);
    project.append("a.log", "2\n");
    project.write("b.log", "3\n");
    assert_eq!(project.placed().await, ["a.log:2=2", "b.log:1=3"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_the_search_is_not_the_end_of_the_input() {
    let mut project = logs();
    project.write("a", "1\n");
    project.read().await.unwrap();
    project.append("a", "2\n");
    project.cx.stop.cancel();
    assert!(tokio::time::timeout(std::time::Duration::from_secs(1), project.read()).await.is_err());
    project.cx.stop = Default::default();
    assert_eq!(project.placed().await, ["a:2=2"]);
}
