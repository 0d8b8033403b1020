//! Calls with an `over`: ranks, a neighbour's values, and aggregates over a frame of rows.

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{NullTreatment, WindowFunction};
use datafusion_expr::sqlparser::ast::{self, NamedWindowExpr, Spanned, WindowFrameUnits, WindowSpec, WindowType};
use datafusion_expr::{Expr, WindowFrame, WindowFrameBound};
use tailrace_core::PlanError;

use super::binder::Binder;
use super::call::{Arguments, name_of};
use super::word::matches;
use crate::function::{self, is_aggregate};
use crate::rewrite::constant;
use crate::types::{Typed, unify};
use crate::value::Value;
use crate::window::Analytic;

/// Those that are no aggregates, each with how it is called.
const ANALYTICS: [(&str, &str); 11] = [
    ("first_value", "first_value(price)"),
    ("last_value", "last_value(price)"),
    ("nth_value", "nth_value(price, 2)"),
    ("row_number", "row_number()"),
    ("rank", "rank()"),
    ("dense_rank", "dense_rank()"),
    ("percent_rank", "percent_rank()"),
    ("cume_dist", "cume_dist()"),
    ("ntile", "ntile(4)"),
    ("lag", "lag(price, 1, 0)"),
    ("lead", "lead(price, 1, 0)"),
];

pub(super) fn needs_over(name: &str) -> bool {
    ANALYTICS.iter().any(|(own, _)| *own == name) && function::named(name).is_none()
}

impl Binder<'_> {
    pub(super) fn over(&mut self, call: &ast::Function, args: &Arguments<'_>) -> Result<Typed, PlanError> {
        let (written, span) = (name_of(call), call.name.span());
        let name = function::named(&written).map_or(written.as_str(), |function| function.name);
        let Some(over) = &call.over else {
            return Err(PlanError::new(format_args!("`{name}` needs an `over`")).hint("add `over (order by …)`"));
        };
        let (params, earlier) = (std::mem::take(&mut self.params), self.over.take());
        let (mut planned, value) = match ANALYTICS.iter().find(|(own, _)| *own == name) {
            Some((_, example)) => {
                let misuse = || PlanError::new(format_args!("`{name}` takes other arguments"));
                let values = self.bind_all(args.unnamed(name)?)?;
                let planned = analytic(name, values)?.filter(|_| call.filter.is_none() && args.is_plain());
                planned.ok_or_else(|| {
                    misuse().hint(format_args!("write `{example}`, with a constant for a number of rows"))
                })?
            }
            None => self.framed_aggregate(name, call, args)?,
        };
        let spec = self.window_spec(over, self.windows.len())?;
        planned.params.partition_by = self.bind_all(&spec.partition_by)?.into_iter().map(|key| key.expr).collect();
        planned.params.order_by = self.order(&spec.order_by)?;
        planned.params.window_frame = self.frame(&spec)?;
        planned.params.null_treatment = args.ignores_nulls.then_some(NullTreatment::IgnoreNulls);
        if let Some((_, inner)) = self.over {
            return Err(self.text.error(inner, "this cannot be inside another `over`").hint("compute it in a CTE"));
        }
        (self.params, self.over) = (params, earlier.or(Some((written.clone(), span))));
        Ok(Typed { expr: planned.into(), ..value })
    }

    fn framed_aggregate(
        &mut self,
        name: &str,
        call: &ast::Function,
        args: &Arguments<'_>,
    ) -> Result<(WindowFunction, Typed), PlanError> {
        let function = Some(function::find(name)?).filter(|function| is_aggregate(function));
        let function = function.ok_or_else(|| PlanError::new(format_args!("`{name}` takes no `over`")))?;
        let value = self.aggregate_call(function, call, args)?;
        let Expr::AggregateFunction(own) = value.expr.clone() else { unreachable!("an aggregate gives an aggregate") };
        if !own.params.order_by.is_empty() {
            let error = PlanError::new(format_args!("with `over`, `{name}` has no order of its own"));
            return Err(error.hint("put the `order by` in the `over`"));
        }
        let mut planned = WindowFunction::new(own.func, own.params.args);
        (planned.params.distinct, planned.params.filter) = (own.params.distinct, own.params.filter);
        Ok((planned, value))
    }

    /// A window with the parts that it takes from a named one, which is among the first so many.
    fn window_spec(&self, over: &WindowType, defined: usize) -> Result<WindowSpec, PlanError> {
        let (name, own) = match over {
            WindowType::NamedWindow(name) => (name, None),
            WindowType::WindowSpec(own @ WindowSpec { window_name: Some(name), .. }) => (name, Some(own.clone())),
            WindowType::WindowSpec(own) => return Ok(own.clone()),
        };
        let index = self.windows[..defined].iter().position(|window| matches(name, &window.0.value));
        let index = index.ok_or_else(|| self.text.error(name.span, format_args!("no window is named `{name}`")))?;
        let base = match &self.windows[index].1 {
            NamedWindowExpr::NamedWindow(other) => WindowType::NamedWindow(other.clone()),
            NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec.clone()),
        };
        match (self.window_spec(&base, index)?, own) {
            (base, None) => Ok(base),
            (base, Some(own))
                if own.partition_by.is_empty() && (own.order_by.is_empty() || base.order_by.is_empty()) =>
            {
                let (order_by, window_frame) =
                    ([base.order_by, own.order_by].concat(), own.window_frame.or(base.window_frame));
                Ok(WindowSpec { window_name: None, partition_by: base.partition_by, order_by, window_frame })
            }
            _ => Err(self.text.error(name.span, format_args!("`{name}` has its partition and its order already"))),
        }
    }

    /// A bound that is null is unbounded.
    fn frame(&mut self, spec: &WindowSpec) -> Result<WindowFrame, PlanError> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let Some(frame) = &spec.window_frame else {
            return Ok(WindowFrame::new_bounds(
                WindowFrameUnits::Range.into(),
                Preceding(ScalarValue::Null),
                CurrentRow,
            ));
        };
        let mut offset = |offset: &Option<Box<ast::Expr>>| {
            let Some(written) = offset else { return Ok(ScalarValue::Null) };
            let (value, is_range) = (self.bind(written)?, frame.units == WindowFrameUnits::Range);
            let value = if is_range && value.is_quoted { value.cast(&crate::types::INTERVAL)? } else { value };
            let fits = match value.constant() {
                _ if is_range && spec.order_by.len() != 1 => false,
                Some(Value::Int(count)) => count >= 0,
                Some(number @ (Value::Decimal(_) | Value::Double(_))) => is_range && number.double() >= 0.0,
                Some(Value::Interval(length)) => is_range && length.total_nanos() >= 0,
                _ => false,
            };
            let refusal =
                "a frame's offset is a constant that is not negative, and `range` needs one value to order by";
            let value = if is_range { value } else { value.cast(&DataType::Int64)? };
            constant(value.expr).filter(|_| fits).ok_or_else(|| self.text.error(written.span(), refusal))
        };
        let mut bound = |bound: &ast::WindowFrameBound| match bound {
            ast::WindowFrameBound::CurrentRow => Ok(CurrentRow),
            ast::WindowFrameBound::Preceding(written) => offset(written).map(Preceding),
            ast::WindowFrameBound::Following(written) => offset(written).map(Following),
        };
        match (bound(&frame.start_bound)?, frame.end_bound.as_ref().map_or(Ok(CurrentRow), bound)?) {
            (Following(ScalarValue::Null), _)
            | (_, Preceding(ScalarValue::Null))
            | (CurrentRow | Following(_), Preceding(_))
            | (Following(_), CurrentRow) => Err(PlanError::new("the frame ends before it starts")),
            (start, end) => Ok(WindowFrame::new_bounds(frame.units.into(), start, end)),
        }
    }
}

