//! `strftime`, `strptime` and `to_char`.

use std::fmt::Write;

use chrono::format::{Item, StrftimeItems};
use tailrace_core::{PlanError, schema};

use super::pattern::{Field, Pattern, Piece, Style};
use super::picture::Picture;
use super::runs::write_in_runs;
use super::writing::OF_INTERVALS;
use crate::function::Type::{Date, Decimal, Double, Float, Interval, ListOf, Local, Text, Time, Timestamp};
use crate::function::{Call, Function};
use crate::types::{self, Typed};
use crate::value::{Outcome, Value};

pub(super) fn functions() -> Vec<Function> {
    let strptime = |function: Function, fails: bool| {
        let plan = move |call: Call| strptime(call, fails);
        function.planned(&[Text, Text], Local, plan).planned(&[Text, ListOf(&Text)], Local, plan)
    };
    let mut to_char = Function::new(
        "to_char",
        "A date, time or interval in PostgreSQL's patterns, such as `YYYY`, `MM`, `DD`, `HH24`, `MI`, `SS`, `MS`, `Mon` \
         and `Day`, or a number in `9`, `0`, `.`, `,`, `S`, `MI`, `SG` and `PR`. `FM` turns padding off, and double \
         quotes keep letters as they are. A date format with `%` in it is that of `date_format`.",
        "to_char(timestamp '2024-03-05 14:30:00', 'FMDD Mon YYYY, HH24:MI')",
    );
    let mut date_format = Function::new(
        "date_format",
        "A date or time in the specifiers of Rust's `chrono`. They are much as those of `strftime`, but `%f` is \
         nanoseconds, and `%.3f` is a point and milliseconds.",
        "date_format(timestamp '2024-03-05 14:30:00', '%d.%m.%Y %H:%M')",
    );
    for kind in [Timestamp, Date, Time] {
        to_char =
            to_char.prepared(&[kind, Text], Text, &[1], move |args| Writer::new(args, kind == Time), Writer::write);
        let postgres = |format: &str| Pattern::postgres(format).ok().filter(|_| !format.contains('%'));
        to_char = to_char.vectorized(move |args, _| write_in_runs(args, postgres));
        date_format = date_format.prepared(&[kind, Text], Text, &[1], Writer::only_chrono, Writer::write);
    }
    to_char = to_char.prepared(&[Interval, Text], Text, &[1], Writer::of_intervals, Writer::write);
    for kind in [Decimal, Double, Float] {
        let picture = |args: &[Value<'_>]| Picture::parse(args[1].text());
        to_char =
            to_char.prepared(&[kind, Text], Text, &[1], picture, |picture, args| Ok(picture.write(&args[0])?.into()));
    }
    vec![
        Function::new(
            "strftime",
            "A date or timestamp in DuckDB's specifiers: `%Y`, `%y`, `%m`, `%b`, `%B`, `%d`, `%j`, `%a`, `%A`, `%H`, \
             `%I`, `%p`, `%M`, `%S`, `%g` (milliseconds), `%f` (microseconds), `%n` (nanoseconds), `%z`, `%Z`, and for \
             weeks `%G`, `%V`, `%u`, `%U`, `%W` and `%w`. `%-d` and its like have no leading zero.",
            "strftime(timestamp '2024-03-05 14:30:00', '%-d %b %Y, %H:%M')",
        )
        .prepared(
            &[Timestamp, Text],
            Text,
            &[1],
            |args| Pattern::strftime(args[1].text()),
            |format, args| Ok(format.write(&args[0]).into()),
        )
        .vectorized(|args, _| write_in_runs(args, |format| Pattern::strftime(format).ok()))
        .prepared(
            &[Text, Timestamp],
            Text,
            &[0],
            |args| Pattern::strftime(args[0].text()),
            |format, args| Ok(format.write(&args[1]).into()),
        ),
        strptime(
            Function::new(
                "strptime",
                "The timestamp that a text spells in a format of `strftime`, or in the first of an array of formats \
                 that fits.",
                "strptime('05.03.2024 14:30', '%d.%m.%Y %H:%M')",
            ),
            true,
        ),
        strptime(
            Function::new(
                "try_strptime",
                "As `strptime`, but null if the text does not fit.",
                "try_strptime('soon', '%Y')",
            ),
            false,
        ),
        to_char,
        date_format,
    ]
}

fn formats(arg: &Value<'_>) -> Result<Vec<Pattern>, String> {
    let formats = if let Value::List(formats) = arg { formats.as_slice() } else { std::slice::from_ref(arg) };
    let parse = |format: &Value<'_>| {
        Pattern::strftime(format.present().ok_or("a format cannot be null")?.text())?.for_reading()
    };
    if formats.is_empty() { Err("there must be a format".to_owned()) } else { formats.iter().map(parse).collect() }
}

