//! The narrowest type that holds every value of a sample without loss.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use tailrace_core::schema;

use super::number::{self, Digits};
use super::spelling::TimeFormat;
use super::{Spelling, time};

const BOOLEAN: u8 = 1;
const BIGINT: u8 = 2;
const DOUBLE: u8 = 4;
const DECIMAL: u8 = 8;
const DATE: u8 = 16;
const TIMESTAMP: u8 = 32;

/// The types that every value so far fits. Text fits all, and is also the type of a column with no value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Guess {
    fits: Option<u8>,
    whole_digits: i64,
    fraction_digits: i64,
}

impl Guess {
    /// Takes in a value that is not null and could be of any type.
    pub fn see(&mut self, text: &[u8], spelling: &Spelling) {
        if self.fits == Some(0) {
            return;
        }
        let text = text.trim_ascii();
        let fits = match text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") {
            true => BOOLEAN,
            false => self.as_number(text, spelling.decimal_comma) | as_time(text, spelling),
        };
        self.narrow(fits);
    }

    /// Takes in a value that its format marks as a string, so that it is no number and no boolean.
    pub fn see_string(&mut self, text: &[u8], spelling: &Spelling) {
        if self.fits != Some(0) {
            self.narrow(as_time(text, spelling));
        }
    }

    /// The type for what it has seen.
    pub fn data_type(&self) -> DataType {
        let fits = |kind| self.fits.unwrap_or(0) & kind != 0;
        let digits = self.whole_digits + self.fraction_digits;
        match () {
            () if fits(BOOLEAN) => DataType::Boolean,
            () if fits(DATE) => DataType::Date32,
            () if fits(TIMESTAMP) => schema::timestamp(),
            () if fits(BIGINT) => DataType::Int64,
            () if fits(DOUBLE) => DataType::Float64,
            () if fits(DECIMAL) && digits <= DECIMAL128_MAX_PRECISION.into() => {
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.fraction_digits as i8)
            }
            () => DataType::Utf8,
        }
    }

    fn narrow(&mut self, fits: u8) {
        self.fits = Some(self.fits.unwrap_or(u8::MAX) & fits);
    }

    fn as_number(&mut self, text: &[u8], comma: bool) -> u8 {
        // A plus or a leading zero marks a code or a telephone number, and a number would drop it.
        let digits = Digits::split(text, comma).filter(|digits| !matches!(digits.whole, [b'0', _, ..]));
        let Some(digits) = digits.filter(|_| text[0] != b'+') else { return 0 };
        self.whole_digits = self.whole_digits.max(digits.whole.len() as i64 + digits.exponent);
        self.fraction_digits = self.fraction_digits.max(digits.fraction.len() as i64 - digits.exponent);
        if text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') {
            return match number::integer::<i64>(text, comma) {
                Ok(value) if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => BIGINT | DOUBLE | DECIMAL,
                Ok(_) => BIGINT | DECIMAL,
                Err(_) => DECIMAL,
            };
        }
        let significant = digits.significant();
        let spells_the_same = |again: String| {
            Digits::split(again.as_bytes(), false).is_some_and(|again| again.significant() == significant)
        };
        // Programs print a double with as few digits as tell it apart, or with a fixed number of them.
        let places = significant.len().saturating_sub(1).min(20);
        match number::float::<f64>(text, comma) {
            Ok(value) if spells_the_same(format!("{value:e}")) || spells_the_same(format!("{value:.places$e}")) => {
                DOUBLE | DECIMAL
            }
            _ => DECIMAL,
        }
    }
}

fn as_time(text: &[u8], spelling: &Spelling) -> u8 {
    // Nothing tells a count since the epoch from any other number, or `2024.1.5` from a version.
    let plausible = |format: &TimeFormat| match format {
        TimeFormat::Pattern(_) => true,
        _ => matches!(text.get(4), Some(b'-' | b'/')) || (text.len() >= 10 && text[4] == b'.' && text[7] == b'.'),
    };
    let is_date = plausible(&spelling.date) && !text.contains(&b':') && time::date(text, &spelling.date).is_ok();
    let is_instant =
        plausible(&spelling.timestamp) && matches!(time::any_instant(text, &spelling.timestamp), Ok((_, true)));
    (if is_date { DATE } else { 0 }) | (if is_instant { TIMESTAMP } else { 0 })
}
