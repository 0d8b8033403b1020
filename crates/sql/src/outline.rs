//! What a query reads, found before any column is known, for a query that stands alone and names files.

use std::ops::{ControlFlow, Range};

use datafusion_expr::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, LimitClause, Query, Select, Spanned, TableFactor, Value, Visit, Visitor,
};
use datafusion_expr::sqlparser::keywords::Keyword;
use datafusion_expr::sqlparser::parser::Parser;
use datafusion_expr::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};
use tailrace_core::PlanError;

use crate::dialect::Syntax;
use crate::limits::MAX_BRACKETS;
use crate::pattern::respelled;
use crate::processor::PLANNING_STACK_BYTES;
use crate::text::Text;

/// The parts of a query that concern whoever runs it.
#[non_exhaustive]
pub struct Outline {
    /// Each mention of a file or of `stdin`.
    pub readings: Vec<Reading>,
    /// The name of each CTE, with the byte after which it hides a stream of that name.
    pub ctes: Vec<(String, usize)>,
    /// The number in a closing `limit` that has no `order by`, and the bytes of that clause.
    pub limit: Option<(usize, Range<usize>)>,
}

/// One mention of an input.
#[non_exhaustive]
pub struct Reading {
    /// What stands in the single quotes; `None` for `stdin`.
    pub path: Option<String>,
    /// The name by which the query mentions that path, if it was given one.
    pub name: Option<String>,
    /// Where it is in the query.
    pub bytes: Range<usize>,
    /// The column that a window or a pattern takes for its event time.
    pub time: Option<String>,
    /// Whether it is a file right after `join`, with no window around it.
    pub is_joined: bool,
    /// Whether it comes first in its `from`, as does each subquery around it.
    pub is_main: bool,
}

/// Finds them in `sql`. `tables` has names that stand for paths.
pub fn outline(sql: &str, tables: &[(String, String)]) -> Result<Outline, PlanError> {
    stacker::grow(PLANNING_STACK_BYTES, || {
        let (text, query) = Text::parse(sql)?;
        let mut tokens = Tokenizer::new(&Syntax, sql).tokenize_with_location().map_err(PlanError::new)?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let parser = Parser::new(&Syntax).with_recursion_limit(4 * MAX_BRACKETS);
        let statements = parser.with_tokens_with_locations(respelled(numbered(&tokens))).parse_statements();
        let outline = Outline { readings: Vec::new(), ctes: Vec::new(), limit: limit(&text, &query) };
        let mut finder =
            Finder { text: &text, tables, tokens, leading: Vec::new(), side_depth: 0, ordered: None, outline };
        let _ = statements.map_err(PlanError::new)?.visit(&mut finder);
        Ok(finder.outline)
    })
}

fn limit(text: &Text<'_>, query: &Query) -> Option<(usize, Range<usize>)> {
    let (Some(LimitClause::LimitOffset { limit: Some(rows), offset: None, limit_by }), None) =
        (&query.limit_clause, &query.order_by)
    else {
        return None;
    };
    let bytes = text.bytes(text.keyword("limit", rows.span()).union(&rows.span()))?;
    Some((rows.to_string().parse().ok().filter(|_| limit_by.is_empty())?, bytes))
}

/// The tokens, where each text in single quotes is replaced by its index. The syntax tree keeps no place for a table
/// that is named by such a text.
fn numbered(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let number = |(index, token): (usize, &TokenWithSpan)| match token.token {
        Token::SingleQuotedString(_) => TokenWithSpan::new(Token::SingleQuotedString(index.to_string()), token.span),
        _ => token.clone(),
    };
    tokens.iter().enumerate().map(number).collect()
}

fn is_join(token: &TokenWithSpan) -> bool {
    matches!(&token.token, Token::Word(word) if word.keyword == Keyword::JOIN)
}

struct Finder<'a> {
    text: &'a Text<'a>,
    tables: &'a [(String, String)],
    tokens: Vec<TokenWithSpan>,
    /// The relations that come first in their `from`.
    leading: Vec<*const TableFactor>,
    /// How many expressions, and relations that do not come first, are around the one being visited.
    side_depth: usize,
    /// The input of the latest `match_recognize`, and what that is first ordered by.
    ordered: Option<(*const TableFactor, Expr)>,
    outline: Outline,
}

