//! Time zones, by their IANA names, with PostgreSQL's rules for the hours that clocks skip or repeat.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::PlanError;

/// The last 28 years that the zone tables cover. Between them they have every calendar that a year can have.
const LAST_YEARS: std::ops::RangeInclusive<i32> = 2072..=2099;

/// A time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Zone(Tz);

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self(Tz::UTC);

    /// The name may be in any case. An offset is refused, since PostgreSQL reads `+02` as west and most others as east.
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok().or_else(|| TZ_VARIANTS.into_iter().find(|it| it.name().eq_ignore_ascii_case(name))).map(Self)
    }

    /// The zone that a format's option `timezone` names, if it is set.
    pub fn of_option(option: Option<&str>) -> Result<Option<Self>, PlanError> {
        let unknown = |name: &str| {
            let hint = match crate::nearest(name, TZ_VARIANTS.iter().map(|zone| zone.name())) {
                Some(near) if name.contains('/') => format!("did you mean `{near}`?"),
                _ => "write a name from the IANA database, such as `Europe/Berlin` or `UTC`".to_owned(),
            };
            PlanError::new(format_args!("there is no time zone `{name}`")).hint(hint).at("timezone")
        };
        option.map(|name| Self::named(name).ok_or_else(|| unknown(name))).transpose()
    }

    /// Its name in the IANA database.
    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// How far the zone's clocks are ahead of UTC at an instant.
    pub fn offset_seconds(self, instant: NaiveDateTime) -> i32 {
        self.0.offset_from_utc_datetime(&covered(instant)).fix().local_minus_utc()
    }

    /// An instant with the zone's offset and abbreviation, for formatting.
    pub fn at(self, instant: NaiveDateTime) -> DateTime<Tz> {
        DateTime::from_naive_utc_and_offset(instant, self.0.offset_from_utc_datetime(&covered(instant)))
    }

    /// What the zone's clocks show at an instant, unless that is out of range.
    pub fn to_local(self, instant: NaiveDateTime) -> Option<NaiveDateTime> {
        instant.checked_add_offset(self.0.offset_from_utc_datetime(&covered(instant)).fix())
    }

    /// When the zone's clocks show a time, unless that is out of range. Of two such instants it is the later, and a time
    /// that the clocks skip has the offset from before they did.
    pub fn to_instant(self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        let like = covered(local);
        let before = || self.0.offset_from_utc_datetime(&(like - TimeDelta::days(1)));
        let offset = self.0.offset_from_local_datetime(&like).latest().unwrap_or_else(before);
        local.checked_sub_offset(offset.fix())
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
