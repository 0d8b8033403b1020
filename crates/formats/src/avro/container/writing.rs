//! Writing a container file a few blocks at a time. It has no ending, so it is whole after any of them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailrace_core::format::{FileGroup, FileSoFar, FileWriting};
use tailrace_core::{Error, Result};

use super::{CODEC_KEY, Compression, MAGIC, Marker, SCHEMA_KEY};
use crate::avro::binary::{put_long, put_sized};
use crate::avro::schema::Schema;
use crate::avro::write::Records;

const BLOCK_BYTES: usize = 128 * 1024;
const GROUP_ROWS: usize = 8192;

/// The note of a file's first group. The others have none.
#[derive(Serialize, Deserialize)]
struct Header {
    schema: String,
    codec: Compression,
    marker: Marker,
}

pub(in crate::avro) struct ContainerWriting {
    /// `None` where there are no columns, which is how recovery ends a file that lacks no rows.
    pub records: Option<Records>,
    pub codec: Compression,
}

impl FileWriting for ContainerWriting {
    fn group_rows(&self) -> usize {
        GROUP_ROWS
    }

    fn refused(&self, rows: &RecordBatch) -> Result<Vec<(usize, Error)>> {
        self.records.as_ref().map_or(Ok(Vec::new()), |records| records.refused(rows))
    }

    fn group(&self, file: FileSoFar<'_>, rows: &[RecordBatch]) -> Result<FileGroup> {
        let (Some(own), Some(first)) = (&self.records, rows.first()) else {
            return Err(Error::fatal("an Avro file needs a column"));
        };
        let (header, mut out, note) = match file.notes.first() {
            Some(note) => (serde_json::from_slice(note).map_err(Error::fatal)?, Vec::new(), Vec::new()),
            None => {
                let marker = fastrand::u128(..).to_le_bytes();
                let header = Header { schema: own.schema().text.clone(), codec: self.codec, marker };
                let (bytes, note) = (header.bytes(), serde_json::to_vec(&header).map_err(Error::fatal)?);
                (header, bytes, note)
            }
        };
        // After a crash, the file may have been begun by a pipeline with another schema.
        let former = (header.schema != own.schema().text).then(|| {
            let schema = Schema::parse(header.schema.as_bytes()).map_err(Error::fatal)?;
            Records::new(Arc::new(schema), &first.schema()).map_err(Error::fatal)
        });
        let former = former.transpose()?;

        let (mut block, mut count) = (Vec::with_capacity(BLOCK_BYTES * 9 / 8), 0);
        for batch in rows {
            former.as_ref().unwrap_or(own).each(batch, |record| {
                record.write(&mut block).map_err(|error| {
                    Error::fatal(format_args!("{error}: run once more with the `schema` that began the file"))
                })?;
                count += 1;
                if block.len() >= BLOCK_BYTES {
                    header.put_block(std::mem::take(&mut count), &mut block, &mut out)?;
                }
                Ok(())
            })?;
        }
        if count > 0 {
            header.put_block(count, &mut block, &mut out)?;
        }
        Ok(FileGroup::new(out, note))
    }

    fn ending(&self, _file: FileSoFar<'_>) -> Result<Bytes> {
        Ok(Bytes::new())
    }
}

impl Header {
    fn bytes(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        put_long(&mut out, 2);
        for part in [SCHEMA_KEY, self.schema.as_bytes(), CODEC_KEY, self.codec.name().as_bytes()] {
            put_sized(&mut out, part);
        }
        put_long(&mut out, 0);
        out.extend(self.marker);
        out
    }

    /// Empties `block` into `out`.
    fn put_block(&self, count: i64, block: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        put_long(out, count);
        put_sized(out, &self.codec.pack(block)?);
        out.extend(self.marker);
        block.clear();
        Ok(())
    }
}
