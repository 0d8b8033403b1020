//! Python source as tokens, which is enough to find the heads of its functions.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Word(&'a str),
    /// What stands between a string's quotes.
    Text(&'a str),
    Mark(char),
    /// Before a token in the first column.
    Unindented,
}

pub(crate) fn tokens(source: &str) -> Vec<Token<'_>> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start_matches('\u{feff}'));
    let (mut begins_line, mut depth) = (true, 0_usize);
    while let Some(letter) = rest.chars().next() {
        let (token, length) = match letter {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '"' | '\'' => string(rest),
            _ if is_in_word(letter) => {
                let length = rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len());
                (Some(Token::Word(&rest[..length])), length)
            }
            _ if letter.is_whitespace() || letter == '\\' => (None, letter.len_utf8()),
            _ => (Some(Token::Mark(letter)), letter.len_utf8()),
        };
        if let Some(token) = token {
            tokens.extend((begins_line && depth == 0).then_some(Token::Unindented));
            tokens.push(token);
            depth = depth.saturating_add_signed(token.nesting());
        }
        (begins_line, rest) = (letter == '\n', &rest[length..]);
    }
    tokens
}

/// The string that `source` begins with, and its length with its quotes.
fn string(source: &str) -> (Option<Token<'_>>, usize) {
    let is_long = source.starts_with("\"\"\"") || source.starts_with("'''");
    let (quote, body) = source.split_at(if is_long { 3 } else { 1 });
    let mut letters = body.char_indices();
    while let Some((at, letter)) = letters.next() {
        if letter == '\\' {
            letters.next();
        } else if body[at..].starts_with(quote) {
            return (Some(Token::Text(&body[..at])), at + 2 * quote.len());
        } else if letter == '\n' && !is_long {
            return (None, at + 1);
        }
    }
    (None, source.len())
}

impl Token<'_> {
    /// 1 for a bracket that opens, and -1 for one that closes.
    fn nesting(self) -> isize {
        match self {
            Self::Mark('(' | '[' | '{') => 1,
            Self::Mark(')' | ']' | '}') => -1,
            _ => 0,
        }
    }
}

/// What comes before and after the first `mark` that is in no brackets.
pub(crate) fn split_once<'a, 'b>(tokens: &'a [Token<'b>], mark: char) -> Option<(&'a [Token<'b>], &'a [Token<'b>])> {
    let mut depth = 0;
    let at = tokens.iter().position(|token| {
        let is_it = depth == 0 && *token == Token::Mark(mark);
        depth += token.nesting();
        is_it
    })?;
    Some((&tokens[..at], &tokens[at + 1..]))
}

/// The parts between such marks, less any that is empty.
pub(crate) fn split<'a, 'b>(mut tokens: &'a [Token<'b>], mark: char) -> Vec<&'a [Token<'b>]> {
    let mut parts = Vec::new();
    while let Some((part, rest)) = split_once(tokens, mark) {
        parts.push(part);
        tokens = rest;
    }
    parts.push(tokens);
    parts.retain(|part| !part.is_empty());
    parts
}
