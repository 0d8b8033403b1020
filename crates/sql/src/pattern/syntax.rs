//! The forms of `match_recognize` that the parser lacks, respelled in its tokens as forms that it has.
//!
//! | Written | Parsed as |
//! |---|---|
//! | `within LENGTH define …` | `define [within] as LENGTH, …` |
//! | `permute(a, b)` | `PERMUTE(a, b)`, which can then be refused by name |
//! | `skip to b` | `skip to last b` |
//! | `(select …) match_recognize` | `[subquery]((select …)) match_recognize` |
//!
//! No query can quote a name in square brackets, so those names mean nothing else.

use datafusion_expr::sqlparser::ast::Ident;
use datafusion_expr::sqlparser::keywords::Keyword;
use datafusion_expr::sqlparser::tokenizer::{Token, TokenWithSpan};

const MARK: char = '[';

/// Whether a name is one of those in square brackets.
pub(crate) fn is_marker(name: &Ident) -> bool {
    name.quote_style == Some(MARK)
}

pub(crate) fn respelled(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| keyword(&token.token) == Keyword::MATCH_RECOGNIZE) {
        return tokens;
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let written = Vec::from_iter(tokens.iter().map(|token| &token.token));
    let mut spellings = Vec::from_iter(written.iter().map(|&token| vec![token.clone()]));
    let (mut brackets, mut closed) = (Vec::<Bracket>::new(), None);
    for (index, &token) in written.iter().enumerate() {
        let before = |places: usize| index.checked_sub(places).map_or(Keyword::NoKeyword, |at| keyword(written[at]));
        let is_in_pattern = brackets.iter().any(|bracket| matches!(bracket.part, Some(Part::Pattern)));
        let part = brackets.last_mut().and_then(|bracket| bracket.part.as_mut());
        match (token, keyword(token), part) {
            (Token::LParen, _, part) => {
                if let Some(part) = part.filter(|_| before(1) == Keyword::PATTERN) {
                    *part = Part::Pattern;
                }
                brackets.push(Bracket { index, part: (before(1) == Keyword::MATCH_RECOGNIZE).then_some(Part::Head) });
            }
            (Token::RParen, ..) => closed = brackets.pop().map(|bracket| (bracket.index, index)),
            (_, Keyword::MATCH_RECOGNIZE, _) if written.get(index + 1) == Some(&&Token::LParen) => {
                if let Some((open, close)) = closed.filter(|&(open, close)| is_subquery(&written[..index], open, close))
                {
                    spellings[open].splice(..0, [Token::make_word("subquery", Some(MARK)), Token::LParen]);
                    spellings[close].push(Token::RParen);
                }
            }
            (Token::Word(word), ..) if is_in_pattern && word.value.eq_ignore_ascii_case("permute") => {
                spellings[index] = vec![Token::make_word("PERMUTE", word.quote_style)];
            }
            (_, Keyword::NEXT | Keyword::FIRST | Keyword::LAST, _) => {}
            (_, _, Some(Part::Head)) if [before(2), before(1)] == [Keyword::SKIP, Keyword::TO] => {
                spellings[index].insert(0, Token::make_keyword("LAST"));
            }
            (_, Keyword::WITHIN, Some(part @ Part::Pattern)) => {
                *part = Part::Within;
                let name = Token::make_word("within", Some(MARK));
                spellings[index] = vec![Token::make_keyword("DEFINE"), name, Token::make_keyword("AS")];
            }
            (_, Keyword::DEFINE, Some(part @ (Part::Pattern | Part::Within))) => {
                if matches!(std::mem::replace(part, Part::Define), Part::Within) {
                    spellings[index] = vec![Token::Comma];
                }
            }
            _ => {}
        }
    }
    let placed = spellings.into_iter().zip(&tokens);
    placed.flat_map(|(own, at)| own.into_iter().map(|token| TokenWithSpan::new(token, at.span))).collect()
}

/// One that is still open.
struct Bracket {
    index: usize,
    /// How far the clause has come, if the bracket is that of a `match_recognize`.
    part: Option<Part>,
}

enum Part {
    Head,
    Pattern,
    Within,
    Define,
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// Whether `tokens` end with a query in these brackets, and perhaps its alias.
fn is_subquery(tokens: &[&Token], open: usize, close: usize) -> bool {
    let is_last = match tokens[close + 1..] {
        [] | [Token::Word(_)] => true,
        [first, Token::Word(_)] => keyword(first) == Keyword::AS,
        _ => false,
    };
    let begins_relation = |token: &&Token| {
        matches!(token, Token::Comma | Token::LParen) || [Keyword::FROM, Keyword::JOIN].contains(&keyword(token))
    };
    is_last && tokens[..open].last().is_some_and(begins_relation)
}
