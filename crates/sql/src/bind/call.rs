//! Calls of functions: plain ones, those with a lambda, aggregates and `unnest`.

use arrow::datatypes::DataType;
use datafusion_common::Column;
use datafusion_expr::expr::{NullTreatment, Unnest};
use datafusion_expr::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    OrderByExpr, OrderByOptions, OrderBySort, Spanned,
};
use datafusion_expr::sqlparser::tokenizer::Span;
use datafusion_expr::{Expr, SortExpr};
use tailrace_core::schema::type_name;
use tailrace_core::{PlanError, nearest};

use super::binder::Binder;
use super::over;
use crate::function::is_aggregate;
use crate::function::lambda::{self};
use crate::function::takes_one;
use crate::function::{self, Call, Function, INTERVAL_PARAMETERS};
use crate::types::Lambda;
use crate::types::{Typed, item_type};

/// Those whose first argument may stand in `within group (order by …)`.
const ORDERED_SETS: [&str; 5] =
    ["mode", "percentile_cont", "percentile_disc", "approx_percentile_cont", "approx_percentile_cont_with_weight"];

/// The aggregate that tells which keys a grouping set leaves out.
pub(crate) const GROUPING: &str = "grouping";

pub(crate) fn name_of(call: &ast::Function) -> String {
    call.name.to_string().to_lowercase().trim_matches('"').to_owned()
}

/// Nulls are above all values, unless the order says otherwise.
pub(crate) fn sorted(expr: Expr, options: &OrderByOptions) -> Result<SortExpr, PlanError> {
    if matches!(options.sort, Some(OrderBySort::Using(_))) {
        return Err(PlanError::new("`using` is not supported in `order by`").hint("write `asc` or `desc`"));
    }
    let is_descending = options.sort == Some(OrderBySort::Desc);
    Ok(expr.sort(!is_descending, options.nulls_first.unwrap_or(is_descending)))
}

/// In `lag(abs(x) ignore nulls)` the parser takes `ignore nulls` for a part of the inner call.
fn with_own_null_treatment(call: &ast::Function) -> Option<ast::Function> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Function(inner)))) = list.args.last() else {
        return None;
    };
    let null_treatment = Some(inner.null_treatment.filter(|_| inner.over.is_none())?);
    let (mut list, inner) = (list.clone(), ast::Function { null_treatment: None, ..inner.clone() });
    *list.args.last_mut()? = FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Function(inner)));
    Some(ast::Function { args: FunctionArguments::List(list), null_treatment, ..call.clone() })
}

/// What stands between a call's brackets.
#[derive(Default)]
pub(super) struct Arguments<'e> {
    /// Each with its name, if it is given by one. `*` is none of them.
    values: Vec<(Option<&'e Ident>, &'e ast::Expr)>,
    has_star: bool,
    is_distinct: bool,
    order: &'e [OrderByExpr],
    pub(super) ignores_nulls: bool,
}

