//! Time zones, by their IANA names.

use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::interval::timestamp_out_of_range;

/// The last 28 years that the zone tables cover. Between them they have every calendar that a year can have.
const LAST_YEARS: std::ops::RangeInclusive<i32> = 2072..=2099;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Zone(Tz);

impl Zone {
    pub(crate) const UTC: Self = Self(Tz::UTC);

    /// The name may be in any case. An offset is refused, since PostgreSQL reads `+02` as west and most others as east.
    pub(crate) fn named(name: &str) -> Result<Self, String> {
        let found =
            name.parse().ok().or_else(|| TZ_VARIANTS.into_iter().find(|it| it.name().eq_ignore_ascii_case(name)));
        found.map(Self).ok_or_else(|| {
            let name = super::Value::from(name).shown();
            format!(
                "`{name}` is no time zone: write a name such as 'Europe/Berlin', or `interval '2 hours'` for an offset"
            )
        })
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.name()
    }

    /// How far the zone's clocks are ahead of UTC at an instant.
    pub(crate) fn offset_seconds(self, instant: NaiveDateTime) -> i32 {
        self.0.offset_from_utc_datetime(&covered(instant)).fix().local_minus_utc()
    }

    /// What the zone's clocks show at an instant.
    pub(crate) fn to_local(self, instant: NaiveDateTime) -> Result<NaiveDateTime, String> {
        let offset = self.0.offset_from_utc_datetime(&covered(instant));
        instant.checked_add_offset(offset.fix()).ok_or_else(timestamp_out_of_range)
    }

    /// When the zone's clocks show a time. Of two such instants it is the later, and a time that the clocks skip has
    /// the offset from before they did.
    pub(crate) fn to_instant(self, local: NaiveDateTime) -> Result<NaiveDateTime, String> {
        let like = covered(local);
        let before = || self.0.offset_from_utc_datetime(&(like - TimeDelta::days(1)));
        let offset = self.0.offset_from_local_datetime(&like).latest().unwrap_or_else(before);
        local.checked_sub_offset(offset.fix()).ok_or_else(timestamp_out_of_range)
    }
}

/// A time with the same offset as `time`, in a year that the tables cover, so that summer time goes on after them.
fn covered(time: NaiveDateTime) -> NaiveDateTime {
    if time.year() <= *LAST_YEARS.end() {
        return time;
    }
    let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
    let alike = LAST_YEARS.rev().find(|year| calendar(*year) == calendar(time.year()));
    alike.and_then(|year| time.with_year(year)).unwrap_or(time)
}
