//! DataFusion's errors in the user's words: without its error classes, and with types as a pipeline file spells them.

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
use tailrace_core::PlanError;

const TYPE_NAMES: [(&str, &str); 12] = [
    ("Timestamp(µs, \"UTC\")", "timestamp"),
    ("Utf8View", "text"),
    ("Utf8", "text"),
    ("Int64", "bigint"),
    ("Int32", "int"),
    ("Float64", "double"),
    ("Float32", "float"),
    ("Date32", "date"),
    ("Decimal128", "decimal"),
    ("Boolean", "boolean"),
    ("Internal error: ", ""),
    ("Error during planning: ", ""),
];

/// What is wrong with a query.
pub(crate) fn mistake(error: DataFusionError) -> PlanError {
    if let DataFusionError::External(own) = error.find_root()
        && let Some(own) = own.downcast_ref::<PlanError>()
    {
        return own.clone();
    }
    let message = cause(&error);
    let message = message.split("\nThis issue was likely caused").next().unwrap_or_default();
    let message = TYPE_NAMES.iter().fold(message.to_owned(), |message, (theirs, ours)| message.replace(theirs, ours));
    PlanError::new(message.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Carries a mistake through DataFusion's results, with its hint and place.
pub(crate) fn refusal(error: PlanError) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// What went wrong, with any values in it untouched.
pub(crate) fn cause(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::ArrowError(error, _) => match error.as_ref() {
            ArrowError::DivideByZero => "division by zero".to_owned(),
            ArrowError::ArithmeticOverflow(why) => {
                format!("overflow: {}", why.trim_start_matches("Overflow happened on: "))
            }
            ArrowError::CastError(why)
            | ArrowError::ComputeError(why)
            | ArrowError::ParseError(why)
            | ArrowError::InvalidArgumentError(why) => why.clone(),
            other => other.to_string(),
        },
        other => other.message().into_owned(),
    }
}
