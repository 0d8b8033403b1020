//! A table with no catalog, on a local disk.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{Lake, exits, has_pyiceberg, numbers, read_by_pyiceberg};
use crate::project::assert_has;
use crate::running::{Running, with};

const HINT: &str = "lake/metadata/version-hint.text";

fn table() -> Value {
    json!({"path": "lake"})
}

/// The names of the metadata files, the oldest first.
fn versions(lake: &Lake) -> Vec<String> {
    let names =
        lake.0.path("lake/metadata").read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| name.contains(".metadata.json")));
    names.sort_by_key(|name| (name.len(), name.clone()));
    names
}

/// Each file under a folder, with its size and time.
fn listing(lake: &Lake, folder: &str) -> String {
    exits(0, Command::new("find").arg(lake.0.path(folder)).args(["-type", "f", "-printf", "%P %s %T@\n"])).0
}

#[test]
fn a_wrong_hint_is_passed_over_by_a_reader_and_fixed_by_the_sink() {
    if !has_pyiceberg() {
        return;
    }
    let lake = Lake::new(table());
    lake.load(0..3);
    lake.load(3..6);
    let right = lake.0.read(HINT);
    for wrong in [Some("1"), Some("900"), Some("\u{0}x"), None] {
        wrong.map_or_else(|| fs::remove_file(lake.0.path(HINT)).unwrap(), |wrong| lake.0.write(HINT, wrong));
        lake.0.write("lake/metadata/v9.metadata.json.aB3dEf.tmp", "{\"format-ver");
        let before = listing(&lake, "lake");
        assert_eq!(lake.read(table()), numbers(0..6));
        lake.exits(0, "check p.yaml --connect");
        assert_eq!(listing(&lake, "lake"), before);

        // Hadoop would refuse the new hint beside the checksum of the old.
        lake.0.write("lake/metadata/.version-hint.text.crc", "crc");
        lake.load(0..0);
        assert_eq!(lake.0.read(HINT), right);
        assert!(![".tmp", ".crc"].iter().any(|ending| listing(&lake, "lake").contains(ending)));
    }
    assert_eq!(read_by_pyiceberg(&json!({"path": lake.0.path("lake")})), numbers(0..6));
}

