//! The syntax of a query: that of sqlparser's generic dialect, with PostgreSQL's operators and their precedence, and
//! with DuckDB's lambdas.

use std::any::TypeId;

use datafusion_expr::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens, UnaryOperator,
};
use datafusion_expr::sqlparser::dialect::{Dialect, GenericDialect, PostgreSqlDialect, Precedence};
use datafusion_expr::sqlparser::keywords::Keyword;
use datafusion_expr::sqlparser::parser::{Parser, ParserError};
use datafusion_expr::sqlparser::tokenizer::Token;

use crate::function::takes_one;

#[derive(Debug)]
pub(crate) struct Syntax;

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Syntax {
    // Some are accepted only so that they can be refused by name.
    supported! {
        supports_unicode_string_literal supports_group_by_expr supports_group_by_with_modifier supports_connect_by
        supports_left_associative_joins_without_parens supports_match_recognize supports_pipe_operator
        supports_window_function_null_treatment_arg supports_dictionary_syntax supports_select_wildcard_except
        supports_window_clause_named_window_reference support_map_literal_syntax allow_extract_custom
        allow_extract_single_quotes supports_extract_comma_syntax supports_parens_around_table_factor
        supports_limit_comma supports_from_first_select supports_projection_trailing_commas
        supports_bitwise_shift_operators supports_named_fn_args_with_assignment_operator supports_struct_literal
        supports_empty_projections supports_nested_comments supports_string_escape_constant
        supports_array_typedef_with_brackets supports_filter_during_aggregation supports_select_wildcard_exclude
        supports_select_wildcard_replace supports_select_wildcard_ilike supports_select_wildcard_rename
        supports_prewhere supports_settings supports_select_format supports_comma_separated_trim
        supports_notnull_operator supports_numeric_literal_underscores supports_order_by_all
    }

    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_delimited_identifier_start(letter)
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter != '#' && GenericDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter != '#' && GenericDialect.is_identifier_part(letter)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match (own_operator(parser), &parser.peek_token_ref().token) {
            (Some((BinaryOperator::PGExp, _)), _) => Some(Ok(self.prec_value(Precedence::Caret))),
            (Some(_), _) | (_, Token::Tilde | Token::TildeAsterisk) => Some(Ok(self.prec_value(Precedence::PgOther))),
            _ => PostgreSqlDialect {}.get_next_precedence(parser),
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let (op, tokens) = own_operator(parser)?;
        (0..tokens).for_each(|_| parser.advance_token());
        Some(parser.parse_subexpr(precedence).map(|right| Expr::BinaryOp {
            left: left.clone().into(),
            op,
            right: right.into(),
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let is_call = parser.peek_nth_token_ref(1).token == Token::LParen;
        match &parser.peek_token_ref().token {
            // A sign binds more tightly than `^` and `at time zone`, so `-2 ^ 2` is 4.
            sign @ (Token::Minus | Token::Plus) => {
                let op = if *sign == Token::Minus { UnaryOperator::Minus } else { UnaryOperator::Plus };
                parser.advance_token();
                let operand = parser.parse_subexpr(self.prec_value(Precedence::AtTz));
                Some(operand.map(|operand| Expr::UnaryOp { op, expr: operand.into() }))
            }
            // No session has a user, so these are columns.
            Token::Word(word)
                if matches!(word.keyword, Keyword::USER | Keyword::CURRENT_USER | Keyword::SESSION_USER) =>
            {
                Some(parser.parse_identifier().map(Expr::Identifier))
            }
            Token::Word(word) if is_call && word.keyword == Keyword::TRIM => {
                parser.maybe_parse(trim_spaces).transpose()
            }
            Token::Word(word) if is_call && takes_one(&word.value.to_lowercase()) => Some(call_with_lambda(parser)),
            _ => None,
        }
    }
}

/// The operator that comes next, if the generic dialect reads it otherwise, and how many tokens it is.
fn own_operator(parser: &Parser) -> Option<(BinaryOperator, usize)> {
    match (&parser.peek_token_ref().token, &parser.peek_nth_token_ref(1).token) {
        (Token::Caret, _) => Some((BinaryOperator::PGExp, 1)),
        (Token::Mul, Token::Mul) => Some((BinaryOperator::PGExp, 2)),
        (Token::Sharp, _) => Some((BinaryOperator::PGBitwiseXor, 1)),
        (Token::Placeholder(mark), Token::Pipe) if mark == "?" => Some((BinaryOperator::QuestionPipe, 2)),
        (Token::Placeholder(mark), Token::Ampersand) if mark == "?" => Some((BinaryOperator::QuestionAnd, 2)),
        (Token::Placeholder(mark), _) if mark == "?" => Some((BinaryOperator::Question, 1)),
        _ => None,
    }
}

/// `trim(leading from text)`, which the parser takes only with characters to trim.
fn trim_spaces(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.expect_keyword_is(Keyword::TRIM)?;
    parser.expect_token(&Token::LParen)?;
    let trim_where = Some(parser.parse_trim_where()?);
    parser.expect_keyword_is(Keyword::FROM)?;
    let expr = parser.parse_expr()?.into();
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim { expr, trim_where, trim_what: None, trim_characters: None })
}

/// `name(array, lambda, …)`. Only there is `x -> …` a lambda, and not a key of some JSON.
fn call_with_lambda(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = parser.parse_object_name(false)?;
    parser.expect_token(&Token::LParen)?;
    let mut args = vec![parser.parse_expr()?];
    while parser.consume_token(&Token::Comma) {
        args.push(if args.len() == 1 { parse_lambda(parser)? } else { parser.parse_expr()? });
    }
    parser.expect_token(&Token::RParen)?;
    let args = args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Ok(Expr::Function(Function {
        name,
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    }))
}

fn parse_lambda(parser: &mut Parser) -> Result<Expr, ParserError> {
    let (has_keyword, has_brackets) = (parser.parse_keyword(Keyword::LAMBDA), parser.consume_token(&Token::LParen));
    let names: Vec<Ident> = parser.parse_comma_separated(Parser::parse_identifier)?;
    if has_brackets {
        parser.expect_token(&Token::RParen)?;
    }
    parser.expect_token(&if has_keyword { Token::Colon } else { Token::Arrow })?;
    let params = names.into_iter().map(|name| LambdaFunctionParameter { name, data_type: None }).collect();
    let syntax = if has_keyword { LambdaSyntax::LambdaKeyword } else { LambdaSyntax::Arrow };
    Ok(Expr::Lambda(LambdaFunction {
        params: OneOrManyWithParens::Many(params),
        body: parser.parse_expr()?.into(),
        syntax,
    }))
}
