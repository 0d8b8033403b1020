//! The aggregates that are formulas of a few sums, so that a row is taken away by subtracting it.
//!
//! Of the arguments `a` and `b`, each keeps the first few of these sums: 1, `a`, `a²`, `b`, `b²` and `ab`.

use arrow::datatypes::{DataType, Decimal128Type, DecimalType, i256};
use tailrace_core::schema::type_name;

use super::exact::{Exact, Number};
use crate::value::Value;
use crate::window::mean;

/// How many sums the aggregate of this name keeps, if it is one of these.
pub(crate) fn sums_of(name: &str) -> Option<usize> {
    Some(match name {
        "count" | "regr_count" | "approx_distinct" => 1,
        "sum" | "avg" => 2,
        "stddev" | "stddev_pop" | "var" | "var_pop" => 3,
        "corr" | "covar_samp" | "covar_pop" => 6,
        _ if name.starts_with("regr_") => 6,
        _ => return None,
    })
}

pub(crate) struct Totals {
    pub(crate) name: String,
    pub(crate) sums: usize,
    /// The type of its arguments, and of its result.
    pub(crate) argument: DataType,
    pub(crate) result: DataType,
}

impl Totals {
    /// Adds a row, by its encoded arguments, of which none is null.
    #[inline]
    pub(crate) fn add(&self, sums: &mut [Exact], mut row: &[u8], weight: i64) {
        sums[0].add(Number::ONE, weight);
        if self.sums == 1 {
            return;
        }
        let a = self.number(&mut row);
        sums[1].add(a, weight);
        if self.sums > 2 {
            sums[2].add(a.times(a), weight);
        }
        if self.sums > 3 {
            let b = self.number(&mut row);
            sums[3..].iter_mut().zip([b, b.times(b), a.times(b)]).for_each(|(sum, term)| sum.add(term, weight));
        }
    }

    #[inline]
    fn number(&self, row: &mut &[u8]) -> Number {
        fn value<const BYTES: usize>(row: &mut &[u8]) -> [u8; BYTES] {
            row.split_off(..1 + BYTES).and_then(<[u8]>::last_chunk).copied().unwrap_or([0; BYTES])
        }
        match self.argument {
            DataType::Float64 => Number::of_double(f64::from_le_bytes(value(row))),
            DataType::Decimal128(..) => Number::Finite(i128::from_le_bytes(value(row)), 0),
            _ => Number::Finite(i64::from_le_bytes(value(row)).into(), 0),
        }
    }

    /// Adds its encoded result to `out`.
    #[inline]
    pub(crate) fn finish(&self, sums: &[Exact], out: &mut Vec<u8>) -> Result<(), String> {
        let overflow = || format!("overflow: the result does not fit in {}", type_name(&self.result));
        let mut put = |bytes: Option<&[u8]>| {
            out.push(bytes.is_some().into());
            out.extend_from_slice(bytes.unwrap_or_default());
        };
        match sums[0].count() {
            count if self.sums == 1 => put(Some(&count.to_le_bytes())),
            0 => put(None),
            _ if self.argument.is_floating() => match self.statistic(sums) {
                Some(value) if !value.is_finite() && sums.iter().all(|sum| sum.special().is_none()) => {
                    return Err(overflow());
                }
                value => put(value.map(f64::to_le_bytes).as_ref().map(|bytes| &bytes[..])),
            },
            count => {
                let total = sums[1].integer().ok_or_else(overflow)?;
                let digits = if self.name == "sum" { total.to_i128() } else { Some(self.mean(total, count)?) };
                match (digits.ok_or_else(overflow)?, &self.result) {
                    (digits, DataType::Decimal128(precision, _))
                        if Decimal128Type::is_valid_decimal_precision(digits, *precision) =>
                    {
                        put(Some(&digits.to_le_bytes()));
                    }
                    (_, DataType::Decimal128(..)) => return Err(overflow()),
                    (digits, _) => put(Some(&i64::try_from(digits).map_err(|_| overflow())?.to_le_bytes())),
                }
            }
        }
        Ok(())
    }

    /// The mean of exact numbers, as the integer that holds it in its type.
    fn mean(&self, total: i256, count: i64) -> Result<i128, String> {
        let scale = if let DataType::Decimal128(_, scale) = self.argument { scale } else { 0 };
        Ok(match mean(total, scale, count.cast_unsigned(), &self.result)? {
            Value::Decimal(mean) => mean.digits,
            Value::Interval(mean) => mean.total_nanos() / 1000,
            mean => mean.double().to_bits().cast_signed().into(),
        })
    }

    /// The result for one or more doubles.
    fn statistic(&self, sums: &[Exact]) -> Option<f64> {
        let count = sums[0].count() as f64;
        // Each is the count times a sum of products of distances from the mean.
        let spread = |product: usize, one: usize, other: usize| {
            Exact::determinant([&sums[0], &sums[product], &sums[one], &sums[other]])
        };
        let (aa, bb, ab) = (|| spread(2, 1, 1), || spread(4, 3, 3), || spread(5, 1, 3));
        let over = |dividend: f64, divisor: f64| (divisor != 0.0).then(|| dividend / divisor);
        let (population, sample) = (count * count, count * (count - 1.0));
        match self.name.as_str() {
            "sum" => Some(sums[1].double()),
            "avg" | "regr_avgy" => over(sums[1].double(), count),
            "regr_avgx" => over(sums[3].double(), count),
            "var" => over(aa(), sample),
            "var_pop" => over(aa(), population),
            "stddev" => over(aa(), sample).map(f64::sqrt),
            "stddev_pop" => over(aa(), population).map(f64::sqrt),
            "covar_samp" => over(ab(), sample),
            "covar_pop" => over(ab(), population),
            "corr" => over(ab(), aa().sqrt() * bb().sqrt()).map(|corr| corr.clamp(-1.0, 1.0)),
            "regr_syy" => over(aa(), count),
            "regr_sxx" => over(bb(), count),
            "regr_sxy" => over(ab(), count),
            "regr_slope" => over(ab(), bb()),
            "regr_intercept" => over(Exact::determinant([&sums[1], &sums[4], &sums[3], &sums[5]]), bb()),
            _ => over(ab(), bb()).map(|slope| over(slope * ab(), aa()).unwrap_or(1.0)),
        }
    }
}
