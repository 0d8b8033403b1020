//! A variable's condition, as it is tried on one row after one partial match.
//!
//! Each largest part that reads a single row is a [cell](super::cells), which was computed with its batch. What is left
//! is mostly comparisons, `and` and `or`, which are done here. Anything else runs as a batch of one row.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};

use super::aggregate::Aggregate;
use super::cells::{Cell, Cells};
use super::partial::{History, Trial};
use super::reference::{Pick, Reference, References};
use crate::lower::{columns_of, only};
use crate::rewrite;
use crate::step::formula::Failures;
use crate::step::{Formula, Rows, assemble};
use crate::types::Typed;
use crate::value::{Builder, Value, read};

pub(super) enum Condition {
    Constant(Value<'static>),
    /// A cell of the row that is tried.
    Current(usize),
    /// A cell of the row in one of the history's registers, or `absent` while that has none.
    Picked {
        register: usize,
        cell: usize,
        absent: Value<'static>,
    },
    /// One of the history's aggregates.
    Aggregate(usize),
    Compare(Box<[Condition; 2]>, fn(Ordering) -> bool),
    /// `and` or `or`, with the value of one side that decides it.
    Logical {
        sides: Box<[Condition; 2]>,
        decisive: bool,
        null_is_false: bool,
    },
    Not(Box<Condition>),
    /// `inputs` has a condition for each column of `schema` that is needed.
    Computed {
        formula: Formula,
        schema: SchemaRef,
        inputs: Vec<(usize, Condition)>,
    },
}

pub(super) struct Compiler<'a, 'b> {
    pub(super) references: &'a References,
    /// Has a column for each reference.
    pub(super) schema: &'a DFSchema,
    pub(super) cells: &'a mut Cells<'b>,
    pub(super) history: History,
}

impl Compiler<'_, '_> {
    pub(super) fn definition(&mut self, variable: &str, expr: &Expr) -> Result<Condition> {
        let place = format!("the condition of `{variable}`");
        match self.of_one_row(expr)? {
            Some((Pick::Current, expr)) => {
                Ok(Condition::Current(self.cells.add(Cell { expr, is_condition: true, place: Some(place) })))
            }
            _ => self.compile(expr, true),
        }
    }

    fn compile(&mut self, expr: &Expr, is_condition: bool) -> Result<Condition> {
        let kind = expr.get_type(self.schema)?;
        if let Some(value) = Typed::new(expr.clone(), kind.clone()).constant() {
            return Ok(Condition::Constant(value));
        }
        match self.of_one_row(expr)? {
            Some((Pick::Current, expr)) => {
                return Ok(Condition::Current(self.cells.add(Cell { expr, is_condition, place: None })));
            }
            Some((pick, own)) => {
                if let Some(absent) = self.with_nulls(expr, &kind)? {
                    let cell = self.cells.add(Cell { expr: own, is_condition, place: None });
                    return Ok(Condition::Picked { register: self.history.register(pick), cell, absent });
                }
            }
            None => {}
        }
        let mut sides = |both: &BinaryExpr, is_condition| -> Result<_> {
            Ok(Box::new([self.compile(&both.left, is_condition)?, self.compile(&both.right, is_condition)?]))
        };
        Ok(match expr {
            Expr::BinaryExpr(both @ BinaryExpr { op: Operator::And | Operator::Or, .. }) => {
                let decisive = both.op == Operator::Or;
                Condition::Logical { sides: sides(both, is_condition)?, decisive, null_is_false: is_condition }
            }
            Expr::BinaryExpr(both) => match test_of(both.op) {
                Some(test) => Condition::Compare(sides(both, false)?, test),
                None => self.computed(expr, kind)?,
            },
            Expr::Not(inner) => Condition::Not(self.compile(inner, false)?.into()),
            Expr::Column(column) => match self.references.find(column) {
                Some((Reference::Aggregate(variable, call), _)) => {
                    Condition::Aggregate(self.history.aggregate(Aggregate::new(*variable, call, self.cells)?))
                }
                _ => return internal_err!("a condition cannot read `{column}`"),
            },
            _ => self.computed(expr, kind)?,
        })
    }

    fn computed(&mut self, expr: &Expr, kind: DataType) -> Result<Condition> {
        let (schema, needed) = (self.schema, columns_of(expr, self.schema)?);
        let column = |index: usize| crate::bind::column(schema, index).expr;
        let inputs =
            needed.iter().map(|&index| Ok((index, self.compile(&column(index), false)?))).collect::<Result<_>>()?;
        let formula =
            Formula::new(rewrite::value(expr.clone(), schema)?, kind, format!("`{}`", crate::words::words(expr)));
        Ok(Condition::Computed { formula, schema: only(schema.as_arrow(), &needed), inputs })
    }

