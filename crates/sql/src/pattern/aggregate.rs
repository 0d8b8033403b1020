//! Aggregates over the rows of a pattern variable.
//!
//! A condition asks for its aggregate again after each row, so the usual ones keep a running [`Total`]. Any other is
//! computed from all its rows, by the accumulators that windows have.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef, i256};
use datafusion_common::{DFSchema, Result, internal_err};
use datafusion_expr::{Expr, ExprSchemable};
use datafusion_physical_expr::PhysicalExpr;
use tailrace_core::schema::type_name;

use super::cells::{Cell, Cells, Row};
use super::reference::{Run, Variable, rows_of};
use crate::lower::columns_of;
use crate::message::cause;
use crate::rewrite;
use crate::value::{Builder, Decimal, Outcome, Value, read};
use crate::window::{WholeGroup, mean};

pub(super) struct Aggregate {
    pub(super) variable: Variable,
    /// The cell of its `filter`.
    filter: Option<usize>,
    kind: DataType,
    method: Method,
}

enum Method {
    Running {
        function: Function,
        cell: usize,
        scale: i8,
    },
    /// `schema` has the input columns that `args` read, and `cells` says where each is.
    Whole {
        group: Box<WholeGroup>,
        args: Vec<Arc<dyn PhysicalExpr>>,
        schema: SchemaRef,
        cells: Vec<usize>,
    },
}

#[derive(Clone, Copy)]
enum Function {
    Count,
    Min,
    Max,
    Sum,
    Mean,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Total {
    /// Of the values, where the result depends on it.
    count: u64,
    /// The sum of integers, or of the digits of decimals.
    exact: i256,
    /// The least or the greatest value, or the sum of floats.
    value: Option<Value<'static>>,
}

impl Aggregate {
    pub(super) fn new(variable: Variable, call: &Expr, cells: &mut Cells<'_>) -> Result<Self> {
        let Expr::AggregateFunction(own) = call else { return internal_err!("`{call}` is no aggregate") };
        let (params, input) = (&own.params, cells.input);
        let argument = params.args[0].get_type(input)?;
        let is_number = matches!(argument, DataType::Int64 | DataType::Float64 | DataType::Decimal128(..));
        let function = match own.func.name() {
            _ if params.distinct => None,
            "count" => Some(Function::Count),
            "min" => Some(Function::Min),
            "max" => Some(Function::Max),
            "sum" if is_number => Some(Function::Sum),
            "avg" if is_number => Some(Function::Mean),
            _ => None,
        };
        let method = if let Some(function) = function {
            let scale = if let DataType::Decimal128(_, scale) = argument { scale } else { 0 };
            Method::Running { function, cell: cells.value(params.args[0].clone()), scale }
        } else {
            let columns = columns_of(call, input)?.into_iter().map(|index| input.qualified_field(index));
            let fields =
                columns.map(|(relation, field)| (relation.cloned(), field.as_ref().clone().with_nullable(true).into()));
            let schema = DFSchema::new_with_metadata(fields.collect(), input.metadata().clone())?;
            let group = Box::new(WholeGroup::new(call, &schema, None)?);
            let args = group.args.iter().map(|arg| rewrite::value(arg.clone(), &schema)).collect::<Result<_>>()?;
            let cells = schema.columns().into_iter().map(|column| cells.value(column.into())).collect();
            Method::Whole { group, args, schema: schema.inner().clone(), cells }
        };
        let filter =
            params.filter.clone().map(|filter| cells.add(Cell { expr: *filter, is_condition: true, place: None }));
        Ok(Self { variable, filter, kind: call.get_type(input)?, method })
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.method, Method::Running { .. })
    }

    fn passes(&self, row: &Row) -> Result<bool, String> {
        self.filter.map_or(Ok(true), |filter| Ok(matches!(row.cell(filter)?, Value::Boolean(true))))
    }

    /// Adds a row of its variable to a running total.
    pub(super) fn add(&self, total: &mut Total, row: &Row) -> Result<(), String> {
        let Method::Running { function, cell, .. } = self.method else { return Ok(()) };
        let value = if self.passes(row)? { row.cell(cell)? } else { &Value::Null };
        match (function, value, &total.value) {
            (_, Value::Null, _) => return Ok(()),
            (Function::Count, ..) => {}
            (Function::Min, _, Some(least)) if least <= value => {}
            (Function::Max, _, Some(greatest)) if greatest >= value => {}
            (Function::Min | Function::Max, ..) => total.value = Some(value.clone()),
            (_, Value::Double(more), sum) => {
                total.value = Some((sum.as_ref().map_or(0.0, Value::double) + more).into())
            }
            _ => total.exact += i256::from_i128(value.decimal().digits),
        }
        total.count = if matches!(function, Function::Count | Function::Mean) { total.count + 1 } else { 1 };
        Ok(())
    }

    /// The result of a running total.
    pub(super) fn finish(&self, total: Total) -> Outcome<'static> {
        let Method::Running { function, scale, .. } = self.method else { return Ok(Value::Null) };
        match (function, total.value) {
            (Function::Count, _) => Ok(Value::Int(total.count as i64)),
            _ if total.count == 0 => Ok(Value::Null),
            (Function::Mean, Some(sum)) => Ok((sum.double() / total.count as f64).into()),
            (Function::Mean, None) => mean(total.exact, scale, total.count, &self.kind),
            (_, Some(value)) => Ok(value),
            (_, None) => {
                let sum = total.exact.to_i128().and_then(|digits| match self.kind {
                    DataType::Decimal128(precision, _) => {
                        Decimal { digits, scale }.fitted(precision, scale).map(Value::from)
                    }
                    _ => i64::try_from(digits).ok().map(Value::from),
                });
                sum.ok_or_else(|| format!("overflow: a sum does not fit in {}", type_name(&self.kind)))
            }
        }
    }

    /// Its result for a match of `rows`.
    pub(super) fn of(&self, rows: &VecDeque<Row>, runs: &[Run]) -> Outcome<'static> {
        let mut own = rows_of(self.variable, runs).map(|index| &rows[index]);
        let Method::Whole { group, args, schema, cells } = &self.method else {
            let mut total = Total::default();
            return own.try_for_each(|row| self.add(&mut total, row)).and_then(|()| self.finish(total));
        };
        let own = own.filter_map(|row| self.passes(row).map(|passes| passes.then_some(row)).transpose());
        let own = own.collect::<Result<Vec<_>, _>>()?;
        let columns = schema.fields().iter().zip(cells).map(|(field, cell)| {
            Builder::of(field.data_type(), own.iter().map(|row| row.cell(*cell)).collect::<Result<Vec<_>, _>>()?)
        });
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let fold = || -> Result<ArrayRef> {
            let options = RecordBatchOptions::new().with_row_count(Some(own.len())).with_match_field_names(false);
            let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
            group.of(&args.iter().map(|arg| arg.evaluate(&batch)?.into_array(own.len())).collect::<Result<Vec<_>>>()?)
        };
        read(fold().map_err(|error| cause(&error))?.as_ref(), 0).map(|value| value.owned())
    }
}
