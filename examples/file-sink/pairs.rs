//! A format that is only written: `id=7 name="Ada"`.

use std::io::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace::arrow::array::RecordBatch;
use tailrace::arrow::datatypes::SchemaRef;
use tailrace::arrow::util::display::{ArrayFormatter, FormatOptions};
use tailrace::operator::*;

/// Writes each row as `name=value` pairs, leaving out nulls.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pairs {
    /// What stands between two pairs.
    separator: String,
}

impl Default for Pairs {
    fn default() -> Self {
        Self { separator: " ".into() }
    }
}

impl Operator for Pairs {
    const TYPE: &'static str = "pairs";
    type Plan = Arc<dyn Format>;

    fn plan(self, _: &mut Planning) -> Result<Self::Plan, PlanError> {
        if self.separator.contains('\n') {
            return Err(PlanError::new("a record is one line, so this cannot hold a line break").at("separator"));
        }
        Ok(Arc::new(self))
    }
}

impl Format for Pairs {
    fn extension(&self) -> &str {
        "log"
    }

    fn encoder(&self, _: &SchemaRef) -> Result<Box<dyn Encoder>, PlanError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Encoder for Pairs {
    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let (style, mut columns) = (FormatOptions::new(), Vec::new());
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            columns.push((field, column, ArrayFormatter::try_new(column, &style)?));
        }
        for row in 0..rows.num_rows() {
            out.record(|line| {
                let mut separator = "";
                for (field, _, texts) in columns.iter().filter(|(_, column, _)| column.is_valid(row)) {
                    let (name, value) = (field.name(), texts.value(row).try_to_string().map_err(Error::invalid)?);
                    match field.data_type().is_primitive() {
                        true => write!(line, "{separator}{name}={value}")?,
                        false => write!(line, "{separator}{name}={value:?}")?,
                    }
                    separator = &self.separator;
                }
                Ok(())
            });
        }
        Ok(())
    }
}
