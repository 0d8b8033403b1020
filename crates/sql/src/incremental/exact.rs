//! Sums with no rounding, so that taking a value away leaves what was there before it came.

use arrow::datatypes::i256;
use num_bigint::BigInt;
use num_traits::{ToPrimitive, Zero};
use tailrace_changes::items;

/// A value that is added up.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    /// Its digits, times 2 to the power of the second.
    Finite(i128, i32),
    /// The index of NaN, of infinity or of its negative.
    Special(usize),
}

impl Number {
    pub(crate) const ONE: Self = Self::Finite(1, 0);

    pub(crate) fn of_double(value: f64) -> Self {
        let (bits, sign) = (value.to_bits(), if value < 0.0 { -1 } else { 1 });
        let (fraction, exponent) = (i128::from(bits & ((1 << 52) - 1)), (bits >> 52 & 0x7ff) as i32);
        let (digits, exponent) = match exponent {
            0x7ff => return Self::Special(if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) }),
            0 if fraction == 0 => return Self::Finite(0, 0),
            0 => (fraction, -1074),
            _ => (fraction | 1 << 52, exponent - 1075),
        };
        Self::Finite(sign * (digits >> digits.trailing_zeros()), exponent + digits.trailing_zeros() as i32)
    }

    /// Both must be doubles, whose digits leave room for a product.
    pub(crate) fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::Finite(one, own), Self::Finite(other, more)) => Self::Finite(one * other, own + more),
            _ => Self::Special(0),
        }
    }
}

/// A sum of numbers. Most fit in its small part, and the rest goes to the large one.
#[derive(Clone, Default)]
pub(crate) struct Exact {
    digits: i128,
    exponent: i32,
    large: Option<Box<Large>>,
}

/// A number of any size, and how many there are of each [special](Number::Special) value.
#[derive(Clone, Default)]
pub(crate) struct Large {
    digits: BigInt,
    exponent: i32,
    specials: [i64; 3],
}

/// The flags in the first number of a stored sum.
const IS_WIDE: i64 = 1;
const HAS_LARGE: i64 = 2;

impl Exact {
    #[inline]
    pub(crate) fn add(&mut self, number: Number, weight: i64) {
        match number {
            Number::Special(index) => self.large.get_or_insert_default().specials[index] += weight,
            Number::Finite(digits, exponent) => {
                let term = if weight == 1 { Some(digits) } else { digits.checked_mul(weight.into()) };
                if term.and_then(|term| self.add_small(term, exponent)).is_none() {
                    self.large.get_or_insert_default().add(BigInt::from(digits) * weight, exponent);
                }
            }
        }
    }

    #[inline]
    fn add_small(&mut self, term: i128, exponent: i32) -> Option<()> {
        let scaled = |digits: i128, by: i32| match by {
            _ if by == 0 || digits == 0 => Some(digits),
            ..127 => digits.checked_mul(1 << by),
            _ => None,
        };
        let least = match (self.digits, term) {
            (0, _) => exponent,
            (_, 0) => self.exponent,
            _ => exponent.min(self.exponent),
        };
        self.digits = scaled(self.digits, self.exponent - least)?.checked_add(scaled(term, exponent - least)?)?;
        self.exponent = least;
        Some(())
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: &Self, weight: i64) {
        self.add(Number::Finite(other.digits, other.exponent), weight);
        if let Some(other) = &other.large {
            let own = self.large.get_or_insert_default();
            own.add(&other.digits * weight, other.exponent);
            own.specials.iter_mut().zip(other.specials).for_each(|(own, more)| *own += more * weight);
        }
    }

    /// Its value, if it is a count.
    #[inline]
    pub(crate) fn count(&self) -> i64 {
        self.digits.clamp(0, i64::MAX.into()) as i64
    }

    /// Its value, if it is a sum of integers.
    #[inline]
    pub(crate) fn integer(&self) -> Option<i256> {
        if self.large.is_none() {
            return Some(i256::from_i128(self.digits));
        }
        let digits = self.whole().digits.to_signed_bytes_le();
        let mut bytes = [if digits.last() >= Some(&0x80) { u8::MAX } else { 0 }; 32];
        bytes.get_mut(..digits.len())?.copy_from_slice(&digits);
        Some(i256::from_le_bytes(bytes))
    }

