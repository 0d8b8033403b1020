//! An aggregate over rows that may be taken away: what it keeps of them, and its result from that.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion_common::{DFSchema, internal_err};
use datafusion_expr::expr::NullTreatment;
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, ExprSchemable, SortExpr, when};
use tailrace_changes::items::{self, Item};
use tailrace_core::row::{self, EncodedRows};
use tailrace_core::{PlanError, Result};

use super::exact::Exact;
use super::totals::{Totals, sums_of};
use crate::message::{cause, refusal};
use crate::rewrite::normalized;
use crate::sort_key;
use crate::window::WholeGroup;
use crate::words::words;

/// What an aggregate keeps of a group. An *input* is what it needs of one row.
pub(crate) enum Keeps {
    /// Some sums.
    Totals(Totals),
    /// Each different input, and the sums of those.
    DistinctTotals(Totals),
    /// Its inputs in an order in which the first one is the result. Where no row is deleted, it keeps only that one.
    First,
    /// Its inputs, from all of which it computes each result.
    All(Box<WholeGroup>),
}

pub(crate) struct Aggregator {
    pub(crate) words: String,
    pub(crate) keeps: Keeps,
    /// Its values, then what orders them, and then any condition that a row must meet.
    pub(crate) args: Vec<Expr>,
    values: Fields,
    order: Vec<SortOptions>,
    /// A row with a null among so many first arguments is skipped.
    required: usize,
    result: DataType,
}

/// The inputs of a batch.
pub(crate) struct Inputs {
    values: EncodedRows,
    sort_keys: Option<BinaryArray>,
    taken: Option<NullBuffer>,
}

impl Aggregator {
    /// `call` over rows of `schema`. One whose result depends on their order, and that gives none, has them by `time`.
    pub(crate) fn new(call: &Expr, schema: &DFSchema, time: Option<&Expr>) -> datafusion_common::Result<Self> {
        let Expr::AggregateFunction(own) = call else { return internal_err!("`{call}` is no aggregate") };
        let (name, params, result) = (own.func.name(), &own.params, call.get_type(schema)?);
        let (mut values, mut tests) = (params.args.clone(), Vec::from_iter(params.filter.as_deref().cloned()));
        let (mut order, mut required) = (Vec::<SortExpr>::new(), values.len());
        let (is_distinct, argument) = (params.distinct || name == "approx_distinct", values[0].get_type(schema)?);
        let keeps = match (name, sums_of(name)) {
            (_, Some(sums)) => {
                let totals = Totals { name: name.to_owned(), sums, argument, result: result.clone() };
                if is_distinct {
                    values = values.into_iter().map(|value| normalized(value, schema)).collect::<Result<_, _>>()?;
                } else if sums == 1 {
                    tests.extend(
                        values
                            .drain(..)
                            .filter(|it| it.as_literal().is_none_or(|it| it.is_null()))
                            .map(Expr::is_not_null),
                    );
                    required = 0;
                }
                if is_distinct { Keeps::DistinctTotals(totals) } else { Keeps::Totals(totals) }
            }
            ("min" | "max" | "bool_and" | "bool_or" | "arg_min" | "arg_max" | "any_value", _) => {
                order.extend(params.order_by.iter().filter(|_| name == "any_value").cloned());
                order.extend(
                    values.iter().rev().map(|it| it.clone().sort(!name.ends_with("max") && name != "bool_or", false)),
                );
                // Each argument is among those that order it, and the first one is the result.
                tests.extend(values.drain(1..).map(Expr::is_not_null));
                required = 1;
                Keeps::First
            }
            ("first_value" | "last_value", _) => {
                order.clone_from(&params.order_by);
                order.extend(time.filter(|_| order.is_empty()).map(|time| time.clone().sort(true, false)));
                if order.is_empty() {
                    let error =
                        PlanError::new(format_args!("`{name}` needs an order, since these rows have no event time"));
                    return Err(refusal(error.hint(format_args!("write `{name}(… order by …)`, or `any_value`"))));
                }
                order.iter_mut().filter(|_| name == "last_value").for_each(|by| *by = by.reverse());
                required = usize::from(params.null_treatment == Some(NullTreatment::IgnoreNulls));
                Keeps::First
            }
            _ => {
                let whole = WholeGroup::new(call, schema, time)?;
                (values, required) = (whole.args.clone(), usize::from(name != "array_agg"));
                order.push(values[0].clone().sort(true, false));
                Keeps::All(whole.into())
            }
        };
        let field = |value: &Expr| Ok(Field::new("", value.get_type(schema)?, true));
        let fields = values.iter().map(field).collect::<datafusion_common::Result<Fields>>()?;
        let mut args = Vec::from_iter(values.into_iter().chain(order.iter().map(|by| by.expr.clone())));
        if let Some(filter) = &params.filter {
            for arg in args.iter_mut().filter(|arg| !matches!(arg, Expr::Column(_) | Expr::Literal(..))) {
                *arg = when(*filter.clone(), arg.clone()).end()?;
            }
            tests[0] = tests[0].clone().is_true();
        }
        args.extend(conjunction(tests));
        let order = order.iter().map(sort_key::options).collect();
        Ok(Self { words: words(call), keeps, args, values: fields, order, required, result })
    }

