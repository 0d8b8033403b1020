//! Deletion vectors: the deleted positions of one data file, as a Roaring bitmap in a Puffin file.

use roaring::{RoaringBitmap, RoaringTreemap};
use tailrace_core::{Error, Result};

use crate::catalog::Table;
use crate::data::input::fetch;
use crate::scan::encrypted;
use crate::spec::manifest::DataFile;

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

fn damaged(file: &DataFile, why: &str) -> Error {
    Error::fatal(format_args!("a deletion vector in `{}` is damaged: {why}", file.path))
}

pub fn check_target(file: &DataFile) -> Result<()> {
    file.only_target().map(drop).ok_or_else(|| damaged(file, "its manifest does not name its data file"))
}

pub async fn read(table: &Table, file: &DataFile) -> Result<RoaringBitmap> {
    if file.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
        return Err(encrypted(&file.path));
    }
    let (Some(start @ 0..), Some(length @ 1..=0xffff_ffff)) = (file.content_offset, file.content_size_bytes) else {
        return Err(damaged(file, "its manifest does not say where it is"));
    };
    let blob = fetch(&table.storage, &file.path, start as u64..start as u64 + length as u64).await?;
    decode(&blob, file.record_count).map_err(|why| damaged(file, why))
}

fn decode(blob: &[u8], count: i64) -> Result<RoaringBitmap, &'static str> {
    let (length, rest) = blob.split_first_chunk().ok_or("it is too short")?;
    let (body, checksum) = rest.split_last_chunk().ok_or("it is too short")?;
    if u32::from_be_bytes(*length) as usize != body.len() {
        return Err("it does not have the length that its manifest says");
    } else if crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
        return Err("its checksum is wrong");
    }
    let bitmap = body.strip_prefix(&MAGIC).and_then(|bitmap| RoaringTreemap::deserialize_from(bitmap).ok());
    let bitmap = bitmap.ok_or("it holds no bitmap")?;
    let rows = bitmap.bitmaps().find(|(high, _)| *high == 0).map(|(_, rows)| rows.clone()).unwrap_or_default();
    if u64::try_from(count) != Ok(rows.len()) {
        return Err("it does not delete as many rows as its manifest says");
    }
    Ok(rows)
}
