//! Puts the id of the registered schema before each object.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::{Error, Result, async_trait};

use super::schema::Schema;
use crate::registry::{Registry, Subject, header};

pub(super) struct FramedEncoder {
    pub json: Box<dyn Encoder>,
    pub schema: Schema,
    pub registry: Arc<Registry<Schema>>,
    pub subject: Subject,
    /// It is asked for before the first record.
    pub id: Option<u32>,
}

#[async_trait]
impl Encoder for FramedEncoder {
    fn is_binary(&self) -> bool {
        true
    }

    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let id = match self.id {
            Some(id) => id,
            None => self.subject.id(&self.registry, &self.schema, &[]).await?,
        };
        self.id = Some(id);
        let mut objects = Encoding::new(None, 64 * rows.num_rows());
        self.json.encode(rows, &mut objects).await?;
        let ((objects, failed), header) = (objects.finish(), header(id));
        let (mut objects, mut failed) = (objects.iter(), BTreeMap::from_iter(failed));
        for row in 0..rows.num_rows() {
            out.record(|out| {
                let object = failed.remove(&row).map_or_else(|| Ok(objects.next().unwrap_or_default()), Err)?;
                if let Some(column) = rows.columns().iter().position(|column| !is_finite(column, row)) {
                    let name = rows.schema_ref().field(column).name();
                    let why = "JSON Schema has no number for NaN or an infinity";
                    return Err(Error::invalid(format_args!("the column `{name}`: {why}")));
                }
                out.extend_from_slice(&header);
                out.extend_from_slice(object);
                Ok(())
            });
        }
        Ok(())
    }
}

/// Whether all the floats in a cell are. `json` writes any other as a string, which a validating reader would refuse.
fn is_finite(array: &dyn Array, row: usize) -> bool {
    let all_within = |values: &dyn Array, ends: &[i32]| (ends[row]..ends[row + 1]).all(|at| is_finite(values, at as _));
    match array.data_type() {
        _ if array.is_null(row) => true,
        DataType::Float32 => array.as_primitive::<Float32Type>().value(row).is_finite(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).is_finite(),
        DataType::Struct(_) => array.as_struct().columns().iter().all(|child| is_finite(child, row)),
        DataType::List(_) => all_within(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets()),
        DataType::Map(..) => all_within(array.as_map().values(), array.as_map().value_offsets()),
        _ => true,
    }
}