impl Finder<'_> {
    fn reading(&self, relation: &TableFactor) -> Option<Reading> {
        let TableFactor::Table { name, args, .. } = relation else { return None };
        let argument = |index: usize| match args.as_ref()?.args.get(index)? {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
            _ => None,
        };
        let word = match (argument(0), name.0.as_slice()) {
            (Some(Expr::Identifier(word)), _) => word.clone(),
            (Some(Expr::Value(literal)), _) => match &literal.value {
                Value::SingleQuotedString(number) => Ident::with_quote('\'', number),
                _ => return None,
            },
            (None, [only]) => only.as_ident()?.clone(),
            _ => return None,
        };
        let ordered = self.ordered.as_ref().filter(|(table, _)| *table == std::ptr::from_ref(relation));
        let time = match argument(1).or(ordered.map(|(_, time)| time)) {
            Some(Expr::Identifier(column)) => Some(column.value.clone()),
            Some(Expr::CompoundIdentifier(path)) => Some(Vec::from_iter(path.iter().map(|it| &*it.value)).join(".")),
            _ => None,
        };
        let table = self.table(&word);
        let (path, span, is_joined) = match (word.quote_style, table) {
            (Some('\''), _) => self.file(word.value.parse().ok()?)?,
            (_, Some((_, path))) => {
                let before = self.tokens.iter().rfind(|token| token.span.end <= word.span.start);
                (Some(path.clone()), word.span, before.is_some_and(is_join))
            }
            _ if word.value.eq_ignore_ascii_case("stdin") => (None, word.span, false),
            _ => return None,
        };
        let (name, bytes) = (table.map(|(name, _)| name.clone()), self.text.bytes(span)?);
        Some(Reading { path, name, bytes, time, is_joined, is_main: self.side_depth == 0 })
    }

    /// The name and the path of the table that a word means, unless a CTE hides that.
    fn table(&self, word: &Ident) -> Option<&(String, String)> {
        let start = self.text.bytes(word.span).filter(|_| word.quote_style != Some('\''))?.start;
        let is_hidden =
            self.outline.ctes.iter().any(|(cte, from)| cte.eq_ignore_ascii_case(&word.value) && *from < start);
        let exact = self.tables.iter().find(|(name, _)| *name == word.value);
        exact
            .or_else(|| self.tables.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word.value)))
            .filter(|_| !is_hidden)
    }

    /// The path that a token holds, its place, and whether it follows `join`.
    fn file(&self, index: usize) -> Option<(Option<String>, Span, bool)> {
        let [.., before, TokenWithSpan { token: Token::SingleQuotedString(path), span }] = self.tokens.get(..=index)?
        else {
            return None;
        };
        Some((Some(path.clone()), *span, is_join(before)))
    }

    fn is_side(&self, relation: &TableFactor) -> bool {
        !self.leading.contains(&std::ptr::from_ref(relation))
    }
}

impl Visitor for Finder<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let end = self.text.bytes(cte.closing_paren_token.0.span).map_or(0, |bytes| bytes.start);
            self.outline.ctes.push((cte.alias.name.value.clone(), end));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        self.leading.extend(select.from.first().map(|first| std::ptr::from_ref(&first.relation)));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &TableFactor) -> ControlFlow<()> {
        self.side_depth += usize::from(self.is_side(relation));
        if let TableFactor::NestedJoin { table_with_joins, .. } = relation {
            self.leading.push(&table_with_joins.relation);
        } else if let TableFactor::MatchRecognize { table, order_by, .. } = relation {
            self.leading.push(&**table);
            self.ordered = order_by.first().map(|by| (std::ptr::from_ref(&**table), by.expr.clone()));
        }
        let reading = self.reading(relation);
        self.outline.readings.extend(reading);
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, relation: &TableFactor) -> ControlFlow<()> {
        self.side_depth -= usize::from(self.is_side(relation));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _expr: &Expr) -> ControlFlow<()> {
        self.side_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _expr: &Expr) -> ControlFlow<()> {
        self.side_depth -= 1;
        ControlFlow::Continue(())
    }
}
