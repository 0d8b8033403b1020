//! Calls of the pipeline's own functions.

pub(crate) mod ledger;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, filter_record_batch, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::tree_node::TreeNode;
use datafusion_common::{DataFusionError, exec_err};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use tailrace_core::function::{Answers, Argument, Call, NamedFunction};
use tailrace_core::schema::type_name;
use tailrace_core::{Error, PlanError, Result};

use crate::canonical;
use crate::types::{Typed, relaxed};
use crate::value::can_cast;

/// The functions that a query may call, and those that it does.
#[derive(Default)]
pub(crate) struct Functions {
    known: Vec<NamedFunction>,
    called: RefCell<BTreeSet<usize>>,
}

impl Functions {
    pub(crate) fn new(known: Vec<NamedFunction>) -> Self {
        Self { known, called: RefCell::default() }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.known.iter().map(|known| known.name.as_str())
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.names().position(|known| known.eq_ignore_ascii_case(name))
    }

    /// A call of the function that was [found](Self::find). An argument may be given by its name.
    pub(crate) fn call(&self, index: usize, args: Vec<(Option<String>, Typed)>) -> Result<Typed, PlanError> {
        let NamedFunction { name, function } = &self.known[index];
        if args.windows(2).any(|pair| pair[0].0.is_some() && pair[1].0.is_none()) {
            return Err(PlanError::new(format_args!("the named arguments of `{name}` must come last")));
        }
        let outside = |kind: &DataType| if kind.is_null() { DataType::Null } else { canonical::type_of(kind) };
        let arguments = Vec::from_iter(args.iter().map(|(name, arg)| Argument::new(name.clone(), outside(&arg.kind))));
        let call = function.bind(&arguments)?;
        if call.parameters.len() != args.len() {
            let count = call.parameters.len();
            return Err(PlanError::new(format_args!("`{name}` takes {count} arguments, not {}", args.len())));
        }
        let args = args.into_iter().zip(&call.parameters).map(|((_, arg), parameter)| {
            if !can_cast(&arg.kind, &parameter.kind) {
                let (wanted, found) = (type_name(&parameter.kind), type_name(&arg.kind));
                return Err(PlanError::new(format_args!("`{name}` takes {wanted}, not {found}")));
            }
            Ok(arg.cast(&parameter.kind)?.expr)
        });
        let args = args.collect::<Result<Vec<_>, _>>()?;
        self.called.borrow_mut().insert(index);

        let fields = call.parameters.iter().map(|parameter| Field::new("argument", parameter.kind.clone(), true));
        let (columns, result) = (Arc::new(Schema::new(Vec::from_iter(fields))), relaxed(&call.result));
        let signature = match args.is_empty() {
            true => Signature::nullary(Volatility::Volatile),
            false => Signature::user_defined(Volatility::Volatile),
        };
        let names = arguments.into_iter().map(|argument| argument.name).collect();
        let own = UserCall { name: name.to_lowercase(), names, call, columns, result: result.clone(), signature };
        Ok(Typed::new(ScalarUDF::from(own).call(args), result))
    }

    pub(crate) fn called(&self) -> Vec<NamedFunction> {
        self.called.borrow().iter().map(|index| self.known[*index].clone()).collect()
    }
}

pub(crate) fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<UserCall>())
}

pub(crate) fn has_call(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_call(part))).unwrap_or(false)
}

/// Whether `expr` means another value wherever it is computed, as `random()` does. A pipeline's function may vary too,
/// but it is computed once for a row, so it can be the key of a join.
pub(crate) fn is_random(expr: &Expr) -> bool {
    expr.exists(|part| Ok(part.is_volatile_node() && !is_call(part))).unwrap_or(true)
}

struct UserCall {
    name: String,
    /// Those that the arguments are given by.
    names: Vec<Option<String>>,
    call: Call,
    /// One for each argument.
    columns: SchemaRef,
    result: DataType,
    signature: Signature,
}