    /// The columns of its inputs and of its result, whose layout its state depends on.
    pub(crate) fn stored(&self) -> Fields {
        self.values.iter().cloned().chain([Field::new("", self.result.clone(), true).into()]).collect()
    }

    /// What adds its inputs up, if anything does.
    pub(crate) fn totals(&self) -> Option<&Totals> {
        match &self.keeps {
            Keeps::Totals(totals) | Keeps::DistinctTotals(totals) => Some(totals),
            _ => None,
        }
    }

    pub(crate) fn sums(&self) -> usize {
        self.totals().map_or(0, |totals| totals.sums)
    }

    /// `columns` are its `args`.
    pub(crate) fn inputs(&self, columns: &[ArrayRef], rows: usize) -> Result<Inputs> {
        let (values, rest) = columns.split_at(self.values.len());
        let (order, test) = rest.split_at(self.order.len());
        let passed = test.first().map(|test| NullBuffer::new(test.as_boolean().values().clone()));
        let nulls = values[..self.required].iter().chain(test).map(Array::logical_nulls);
        Ok(Inputs {
            values: row::encode(values, rows)?,
            sort_keys: (!order.is_empty()).then(|| sort_key::encode(order, &self.order, rows)).transpose()?,
            taken: nulls.fold(passed, |all, nulls| NullBuffer::union(all.as_ref(), nulls.as_ref())),
        })
    }

    /// Adds its encoded result to `out`. `kept` are its inputs in their order, as far as it needs them.
    #[inline]
    pub(crate) fn finish<'a>(
        &self,
        sums: &[Exact],
        kept: impl Iterator<Item = Item<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut kept = kept.map(|(input, weight)| (items::split_sorted(input).1, weight)).peekable();
        match (&self.keeps, self.totals()) {
            (_, Some(totals)) => return totals.finish(sums, out),
            _ if self.result.is_null() => {}
            (Keeps::All(whole), _) if kept.peek().is_some() => {
                let rows = kept.flat_map(|(row, weight)| std::iter::repeat_n(row, weight as usize));
                let result = whole.of(&row::decode(&self.values, rows).map_err(|error| error.to_string())?);
                let result =
                    result.and_then(|result| Ok(cast(&result, &self.result)?)).map_err(|error| cause(&error))?;
                out.extend_from_slice(row::encode(&[result], 1).map_err(|error| error.to_string())?.row(0));
            }
            _ => out.extend_from_slice(kept.next().map_or(&[0], |(value, _)| value)),
        }
        Ok(())
    }
}

impl Inputs {
    #[inline]
    pub(crate) fn is_taken(&self, row: usize) -> bool {
        self.taken.as_ref().is_none_or(|taken| taken.is_valid(row))
    }

    #[inline]
    pub(crate) fn values(&self, row: usize) -> &[u8] {
        self.values.row(row)
    }

    #[inline]
    pub(crate) fn sort_key(&self, row: usize) -> &[u8] {
        self.sort_keys.as_ref().map_or(&[], |keys| keys.value(row))
    }

    /// Adds a row's input to `out`.
    #[inline]
    pub(crate) fn put(&self, row: usize, out: &mut Vec<u8>) {
        match &self.sort_keys {
            Some(keys) => items::put_sorted(out, keys.value(row), self.values(row)),
            None => out.extend_from_slice(self.values(row)),
        }
    }
}
