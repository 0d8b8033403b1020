//! Windows that tumble on a zone's calendar. Instants and local times are both in microseconds since 1970.
//!
//! A window starts when the zone's clocks first show a multiple of its length, or skip one. Where they are set back by
//! its length or more, they start it a second time, so that an hour which comes twice is two windows.

use std::fmt;
use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};

use super::shape::{DAY_MICROS, Length};
use crate::value::zone::Zone;

/// About 255,000 years either side of 1970. Any window of a time within that has dates.
const FURTHEST_MICROS: i64 = 7 << 60;
/// Monday 3 January 2000, as for `time_bucket`.
const ORIGIN_MICROS: i64 = 10_959 * DAY_MICROS;
const ORIGIN_YEAR: i64 = 2000;
const WEEK_MICROS: i64 = 7 * DAY_MICROS;
/// The weeks from 1900 to 2100, counted from 1970. Later years repeat the last ones' rules.
const KNOWN_WEEKS: Range<i64> = -3653..6783;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Period {
    Months(i64),
    /// By the zone's clocks.
    Micros(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Calendar {
    period: Period,
    zone: Zone,
    /// No window lasts longer.
    pub(super) longest: i64,
}

fn date_time(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc()
}

impl Period {
    /// The number of the one that holds a local time.
    fn number(self, local: i64) -> i64 {
        match self {
            Self::Micros(length) => (local - ORIGIN_MICROS).div_euclid(length),
            Self::Months(months) => {
                let date = date_time(local);
                ((i64::from(date.year()) - ORIGIN_YEAR) * 12 + i64::from(date.month0())).div_euclid(months)
            }
        }
    }

    /// The local time at which the one with this number starts.
    fn start(self, number: i64) -> i64 {
        match self {
            Self::Micros(length) => ORIGIN_MICROS + number * length,
            Self::Months(months) => {
                let (year, month) = (ORIGIN_YEAR + (number * months).div_euclid(12), (number * months).rem_euclid(12));
                let first = NaiveDate::from_ymd_opt(year as i32, month as u32 + 1, 1).unwrap_or_default();
                NaiveDateTime::from(first).and_utc().timestamp_micros()
            }
        }
    }

    fn longest(self) -> i64 {
        match self {
            Self::Micros(length) => length,
            Self::Months(months) => (months / 12 * 366 + months % 12 * 31) * DAY_MICROS,
        }
    }
}

impl Calendar {
    pub(crate) fn new(period: Period, zone: Zone) -> Self {
        let own = Self { period, zone, longest: period.longest() };
        let offsets = Vec::from_iter(KNOWN_WEEKS.map(|week| own.offset(week * WEEK_MICROS)));
        // A window is longer by as much as the clocks are set back in it.
        let weeks = (own.longest / WEEK_MICROS) as usize + 2;
        let changes = (1..offsets.len()).filter(|week| offsets[*week] < offsets[week - 1]);
        let set_back =
            changes.filter_map(|week| Some(offsets[week.saturating_sub(weeks)..week].iter().max()? - offsets[week]));
        Self { longest: own.longest + set_back.max().unwrap_or(0), ..own }
    }

    fn offset(self, instant: i64) -> i64 {
        i64::from(self.zone.offset_seconds(date_time(instant))) * 1_000_000
    }

    /// The instants at which a window starts that has this local start.
    fn instants(self, local: i64) -> [i64; 2] {
        let offsets = [local - DAY_MICROS, local + DAY_MICROS].map(|near| self.offset(near));
        let [before, after] = offsets.map(|offset| Some(local - offset).filter(|it| self.offset(*it) == offset));
        match (before, after) {
            (Some(first), Some(second)) if second - first >= self.period.longest() => [first, second],
            (Some(only), _) | (_, Some(only)) => [only; 2],
            (None, None) => {
                let (mut earlier, mut later) = (local - offsets[1], local - offsets[0]);
                while later - earlier > 1 {
                    let middle = earlier.midpoint(later);
                    *(if self.offset(middle) == offsets[0] { &mut earlier } else { &mut later }) = middle;
                }
                [later; 2]
            }
        }
    }

    /// The window that holds `time`.
    pub(crate) fn window(self, time: i64) -> Range<i64> {
        if time < -FURTHEST_MICROS {
            return i64::MIN..-FURTHEST_MICROS;
        } else if time >= FURTHEST_MICROS {
            return FURTHEST_MICROS..i64::MAX;
        }
        let mut numbers = Vec::with_capacity(9);
        for near in [time - DAY_MICROS, time, time + DAY_MICROS] {
            let number = self.period.number(time + self.offset(near));
            numbers.extend([number - 1, number, number + 1]);
        }
        numbers.sort_unstable();
        numbers.dedup();
        let edges = numbers.into_iter().flat_map(|number| self.instants(self.period.start(number)));
        edges.fold(-FURTHEST_MICROS..FURTHEST_MICROS, |window, edge| match edge <= time {
            true => window.start.max(edge)..window.end,
            false => window.start..window.end.min(edge),
        })
    }
}

/// As it is in fingerprints, so the words may never change.
impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period {
            Period::Months(months) => write!(f, "{months}-month windows in {}", self.zone.name()),
            Period::Micros(length) => write!(f, "{} windows in {}", Length(length), self.zone.name()),
        }
    }
}
