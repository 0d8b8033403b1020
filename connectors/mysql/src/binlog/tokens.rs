//! The words of a statement in the binlog, which has it as the client sent it.

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A keyword, a number or a name with no quotes.
    Word(String),
    /// A name or a constant. Which of them double quotes make depends on the session.
    Quoted(String),
    Sign(char),
}

/// Leaves out comments, but not the parts of the statement that are written as `/*!80000 …*/`.
pub(super) fn tokenize(mut text: &str, has_escapes: bool) -> Vec<Token> {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '$') || !letter.is_ascii();
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_dashes = text.strip_prefix("--").is_some_and(|rest| rest.bytes().next().is_none_or(|next| next <= b' '));
        text = match first {
            _ if let Some(rest) = text.strip_prefix("/*!") => rest.trim_start_matches(|it: char| it.is_ascii_digit()),
            _ if let Some(rest) = text.strip_prefix("/*") => rest.split_once("*/").unwrap_or_default().1,
            _ if let Some(rest) = text.strip_prefix("*/") => rest,
            _ if first == '#' || is_dashes => text.split_once('\n').unwrap_or_default().1,
            _ if first <= ' ' => &text[1..],
            '`' | '"' | '\'' => {
                let (content, rest) = quoted(&text[1..], first, has_escapes && first != '`');
                tokens.push(Token::Quoted(content));
                rest
            }
            _ if is_in_word(first) => {
                let (word, rest) = text.split_at(text.find(|letter| !is_in_word(letter)).unwrap_or(text.len()));
                tokens.push(Token::Word(word.to_owned()));
                rest
            }
            _ => {
                tokens.push(Token::Sign(first));
                &text[1..]
            }
        };
    }
    tokens
}

/// What comes before the closing quote, and what comes after it.
fn quoted(text: &str, quote: char, has_escapes: bool) -> (String, &str) {
    let (mut content, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' if has_escapes => content.extend(letters.next()),
            _ if letter != quote => content.push(letter),
            _ if letters.as_str().starts_with(quote) => content.extend(letters.next()),
            _ => break,
        }
    }
    (content, letters.as_str())
}

/// Tokens that are read from their front.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a>(pub &'a [Token]);

impl<'a> Tokens<'a> {
    /// Takes these keywords, which have spaces between them, if they all come next.
    pub fn take(&mut self, keywords: &str) -> bool {
        let mut rest = self.0.iter();
        let is_next =
            |keyword: &str| matches!(rest.next(), Some(Token::Word(word)) if word.eq_ignore_ascii_case(keyword));
        let is_taken = keywords.split(' ').all(is_next);
        if is_taken {
            self.0 = rest.as_slice();
        }
        is_taken
    }

    pub fn take_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.take(keywords))
    }

    pub fn take_sign(&mut self, sign: char) -> bool {
        let is_taken = self.0.first() == Some(&Token::Sign(sign));
        self.0 = &self.0[usize::from(is_taken)..];
        is_taken
    }

    pub fn name(&mut self) -> Option<&'a str> {
        let (Token::Word(name) | Token::Quoted(name), rest) = self.0.split_first()? else { return None };
        self.0 = rest;
        Some(name)
    }

    /// What follows each place where one of these comes.
    pub fn after(self, choices: &'a [&'a str]) -> impl Iterator<Item = Self> {
        (0..self.0.len()).filter_map(move |at| {
            let mut rest = Self(&self.0[at..]);
            rest.take_any(choices).then_some(rest)
        })
    }

    /// The parts between the commas that are in no brackets.
    pub fn clauses(self) -> impl Iterator<Item = Self> {
        let mut depth = 0;
        let is_comma = move |token: &Token| {
            depth += i32::from(*token == Token::Sign('(')) - i32::from(*token == Token::Sign(')'));
            depth == 0 && *token == Token::Sign(',')
        };
        self.0.split(is_comma).map(Self)
    }
}
