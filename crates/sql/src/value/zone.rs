//! Time zones, with the errors that a query gives.

use chrono::NaiveDateTime;
use tailrace_core::zone;

use super::interval::timestamp_out_of_range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Zone(zone::Zone);

impl Zone {
    pub(crate) const UTC: Self = Self(zone::Zone::UTC);

    pub(crate) fn named(name: &str) -> Result<Self, String> {
        zone::Zone::named(name).map(Self).ok_or_else(|| {
            let name = super::Value::from(name).shown();
            format!(
                "`{name}` is no time zone: write a name such as 'Europe/Berlin', or `interval '2 hours'` for an offset"
            )
        })
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.name()
    }

    pub(crate) fn offset_seconds(self, instant: NaiveDateTime) -> i32 {
        self.0.offset_seconds(instant)
    }

    pub(crate) fn to_local(self, instant: NaiveDateTime) -> Result<NaiveDateTime, String> {
        self.0.to_local(instant).ok_or_else(timestamp_out_of_range)
    }

    pub(crate) fn to_instant(self, local: NaiveDateTime) -> Result<NaiveDateTime, String> {
        self.0.to_instant(local).ok_or_else(timestamp_out_of_range)
    }
}
