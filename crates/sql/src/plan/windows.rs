//! The window functions of `from`: their arguments, read and checked.

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::LogicalPlan;
use datafusion_expr::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Spanned, TableFunctionArgs, Value,
};
use tailrace_core::schema::timestamp;
use tailrace_core::{LateRows, PlanError};

use super::Planner;
use crate::bind::binder::Binder;
use crate::function::call;
use crate::message::mistake;
use crate::properties::Properties;
use crate::rewrite::constant;
use crate::time_domain::TimeDomain;
use crate::timing::{Timing, in_micros};
use crate::types::Typed;
use crate::value::zone::Zone;
use crate::window::{Calendar, DAY_MICROS, Edge, Hop, Period, Window, Windowed};

/// Each with how it is called.
const FUNCTIONS: [(&str, &str); 5] = [
    ("tumble", "tumble(orders, placed_at, interval '1 minute')"),
    ("hop", "hop(orders, placed_at, interval '10 seconds', interval '1 minute')"),
    ("cumulate", "cumulate(orders, placed_at, interval '1 hour', interval '1 day')"),
    ("session", "session(orders, placed_at, interval '30 seconds')"),
    ("count_window", "count_window(orders, 100)"),
];
const MAX_DAYS: i64 = 36_525;
const MAX_MONTHS: i32 = 1200;
const MAX_SLIDES: i64 = 100_000;