    /// The one row that `expr` reads, if there is no other, and the same expression over that row's columns.
    fn of_one_row(&self, expr: &Expr) -> Result<Option<(Pick, Expr)>> {
        let mut picks = Vec::new();
        let own = expr.clone().transform_up(|part| {
            Ok(match part.try_as_col().and_then(|column| self.references.find(column)) {
                Some((Reference::Row(pick, own), _)) => {
                    picks.push(Some(*pick));
                    Transformed::yes(own.clone())
                }
                other => {
                    picks.extend(other.map(|_| None));
                    Transformed::no(part)
                }
            })
        })?;
        picks.dedup();
        Ok(match picks[..] {
            [] => Some((Pick::Current, own.data)),
            [Some(pick)] => Some((pick, own.data)),
            _ => None,
        })
    }

    /// The value of `expr` where all that it reads is null, unless that fails or varies.
    fn with_nulls(&self, expr: &Expr, kind: &DataType) -> Result<Option<Value<'static>>> {
        if matches!(expr, Expr::Column(_)) {
            return Ok(Some(Value::Null));
        }
        let nulled = expr.clone().transform_up(|part| match part {
            Expr::Column(_) => Ok(Transformed::yes(lit(ScalarValue::try_from(part.get_type(self.schema)?)?))),
            other => Ok(Transformed::no(other)),
        })?;
        Ok(Typed::new(nulled.data, kind.clone()).constant())
    }
}

fn test_of(op: Operator) -> Option<fn(Ordering) -> bool> {
    Some(match op {
        Operator::Eq => Ordering::is_eq,
        Operator::NotEq => Ordering::is_ne,
        Operator::Lt => Ordering::is_lt,
        Operator::LtEq => Ordering::is_le,
        Operator::Gt => Ordering::is_gt,
        Operator::GtEq => Ordering::is_ge,
        _ => return None,
    })
}

impl Condition {
    /// Its value as a boolean, where `None` is null.
    pub(super) fn truth(&self, trial: &Trial<'_>) -> Result<Option<bool>, String> {
        Ok(match self {
            Self::Compare(sides, test) => {
                let (left, right) = (sides[0].value(trial)?, sides[1].value(trial)?);
                (!left.is_null() && !right.is_null()).then(|| test(left.cmp(&right)))
            }
            Self::Logical { sides, decisive, null_is_false } => {
                let truth = |side: &Self| Ok::<_, String>(side.truth(trial)?.or(null_is_false.then_some(false)));
                match truth(&sides[0])? {
                    Some(left) if left == *decisive => Some(left),
                    Some(_) => truth(&sides[1])?,
                    None => truth(&sides[1])?.filter(|right| right == decisive),
                }
            }
            Self::Not(inner) => inner.truth(trial)?.map(|truth| !truth),
            _ => self.value(trial)?.present().map(Value::boolean),
        })
    }

    fn value<'a>(&'a self, trial: &Trial<'a>) -> Result<Cow<'a, Value<'static>>, String> {
        Ok(match self {
            Self::Constant(value) => Cow::Borrowed(value),
            Self::Current(cell) => Cow::Borrowed(trial.row().cell(*cell)?),
            Self::Picked { register, cell, absent } => {
                Cow::Borrowed(trial.picked(*register).map_or(Ok(absent), |row| row.cell(*cell))?)
            }
            Self::Aggregate(index) => Cow::Owned(trial.aggregate(*index)?),
            Self::Compare(..) | Self::Logical { .. } | Self::Not(_) => Cow::Owned(self.truth(trial)?.into()),
            Self::Computed { formula, schema, inputs } => {
                let mut columns = vec![Arc::new(arrow::array::NullArray::new(1)) as _; schema.fields().len()];
                for (index, input) in inputs {
                    columns[*index] = Builder::of(schema.field(*index).data_type(), [&*input.value(trial)?])?;
                }
                let mut failures = Failures::new();
                let values = assemble(schema, 1, |index| Ok(Arc::clone(&columns[index])))
                    .and_then(|batch| formula.evaluate(&Rows { batch, parents: None }, &mut failures))
                    .and_then(|values| failures.into_values().next().map_or(Ok(values), Err));
                Cow::Owned(read(values.map_err(|error| error.to_string())?.as_ref(), 0)?.owned())
            }
        })
    }
}
