//! A strftime pattern.
//!
//! chrono takes `%f` for a count of nanoseconds, so it reads `.250` as 250 ns. Here `%f` is the digits of a fraction,
//! as it is in Python and DuckDB.

use chrono::NaiveTime;
use chrono::format::{Fixed, Item, Numeric, ParseError, ParseErrorKind, Parsed, StrftimeItems, parse_and_remainder};
use tailrace_core::zone::Zone;

use super::calendar::{SECOND_NS, fraction_ns, in_zone};
use super::flaw::Flaw;

#[derive(Debug)]
pub(super) struct Pattern {
    pub text: String,
    items: Vec<Item<'static>>,
}

impl Pattern {
    pub fn new(text: &str) -> Option<Self> {
        let items = StrftimeItems::new(text).parse_to_owned().ok().filter(|_| text.contains('%'))?;
        Some(Self { text: text.to_owned(), items })
    }

    /// The items that write it. `%f` has six digits, or nine for a column that keeps nanoseconds.
    pub fn writing(&self, keeps_nanoseconds: bool) -> Vec<Item<'static>> {
        let fraction = StrftimeItems::new(if keeps_nanoseconds { "%9f" } else { "%6f" }).next();
        self.items
            .iter()
            .filter_map(|item| if is_fraction(item) { fraction.clone() } else { Some(item.clone()) })
            .collect()
    }

    /// Whether it has a time of day.
    pub fn has_clock(&self) -> bool {
        self.items.iter().any(|item| {
            matches!(item, Item::Numeric(Numeric::Hour | Numeric::Hour12 | Numeric::Timestamp, _))
                || matches!(item, Item::Fixed(Fixed::RFC2822 | Fixed::RFC3339))
        })
    }

    /// Nanoseconds since 1970. `zone` is for a text that names none.
    pub fn read(&self, text: &[u8], zone: Option<Zone>) -> Result<i128, Flaw> {
        let text = str::from_utf8(text).map_err(|_| Flaw::Malformed)?;
        let mut parsed = self.fields(text)?;
        // `%Y` also takes `24`, as the year 24; `%Z` passes over any name, even `GMT+2`, as if it were UTC.
        let names_utc = || text.split_whitespace().any(|word| word.ends_with("UTC") || word.ends_with("GMT"));
        let unknown_zone = self.text.contains("%Z") && parsed.offset().is_none() && !names_utc();
        if unknown_zone || parsed.year().is_some_and(|year| !(1000..=9999).contains(&year)) {
            return Err(Flaw::Malformed);
        }
        let is_absolute = parsed.offset().is_some() || parsed.timestamp().is_some() || self.text.contains("%Z");
        let (offset, zone) = (parsed.offset().unwrap_or(0), zone.filter(|_| !is_absolute));
        let local = match (parsed.timestamp(), parsed.hour_mod_12(), parsed.minute()) {
            (None, None, None) => parsed.to_naive_date().map(|date| date.and_time(NaiveTime::MIN)),
            (None, Some(_), None) => parsed.set_minute(0).and_then(|()| parsed.to_naive_datetime_with_offset(offset)),
            _ => parsed.to_naive_datetime_with_offset(offset),
        };
        let local = local.map_err(flaw)?.and_utc();
        let seconds = local.timestamp() - i64::from(offset);
        in_zone(i128::from(seconds) * i128::from(SECOND_NS) + i128::from(local.timestamp_subsec_nanos()), zone)
    }

    fn fields(&self, mut rest: &str) -> Result<Parsed, Flaw> {
        let mut parsed = Parsed::new();
        for (index, items) in self.items.split(is_fraction).enumerate() {
            if index > 0 {
                let count @ 1..=9 = rest.bytes().take_while(u8::is_ascii_digit).count() else {
                    return Err(Flaw::Malformed);
                };
                parsed.set_nanosecond(fraction_ns(&rest.as_bytes()[..count])).map_err(flaw)?;
                rest = &rest[count..];
            }
            rest = parse_and_remainder(&mut parsed, rest, items.iter()).map_err(flaw)?;
        }
        if rest.is_empty() { Ok(parsed) } else { Err(Flaw::Malformed) }
    }
}

fn is_fraction(item: &Item<'_>) -> bool {
    matches!(item, Item::Numeric(Numeric::Nanosecond, _))
}

fn flaw(error: ParseError) -> Flaw {
    match error.kind() {
        ParseErrorKind::OutOfRange | ParseErrorKind::Impossible => Flaw::NoSuchTime,
        _ => Flaw::Malformed,
    }
}
