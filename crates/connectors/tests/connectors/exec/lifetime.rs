use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{Step, eventually};

/// Set in the process that a test kills, to the file for its descendants' ids.
const IDS: &str = "TAILRACE_TEST_IDS";

/// A child and a grandchild that heed neither their input nor SIGTERM.
async fn stubborn(ids: &Path) -> Step {
    let script = r#"trap '' TERM; sleep 600 & echo $$ $! > "$0"; wait"#;
    Step::new(json!({"command": ["sh", "-c", script, ids]})).open().await
}

async fn both(ids: &Path) -> Vec<String> {
    eventually(|| fs::read_to_string(ids).is_ok_and(|text| text.ends_with('\n'))).await;
    let ids: Vec<_> = fs::read_to_string(ids).unwrap().split_whitespace().map(str::to_owned).collect();
    assert_eq!(ids.iter().filter(|id| is_alive(id)).count(), 2);
    ids
}

fn is_alive(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[tokio::test]
async fn no_descendant_outlives_a_close() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut step = stubborn(file.path()).await;
    let ids = both(file.path()).await;
    step.processor.close().await;
    eventually(|| !ids.iter().any(|id| is_alive(id))).await;
}

#[tokio::test]
async fn no_descendant_outlives_a_kill() {
    if let Some(file) = std::env::var_os(IDS) {
        let _step = stubborn(file.as_ref()).await;
        return eventually(|| false).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ids");
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", "exec::lifetime::no_descendant_outlives_a_kill"]).stdout(Stdio::null());
    let mut parent = again.env(IDS, &file).env("TMPDIR", folder.path()).spawn().unwrap();
    let ids = both(&file).await;
    parent.kill().unwrap();
    parent.wait().unwrap();
    eventually(|| !ids.iter().any(|id| is_alive(id))).await;
}

#[tokio::test]
async fn a_child_may_tidy_up_when_its_input_ends() {
    let mut step = Step::new(json!({"command": ["sh", "-c", "cat; echo bye > last"]})).open().await;
    step.processor.close().await;
    assert_eq!(step.folder.read("last"), "bye\n");
}