    /// NaN or an infinity, if it has one.
    pub(crate) fn special(&self) -> Option<f64> {
        match self.large.as_ref()?.specials.map(|count| count > 0) {
            [true, ..] | [_, true, true] => Some(f64::NAN),
            [_, true, _] => Some(f64::INFINITY),
            [.., true] => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }

    /// The nearest double.
    pub(crate) fn double(&self) -> f64 {
        match &self.large {
            None => scaled(self.digits as f64, self.exponent),
            Some(_) => self.special().unwrap_or_else(|| self.whole().double()),
        }
    }

    fn whole(&self) -> Large {
        let mut whole = self.large.as_deref().cloned().unwrap_or_default();
        whole.add(self.digits.into(), self.exponent);
        whole
    }

    /// The nearest double to `a × b − c × d`.
    pub(crate) fn determinant(factors: [&Self; 4]) -> f64 {
        let ([a, b, c, d], mut result) = (factors.map(Self::whole), Large::default());
        result.add(a.digits * b.digits, a.exponent + b.exponent);
        result.add(-c.digits * d.digits, c.exponent + d.exponent);
        if factors.iter().any(|factor| factor.special().is_some()) { f64::NAN } else { result.double() }
    }

    #[inline]
    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        let (narrow, large) = (i64::try_from(self.digits), self.large.as_ref());
        let large = large.filter(|large| !large.digits.is_zero() || large.specials != [0; 3]);
        let flags = IS_WIDE * i64::from(narrow.is_err()) + HAS_LARGE * i64::from(large.is_some());
        items::put_number(out, i64::from(self.exponent) << 2 | flags);
        match narrow {
            Ok(digits) => items::put_number(out, digits),
            Err(_) => items::put_bytes(out, &[&self.digits.to_le_bytes()]),
        }
        if let Some(large) = large {
            items::put(out, &[&large.digits.to_signed_bytes_le()], large.exponent.into());
            large.specials.iter().for_each(|count| items::put_number(out, *count));
        }
    }

    /// The reverse of [`put`](Self::put). With no bytes left, it is zero.
    #[inline]
    pub(crate) fn take(bytes: &mut &[u8]) -> Self {
        let head = items::take_number(bytes);
        let digits = match head & IS_WIDE {
            0 => items::take_number(bytes).into(),
            _ => items::take_bytes(bytes).try_into().map_or(0, i128::from_le_bytes),
        };
        let large = (head & HAS_LARGE != 0).then(|| {
            let (digits, exponent) =
                (BigInt::from_signed_bytes_le(items::take_bytes(bytes)), items::take_number(bytes));
            Box::new(Large { digits, exponent: exponent as i32, specials: [(); 3].map(|()| items::take_number(bytes)) })
        });
        Self { digits, exponent: (head >> 2) as i32, large }
    }
}

impl Large {
    fn add(&mut self, digits: BigInt, exponent: i32) {
        let least = exponent.min(self.exponent);
        self.digits = (std::mem::take(&mut self.digits) << (self.exponent - least)) + (digits << (exponent - least));
        self.exponent = least;
    }

    fn double(&self) -> f64 {
        // The lowest bit that is kept says whether any below it is set, which is all that rounding needs.
        let dropped = self.digits.bits().saturating_sub(100);
        let is_inexact = self.digits.trailing_zeros().is_some_and(|zeros| zeros < dropped);
        let kept = (&self.digits >> dropped).to_i128().unwrap_or_default() | i128::from(is_inexact);
        scaled(kept as f64, self.exponent + dropped as i32)
    }
}

/// `value` times 2 to the power of `exponent`, which may itself be no double.
fn scaled(value: f64, exponent: i32) -> f64 {
    let half = (exponent / 2).clamp(-1000, 1000);
    if value == 0.0 { 0.0 } else { value * 2_f64.powi(half) * 2_f64.powi((exponent - half).clamp(-1022, 1023)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[(f64, i64)]) -> f64 {
        let (mut sum, mut stored) = (Exact::default(), Vec::new());
        for (value, weight) in terms {
            sum.add(Number::of_double(*value), *weight);
            stored.clear();
            sum.put(&mut stored);
            sum = Exact::take(&mut &stored[..]);
        }
        sum.double()
    }

    #[test]
    fn a_value_that_is_taken_away_leaves_no_trace() {
        for passing in [1e300, -1e-300, f64::MAX, f64::INFINITY, f64::NAN, 5e-324] {
            assert_eq!(sum(&[(0.1, 1), (passing, 3), (0.2, 1), (passing, -3)]), 0.1 + 0.2);
        }
    }

    #[test]
    fn a_sum_is_rounded_once() {
        assert_eq!(sum(&[(0.1, 1); 10]), 1.0);
        assert_eq!(sum(&[(1.0, 1), (2_f64.powi(-53), 1), (2_f64.powi(-300), 1)]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[(-1.0, 1), (-2_f64.powi(-53), 1), (2_f64.powi(-300), 1)]), -1.0);
        assert_eq!(sum(&[(5e-324, 2)]), 1e-323);
        assert!(sum(&[(f64::INFINITY, 1), (f64::NEG_INFINITY, 1)]).is_nan());
    }
}
