//! A damaged table is an error, and never a table with fewer rows or with deleted ones.

use super::*;

/// Tries the query with each of the files missing, cut short at several places, and empty.
fn try_damage(lake: &Lake, files: &[PathBuf], cuts: impl Fn(&[u8]) -> Vec<usize>) {
    assert!(!files.is_empty());
    for file in files {
        let (whole, name) = (std::fs::read(file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        for length in cuts(&whole).into_iter().map(Some).chain([None]) {
            length.map_or_else(|| std::fs::remove_file(file), |length| std::fs::write(file, &whole[..length])).unwrap();
            let output = lake.0.command("sql").arg("select count(*) from 'lake'").output().unwrap();
            let stderr = String::from_utf8(output.stderr).unwrap();
            assert_eq!(output.status.code(), Some(1), "{name} cut to {length:?}: {stderr}");
            assert!(stderr.contains(name) && !stderr.contains("panicked"), "{name} cut to {length:?}: {stderr}");
        }
        std::fs::write(file, whole).unwrap();
    }
}

#[test]
fn a_manifest_or_its_list_that_is_cut_short_or_missing_is_named() {
    let lake = Lake::new(json!({}));
    lake.write(&orders(0..9, "new"), json!({}));
    try_damage(&lake, &lake.files("metadata", ".avro"), |avro| {
        // The header ends with the same marker as each block, and looks like a whole file with no records.
        let marker = &avro[avro.len() - 16..];
        let header = avro.windows(16).position(|bytes| bytes == marker).unwrap() + 16;
        vec![0, header / 2, header, header + 1, avro.len() - 1]
    });
}

#[test]
fn a_data_file_or_a_delete_file_that_is_cut_short_or_missing_is_named() {
    let Some(lake) = Lake::of_orders(json!({}), json!({})) else { return };
    lake.append(0..9);
    lake.java(json!({"delete": [1], "delete_equal": [{"id": 2}]}));
    try_damage(&lake, &lake.files("data", ".parquet"), |parquet| vec![0, parquet.len() - 1]);
}

#[test]
fn a_deletion_vector_with_a_changed_bit_is_refused() {
    let Some(lake) = Lake::of_orders(json!({"properties": {"format-version": 3}}), json!({})) else { return };
    lake.append(0..9);
    lake.java(json!({"delete": [1, 5]}));
    let files = lake.files("data", ".puffin");
    try_damage(&lake, &files, |_| vec![20]);
    let mut puffin = std::fs::read(&files[0]).unwrap();
    let last_position = 4 + 4 + u32::from_be_bytes(puffin[4..8].try_into().unwrap()) as usize - 2;
    puffin[last_position] ^= 2;
    std::fs::write(&files[0], puffin).unwrap();
    lake.fails(&["deletion vector", "checksum"]);
}

#[test]
fn an_encrypted_snapshot_is_refused() {
    let lake = Lake::new(json!({}));
    lake.write(&orders(0..3, "new"), json!({}));
    let name = format!("lake/metadata/v{}.metadata.json", lake.0.read("lake/metadata/version-hint.text").trim());
    let mut metadata: Value = serde_json::from_str(&lake.0.read(&name)).unwrap();
    metadata["snapshots"][0]["key-id"] = "k1".into();
    lake.0.write(&name, metadata.to_string());
    lake.fails(&["is encrypted"]);
}
