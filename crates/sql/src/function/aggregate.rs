//! The aggregate functions, as far as planning needs them. `window` has what they keep and compute.

use arrow::datatypes::DataType;
use datafusion_common::{Result, not_impl_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use tailrace_core::PlanError;

use super::Type::{self, Any, BigInt, Boolean, Double, Float, Int, Interval, Item, List, Text};
use super::{Call, Function, QUOTIENT_PLACES};
use crate::types::{self, DURATION, Typed};
use crate::words::DURATION_OF;

pub(crate) const SECTION: &str = "Aggregates";

type Entry = (&'static str, &'static [&'static str], &'static str, &'static str);

const OF_ONE_DOUBLE: [Entry; 5] = [
    ("stddev", &["stddev_samp"], "The standard deviation of a sample.", "stddev(qty)"),
    ("stddev_pop", &[], "The standard deviation of a population.", "stddev_pop(qty)"),
    ("var", &["var_samp", "var_sample", "variance"], "The variance of a sample.", "var_samp(qty)"),
    ("var_pop", &["var_population"], "The variance of a population.", "var_pop(qty)"),
    ("approx_median", &[], "About the middle value, in bounded memory.", "approx_median(qty)"),
];
const OF_TWO_DOUBLES: [Entry; 11] = [
    ("corr", &[], "The correlation of two numbers.", "corr(price, qty)"),
    ("covar_samp", &["covar"], "The covariance of a sample.", "covar_samp(price, qty)"),
    ("covar_pop", &[], "The covariance of a population.", "covar_pop(price, qty)"),
    ("regr_slope", &[], "The slope of the line that best fits y, which comes first, to x.", "regr_slope(price, qty)"),
    ("regr_intercept", &[], "The y at which that line meets x = 0.", "regr_intercept(price, qty)"),
    ("regr_r2", &[], "The square of the correlation.", "regr_r2(price, qty)"),
    ("regr_avgx", &[], "The mean of x, over the rows that have both.", "regr_avgx(price, qty)"),
    ("regr_avgy", &[], "The mean of y, over the rows that have both.", "regr_avgy(price, qty)"),
    ("regr_sxx", &[], "The sum of the squares of x's distances from its mean.", "regr_sxx(price, qty)"),
    ("regr_syy", &[], "The sum of the squares of y's distances from its mean.", "regr_syy(price, qty)"),
    ("regr_sxy", &[], "The sum of the products of both distances.", "regr_sxy(price, qty)"),
];
const OF_ANYTHING: [Entry; 5] = [
    ("min", &[], "The least value.", "min(item)"),
    ("max", &[], "The greatest value.", "max(price)"),
    (
        "first_value",
        &["first"],
        "The first value, by event time or by its `order by`.",
        "first_value(item order by qty)",
    ),
    ("last_value", &["last"], "The last value, by event time or by its `order by`.", "last_value(item order by qty)"),
    ("any_value", &[], "One of the values that are not null.", "any_value(item) is not null"),
];
const OF_INTEGERS: [Entry; 3] = [
    ("bit_and", &[], "The bits that every integer has.", "bit_and(qty)"),
    ("bit_or", &[], "The bits that any integer has.", "bit_or(qty)"),
    ("bit_xor", &[], "The bits that an odd number of the integers have.", "bit_xor(qty)"),
];
const OF_BOOLEANS: [Entry; 2] = [
    ("bool_and", &["every"], "Whether every value is true.", "bool_and(qty > 1)"),
    ("bool_or", &[], "Whether any value is true.", "bool_or(qty > 1)"),
];
const BY_ANOTHER: [Entry; 2] = [
    (
        "arg_max",
        &["max_by", "argmax"],
        "The first argument in the row whose second is greatest. Rows with a null in either are skipped.",
        "arg_max(item, price)",
    ),
    (
        "arg_min",
        &["min_by", "argmin"],
        "The first argument in the row whose second is least. Rows with a null in either are skipped.",
        "arg_min(item, price)",
    ),
];

pub(super) fn functions() -> Vec<Function> {
    let of = |(name, aliases, about, example): Entry| Function::new(name, about, example).aliases(aliases);
    let mut functions = vec![
        Function::new("count", "How many values are not null. `count(*)` counts rows.", "count(*)").planned(
            &[Any],
            BigInt,
            plain,
        ),
        Function::new("count_if", "How many values are true.", "count_if(qty > 1)").planned(
            &[Boolean],
            BigInt,
            |mut call| {
                call.args[0] = super::call("nullif", [call.args[0].clone(), Typed::of_scalar(false)])?;
                plain(Call::new("count", call.args, call.result))
            },
        ),
        Function::new(
            "sum",
            "The total. That of integers or decimals is exact, and fails if it does not fit.",
            "sum(price)",
        )
        .planned(&[Int], BigInt, |mut call| {
            call.args[0] = call.args[0].clone().cast(&DataType::Int64)?;
            plain(call)
        })
        .planned(&[BigInt], BigInt, |call| Ok(Typed { divides_exactly: true, ..plain(call)? }))
        .planned(&[Type::Decimal], Type::Decimal, |call| {
            let (whole, places) = types::digits(&call.result).unwrap_or_default();
            plain(call.giving(DataType::Decimal128((whole + places + 10).min(38) as u8, places)))
        })
        .planned(&[Double], Double, plain)
        .planned(&[Interval], Interval, of_durations),
        Function::new("avg", "The mean. That of decimals is rounded to 16 places.", "avg(price)")
            .aliases(&["mean"])
            .planned(&[BigInt], Double, plain)
            .planned(&[Type::Decimal], Type::Decimal, |call| {
                let (whole, places) = types::digits(&call.result).unwrap_or_default();
                plain(call.giving(types::decimal(whole, places.max(QUOTIENT_PLACES))))
            })
            .planned(&[Double], Double, plain)
            .planned(&[Interval], Interval, of_durations),
        Function::new("median", "The middle value, or the mean of the two in the middle.", "median(qty)")
            .planned(&[Double], Double, plain)
            .planned(&[BigInt], Double, as_doubles)
            .planned(&[Type::Decimal], Type::Decimal, plain)
            .planned(&[Float], Float, plain),
        Function::new(
            "percentile_cont",
            "The value that a fraction of the values is below, between the two nearest. It also takes `within group`.",
            "percentile_cont(0.75) within group (order by qty)",
        )
        .aliases(&["quantile_cont"])
        .planned(&[Double, Double], Double, plain),
        Function::new(
            "percentile_disc",
            "The first value that a fraction of the values is at or below. It also takes `within group`.",
            "percentile_disc(0.75) within group (order by qty)",
        )
        .aliases(&["quantile_disc"])
        .planned(&[Item, Double], Item, |call| match call.constant(1, "a fraction")?.double() {
            0.0..=1.0 => plain(call),
            _ => Err(PlanError::new("`percentile_disc` needs a fraction from 0 to 1")),
        }),
        Function::new(
            "mode",
            "The most frequent value, or the least of several. It also takes `within group`.",
            "mode(item)",
        )
        .planned(&[Item], Item, plain),
        Function::new(
            "approx_percentile_cont",
            "About what `percentile_cont` gives, in bounded memory. A third argument is the size of its sketch.",
            "approx_percentile_cont(qty, 1.0)",
        )
        .aliases(&["approx_quantile"])
        .planned(&[Double, Double, BigInt], Double, plain)
        .optional(1),
        Function::new(
            "approx_percentile_cont_with_weight",
            "The same, with a weight after each value.",
            "approx_percentile_cont_with_weight(qty, 1, 1.0)",
        )
        .planned(&[Double, Double, Double, BigInt], Double, plain)
        .optional(1),
        Function::new(
            "approx_distinct",
            "About how many different values there are, in bounded memory.",
            "approx_distinct(item)",
        )
        .aliases(&["approx_count_distinct"])
        .planned(&[Any], BigInt, plain),
        Function::new(
            "array_agg",
            "The values as an array, nulls included, by event time or by its `order by`.",
            "array_agg(qty order by qty desc)",
        )
        .aliases(&["list"])
        .planned(&[Item], List, plain),
        Function::new(
            "string_agg",
            "The texts, joined by a separator or a comma, by event time or by its `order by`.",
            "string_agg(item, '+' order by item)",
        )
        .aliases(&["listagg", "group_concat"])
        .planned(&[Any, Text], Text, |mut call| {
            call.args.resize(2, Typed::of_scalar(","));
            call.constant(1, "a separator")?;
            call.args[0] = call.args[0].clone().cast(&DataType::Utf8)?;
            plain(call)
        })
        .optional(1),
        Function::new("regr_count", "How many rows have both numbers.", "regr_count(price, qty)").planned(
            &[Double, Double],
            BigInt,
            plain,
        ),
    ];
    functions.extend(OF_ANYTHING.map(|entry| of(entry).planned(&[Item], Item, plain)));
    functions.extend(BY_ANOTHER.map(|entry| of(entry).planned(&[Item, Any], Item, plain)));
    functions.extend(OF_BOOLEANS.map(|entry| of(entry).planned(&[Boolean], Boolean, plain)));
    functions.extend(OF_INTEGERS.map(|entry| of(entry).planned(&[BigInt], BigInt, plain).planned(&[Int], Int, plain)));
    functions.extend(OF_ONE_DOUBLE.map(|entry| of(entry).planned(&[Double], Double, plain)));
    functions.extend(OF_TWO_DOUBLES.map(|entry| of(entry).planned(&[Double, Double], Double, plain)));
    functions
}

pub(crate) fn plain(call: Call) -> Result<Typed, PlanError> {
    let planned = Planned {
        name: call.name,
        result: call.result.clone(),
        signature: Signature::user_defined(Volatility::Immutable),
    };
    Ok(Typed::new(AggregateUDF::from(planned).call(call.args.into_iter().map(|arg| arg.expr).collect()), call.result))
}

fn as_doubles(mut call: Call) -> Result<Typed, PlanError> {
    call.args[0] = call.args[0].clone().cast(&DataType::Float64)?;
    plain(call)
}

/// Intervals are added up as microseconds, so one with months fails its row.
fn of_durations(mut call: Call) -> Result<Typed, PlanError> {
    let duration =
        Call::new(DURATION_OF, std::mem::take(&mut call.args), DURATION).rows(|args| match args[0].interval().months {
            0 => Ok(args[0].clone()),
            _ => Err("months differ in length, so an interval that has them cannot be added up".to_owned()),
        });
    plain(Call::new(call.name, vec![duration], DURATION))
}

/// An aggregate function whose types are settled.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Planned {
    name: &'static str,
    result: DataType,
    signature: Signature,
}

impl AggregateUDFImpl for Planned {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, args: &[DataType]) -> Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn return_type(&self, _args: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn accumulator(&self, _args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        not_impl_err!("an aggregate is a stage of its own")
    }
}
