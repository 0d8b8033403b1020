//! The types that one sampled value fits, as a set of bits.

use super::calendar::DateOrder;
use super::time::TimeFormat;
use super::{Spelling, time};

pub(super) const BOOLEAN: u16 = 1;
pub(super) const BIGINT: u16 = 1 << 1;
pub(super) const DOUBLE: u16 = 1 << 2;
pub(super) const DECIMAL: u16 = 1 << 3;
pub(super) const DATE: u16 = 1 << 4;
pub(super) const TIMESTAMP: u16 = 1 << 5;
pub(super) const TIMESTAMP_NS: u16 = 1 << 6;
/// The value is a date or a timestamp if the day comes before the month. A year-first one fits both orders.
pub(super) const DAY_FIRST: u16 = 1 << 7;
pub(super) const MONTH_FIRST: u16 = 1 << 8;
/// The value has the shape of a year-last date, whether or not it can be read as one.
pub(super) const LIKE_A_DATE: u16 = 1 << 9;
pub(super) const EITHER_ORDER: u16 = DAY_FIRST | MONTH_FIRST;

/// The types of date and time that `text` fits.
pub(super) fn as_time(text: &[u8], spelling: &Spelling) -> u16 {
    let fits = as_time_in(text, &spelling.date, &spelling.timestamp);
    if fits != 0 {
        return fits | EITHER_ORDER;
    }
    if !is_like_a_date(text) {
        return 0;
    }
    // The order is only looked for where no option names the spelling.
    let option = if text.contains(&b':') { &spelling.timestamp } else { &spelling.date };
    let in_order = |order, flag| {
        let format = TimeFormat::Ordered(order);
        let fits = if matches!(option, TimeFormat::YearFirst) { as_time_in(text, &format, &format) } else { 0 };
        if fits == 0 { 0 } else { fits | flag }
    };
    LIKE_A_DATE | in_order(DateOrder::DayFirst, DAY_FIRST) | in_order(DateOrder::MonthFirst, MONTH_FIRST)
}

fn as_time_in(text: &[u8], date: &TimeFormat, timestamp: &TimeFormat) -> u16 {
    // Nothing tells a count since the epoch from any other number, or `2024.1.5` from a version.
    let plausible = |format: &TimeFormat| match format {
        TimeFormat::Pattern(_) | TimeFormat::Ordered(_) => true,
        _ => {
            matches!(text.get(4), Some(b'-' | b'/'))
                || (text.len() >= 10 && text[4] == b'.' && text[7] == b'.')
                || (text.len() >= 10 && text[..4].iter().any(u8::is_ascii_alphabetic))
        }
    };
    let is_date = plausible(date) && !text.contains(&b':') && time::date(text, date).is_ok();
    let mut fits = if is_date { DATE } else { 0 };
    if plausible(timestamp)
        && let Ok((instant_ns, true)) = time::any_instant(text, timestamp, None)
    {
        fits |= if instant_ns % 1000 == 0 { TIMESTAMP } else { 0 };
        fits |= if i64::try_from(instant_ns).is_ok() { TIMESTAMP_NS } else { 0 };
    }
    fits
}

/// Whether `text` begins as `3/4/23`, `03-04-2023` or `3.4.2023` does.
fn is_like_a_date(text: &[u8]) -> bool {
    let date = text.split(|byte| b" ,T".contains(byte)).next().unwrap_or(text);
    let Some(&separator) = date.iter().find(|byte| !byte.is_ascii_digit()) else { return false };
    let digits = |part: &[u8]| if part.iter().all(u8::is_ascii_digit) { part.len() } else { 0 };
    let parts: Vec<_> = date.split(|byte| *byte == separator).map(digits).take(4).collect();
    matches!((separator, &parts[..]), (b'/', [1 | 2, 1 | 2, 2]) | (b'-' | b'.', [2, 2, 2]))
        || matches!((separator, &parts[..]), (b'/' | b'-' | b'.', [1 | 2, 1 | 2, 4]))
}