/// The call with all its arguments in their types, and what it gives, unless it does not take these.
fn analytic(name: &str, mut values: Vec<Typed>) -> Result<Option<(WindowFunction, Typed)>, PlanError> {
    let count = |value: &Typed| match value.constant() {
        Some(Value::Int(count)) => Some(count),
        _ => None,
    };
    let result = match (name, &values[..]) {
        ("row_number" | "rank" | "dense_rank", []) => Typed::of_scalar(0_i64),
        ("percent_rank" | "cume_dist", []) => Typed::of_scalar(0.0_f64),
        ("ntile", [parts]) if count(parts) > Some(0) => Typed::of_scalar(0_i64),
        ("first_value" | "last_value", [value]) => value.clone(),
        ("nth_value", [value, place]) if count(place) > Some(0) => value.clone(),
        ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
            let Some(offset) = rest.first().map_or(Some(1), count) else { return Ok(None) };
            let default = rest.get(1).cloned().unwrap_or(Typed::of_scalar(ScalarValue::Null));
            let (divides_exactly, (both, _)) = (value.divides_exactly, unify(vec![value.clone(), default])?);
            values = vec![both[0].clone(), Typed::of_scalar(offset), both[1].clone()];
            Typed { divides_exactly, ..both[0].clone() }
        }
        _ => return Ok(None),
    };
    let planned = Analytic::call(name, values.into_iter().map(|value| value.expr).collect(), result.kind.clone());
    Ok(Some((planned, Typed { is_quoted: false, ..result })))
}
