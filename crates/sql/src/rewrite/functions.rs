//! The functions that a stream needs beyond DataFusion's: `error`, and a clock that moves.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{DataFusionError, Result, ScalarValue};
use datafusion_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion_expr::{ScalarFunctionArgs, ScalarUDFImpl, Signature};
use tailrace_core::schema::timestamp;

pub(crate) fn own_functions() -> Vec<Arc<ScalarUDF>> {
    let functions = [
        ScalarUDF::from(Fail(Signature::string(1, Volatility::Volatile))),
        clock("now", timestamp()).with_aliases(["current_timestamp"]),
        clock("current_date", DataType::Date32).with_aliases(["today"]),
        clock("current_time", DataType::Time64(TimeUnit::Microsecond)),
    ];
    functions.map(Arc::new).into()
}

/// DataFusion's own clock stops when the query is planned.
fn clock(name: &str, kind: DataType) -> ScalarUDF {
    let result = kind.clone();
    let read = move |_: &[ColumnarValue]| {
        let now = ScalarValue::TimestampMicrosecond(Some(chrono::Utc::now().timestamp_micros()), Some("UTC".into()));
        now.cast_to(&kind).map(ColumnarValue::Scalar)
    };
    create_udf(name, Vec::new(), result, Volatility::Volatile, Arc::new(read))
}

/// `error('why')`. Its type is that of `null`, so it fits any branch of a `case`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Fail(Signature);

impl ScalarUDFImpl for Fail {
    fn name(&self) -> &str {
        "error"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _args: &[DataType]) -> Result<DataType> {
        Ok(DataType::Null)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let why = match call.args.first() {
            Some(ColumnarValue::Scalar(why)) if call.number_rows > 0 => why.clone(),
            Some(ColumnarValue::Array(why)) if call.number_rows > 0 => ScalarValue::try_from_array(why, 0)?,
            _ => return Ok(ColumnarValue::Array(new_null_array(&DataType::Null, 0))),
        };
        Err(DataFusionError::Execution(why.try_as_str().flatten().unwrap_or("error(null)").to_owned()))
    }
}
