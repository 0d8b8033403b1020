//! Records as messages, each after the header that names its schema.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::{Result, async_trait};

use super::Records;
use crate::avro::registry::Registry;
use crate::registry::{Subject, header};

/// What a message begins with.
pub(in crate::avro) enum Heading {
    Known(Vec<u8>),
    /// The id that the schema has under this subject. It is asked for before the first record.
    Registered(Arc<Registry>, Subject),
}

pub(in crate::avro) struct AvroEncoder {
    pub records: Records,
    pub heading: Heading,
    /// Whether a record is [bytes with no length](crate::avro::schema::Schema::is_bytes).
    pub is_raw: bool,
}

#[async_trait]
impl Encoder for AvroEncoder {
    fn is_binary(&self) -> bool {
        true
    }

    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let heading = match &self.heading {
            Heading::Known(heading) => heading.clone(),
            Heading::Registered(registry, subject) => header(subject.id(registry, self.records.schema(), &[]).await?),
        };
        self.records.each(rows, |record| {
            out.record(|out| {
                out.extend_from_slice(&heading);
                let start = out.len();
                record.write(out)?;
                if self.is_raw {
                    let length_bytes = out[start..].iter().position(|byte| *byte < 0x80).map_or(0, |last| last + 1);
                    out.drain(start..start + length_bytes);
                }
                Ok(())
            });
            Ok(())
        })?;
        self.heading = Heading::Known(heading);
        Ok(())
    }
}
