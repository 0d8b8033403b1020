//! What `define` and `measures` read of a match. Their expressions are bound over these, as if each were a column.

use std::collections::HashSet;
use std::ops::Range;

use datafusion_common::{Column, DFSchemaRef};
use datafusion_expr::Expr;
use tailrace_core::PlanError;

use crate::node::{self, Named};
use crate::types::Typed;
use crate::words::{free_name, words};

/// A pattern variable, or `None` for all of them.
pub(super) type Variable = Option<usize>;

/// Consecutive rows that are one variable's.
pub(super) type Run = (usize, Range<usize>);

/// Which row of a match a value is read from. The number is how many of the variable's rows are passed over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pick {
    /// The row that a condition is tried on.
    Current,
    First(Variable, usize),
    Last(Variable, usize),
}

/// Its expressions read the input's columns.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reference {
    Row(Pick, Expr),
    Aggregate(Variable, Expr),
    /// `match_rowtime()`.
    Time,
}

#[derive(Debug, Default)]
pub(crate) struct References {
    /// Each with the column that stands for it.
    pub(super) all: Vec<(Reference, Typed)>,
    names: HashSet<String>,
}

impl References {
    /// The column that stands for `reference`, whose type is that of `value`.
    pub(super) fn add(&mut self, reference: Reference, value: &Typed, variables: &[String]) -> Typed {
        if let Some((_, column)) = self.all.iter().find(|(known, _)| *known == reference) {
            return column.clone();
        }
        let of = |variable: &Variable| {
            variable.map(|it| format!(" of {}", variables[it].to_lowercase())).unwrap_or_default()
        };
        let name = match &reference {
            Reference::Row(Pick::Current, expr) => words(expr),
            Reference::Row(Pick::First(variable, offset), expr) => {
                format!("first({}, {offset}){}", words(expr), of(variable))
            }
            Reference::Row(Pick::Last(variable, offset), expr) => {
                format!("last({}, {offset}){}", words(expr), of(variable))
            }
            Reference::Aggregate(variable, call) => words(call) + &of(variable),
            Reference::Time => "match_rowtime()".to_owned(),
        };
        let column = Typed::new(Column::from_name(free_name(&name, &mut self.names)).into(), value.kind.clone());
        let column = Typed { divides_exactly: value.divides_exactly, ..column };
        self.all.push((reference, column.clone()));
        column
    }

    pub(super) fn find(&self, column: &Column) -> Option<&(Reference, Typed)> {
        self.all.iter().find(|(_, own)| own.expr.try_as_col() == Some(column))
    }

    pub(crate) fn columns(&self) -> Vec<Named> {
        self.all.iter().map(|(_, column)| (None, words(&column.expr), column.clone())).collect()
    }

    pub(super) fn schema(&self) -> Result<DFSchemaRef, PlanError> {
        node::schema_of(&self.columns())
    }
}

pub(super) fn covers(variable: Variable, own: usize) -> bool {
    variable.is_none_or(|variable| variable == own)
}

/// The indexes of a variable's rows in a match.
pub(super) fn rows_of(variable: Variable, runs: &[Run]) -> impl DoubleEndedIterator<Item = usize> {
    runs.iter().filter(move |(own, _)| covers(variable, *own)).flat_map(|(_, rows)| rows.clone())
}

impl Pick {
    /// The index of its row in a match, unless that has too few.
    pub(super) fn row(self, runs: &[Run]) -> Option<usize> {
        match self {
            Self::Current => rows_of(None, runs).next_back(),
            Self::First(variable, offset) => rows_of(variable, runs).nth(offset),
            Self::Last(variable, offset) => rows_of(variable, runs).nth_back(offset),
        }
    }
}
