//! A closure as a function for queries.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailrace_core::function::{Answers, Argument, Call, Function, Parameter};
use tailrace_core::{Error, PlanError, Planning, Result};

use super::error::{AnyError, of_closure};
use super::record::Shape;
use super::{Reading, Spec, Writing};

/// A function for [`Pipeline::function`](super::Pipeline::function), which calls a closure for each row.
///
/// If `A` is a struct, its fields are the arguments, in their order or by their names. Any other type is the one
/// argument. A null gives a null, unless its parameter is an `Option`. An `Err` fails its row.
pub fn row_function<A, R, E>(call: impl Fn(A) -> Result<R, E> + Send + Sync + 'static) -> Spec
where
    A: Serialize + DeserializeOwned + Send + 'static,
    R: Serialize + DeserializeOwned + Send + 'static,
    E: Into<AnyError>,
{
    let call: Closure<A, R> = Arc::new(move |arguments| call(arguments).map_err(of_closure));
    Spec::planned(move |cx: &mut Planning<'_>| {
        let (name, takes, gives) = (cx.function_name().to_owned(), Shape::of::<A>()?, Shape::of::<R>()?);
        let function: Arc<dyn Function> = Arc::new(RowFunction { name, takes, gives, call: call.clone() });
        Ok(function)
    })
}

type Closure<A, R> = Arc<dyn Fn(A) -> Result<R> + Send + Sync>;

struct RowFunction<A, R> {
    name: String,
    takes: Shape,
    gives: Shape,
    call: Closure<A, R>,
}

impl<A, R> Function for RowFunction<A, R>
where
    A: Serialize + DeserializeOwned + Send + 'static,
    R: Serialize + DeserializeOwned + Send + 'static,
{
    fn bind(&self, arguments: &[Argument]) -> Result<Call, PlanError> {
        let fields = match self.takes.root.data_type() {
            DataType::Struct(fields) if !self.takes.is_lone() => fields.clone(),
            _ => Fields::from(vec![self.takes.root.clone()]),
        };
        let misfit = || {
            let names = Vec::from_iter(fields.iter().map(|field| field.name().as_str())).join(", ");
            PlanError::new(format_args!("`{}` takes the arguments ({names})", self.name))
        };
        if arguments.len() != fields.len() {
            return Err(misfit());
        }
        let (mut parameters, mut columns) = (Vec::new(), Vec::new());
        for (place, argument) in arguments.iter().enumerate() {
            let field = match &argument.name {
                Some(name) => fields.find(name).ok_or_else(misfit)?.1,
                None => &fields[place],
            };
            let kind = if argument.kind.is_null() { field.data_type() } else { &argument.kind };
            parameters.push(Parameter::new(kind.clone()).taking_null(field.is_nullable()));
            columns.push(Field::new(field.name(), kind.clone(), true));
        }
        let columns = Arc::new(Schema::new(columns));
        let (reading, writing) = (Reading::<A>::plan(&columns)?, Writing::<R>::of_type()?);
        let is_lone = self.gives.is_lone();
        let result = match is_lone {
            true => writing.schema.field(0).data_type().clone(),
            false => DataType::Struct(writing.schema.fields().clone()),
        };
        let bound = Bound { columns, reading, writing, is_lone, call: self.call.clone() };
        Ok(Call::new(parameters, result, move |rows| bound.answer(rows)))
    }
}

struct Bound<A, R> {
    /// The arguments, under the names of their fields.
    columns: SchemaRef,
    reading: Reading<A>,
    writing: Writing<R>,
    /// Whether the result is one value, rather than a struct.
    is_lone: bool,
    call: Closure<A, R>,
}

impl<A, R> Bound<A, R>
where
    A: Serialize + DeserializeOwned + Send + 'static,
    R: Serialize + DeserializeOwned + Send + 'static,
{
    fn answer(&self, rows: &RecordBatch) -> Result<Answers> {
        let read = self.reading.of(&RecordBatch::try_new(self.columns.clone(), rows.columns().to_vec())?);
        let (mut results, mut failed) = (Vec::new(), Vec::<(usize, Error)>::new());
        for row in 0..rows.num_rows() {
            match read(row).and_then(&*self.call) {
                Ok(result) => results.push((row, result)),
                Err(error) if error.is_about_a_record() => failed.push((row, error)),
                Err(error) => return Err(error),
            }
        }
        let write = |results: &[(usize, R)]| self.writing.write(results.iter().map(|(_, result)| result));
        // One result that does not fit spoils the columns, so it is looked for and the rest are written again.
        let written = write(&results).or_else(|_| {
            results.retain(|own| write(std::slice::from_ref(own)).map_err(|why| failed.push((own.0, why))).is_ok());
            write(&results)
        })?;
        let mut values: ArrayRef =
            if self.is_lone { written.column(0).clone() } else { Arc::new(StructArray::from(written)) };
        if !failed.is_empty() {
            let mut sources = vec![None; rows.num_rows()];
            results.iter().zip(0_u32..).for_each(|((row, _), source)| sources[*row] = Some(source));
            values = take(&values, &UInt32Array::from(sources), None)?;
        }
        Ok(Answers { values, failed })
    }
}
