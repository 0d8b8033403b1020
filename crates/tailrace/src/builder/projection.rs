//! The columns of a Rust type, picked from an updating stream.
//!
//! The rows do not become records on the way, since a delete may hold nothing but its key.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use tailrace_core::{
    Input, InputOrder, Mode, Output, Parents, PlanError, Processor, ProcessorPlan, Result, async_trait, changes, schema,
};

use super::record::convert::Record;
use super::record::{Reading, Writing};

pub(super) fn plan<T: Record>(input: &Input) -> Result<ProcessorPlan, PlanError> {
    let (picked, own) = (Reading::<T>::plan(&input.schema)?.columns, Writing::<T>::plan(&input.schema)?.schema);
    let named =
        picked.iter().zip(own.fields()).map(|(from, to)| input.schema.field(*from).clone().with_name(to.name()));
    let mut fields = Vec::from_iter(named.map(Arc::new));
    let definition = schema::describe(&fields.clone().into());
    let moved = |column: &usize| picked.iter().position(|other| other == column);
    let mode = match (&input.mode, input.mode.key().and_then(|key| key.iter().map(moved).collect())) {
        (Mode::Upsert { .. }, Some(key)) => Mode::Upsert { key },
        (Mode::Upsert { .. }, None) => {
            let error = PlanError::new(format_args!("its input is {}", input.mode.describe(&input.schema)));
            return Err(error.hint("give the stream's type a field for each column of that key, or use `sql`"));
        }
        (_, key) => Mode::Retract { key },
    };
    // Only the batches tell whether the rows have an order.
    let keeps_order = matches!(mode, Mode::Retract { .. });
    fields.extend(keeps_order.then(changes::sort_key_field));
    let projection = Projection { schema: changes::weighted(&Schema::new(fields)), picked, keeps_order };
    let plan = ProcessorPlan::new(projection.schema.clone(), move || projection.clone());
    Ok(plan.gives(mode).input_order(InputOrder::Passed).defined_by(definition))
}

#[derive(Clone)]
struct Projection {
    schema: SchemaRef,
    picked: Vec<usize>,
    keeps_order: bool,
}

#[async_trait]
impl Processor for Projection {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let unsorted = || Arc::new(BinaryArray::from_vec(vec![&[]; rows.num_rows()])) as ArrayRef;
        let sort_key = || changes::sort_key(rows.schema_ref()).map_or_else(unsorted, |at| rows.column(at).clone());
        let picked = self.picked.iter().map(|column| rows.column(*column).clone());
        let columns = picked.chain(self.keeps_order.then(sort_key)).chain(rows.columns().last().cloned());
        out.emit(RecordBatch::try_new(self.schema.clone(), columns.collect())?, Parents::Same);
        Ok(())
    }
}