/// The result is an instant if the format has a zone, and keeps nanoseconds if it has those.
fn strptime(call: Call, fails: bool) -> Result<Typed, PlanError> {
    let constant = call.args[1].constant().filter(|arg| !arg.is_null());
    let known = constant.and_then(|arg| formats(&arg).ok()).unwrap_or_default();
    let is_nanos = |piece: &Piece| matches!(piece, Piece::Field { style: Style::Digits(9), .. });
    let result = match &known {
        _ if known.iter().flat_map(|format| &format.pieces).any(is_nanos) => schema::timestamp_nanos(),
        _ if known.iter().any(|format| format.has_any(&[Field::Offset, Field::Zone])) => schema::timestamp(),
        _ => types::LOCAL,
    };
    call.giving(result).prepared(
        &[1],
        |args| formats(&args[1]),
        move |formats, args| match formats.iter().find_map(|format| format.read(args[0].text(), false)) {
            None if fails => Err(misfit(args)),
            found => Ok(found.map(|reading| reading.instant).into()),
        },
    )
}

/// The error for a text that fits none of the formats after it.
pub(super) fn misfit(args: &[Value<'_>]) -> String {
    let formats = Vec::from_iter(args[1..].iter().map(Value::shown)).join("` or `");
    format!("`{}` is no date or time in the format `{formats}`", args[0].shown())
}

pub(super) fn chrono_items(format: &str) -> Result<Vec<Item<'static>>, String> {
    StrftimeItems::new(format)
        .parse_to_owned()
        .map_err(|_| format!("`{}` is not a valid date format", Value::from(format).shown()))
}

enum Writer {
    Postgres(Pattern),
    Chrono(Vec<Item<'static>>),
}

impl Writer {
    fn new(args: &[Value<'_>], is_time: bool) -> Result<Self, String> {
        match args[1].text() {
            format if format.contains('%') => chrono_items(format).map(Self::Chrono),
            _ if is_time => Self::of_intervals(args),
            format => Pattern::postgres(format).map(Self::Postgres),
        }
    }

    /// Spark's and Flink's function of this name takes `yyyy-MM-dd`, which must not come out as it went in.
    fn only_chrono(args: &[Value<'_>]) -> Result<Self, String> {
        match args[1].text() {
            format if format.contains('%') => chrono_items(format).map(Self::Chrono),
            _ => Err("the format has no specifier: write it as '%Y-%m-%d %H:%M:%S', or use `to_char`".to_owned()),
        }
    }

    fn of_intervals(args: &[Value<'_>]) -> Result<Self, String> {
        let pattern = Pattern::postgres(args[1].text())?;
        let fits = |piece: &Piece| match piece {
            Piece::Field { field: Field::Month, style: Style::Names(..), .. } => false,
            Piece::Field { field, .. } => OF_INTERVALS.contains(field),
            Piece::Literal(letter) => *letter != '%',
        };
        match pattern.pieces.iter().all(fits) {
            true => Ok(Self::Postgres(pattern)),
            false => {
                Err("a time or an interval has only YYYY, MM, DD, HH24, HH12, AM, MI, SS, SSSS, MS and US".to_owned())
            }
        }
    }

    fn write<'a>(&self, args: &'a [Value<'a>]) -> Outcome<'a> {
        let mut text = String::new();
        let written = match (self, &args[0]) {
            _ if args[1].text().is_empty() => return Ok(Value::Null),
            (Self::Postgres(pattern), value) => return Ok(pattern.write(value).into()),
            (Self::Chrono(items), Value::Time(time)) => write!(text, "{}", time.format_with_items(items.iter())),
            (Self::Chrono(items), value) => {
                write!(text, "{}", value.timestamp().and_utc().format_with_items(items.iter()))
            }
        };
        written.map(|()| text.into()).map_err(|_| format!("`{}` cannot be written as `{}`", args[0], args[1].shown()))
    }
}