impl<'e> Arguments<'e> {
    fn of(call: &'e ast::Function) -> Option<Self> {
        let ignores = |nulls: &ast::NullTreatment| *nulls == ast::NullTreatment::IgnoreNulls;
        let mut own = Self { ignores_nulls: call.null_treatment.as_ref().is_some_and(ignores), ..Self::default() };
        let list = match (&call.parameters, &call.args) {
            (FunctionArguments::None, FunctionArguments::None) => return Some(own),
            (FunctionArguments::None, FunctionArguments::List(list)) => list,
            _ => return None,
        };
        own.is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        for arg in &list.args {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => own.values.push((None, value)),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    own.values.push((Some(name), value))
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => own.has_star = true,
                _ => return None,
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) => own.order = order,
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => own.ignores_nulls = ignores(nulls),
                _ => return None,
            }
        }
        Some(own)
    }

    /// Whether it has none of what only an aggregate takes.
    pub(super) fn is_plain(&self) -> bool {
        !self.has_star && !self.is_distinct && self.order.is_empty()
    }

    pub(super) fn unnamed(&self, function: &str) -> Result<Vec<&'e ast::Expr>, PlanError> {
        let values = self.values.iter().map(|(name, value)| name.is_none().then_some(*value)).collect::<Option<_>>();
        values.ok_or_else(|| PlanError::new(format_args!("the arguments of `{function}` have no names")))
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Typed, PlanError> {
        if let Some(call) = with_own_null_treatment(call) {
            return self.call(&call);
        }
        let (name, span) = (name_of(call), call.name.span());
        let args =
            Arguments::of(call).ok_or_else(|| PlanError::new(format_args!("`{name}` takes only expressions")))?;
        if call.over.is_some() && self.text.functions.find(&name).is_some() {
            return Err(self.text.error(span, format_args!("`{name}` is no aggregate, so it takes no `over`")));
        } else if call.over.is_some() || over::needs_over(&name) {
            return self.over(call, &args).map(|value| self.read(value));
        } else if matches!(name.as_str(), GROUPING | "grouping_id") {
            let keys = self.bind_all(args.unnamed(&name)?)?;
            self.aggregate.get_or_insert((name, span));
            return function::aggregate::plain(Call::new(GROUPING, keys, DataType::Int32)).map(|bits| self.read(bits));
        } else if name == "unnest" {
            return self.unnest(call, &args).map(|item| self.read(item));
        }
        let function = match self.text.functions.find(&name) {
            Some(own) => Err(own),
            None => Ok(function::find(&name).map_err(|error| self.text.locate(self.or_own(error, &name), span))?),
        };
        if let Ok(function) = function
            && is_aggregate(function)
        {
            return self.aggregate(function, call, &args).map(|result| self.read(result));
        }
        let is_plain = call.filter.is_none() && call.within_group.is_empty() && args.is_plain();
        if !is_plain || args.ignores_nulls {
            let what = "`*`, `distinct`, `order by` or `filter`";
            return Err(self.text.error(span, format_args!("`{name}` is no aggregate, so it takes no {what}")));
        }
        let function = match function {
            Ok(built_in) => built_in,
            Err(own) => return self.own_function(own, &args, span),
        };
        let named = || {
            args.values.iter().map(|(name, value)| Some(((*name)?.value.clone(), *value))).collect::<Option<Vec<_>>>()
        };
        match (function.name, named()) {
            ("named_struct" | "struct", Some(fields)) => self.structure(fields.into_iter()),
            ("make_interval", _) => function.call(self.by_name(&args, &INTERVAL_PARAMETERS)?),
            _ if takes_one(&name) => self.with_lambda(function, &args.unnamed(&name)?),
            _ => function.call(self.bind_all(args.unnamed(&name)?)?),
        }
    }

    /// A call of one of the pipeline's `functions`.
    fn own_function(&mut self, index: usize, args: &Arguments<'_>, span: Span) -> Result<Typed, PlanError> {
        let bind = |(name, value): &(Option<&Ident>, &ast::Expr)| {
            self.bind(value).map(|value| (name.map(|name| name.value.clone()), value))
        };
        let args = args.values.iter().map(bind).collect::<Result<_, _>>()?;
        self.text.functions.call(index, args).map_err(|error| self.text.locate(error, span))
    }

    /// Suggests one of the pipeline's `functions`, if that is what an unknown name is near to.
    fn or_own(&self, unknown: PlanError, name: &str) -> PlanError {
        match nearest(name, self.text.functions.names()) {
            Some(near) => unknown.hint(format_args!("did you mean `{near}`?")),
            None => unknown,
        }
    }

    /// Arguments in the order of their parameters. One that is left out is zero.
    fn by_name(&mut self, args: &Arguments<'_>, params: &[&str]) -> Result<Vec<Typed>, PlanError> {
        let mut values = vec![Typed::of_scalar(0_i64); params.len().max(args.values.len())];
        for (place, (name, value)) in args.values.iter().enumerate() {
            let named = |name: &Ident| {
                let unknown = || {
                    self.text
                        .error(name.span, format_args!("there is no parameter `{name}`"))
                        .suggest(&name.value, params)
                };
                params.iter().position(|param| name.value.eq_ignore_ascii_case(param)).ok_or_else(unknown)
            };
            let place = name.map_or(Ok(place), named)?;
            values[place] = self.bind(value)?;
        }
        Ok(values)
    }

    fn with_lambda(&mut self, function: &Function, args: &[&ast::Expr]) -> Result<Typed, PlanError> {
        let [list, ast::Expr::Lambda(written), rest @ ..] = args else {
            return Err(PlanError::new(format_args!("`{}` takes a lambda", function.name))
                .hint(format_args!("write `{}`", function.example)));
        };
        let (list, rest) = (self.bind(list)?, self.bind_all(rest.iter().copied())?);
        let (kinds, least) = lambda::parameters(function, &list, rest.first())?;
        if !(least..=kinds.len()).contains(&written.params.len()) {
            return Err(PlanError::new("the lambda has too few or too many parameters")
                .hint(format_args!("write `{}`", function.example)));
        }
        let outside = self.params.len();
        for (param, kind) in written.params.iter().zip(kinds) {
            let column = Column::new(Some("lambda"), format!("parameter {}", self.params.len()));
            self.params.push((param.name.clone(), Typed::new(column.into(), kind)));
        }
        let body = self.bind(&written.body);
        let params = self.params.drain(outside..).map(|(_, param)| param).collect();
        let outer = self.params.iter().map(|(_, param)| param).chain(&self.outer).cloned().collect();
        let body = Typed { lambda: Some(Lambda { params, outer }.into()), is_quoted: false, ..body? };
        function.call([vec![list, body], rest].concat())
    }

    pub(super) fn order(&mut self, order: &[OrderByExpr]) -> Result<Vec<SortExpr>, PlanError> {
        order.iter().map(|by| sorted(self.bind(&by.expr)?.expr, &by.options)).collect()
    }

    fn aggregate(
        &mut self,
        function: &Function,
        call: &ast::Function,
        args: &Arguments<'_>,
    ) -> Result<Typed, PlanError> {
        let span = call.name.span();
        if std::mem::replace(&mut self.is_in_aggregate, true) {
            return Err(self
                .text
                .error(span, "an aggregate cannot be inside another")
                .hint("compute the inner one in a CTE"));
        }
        // It reads rows, which neither a lambda around it nor a function with `over` has.
        let (params, over, unnest) = (std::mem::take(&mut self.params), self.over.take(), self.unnest.take());
        let result = self.aggregate_call(function, call, args)?;
        if let Some(inner) = self.over.as_ref().map(|(_, span)| *span).or(self.unnest) {
            return Err(self.text.error(inner, "this cannot be inside an aggregate").hint("compute it in a CTE"));
        }
        (self.params, self.over, self.unnest, self.is_in_aggregate) = (params, over, unnest, false);
        self.aggregate.get_or_insert((name_of(call), span));
        Ok(result)
    }

    pub(super) fn aggregate_call(
        &mut self,
        function: &Function,
        call: &ast::Function,
        args: &Arguments<'_>,
    ) -> Result<Typed, PlanError> {
        let mut values = args.unnamed(function.name)?;
        if let ([by], true) = (&call.within_group[..], ORDERED_SETS.contains(&function.name)) {
            values.insert(0, &by.expr);
        }
        let mut values = self.bind_all(values)?;
        match (function.name, args.has_star, values.len()) {
            ("count", _, 0) if !args.is_distinct => values.push(Typed::of_scalar(1_i64)),
            (_, true, _) => return Err(PlanError::new("only `count(*)` takes a `*`")),
            _ => {}
        }
        let order = self.order(if args.order.is_empty() { &call.within_group } else { args.order })?;
        let filter = call.filter.as_ref().map(|filter| self.condition("filter", filter)).transpose()?;
        let mut result = function.call(values)?;
        if let Expr::AggregateFunction(planned) = &mut result.expr {
            let params = &mut planned.params;
            (params.distinct, params.order_by, params.filter) = (args.is_distinct, order, filter.map(Box::new));
            params.null_treatment = args.ignores_nulls.then_some(NullTreatment::IgnoreNulls);
        }
        Ok(result)
    }

    fn unnest(&mut self, call: &ast::Function, args: &Arguments<'_>) -> Result<Typed, PlanError> {
        let ([array], true) = (&args.unnamed("unnest")?[..], self.params.is_empty()) else {
            return Err(PlanError::new("here `unnest` takes one array, outside any lambda"));
        };
        let array = self.bind(array)?;
        let item = item_type(&array.kind).cloned().ok_or_else(|| match &array.kind {
            DataType::Struct(_) => {
                PlanError::new("`unnest` of a struct gives several columns, so it stands alone, with no `as`")
            }
            other => PlanError::new(format_args!("`unnest` takes an array, not {}", type_name(other))),
        })?;
        self.unnest.get_or_insert(call.name.span());
        let array = if array.kind.is_null() { array.cast(&crate::types::list(DataType::Null))? } else { array };
        Ok(Typed::new(Expr::Unnest(Unnest::new(array.expr)), item))
    }
}
