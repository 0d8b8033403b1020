//! The envelope of every stored object: one line with a version, a length and a checksum, and then the content.

use bytes::Bytes;
use tailrace_core::{Error, Result};

use crate::Store;
use crate::patience::patiently;

const MAGIC: &str = "tailrace";
const VERSION: u32 = 1;

pub fn seal(content: Bytes) -> Vec<Bytes> {
    vec![header(&content).into(), content]
}

fn header(content: &[u8]) -> String {
    format!("{MAGIC} {VERSION} {} {:08x}\n", content.len(), crc32fast::hash(content))
}

/// The content of an object, if it exists.
pub async fn read(store: &dyn Store, name: &str) -> Result<Option<Bytes>> {
    let Some(sealed) = patiently!("state", store.get(name).await)? else { return Ok(None) };
    let start = sealed.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    let (line, content) = (String::from_utf8_lossy(&sealed[..start]), sealed.slice(start..));
    if line == header(&content) {
        return Ok(Some(content));
    }
    match line.strip_prefix(MAGIC).and_then(|rest| rest.split_whitespace().next()?.parse::<u32>().ok()) {
        Some(version) if version > VERSION => Err(Error::fatal(format_args!(
            "{} has format {version}, and this tailrace reads up to {VERSION}: use the newer one that wrote it",
            store.locate(name)
        ))),
        _ => Err(damaged(store, name, "does not match its checksum")),
    }
}

pub fn damaged(store: &dyn Store, name: &str, how: impl std::fmt::Display) -> Error {
    Error::fatal(format_args!(
        "the state is damaged: {} {how}. Restore it from a backup, or move {} aside to start anew",
        store.locate(name),
        store.locate("")
    ))
}
