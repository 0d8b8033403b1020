//! `percentile_disc` and `mode`, which pick one of a group's values. DataFusion's `array_agg` collects those.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use datafusion_common::{DataFusionError, Result, ScalarValue};
use datafusion_expr::expr::AggregateFunctionParams;

use crate::rewrite;
use crate::value::{Value, read};

#[derive(Clone, Copy)]
pub(super) struct OrderedSet {
    /// With none, it picks the most frequent value, or the first of several.
    fraction: Option<f64>,
    is_descending: bool,
}

impl OrderedSet {
    pub(super) fn of(name: &str, params: &AggregateFunctionParams) -> Option<Self> {
        let fraction = match params.args.get(1).cloned().and_then(rewrite::constant) {
            Some(ScalarValue::Float64(fraction)) => fraction,
            _ => None,
        };
        let is_descending = params.order_by.first().is_some_and(|by| !by.asc);
        matches!(name, "percentile_disc" | "mode").then_some(Self { fraction, is_descending })
    }

    /// `groups` has an array of values for each group.
    pub(super) fn of_each(self, groups: &ArrayRef) -> Result<ArrayRef> {
        let groups = groups.as_list::<i32>();
        let (all, mut picked) = (groups.values(), Vec::new());
        for ends in groups.value_offsets().windows(2) {
            let value = |row: i32| Ok((read(all, row as usize)?, row as u32));
            let mut values: Vec<_> =
                (ends[0]..ends[1]).map(value).collect::<Result<_, String>>().map_err(DataFusionError::Execution)?;
            values.retain(|(value, _)| !value.is_null());
            values.sort_by(|(one, _), (other, _)| if self.is_descending { other.cmp(one) } else { one.cmp(other) });
            picked.push(self.among(&values).filter(|_| groups.is_valid(picked.len())));
        }
        Ok(take(all, &UInt32Array::from(picked), None)?)
    }

    fn among(self, sorted: &[(Value<'_>, u32)]) -> Option<u32> {
        let picked = match self.fraction {
            Some(fraction) => sorted.get(((fraction * sorted.len() as f64).ceil() as usize).saturating_sub(1)),
            None => sorted.chunk_by(|one, other| one.0 == other.0).rev().max_by_key(|same| same.len())?.first(),
        };
        picked.map(|(_, row)| *row)
    }
}
