//! Our own kernels, as functions that DataFusion can call.

use std::fmt;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result, ScalarValue, exec_err, internal_err};
use datafusion_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use tailrace_core::schema::type_name;

use super::{arithmetic, cast};
use crate::canonical;
use crate::message::cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    Arithmetic(Operator),
    Negate,
    Cast,
    TryCast,
    /// Casts a total back from the wider type that it was added up in.
    Narrow,
    /// Gives a value the type and form that it has between operators.
    Canonical,
}

impl Kernel {
    pub(crate) fn call(self, result: DataType, args: Vec<Expr>) -> Expr {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::from(Call { kernel: self, result, signature }).call(args)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Call {
    kernel: Kernel,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        "checked"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _args: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // A constant that fails must not fail a branch that no row takes.
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.result)));
        }
        let values = match (self.kernel, call.args.as_slice()) {
            (Kernel::Arithmetic(op), [left, right]) => arithmetic::apply(op, left, right)?,
            (Kernel::Negate, [value]) => arrow::compute::kernels::numeric::neg(&arithmetic::array(value)?)?,
            (Kernel::Cast, [value]) => cast::or_fail(&arithmetic::array(value)?, &self.result)?,
            (Kernel::TryCast, [value]) => cast::or_null(&arithmetic::array(value)?, &self.result)?,
            (Kernel::Narrow, [value]) => cast::or_fail(&arithmetic::array(value)?, &self.result)
                .or_else(|_| exec_err!("overflow: the result does not fit in {}", type_name(&self.result)))?,
            (Kernel::Canonical, [value]) => {
                canonical::mask_children(cast::or_fail(&arithmetic::array(value)?, &self.result)?)?
            }
            (kernel, args) => return internal_err!("{kernel:?} was given {} arguments", args.len()),
        };
        match call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_))) {
            true => ScalarValue::try_from_array(&values, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(values)),
        }
    }
}

/// A kernel's failure, with the rows that caused it, which spares the search for them.
#[derive(Debug)]
pub(crate) struct Suspects {
    /// In rising order.
    pub(crate) rows: Vec<usize>,
    /// How many rows the kernel saw. Under a guard, that is fewer than the batch has.
    pub(crate) among: usize,
    why: String,
}

impl Suspects {
    pub(super) fn error(why: String, among: usize, fails: impl Fn(usize) -> bool) -> DataFusionError {
        DataFusionError::External(Box::new(Self { rows: (0..among).filter(|&row| fails(row)).collect(), among, why }))
    }

    pub(super) fn blame(error: DataFusionError, among: usize, fails: impl Fn(usize) -> bool) -> DataFusionError {
        Self::error(cause(&error), among, fails)
    }

    pub(crate) fn of(error: &DataFusionError) -> Option<&Self> {
        match error {
            DataFusionError::External(error) => error.downcast_ref(),
            _ => None,
        }
    }
}

impl fmt::Display for Suspects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)
    }
}

impl std::error::Error for Suspects {}
