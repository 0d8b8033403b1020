//! The text of a query: parsing it, and finding the bytes that an error points at.

use std::ops::Range;

use datafusion_expr::sqlparser::ast::{Query, Statement};
use datafusion_expr::sqlparser::parser::{Parser, ParserError};
use datafusion_expr::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};
use tailrace_core::{PlanError, nearest};

use crate::dialect::Syntax;
use crate::function::user::Functions;
use crate::limits::{self, MAX_BRACKETS, MAX_QUERY_BYTES, too_big};
use crate::pattern::respelled;

const KEYWORDS: [&str; 10] = ["select", "from", "where", "with", "union", "case", "when", "then", "else", "between"];

pub(crate) struct Text<'a> {
    sql: &'a str,
    /// Without white space and comments.
    tokens: Vec<TokenWithSpan>,
    /// The pipeline's own functions, which any part of the text may name.
    pub(crate) functions: Functions,
}

impl<'a> Text<'a> {
    pub(crate) fn parse(sql: &'a str) -> Result<(Self, Query), PlanError> {
        if sql.len() > MAX_QUERY_BYTES {
            return Err(too_big(format_args!("the query is longer than {} KiB", MAX_QUERY_BYTES >> 10)));
        }
        let mut text = Self { sql, tokens: Vec::new(), functions: Functions::default() };
        let tokens = Tokenizer::new(&Syntax, sql).tokenize_with_location().map_err(|error| {
            text.error(Span::new(error.location, error.location), format_args!("bad SQL: {}", error.message))
        })?;
        text.tokens = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).cloned().collect();
        if let Some(bracket) = limits::deep_bracket(&text.tokens) {
            let error = too_big(format_args!("brackets are nested more than {MAX_BRACKETS} deep"));
            return Err(text.locate(error, bracket.span));
        }
        let parser = Parser::new(&Syntax).with_recursion_limit(4 * MAX_BRACKETS);
        let statements = parser.with_tokens_with_locations(respelled(tokens)).parse_statements();
        match <[Statement; 1]>::try_from(statements.map_err(|error| text.syntax_error(error))?) {
            Ok([Statement::Query(query)]) => limits::check_depth(&query).map(|()| (text, *query)),
            _ => Err(PlanError::new("a query must be one `select`").hint("such as `select * from orders`")),
        }
    }

    fn syntax_error(&self, error: ParserError) -> PlanError {
        let message = match error {
            ParserError::RecursionLimitExceeded => return too_big("the query is nested too deep"),
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
        };
        // The parser tells the place only in its message.
        let (message, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
        let place = place.split_once(", Column: ");
        let place = place.and_then(|(line, column)| Some(Location::new(line.parse().ok()?, column.parse().ok()?)));
        let message = message.replace("Expected:", "expected").replace("found: EOF", "found the end");
        let error = PlanError::new(format_args!("bad SQL: {}", message.replace("found:", "found")));
        let found = self.tokens.iter().position(|token| Some(token.span.start) == place);
        let Some(index) = found.or(self.tokens.len().checked_sub(1)) else { return error };
        let is_as_of = |token: &TokenWithSpan| token.token.to_string().eq_ignore_ascii_case("asof");
        if message.starts_with("expected MATCH_CONDITION") || self.tokens[..index].last().is_some_and(is_as_of) {
            let hint =
                "write `asof join b match_condition (a.ts >= b.ts) on a.k = b.k`, which keeps rows with no match";
            return self.locate(error, self.tokens[index].span).hint(hint);
        }
        // A misspelt keyword passes for an alias, so the parser stops one word after it.
        for token in self.tokens[..=index].iter().rev().take(2) {
            let word = token.token.to_string().to_lowercase();
            if let Some(keyword) = nearest(&word, KEYWORDS).filter(|keyword| *keyword != word && word.len() > 3) {
                return self.locate(error, token.span).hint(format_args!("did you mean `{keyword}`?"));
            }
        }
        self.locate(error, self.tokens[index].span)
    }

    pub(crate) fn error(&self, span: Span, message: impl std::fmt::Display) -> PlanError {
        self.locate(PlanError::new(message), span)
    }

    pub(crate) fn locate(&self, error: PlanError, span: Span) -> PlanError {
        match self.bytes(span) {
            Some(bytes) => error.within(bytes),
            None => error,
        }
    }

    /// Where `keyword` last stands before `clause`. The syntax tree keeps no place for most keywords.
    pub(crate) fn keyword(&self, keyword: &str, clause: Span) -> Span {
        let is_it = |token: &&TokenWithSpan| token.token.to_string().eq_ignore_ascii_case(keyword);
        let before = self.tokens.iter().filter(is_it).rfind(|token| token.span.start <= clause.start);
        before.or_else(|| self.tokens.iter().find(is_it)).map_or(clause, |token| token.span)
    }

    pub(crate) fn bytes(&self, span: Span) -> Option<Range<usize>> {
        Some(self.offset(span.start)?..self.offset(span.end)?)
    }

    fn offset(&self, at: Location) -> Option<usize> {
        let (line, column) = (at.line.checked_sub(1)? as usize, at.column.checked_sub(1)? as usize);
        let start: usize = self.sql.split_inclusive('\n').take(line).map(str::len).sum();
        Some(start + self.sql[start..].chars().take(column).map(char::len_utf8).sum::<usize>())
    }
}
