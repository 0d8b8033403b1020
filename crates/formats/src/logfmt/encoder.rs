//! Rows as pairs. A value has quotes only where it would otherwise be read back as something else.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::{PlanError, Result, async_trait};

use super::pairs::is_in_key;
use crate::json::string;
use crate::values::{Spelling, TextWriter};

pub(super) struct LogfmtEncoder {
    keys: Vec<String>,
    spelling: Spelling,
}

impl LogfmtEncoder {
    pub fn new(schema: &SchemaRef, spelling: Spelling) -> Result<Self, PlanError> {
        let keys = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
        if let Some(key) = keys.iter().find(|key| key.is_empty() || !key.chars().all(is_in_key)) {
            let error =
                PlanError::new(format_args!("`{key}` cannot be a key in logfmt, which takes no space, `=` or `\"`"));
            return Err(error.hint("rename the column in a `sql` processor"));
        }
        Ok(Self { keys, spelling })
    }
}

fn needs_quotes(value: &[u8]) -> bool {
    value == b"null" || value.iter().any(|byte| matches!(byte, 0..=b' ' | b'=' | b'"' | b'\\' | 0x7F))
}

#[async_trait]
impl Encoder for LogfmtEncoder {
    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let mut columns = Vec::with_capacity(self.keys.len());
        for (key, array) in self.keys.iter().zip(rows.columns()) {
            columns.push((key, TextWriter::new(array, self.spelling.of_column(key))?));
        }
        for row in 0..rows.num_rows() {
            out.record(|out| {
                let row_start = out.len();
                for (key, writer) in columns.iter().filter(|(_, writer)| !writer.is_null(row)) {
                    out.extend((out.len() > row_start).then_some(b' '));
                    out.extend_from_slice(key.as_bytes());
                    out.push(b'=');
                    let start = out.len();
                    writer.write(row, out).map_err(|error| error.context(format_args!("the column `{key}`")))?;
                    if needs_quotes(&out[start..]) {
                        let value = out.split_off(start);
                        string::write(&value, 0, value.len(), out);
                    }
                }
                // A blank line would be no record.
                if let Some((key, _)) = columns.first().filter(|_| out.len() == row_start) {
                    out.extend_from_slice(format!("{key}=null").as_bytes());
                }
                Ok(())
            });
        }
        Ok(())
    }
}