#[test]
fn old_metadata_files_are_deleted_only_as_the_properties_say() {
    for (is_enabled, kept) in [("true", 3), ("false", 6)] {
        let properties = json!({"write.metadata.delete-after-commit.enabled": is_enabled, "write.metadata.previous-versions-max": "2"});
        let lake = Lake::new(with(table(), json!({"properties": properties, "commit_interval": "1h"})));
        (0..5).for_each(|n| drop(lake.load(n..n + 1)));
        let (versions, newest) = (versions(&lake), lake.0.read(HINT).parse::<usize>().unwrap());
        let oldest = if is_enabled == "true" { newest + 1 - kept } else { 1 };
        assert!(versions.len() >= kept);
        assert_eq!(versions, Vec::from_iter((oldest..=newest).map(|n| format!("v{n}.metadata.json"))));
        let metadata: Value =
            serde_json::from_str(&lake.0.read(&format!("lake/metadata/v{newest}.metadata.json"))).unwrap();
        assert_eq!(metadata["metadata-log"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn metadata_is_written_and_read_with_gzip() {
    if !has_pyiceberg() {
        return;
    }
    let lake = Lake::new(table());
    lake.load(0..2);
    lake.write_to(with(table(), json!({"properties": {"write.metadata.compression-codec": "gzip"}})), json!({}));
    lake.load(2..4);
    lake.load(4..6);
    assert_eq!(lake.read(table()), numbers(0..6));
    let newest = lake.0.path(&format!("lake/metadata/v{}.gz.metadata.json", lake.0.read(HINT)));
    assert_eq!(read_by_pyiceberg(&json!({"path": newest})), numbers(0..6));
}

#[test]
fn a_folder_that_holds_a_catalogs_table_is_not_written_but_its_metadata_file_is_read() {
    let lake = Lake::new(table());
    lake.load(0..3);
    let file = "lake/metadata/00001-5f2c.metadata.json";
    for name in versions(&lake) {
        fs::rename(lake.0.path(&format!("lake/metadata/{name}")), lake.0.path(file)).unwrap();
    }
    fs::remove_file(lake.0.path(HINT)).unwrap();
    let before = listing(&lake, "lake");
    assert_has(&lake.exits(1, "run p.yaml --fresh"), &["a table that a catalog manages", file]);
    assert_eq!(lake.read(json!({"path": file})), numbers(0..3));

    lake.write_to(json!({"path": file}), json!({}));
    assert_has(&lake.exits(2, "run p.yaml"), &["can only be read"]);
    assert_eq!(listing(&lake, "lake"), before);
}

#[test]
fn a_copied_table_is_read_from_its_own_files_and_never_written() {
    let lake = Lake::new(table());
    lake.load(0..3);
    exits(0, Command::new("cp").arg("-r").args(["lake", "copy"].map(|name| lake.0.path(name))));
    let before = ["lake", "copy"].map(|folder| listing(&lake, folder));

    lake.write_to(json!({"path": "copy"}), json!({}));
    lake.add(3..6);
    for arguments in ["check p.yaml --connect", "run p.yaml --fresh"] {
        assert_has(&lake.exits(1, arguments), &["was moved or copied from", "can only be read"]);
    }
    assert_eq!(["lake", "copy"].map(|folder| listing(&lake, folder)), before);

    fs::remove_dir_all(lake.0.path("lake")).unwrap();
    assert_eq!(lake.read(json!({"path": "copy"})), numbers(0..3));
}

#[test]
fn any_spelling_of_a_folder_is_the_same_table() {
    if !has_pyiceberg() {
        return;
    }
    let (folder, lake) = ("a b/ä%20#?", Lake::new(table()));
    let absolute = lake.0.path(folder).display().to_string();
    fs::create_dir(lake.0.path("a b")).unwrap();
    std::os::unix::fs::symlink(lake.0.path("a b"), lake.0.path("link")).unwrap();
    let spellings =
        [format!("./{folder}/"), format!("file:{absolute}"), format!("file://{absolute}"), "link/ä%20#?".into()];
    for (path, n) in spellings.iter().zip(0..) {
        let writer = Lake::new(table());
        let path = if path.starts_with("file:") { path.into() } else { lake.0.path(path) };
        writer.write_to(json!({"path": path}), json!({}));
        writer.load(n..n + 1);
    }
    assert_eq!(lake.read(json!({"path": folder})), numbers(0..4));
    assert_eq!(read_by_pyiceberg(&json!({"path": absolute})), numbers(0..4));
}

#[test]
fn damaged_metadata_is_an_error_that_names_its_file() {
    let lake = Lake::new(table());
    lake.load(0..3);
    let newest = format!("lake/metadata/v{}.metadata.json", lake.0.read(HINT));
    for content in [&b""[..], b"{}", b"\x1f\x8b\x08damaged"] {
        lake.0.write(&newest, content);
        assert_has(&lake.exits(1, "run p.yaml"), &[&newest]);
    }
}

#[test]
fn pipelines_that_race_to_create_and_append_lose_no_commit() {
    let shared = Lake::new(table());
    let table = json!({"path": shared.0.path("lake"), "properties": {"write.metadata.previous-versions-max": "1"}});
    let writers = [0, 1, 2].map(|index| {
        let writer = Lake::new(json!({}));
        writer.write_to(table.clone(), json!({"max_rate": 200}));
        writer.add(index * 400..(index + 1) * 400);
        writer
    });
    for run in writers.each_ref().map(|writer| Running::start(&writer.0, "run p.yaml")) {
        assert_eq!(run.status(), 0);
    }
    assert_eq!(shared.read(json!({"path": "lake"})), numbers(0..1200));
    assert_eq!(versions(&shared).pop().unwrap(), format!("v{}.metadata.json", shared.0.read(HINT)));
}
