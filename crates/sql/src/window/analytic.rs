//! The functions that need an `over` and are no aggregates, as far as planning needs them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{Result, not_impl_err};
use datafusion_expr::expr::WindowFunction;
use datafusion_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion_expr::{Expr, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Analytic {
    name: String,
    result: DataType,
    signature: Signature,
}

impl Analytic {
    pub(crate) const ROW_NUMBER: &str = "row_number";
    /// Those whose value for a row depends only on the rows before it, and rises.
    pub(crate) const RANKS: [&str; 3] = [Self::ROW_NUMBER, "rank", "dense_rank"];

    /// A call with an empty `over`.
    pub(crate) fn call(name: &str, args: Vec<Expr>, result: DataType) -> WindowFunction {
        let signature = match args.is_empty() {
            true => Signature::nullary(Volatility::Immutable),
            false => Signature::user_defined(Volatility::Immutable),
        };
        WindowFunction::new(Arc::new(WindowUDF::from(Self { name: name.to_owned(), result, signature })), args)
    }
}

impl WindowUDFImpl for Analytic {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, args: &[DataType]) -> Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        not_impl_err!("a function with `over` is a stage of its own")
    }

    fn field(&self, field: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(field.name(), self.result.clone(), true).into())
    }
}