impl UserCall {
    /// A value for each row, which is null if it fails or has a null that the function does not take.
    fn answer(&self, args: &RecordBatch) -> Result<Answers> {
        let strict = args.columns().iter().zip(&self.call.parameters).filter(|(_, parameter)| !parameter.takes_null);
        let valid = strict.fold(None, |valid: Option<NullBuffer>, (arg, _)| {
            NullBuffer::union(valid.as_ref(), arg.logical_nulls().as_ref())
        });
        let Some(valid) = valid.filter(|valid| valid.null_count() > 0) else { return self.compute(args) };
        let places = Vec::from_iter(valid.valid_indices());
        let Answers { values, failed } =
            self.compute(&filter_record_batch(args, &BooleanArray::from(valid.into_inner()))?)?;
        let mut sources = vec![None; args.num_rows()];
        places.iter().zip(0_u32..).for_each(|(place, source)| sources[*place] = Some(source));
        let failed = failed.into_iter().map(|(row, error)| (places[row], error)).collect();
        Ok(Answers { values: take(&values, &UInt32Array::from(sources), None)?, failed })
    }

    fn compute(&self, args: &RecordBatch) -> Result<Answers> {
        let (count, place) = (args.num_rows(), format!("`{}`", self.name));
        let nulls = |failed| Answers { values: new_null_array(&self.result, count), failed };
        if count == 0 {
            return Ok(nulls(Vec::new()));
        }
        let Answers { values, failed } = match (self.call.compute)(args) {
            Err(error) if error.is_about_a_record() => nulls((0..count).map(|row| (row, error.clone())).collect()),
            answers => answers.map_err(|error| error.context(format_args!("the function {place}")))?,
        };
        // A function may be anyone's, and its mistakes should not surface elsewhere.
        let is_in_range = values.len() == count && failed.iter().all(|(row, _)| *row < count);
        if !is_in_range || relaxed(values.data_type()) != self.result {
            let (wanted, found) = (type_name(&self.result), type_name(values.data_type()));
            let why = format!("it was to give {count} values of {wanted}, and gave {} of {found}", values.len());
            return Err(Error::fatal(why).context(format_args!("the function {place}")));
        }
        let mut values = cast(&values, &self.result)?;
        if !failed.is_empty() {
            let mut sources = Vec::from_iter((0..count as u32).map(Some));
            failed.iter().for_each(|(row, _)| sources[*row] = None);
            values = take(&values, &UInt32Array::from(sources), None)?;
        }
        Ok(Answers { values, failed: failed.into_iter().map(|(row, error)| (row, error.context(&place))).collect() })
    }
}

impl ScalarUDFImpl for UserCall {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, args: &[DataType]) -> datafusion_common::Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn return_type(&self, _args: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        let (count, args) = (call.number_rows, call.args.into_iter());
        let mut args = args.map(|arg| arg.into_array(count)).collect::<datafusion_common::Result<Vec<_>>>()?;
        let numbers = args.split_off(self.columns.fields().len()).pop();
        let args = args.iter().zip(self.columns.fields()).map(|(arg, field)| cast(arg, field.data_type()));
        let (args, options) = (args.collect::<Result<Vec<ArrayRef>, _>>()?, RecordBatchOptions::new());
        let args = RecordBatch::try_new_with_options(self.columns.clone(), args, &options.with_row_count(Some(count)))?;

        let values = match numbers {
            Some(numbers) => {
                let site = std::ptr::from_ref(self).addr();
                ledger::answer(site, numbers.as_primitive(), &args, |args| self.answer(args))
            }
            // In a lambda the rows are an array's items, which have no numbers.
            None => match self.answer(&args) {
                Ok(Answers { failed, .. }) if !failed.is_empty() => return exec_err!("{}", failed[0].1),
                answers => answers.map(|answers| answers.values),
            },
        };
        match values {
            Ok(values) => Ok(ColumnarValue::Array(values)),
            Err(error) if ledger::abort(&error) => Ok(ColumnarValue::Array(new_null_array(&self.result, count))),
            Err(error) => Err(DataFusionError::Execution(error.to_string())),
        }
    }
}

impl fmt::Debug for UserCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for UserCall {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.names, &self.result) == (&other.name, &other.names, &other.result)
    }
}

impl Eq for UserCall {}

impl Hash for UserCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.result).hash(state);
    }
}
