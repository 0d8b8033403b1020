//! The `upsert` processor. It keeps no state: it only says what its rows mean, and those that read it keep what they need.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::List;
use tailrace_core::{
    Error, Input, Mode, Operator, Output, Parents, PlanError, Planning, Processor, ProcessorPlan, Result, async_trait,
    changes, row, schema,
};

/// Turns a log of changes into an updating stream, in which the newest row of each key counts.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Upsert {
    /// The columns that identify a row.
    key: List<String>,
    /// A text column, which is dropped. A row in which it is `delete` deletes its key, and need hold nothing else.
    op: Option<String>,
}

impl Operator for Upsert {
    const TYPE: &'static str = "upsert";
    type Plan = ProcessorPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
        let Input { schema: input, mut times, .. } = cx.input()?;
        let key = schema::columns(&input, &self.key.0).map_err(|error| error.at("key"))?;
        let op = self.op.map(|op| schema::column(&input, &op)).transpose().map_err(|error| error.at("op"))?;
        match op.map(|op| (op, input.field(op))) {
            _ if key.is_empty() => return Err(PlanError::new("`key` names no column").at("key")),
            Some((op, _)) if key.contains(&op) => return Err(PlanError::new("`op` cannot be in the key").at("op")),
            Some((_, field)) if *field.data_type() != DataType::Utf8 => {
                let kind = schema::type_name(field.data_type());
                return Err(PlanError::new(format_args!("`{}` is {kind}, not text", field.name())).at("op"));
            }
            _ => {}
        }
        let names = |columns: &[usize]| Vec::from_iter(columns.iter().map(|it| input.field(*it).name().as_str()));
        let definition = format!("by ({}) with ({})", names(&key).join(", "), names(op.as_slice()).join(", "));
        let kept = Vec::from_iter((0..input.fields().len()).filter(|column| Some(*column) != op));
        let fields = kept.iter().map(|column| input.field(*column).clone().with_nullable(!key.contains(column)));
        let columns = Schema::new(Vec::from_iter(fields));
        row::layout(columns.fields()).map_err(PlanError::new)?;
        let mode = Mode::Upsert { key: key.iter().map(|column| kept.partition_point(|it| it < column)).collect() };
        for time in &mut times {
            time.path[0] = kept.partition_point(|column| *column < time.path[0]);
        }
        let marking = Marking { schema: changes::weighted(&columns), kept, key, op };
        let plan = ProcessorPlan::new(columns.into(), move || marking.clone()).gives(mode).defined_by(definition);
        Ok(times.into_iter().fold(plan, ProcessorPlan::time_column))
    }
}

/// Gives each row its weight. Its indexes are those of the input's columns.
#[derive(Clone)]
struct Marking {
    schema: SchemaRef,
    kept: Vec<usize>,
    key: Vec<usize>,
    op: Option<usize>,
}

#[async_trait]
impl Processor for Marking {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        // A row that fails gets the weight 0.
        let mut weights = vec![1; rows.num_rows()];
        for (row, op) in self.op.iter().flat_map(|op| rows.column(*op).as_string::<i32>()).enumerate() {
            weights[row] = changes::weight_of_op(op).unwrap_or_else(|why| {
                out.fail(row, Error::invalid(why));
                0
            });
        }
        for column in self.key.iter().filter(|column| rows.column(**column).null_count() > 0) {
            let name = rows.schema_ref().field(*column).name();
            for row in (0..rows.num_rows()).filter(|row| rows.column(*column).is_null(*row)) {
                out.fail(row, Error::invalid(format_args!("its key `{name}` is null")));
                weights[row] = 0;
            }
        }
        let (mut values, mut parents) = (rows.project(&self.kept)?, Parents::Same);
        if weights.contains(&0) {
            let passed = BooleanArray::from_iter(weights.iter().map(|weight| *weight != 0));
            parents = Parents::Rows(passed.values().set_indices_u32().collect());
            values = filter_record_batch(&values, &passed)?;
            weights.retain(|weight| *weight != 0);
        }
        let columns = [values.columns(), &[Arc::new(Int64Array::from(weights))]].concat();
        out.emit(RecordBatch::try_new(self.schema.clone(), columns)?, parents);
        Ok(())
    }
}
