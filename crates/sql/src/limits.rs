//! How large a query may be. Past these, planning could take minutes or overflow the stack.

use std::ops::ControlFlow;

use datafusion_expr::sqlparser::ast::{Expr, Query, Visit, Visitor};
use datafusion_expr::sqlparser::tokenizer::{Token, TokenWithSpan};
use tailrace_core::PlanError;

pub(crate) const MAX_QUERY_BYTES: usize = 256 << 10;
pub(crate) const MAX_BRACKETS: usize = 64;
const MAX_DEPTH: usize = 256;

/// A query past one of the limits.
pub(crate) fn too_big(message: impl std::fmt::Display) -> PlanError {
    PlanError::new(message).hint("simplify it, or split it over several processors")
}

/// The first bracket that is too deep. The parser backtracks, so it is not left to find its own limit.
pub(crate) fn deep_bracket(tokens: &[TokenWithSpan]) -> Option<&TokenWithSpan> {
    let (mut open, mut array_levels) = (0_usize, 0);
    tokens.iter().find(|token| {
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => open += 1,
            Token::RParen | Token::RBracket | Token::RBrace => open = open.saturating_sub(1),
            _ => {}
        }
        // `int[][]` nests a type without nesting its brackets.
        array_levels = match token.token {
            Token::LBracket => array_levels + 1,
            Token::RBracket | Token::Number(..) => array_levels,
            _ => 0,
        };
        open.max(array_levels) > MAX_BRACKETS
    })
}

/// `a + b + …` parses in a loop, but gives a tree as deep as it is long.
pub(crate) fn check_depth(query: &Query) -> Result<(), PlanError> {
    match query.visit(&mut Depth(0)) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(()) => Err(too_big(format_args!("an expression is more than {MAX_DEPTH} operators deep"))),
    }
}

struct Depth(usize);

fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::CompoundIdentifier(words) => words.len(),
        Expr::CompoundFieldAccess { access_chain, .. } => access_chain.len(),
        _ => 1,
    }
}

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.0 += levels(expr);
        if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.0 -= levels(expr);
        ControlFlow::Continue(())
    }
}
