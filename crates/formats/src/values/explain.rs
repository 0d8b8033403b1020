//! What to tell the user about a value that does not fit its column.

use arrow::datatypes::DataType;
use tailrace_core::schema::type_name;

use super::Notation;
use super::calendar::DateOrder;
use super::flaw::Flaw;
use super::number::Digits;
use super::time::TimeFormat;

/// The format of a date or a timestamp, and whether `column_formats` names it.
type NamedFormat<'a> = (&'a TimeFormat, bool);

/// The words that follow the value in a message.
pub(super) fn reason(flaw: Flaw, text: &[u8], kind: &DataType, format: NamedFormat<'_>, notation: &Notation) -> String {
    let name = type_name(kind);
    match (kind, flaw) {
        (DataType::Timestamp(..), Flaw::Altered) => {
            format!(
                "has more digits than the inferred type {name} keeps: add a `schema`, with `timestamp(9)` or `text`"
            )
        }
        (_, Flaw::Altered) => format!("would be changed by the inferred type {name}: add a `schema` with its type"),
        (_, Flaw::MayBeGrouped) => {
            "is ambiguous, since its `.` may group thousands: in csv, set `thousands: \".\"` if \
                                    it does, and `decimal: \".\"` if it does not"
                .into()
        }
        (_, Flaw::NotMidnight) => "has a time of day: make the column a `timestamp`".into(),
        (_, Flaw::BeyondNanoseconds) => "is outside the years 1678 to 2261, which `timestamp(9)` holds".into(),
        (DataType::Date32, _) => of_time(flaw, text, "date", format, "%d/%m/%Y"),
        (DataType::Timestamp(..), _) => of_time(flaw, text, "timestamp", format, "%d/%m/%Y %H:%M:%S"),
        (DataType::Binary, Flaw::Malformed) => "is not base64".into(),
        (DataType::LargeUtf8, Flaw::Malformed) => "is not JSON".into(),
        (DataType::Boolean, _) => "is neither true nor false".into(),
        (DataType::Time64(_), _) => "is not a time of day, such as 13:45:00".into(),
        (DataType::Decimal128(..), Flaw::TooPrecise) => format!("has more digits after the point than {name} keeps"),
        (_, Flaw::TooPrecise) => format!("is not a whole number, as {name} needs"),
        (_, Flaw::OutOfRange) => format!("is out of range for {name}"),
        _ if has_currency_sign(text) => {
            "has a currency sign: in csv, logfmt or regex, list the sign in the format's `currency`".into()
        }
        _ if has_other_marks(text) => format!(
            "is not a number with `{}` before its fraction: in csv, set `decimal` and `thousands` to its marks",
            notation.decimal.unwrap_or(b'.') as char
        ),
        _ => format!("is not a number, as {name} needs"),
    }
}

fn has_currency_sign(text: &[u8]) -> bool {
    let is_sign = |c| matches!(c, '$' | '£' | '¥' | '¢' | '\u{20a0}'..='\u{20cf}');
    text.iter().any(u8::is_ascii_digit) && str::from_utf8(text).is_ok_and(|text| text.contains(is_sign))
}

/// Whether some notation may make a number of `text`.
fn has_other_marks(text: &[u8]) -> bool {
    let is_mark = |c| matches!(c, '.' | ',' | ' ' | '\'' | '\u{a0}' | '\u{202f}' | '\u{2019}');
    str::from_utf8(text).is_ok_and(|text| Digits::split(text.replace(is_mark, "").as_bytes(), false).is_some())
}

fn of_time(flaw: Flaw, text: &[u8], kind: &str, (format, is_own): NamedFormat<'_>, example: &str) -> String {
    let option = if is_own { "column_formats".to_owned() } else { format!("{kind}_format") };
    let first_digits = text.trim_ascii().iter().take_while(|byte| byte.is_ascii_digit()).count();
    match (format, flaw) {
        (TimeFormat::YearFirst, Flaw::NoSuchTime) => format!("is not a {kind} that exists"),
        (TimeFormat::YearFirst, _) if Digits::split(text, false).is_some() => format!(
            "is a bare number: set `{kind}_format` to `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns` or a pattern"
        ),
        (TimeFormat::YearFirst, _) if matches!(first_digits, 1 | 2) => {
            format!("is ambiguous, since its year is not first: set `{kind}_format`, such as `{example}`")
        }
        (TimeFormat::YearFirst, _) => format!("is not a year-first {kind}: set `{kind}_format`, such as `{example}`"),
        (TimeFormat::Ordered(order), _) => {
            let first = if *order == DateOrder::DayFirst { "day" } else { "month" };
            format!("is not a {kind} with the {first} first, as the sampled values were: set `{kind}_format`")
        }
        (_, Flaw::OutOfRange) => format!("is outside the years 0 to 9999 as `{format}`: check `{option}`"),
        (_, Flaw::OtherUnit { unit_ns }) => format!(
            "is in 1970 as `{format}`, and looks like `{}`: correct `{option}`, or read the column as a number \
             and convert it in a query",
            TimeFormat::Epoch { unit_ns }
        ),
        _ => format!("is not a {kind} by the `{option}`, which is `{format}`"),
    }
}