impl Planner<'_, '_> {
    pub(super) fn window(
        &mut self,
        name: &ObjectName,
        args: TableFunctionArgs,
        visible: &[usize],
    ) -> Result<LogicalPlan, PlanError> {
        let (text, word, span) = (self.text, name.to_string().to_lowercase(), name.span());
        let Some((_, example)) = FUNCTIONS.iter().find(|(function, _)| *function == word) else {
            let error = text.error(span, format_args!("there is no window function `{word}`"));
            return Err(error.suggest(&word, FUNCTIONS.map(|(function, _)| function)));
        };
        let misuse =
            || text.error(span, format_args!("`{word}` takes other arguments")).hint(format_args!("write `{example}`"));
        let args = args.args.into_iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(misuse()),
        });
        let args = args.collect::<Result<Vec<_>, _>>()?;
        let (stream, time, window) = match (word.as_str(), args.as_slice()) {
            ("tumble", [stream, time, size]) => (stream, Some(time), self.tumble(size, None)?),
            ("tumble", [stream, time, size, zone]) => (stream, Some(time), self.tumble(size, Some(zone))?),
            ("cumulate", [stream, time, step, size]) => (stream, Some(time), self.cumulate(step, size)?),
            ("hop", [stream, time, slide, size]) => (stream, Some(time), self.hop(slide, size)?),
            ("session", [stream, time, gap, ..]) => (stream, Some(time), Window::Session { gap: self.length(gap)? }),
            ("count_window", [stream, rows]) => match self.constant(rows) {
                Some(ScalarValue::Int64(Some(rows @ 1..))) => (stream, None, Window::Count { rows }),
                _ => return Err(text.error(rows.span(), "expected a number of rows, of 1 or more")),
            },
            _ => return Err(misuse()),
        };
        let input = match stream.clone() {
            Expr::Identifier(name) => self.named(&vec![name].into(), visible)?,
            Expr::CompoundIdentifier(name) => self.named(&name.into(), visible)?,
            Expr::Subquery(query) => self.subquery(*query, visible)?,
            Expr::Value(name) => match name.value {
                Value::SingleQuotedString(path) => {
                    self.named(&vec![Ident::with_quote_and_span('\'', name.span, path)].into(), visible)?
                }
                _ => return Err(misuse()),
            },
            _ => return Err(misuse()),
        };
        let time = time.filter(|time| !time.to_string().eq_ignore_ascii_case("processing_time()"));
        let is_updating = Properties::of(&input).is_updating;
        let late_rows = if time.is_some() { self.cx.late_rows() } else { LateRows::Fail };
        let corrections = match late_rows {
            _ if is_updating => Some(None),
            LateRows::Update(lateness) => {
                Some(lateness.map(|lateness| lateness.as_micros().min((MAX_DAYS * DAY_MICROS) as u128) as i64))
            }
            _ => None,
        };
        if corrections.is_some() && (time.is_none() || window.grid().is_none()) {
            let why = if is_updating { "its rows are updating" } else { "`on_late` is `update`" };
            let error = text.error(
                span,
                format_args!("{why}, and only `tumble`, `hop` and `cumulate` on a column can be corrected"),
            );
            return Err(error.hint("for sessions, compare each time with `lag(…) over (…)`"));
        }
        let mut binder = Binder::new(text, input.schema(), &[]);
        let keys = args.iter().skip(3).filter(|_| word == "session").map(|key| Ok(binder.bind(key)?.expr));
        let keys = keys.collect::<Result<Vec<_>, PlanError>>()?;
        binder.refuse_aggregates("session")?;
        if time.is_none() && !keys.is_empty() {
            let error = text.error(span, "sessions in processing time take their key from a `group by`");
            return Err(error.hint("move the key there"));
        }
        let time =
            time.map(|time| if is_updating { self.any_time(time, &input) } else { self.event_time(time, &input) });
        Windowed::plan(input, (window, keys), time.transpose()?, corrections, text.bytes(span)).map_err(mistake)
    }

    /// No watermark bounds the times of rows that change.
    fn any_time(&self, written: &Expr, input: &LogicalPlan) -> Result<(datafusion_expr::Expr, TimeDomain), PlanError> {
        let time = Binder::new(self.text, input.schema(), &[]).bind(written)?;
        if !matches!(time.kind, DataType::Timestamp(..)) {
            return Err(self.text.error(written.span(), format_args!("`{written}` is not a timestamp")));
        }
        let failure = call("error", [Typed::quote("its time is null, so it is in no window")])?;
        Ok((call("coalesce", [time.cast(&timestamp())?, failure])?.expr, TimeDomain::default()))
    }

    pub(super) fn event_time(
        &self,
        written: &Expr,
        input: &LogicalPlan,
    ) -> Result<(datafusion_expr::Expr, TimeDomain), PlanError> {
        let (time, timing) =
            (Binder::new(self.text, input.schema(), &[]).bind(written)?.expr, Timing::of(input).held());
        let is_time = |bound| !matches!(bound, Some((_, Edge::Index)));
        if let Some(timed) = timing.find(&time, input.schema()).filter(|timed| is_time(timed.bound)) {
            return Ok((in_micros(time, input.schema()).map_err(mistake)?, timed.clock));
        }
        let error = self.text.error(written.span(), format_args!("`{written}` is not an event time"));
        Err(match timing.0.iter().find(|timed| timed.path.len() == 1 && is_time(timed.bound)) {
            Some(timed) => {
                let name = input.schema().field(timed.path[0]).name();
                error.hint(format_args!("write `{name}`, which is one, or `processing_time()`"))
            }
            None => error.hint(
                "add `event_time: {column: …, max_delay: 5s}` to the source or processor that makes it, and pass it on \
                 unchanged; or write `processing_time()`",
            ),
        })
    }

    fn tumble(&self, size: &Expr, zone: Option<&Expr>) -> Result<Window, PlanError> {
        let zone = zone.map(|zone| match self.constant(zone) {
            Some(ScalarValue::Utf8(Some(name))) => Zone::named(&name).map_err(|why| self.text.error(zone.span(), why)),
            _ => Err(self.text.error(zone.span(), "expected a time zone").hint("such as 'Europe/Berlin'")),
        });
        let period = match self.constant(size) {
            Some(ScalarValue::IntervalMonthDayNano(Some(length))) if length.months != 0 => {
                if !(1..=MAX_MONTHS).contains(&length.months) || (length.days, length.nanoseconds) != (0, 0) {
                    return Err(self.text.error(size.span(), "a length with months is whole months, up to 100 years"));
                }
                Period::Months(length.months.into())
            }
            _ => Period::Micros(self.length(size)?),
        };
        Ok(match (period, zone.transpose()?) {
            (Period::Micros(size), None) => Window::Hop(Hop::tumble(size)),
            (_, zone) => Window::Calendar(Calendar::new(period, zone.unwrap_or(Zone::UTC))),
        })
    }

    fn cumulate(&self, step: &Expr, size: &Expr) -> Result<Window, PlanError> {
        let (span, step, size) = (step.span(), self.length(step)?, self.length(size)?);
        if size % step != 0 {
            let error = self.text.error(span, "the size is not a whole number of steps");
            return Err(error.hint("the step comes first: `cumulate(stream, time, step, size)`"));
        }
        if size / step > MAX_SLIDES {
            let error = self.text.error(span, format_args!("a row would be in over {MAX_SLIDES} windows"));
            return Err(error.hint("make the step longer"));
        }
        Ok(Window::Cumulate { step, size })
    }

    fn hop(&self, slide: &Expr, size: &Expr) -> Result<Window, PlanError> {
        let (span, hop) = (slide.span(), Hop { slide: self.length(slide)?, size: self.length(size)? });
        if hop.slide > hop.size {
            let error = self.text.error(span, "the slide is longer than the size, so some rows would be in no window");
            return Err(error.hint("the slide comes first: `hop(stream, time, slide, size)`"));
        }
        if (hop.size - 1) / hop.slide >= MAX_SLIDES {
            let error = self.text.error(span, format_args!("each row would be in over {MAX_SLIDES} windows"));
            return Err(error.hint("make the slide longer"));
        }
        Ok(Window::Hop(hop))
    }

    pub(super) fn length(&self, length: &Expr) -> Result<i64, PlanError> {
        let error = |message: &str| self.text.error(length.span(), message);
        let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = self.constant(length) else {
            return Err(error("expected a length of time").hint("such as `interval '10 seconds'`"));
        };
        if interval.months != 0 {
            return Err(
                error("months and years differ in length").hint("write it in days, such as `interval '30 days'`")
            );
        }
        let micros = i64::from(interval.days).saturating_mul(DAY_MICROS).saturating_add(interval.nanoseconds / 1000);
        match (1..=MAX_DAYS * DAY_MICROS).contains(&micros) && interval.nanoseconds % 1000 == 0 {
            true => Ok(micros),
            false => Err(error("a window's length is whole microseconds, from one up to 100 years")),
        }
    }

    fn constant(&self, expr: &Expr) -> Option<ScalarValue> {
        constant(Binder::new(self.text, &DFSchema::empty(), &[]).bind(expr).ok()?.expr)
    }
}
