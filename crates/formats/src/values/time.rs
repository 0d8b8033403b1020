//! Dates and instants from text, in the spelling that a column's format names.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use tailrace_core::zone::Zone;
use tailrace_core::{PlanError, schema};

use super::calendar::DateOrder;
use super::calendar::{self, DAY_NS, SECOND_NS, days};
use super::flaw::Flaw;
use super::number::{Digits, plain_integer};
use super::pattern::Pattern;

const DAY: i128 = DAY_NS as i128;
/// The years 0 to 9999, which RFC 3339 can spell. A count in too fine a unit falls outside.
const INSTANTS_NS: Range<i128> = -719_528 * DAY..2_932_897 * DAY;
/// The years 1980 to 2099. A count in too coarse a unit reads as early 1970, and falls within these in its own unit.
const RECENT_NS: Range<i128> = 3_652 * DAY..47_482 * DAY;

/// Days since 1970.
#[inline]
pub(super) fn date(text: &[u8], format: &TimeFormat) -> Result<i32, Flaw> {
    if let (TimeFormat::YearFirst, Ok(text)) = (format, text.try_into())
        && let Some(days) = iso_date(text)
    {
        return Ok(days);
    }
    match any_instant(text.trim_ascii(), format, None)? {
        (instant_ns, true) if instant_ns % DAY == 0 => Ok((instant_ns / DAY) as i32),
        _ => Err(Flaw::NotMidnight),
    }
}

/// Microseconds since 1970, rounded down, and whether they are all that the text says.
#[inline]
pub(super) fn timestamp_us(text: &[u8], format: &TimeFormat, zone: Option<Zone>) -> Result<(i64, bool), Flaw> {
    if may_be_utc(text, format, zone)
        && let Some((seconds, nanos)) = utc_timestamp(text)
    {
        return Ok((seconds * 1_000_000 + i64::from(nanos / 1000), nanos % 1000 == 0));
    }
    let (instant_ns, exact) = any_instant(text.trim_ascii(), format, zone)?;
    // Dividing 128 bits is slow, and only the distant years need it.
    Ok(match i64::try_from(instant_ns) {
        Ok(instant_ns) => (instant_ns.div_euclid(1000), exact && instant_ns % 1000 == 0),
        Err(_) => (instant_ns.div_euclid(1000) as i64, exact && instant_ns % 1000 == 0),
    })
}

/// Nanoseconds since 1970, rounded down, and whether they are all that the text says.
#[inline]
pub(super) fn timestamp_ns(text: &[u8], format: &TimeFormat, zone: Option<Zone>) -> Result<(i64, bool), Flaw> {
    let (instant_ns, exact) = match may_be_utc(text, format, zone).then(|| utc_timestamp(text)).flatten() {
        Some((seconds, nanos)) => (i128::from(seconds) * i128::from(SECOND_NS) + i128::from(nanos), true),
        None => any_instant(text.trim_ascii(), format, zone)?,
    };
    Ok((i64::try_from(instant_ns).map_err(|_| Flaw::BeyondNanoseconds)?, exact))
}

/// Whether [`utc_timestamp`] would read the text rightly.
#[inline]
fn may_be_utc(text: &[u8], format: &TimeFormat, zone: Option<Zone>) -> bool {
    matches!(format, TimeFormat::YearFirst) && (zone.is_none() || text.ends_with(b"Z"))
}

/// Nanoseconds since 1970, and whether they are all that the text says. `zone` is for a text that names none.
pub(super) fn any_instant(text: &[u8], format: &TimeFormat, zone: Option<Zone>) -> Result<(i128, bool), Flaw> {
    // One source often has both the set spelling and RFC 3339, which is safe unless a pattern could mean the same text.
    let or_year_first = |flaw| calendar::instant(text, None, zone).map_err(|_| flaw);
    match format {
        TimeFormat::YearFirst => calendar::instant(text, None, zone),
        TimeFormat::Ordered(order) => calendar::instant(text, Some(*order), zone),
        TimeFormat::Pattern(pattern) if pattern.text.starts_with("%Y") => Ok((pattern.read(text, zone)?, true)),
        TimeFormat::Pattern(pattern) => {
            pattern.read(text, zone).map(|instant_ns| (instant_ns, true)).or_else(or_year_first)
        }
        TimeFormat::Epoch { unit_ns } => since_epoch(text, *unit_ns).or_else(or_year_first),
    }
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
}

#[inline]
fn iso_date(text: &[u8; 10]) -> Option<i32> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *text else { return None };
    days(two_digits(y0, y1)? * 100 + two_digits(y2, y3)?, two_digits(m0, m1)?, two_digits(d0, d1)?)
}

