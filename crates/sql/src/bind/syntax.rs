//! What each form of expression stands for.

use arrow::datatypes::DataType;
use datafusion_expr::sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Spanned, TrimWhereField, UnaryOperator,
};
use datafusion_expr::{Expr, Operator, binary_expr};
use tailrace_core::PlanError;

use super::binder::Binder;
use super::comparison::{self, any_of, boolean, compare, negated_if};
use super::literal::{literal, number};
use super::types;
use crate::function::{self, conditional};
use crate::types::Typed;

impl Binder<'_> {
    pub(super) fn expression(&mut self, expr: &ast::Expr) -> Result<Typed, PlanError> {
        use ast::Expr::*;
        match expr {
            Nested(inner) => self.bind(inner),
            Value(value) => literal(&value.value),
            Interval(interval) => self.interval(interval),
            Identifier(word) => self.path(&[word]),
            CompoundIdentifier(words) => self.path(&Vec::from_iter(words)),
            CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Function(call) => self.call(call),
            Subquery(query) => self.scalar(query),
            UnaryOp { op, expr } => self.unary(*op, expr),
            BinaryOp { left, op, right } => self.binary(left, op, right),
            Cast { kind, expr, data_type, format: None } => {
                types::cast(self.bind(expr)?, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))
            }
            TypedString(typed) => {
                let text = literal(&typed.value.value)?;
                let value = types::cast(text.clone(), &typed.data_type, false)?;
                text.cast(&value.kind).map(|_| value)
            }
            Case { operand, conditions, else_result, .. } => {
                let results =
                    self.bind_all(conditions.iter().map(|when| &when.result).chain(else_result.as_deref()))?;
                let tests = conditions.iter().map(|when| &when.condition);
                match operand {
                    Some(operand) => comparison::case_of(self.bind(operand)?, self.bind_all(tests)?, results),
                    None => conditional::case(
                        None,
                        tests.map(|it| self.condition("when", it)).collect::<Result<_, _>>()?,
                        results,
                    ),
                }
            }
            Array(array) => self.apply("make_array", &array.elem),
            Tuple(values) => self.apply("struct", values),
            Struct { values, fields } if fields.is_empty() => {
                let named = values.iter().enumerate().map(|(index, value)| match value {
                    Named { expr, name } => (name.value.clone(), expr.as_ref()),
                    _ => (format!("c{index}"), value),
                });
                self.structure(named)
            }
            Dictionary(fields) => {
                self.structure(fields.iter().map(|field| (field.key.value.clone(), field.value.as_ref())))
            }
            Map(map) => {
                let keys = self.apply("make_array", map.entries.iter().map(|entry| entry.key.as_ref()))?;
                function::call(
                    "map",
                    [keys, self.apply("make_array", map.entries.iter().map(|entry| entry.value.as_ref()))?],
                )
            }
            _ => self.predicate(expr).transpose().unwrap_or_else(|| self.special_call(expr)),
        }
    }

    /// The forms that give a boolean.
    fn predicate(&mut self, expr: &ast::Expr) -> Result<Option<Typed>, PlanError> {
        use ast::Expr::*;
        let mut test =
            |inner, make: fn(Box<Expr>) -> Expr| self.condition("is", inner).map(|it| boolean(make(it.into())));
        Ok(Some(match expr {
            IsTrue(inner) => test(inner, Expr::IsTrue)?,
            IsNotTrue(inner) => test(inner, Expr::IsNotTrue)?,
            IsFalse(inner) => test(inner, Expr::IsFalse)?,
            IsNotFalse(inner) => test(inner, Expr::IsNotFalse)?,
            IsUnknown(inner) => test(inner, Expr::IsNull)?,
            IsNotUnknown(inner) => test(inner, Expr::IsNotNull)?,
            IsNull(inner) => boolean(self.bind(inner)?.expr.is_null()),
            IsNotNull(inner) => boolean(self.bind(inner)?.expr.is_not_null()),
            IsDistinctFrom(left, right) => compare(self.bind(left)?, Operator::IsDistinctFrom, self.bind(right)?)?,
            IsNotDistinctFrom(left, right) => {
                compare(self.bind(left)?, Operator::IsNotDistinctFrom, self.bind(right)?)?
            }
            IsJson { expr, kind: None, unique_keys: None, negated } => {
                negated_if(*negated, self.apply("json_valid", [expr.as_ref()])?)
            }
            Between { expr, negated, low, high } => {
                comparison::between(self.bind(expr)?, self.bind(low)?, self.bind(high)?, *negated)?
            }
            Exists { subquery, negated } => negated_if(*negated, self.exists(subquery)?),
            InSubquery { expr, subquery, negated } => {
                negated_if(*negated, self.any_row(expr, Operator::Eq, subquery, false)?)
            }
            InList { expr, list, negated } if matches!(**expr, Tuple(_)) => {
                let tests = list.iter().map(|row| Ok(self.binary(expr, &BinaryOperator::Eq, row)?.expr));
                negated_if(*negated, any_of(tests.collect::<Result<_, PlanError>>()?))
            }
            InList { expr, list, negated } => comparison::in_list(self.bind(expr)?, self.bind_all(list)?, *negated)?,
            AnyOp { left, compare_op, right, .. } | AllOp { left, compare_op, right } => {
                let op =
                    comparison_of(compare_op).ok_or_else(|| PlanError::new("`any` and `all` follow a comparison"))?;
                match (&**right, matches!(expr, AllOp { .. })) {
                    (Subquery(query), is_all) => self.any_row(left, op, query, is_all)?,
                    (_, is_all) => comparison::quantified(self.bind(left)?, op, self.bind(right)?, is_all)?,
                }
            }
            Like { negated, any: false, expr: text, pattern, escape_char }
            | ILike { negated, any: false, expr: text, pattern, escape_char }
            | SimilarTo { negated, expr: text, pattern, escape_char } => {
                let name = match expr {
                    Like { .. } => "like",
                    ILike { .. } => "ilike",
                    _ => "similar_to",
                };
                negated_if(
                    *negated,
                    self.apply(name, [text, pattern].into_iter().chain(escape_char).map(AsRef::as_ref))?,
                )
            }
            RLike { negated, expr, pattern, .. } => negated_if(*negated, self.apply("~", [expr.as_ref(), pattern])?),
            _ => return Ok(None),
        }))
    }

    /// The functions that have a syntax of their own.
    fn special_call(&mut self, expr: &ast::Expr) -> Result<Typed, PlanError> {
        use ast::Expr::*;
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            AtTimeZone { timestamp, time_zone } => self.apply("timezone", [time_zone.as_ref(), timestamp]),
            Extract { field, expr, .. } => {
                function::call("date_part", [Typed::quote(field.to_string().trim_matches('\'')), self.bind(expr)?])
            }
            Ceil { expr, field } if *field == WHOLE => self.apply("ceil", [expr.as_ref()]),
            Floor { expr, field } if *field == WHOLE => self.apply("floor", [expr.as_ref()]),
            Floor { .. } => {
                Err(PlanError::new("`floor` takes one number").hint("for a time, write `date_trunc('hour', time)`"))
            }
            Position { expr, r#in } => self.apply("strpos", [r#in.as_ref(), expr]),
            Substring { expr, substring_from, substring_for, .. } => {
                let from = substring_from.as_ref().map_or(Ok(Typed::of_scalar(1_i64)), |from| self.bind(from))?;
                function::call(
                    "substr",
                    [vec![self.bind(expr)?, from], self.bind_all(substring_for.as_deref())?].concat(),
                )
            }
            Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                self.apply(
                    name,
                    [expr.as_ref()].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )
            }
            Overlay { expr, overlay_what, overlay_from, overlay_for } => self
                .apply("overlay", [expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(AsRef::as_ref)),
            _ => Err(PlanError::new("this form of expression is not supported")),
        }
    }

    /// A call of a function, with these as its arguments.
    fn apply<'e>(&mut self, name: &str, args: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Typed, PlanError> {
        function::call(name, self.bind_all(args)?)
    }

    pub(super) fn structure<'e>(
        &mut self,
        fields: impl Iterator<Item = (String, &'e ast::Expr)>,
    ) -> Result<Typed, PlanError> {
        let pairs = fields.map(|(name, value)| Ok([Typed::quote(&name), self.bind(value)?]));
        function::call("named_struct", pairs.collect::<Result<Vec<_>, PlanError>>()?.concat())
    }

    fn unary(&mut self, op: UnaryOperator, operand: &ast::Expr) -> Result<Typed, PlanError> {
        match (op, operand) {
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }),
            ) => number(&format!("-{digits}")),
            (UnaryOperator::Not, _) => Ok(negated_if(true, boolean(self.condition("not", operand)?))),
            (UnaryOperator::Minus, _) => self.apply("-", [operand]),
            // Whatever can be negated can have a plus.
            (UnaryOperator::Plus, _) => self.bind(operand).and_then(|it| function::call("-", [it.clone()]).map(|_| it)),
            (UnaryOperator::BitwiseNot, _) => function::call("#", [self.bind(operand)?, Typed::of_scalar(-1_i32)]),
            _ => Err(PlanError::new(format_args!("there is no operator `{op}`"))),
        }
    }

    fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Typed, PlanError> {
        use BinaryOperator::*;
        if let And | Or = op {
            let (name, op) = if *op == And { ("and", Operator::And) } else { ("or", Operator::Or) };
            return Ok(boolean(binary_expr(self.condition(name, left)?, op, self.condition(name, right)?)));
        }
        if let (ast::Expr::Tuple(one), ast::Expr::Tuple(other)) = (left, right) {
            if !matches!(op, Eq | NotEq) || one.len() != other.len() {
                return Err(self
                    .text
                    .error(left.span(), "rows of as many values can be compared, with `=`, `<>` or `in`"));
            }
            let differences = one.iter().zip(other).map(|(one, other)| Ok(self.binary(one, &NotEq, other)?.expr));
            return Ok(negated_if(*op == Eq, any_of(differences.collect::<Result<_, PlanError>>()?)));
        }
        let (mut left, right) = (self.bind(left)?, self.bind(right)?);
        if let Some(op) = comparison_of(op) {
            return compare(left, op, right);
        }
        if *op == Divide
            && (left.divides_exactly || right.divides_exactly)
            && left.kind.is_integer()
            && right.kind.is_integer()
        {
            let exact = left.decimal_type().unwrap_or(DataType::Float64);
            left = left.cast(&exact)?;
        }
        let symbol = op.to_string();
        let (name, is_negated) = match op {
            PGExp => ("power", false),
            MyIntegerDivide => ("//", false),
            PGStartsWith => ("starts_with", false),
            PGLikeMatch | PGNotLikeMatch => ("like", *op == PGNotLikeMatch),
            PGILikeMatch | PGNotILikeMatch => ("ilike", *op == PGNotILikeMatch),
            PGRegexNotMatch | PGRegexNotIMatch => (&symbol[1..], true),
            _ => (symbol.as_str(), false),
        };
        let function =
            function::named(name).ok_or_else(|| PlanError::new(format_args!("there is no operator `{op}`")))?;
        Ok(negated_if(is_negated, function.call(vec![left, right])?))
    }
}

fn comparison_of(op: &BinaryOperator) -> Option<Operator> {
    Some(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}