/// Seconds since 1970 and their nanoseconds, in the spelling of nearly every program: fixed widths, up to nine digits
/// of fraction, and `Z` or no zone.
#[inline]
fn utc_timestamp(text: &[u8]) -> Option<(i64, u32)> {
    const DIGIT_NS: [i64; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (date, rest) = text.split_first_chunk()?;
    let (&[b'T' | b' ', h0, h1, b':', m0, m1, b':', s0, s1], rest) = rest.split_first_chunk()? else { return None };
    let (hour, minute, second) = (two_digits(h0, h1)?, two_digits(m0, m1)?, two_digits(s0, s1)?);
    let nanos = match rest.strip_suffix(b"Z").unwrap_or(rest) {
        [] => 0,
        [b'.', digits @ ..] if matches!(digits, [b'0'..=b'9', ..]) => {
            DIGIT_NS.get(digits.len() - 1)? * plain_integer(digits)?
        }
        _ => return None,
    };
    let seconds = (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)?;
    Some((i64::from(iso_date(date)?) * 86_400 + i64::from(seconds), nanos as u32))
}

fn since_epoch(text: &[u8], unit_ns: i64) -> Result<(i128, bool), Flaw> {
    let (instant_ns, exact) = match plain_integer(text) {
        Some(count) => (i128::from(count) * i128::from(unit_ns), true),
        None => Digits::split(text, false).ok_or(Flaw::Malformed)?.scaled(unit_ns.ilog10() as i8)?,
    };
    if !INSTANTS_NS.contains(&instant_ns) {
        return Err(Flaw::OutOfRange);
    }
    // Midnight in early 1970 is far more likely a birthday than a coincidence.
    if instant_ns < RECENT_NS.start && instant_ns % DAY != 0 {
        let mut factors = [1_000, 1_000_000, 1_000_000_000].into_iter().filter(|factor| unit_ns * factor <= SECOND_NS);
        if let Some(factor) = factors.find(|factor| RECENT_NS.contains(&(instant_ns * i128::from(*factor)))) {
            return Err(Flaw::OtherUnit { unit_ns: unit_ns * factor });
        }
    }
    Ok((instant_ns, exact))
}

/// Each name with the nanoseconds in its unit.
pub(super) const EPOCHS: [(&str, i64); 4] =
    [("epoch_s", 1_000_000_000), ("epoch_ms", 1_000_000), ("epoch_us", 1_000), ("epoch_ns", 1)];

#[derive(Clone, Debug, Default)]
pub(super) enum TimeFormat {
    #[default]
    YearFirst,
    /// Year first, or year last in the order that inference found. It is written year first.
    Ordered(DateOrder),
    Pattern(Arc<Pattern>),
    Epoch {
        unit_ns: i64,
    },
}

impl TimeFormat {
    /// The type that inference gives a column which has this format as its own.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Pattern(pattern) if !pattern.has_clock() => DataType::Date32,
            Self::Pattern(pattern) if pattern.text.contains("9f") => schema::timestamp_nanos(),
            Self::Epoch { unit_ns: 1 } => schema::timestamp_nanos(),
            _ => schema::timestamp(),
        }
    }

    pub fn new(option: Option<&str>) -> Result<Self, PlanError> {
        let Some(text) = option else { return Ok(Self::YearFirst) };
        if let Some(&(_, unit_ns)) = EPOCHS.iter().find(|(name, _)| *name == text) {
            return Ok(Self::Epoch { unit_ns });
        }
        match Pattern::new(text) {
            Some(pattern) => Ok(Self::Pattern(Arc::new(pattern))),
            _ if text.starts_with("epoch") => {
                Err(PlanError::new(format_args!("there is no unit `{text}`")).suggest(text, EPOCHS.map(|unit| unit.0)))
            }
            _ => Err(PlanError::new(format_args!("`{text}` is not a strftime pattern"))
                .hint("write one such as `%d/%m/%Y %H:%M:%S`, or `epoch_s`, `epoch_ms`, `epoch_us` or `epoch_ns`")),
        }
    }
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::YearFirst => "RFC 3339",
            Self::Ordered(DateOrder::DayFirst) => "day first",
            Self::Ordered(DateOrder::MonthFirst) => "month first",
            Self::Pattern(pattern) => &pattern.text,
            Self::Epoch { unit_ns } => EPOCHS.iter().find(|unit| unit.1 == *unit_ns).map_or("epoch", |unit| unit.0),
        })
    }
}
