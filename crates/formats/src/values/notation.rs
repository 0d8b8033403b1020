//! The marks in and around a number: the one before its fraction, the one that groups its digits, and a currency's sign.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::PlanError;
use tailrace_core::options::List;

use super::number::Digits;

/// The options of the formats whose numbers are written for people, to be flattened into their own.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct NumberOptions {
    /// What stands before a number's fraction. By default `.`, but a number such as `2.000` fails where its point is
    /// likely to group thousands.
    decimal: Option<DecimalMark>,
    /// What groups the digits of a number that is read: `.`, `,`, `'` or a space. It is not written.
    thousands: Option<String>,
    /// A sign that may stand before or after a number that is read, such as `$` or `EUR`, or a list of them. It is
    /// dropped, and a number in parentheses is negative. It is not written.
    currency: List<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
enum DecimalMark {
    /// `1.5`
    #[serde(rename = ".")]
    Point,
    /// `1,5`
    #[serde(rename = ",")]
    Comma,
}

impl NumberOptions {
    pub fn plan(&self) -> Result<Notation, PlanError> {
        let is_sign = |sign: &&String| {
            !sign.contains(|c: char| c.is_ascii_digit()) && sign.contains(|c: char| !"+-.,'() ".contains(c))
        };
        if let Some(sign) = self.currency.0.iter().find(|sign| !is_sign(sign)) {
            let error = PlanError::new(format_args!("`{sign}` cannot be a currency's sign"));
            return Err(error.hint("write one such as `$`, `€` or `CHF`").at("currency"));
        }
        let mut currencies = self.currency.0.clone();
        // `US$` must be tried before `$`.
        currencies.sort_by_key(|sign| std::cmp::Reverse(sign.len()));
        let (decimal, currencies) =
            (self.decimal.map(|mark| if matches!(mark, DecimalMark::Comma) { b',' } else { b'.' }), currencies.into());
        match self.thousands.as_deref().map(str::as_bytes) {
            None => Ok(Notation { decimal, thousands: None, currencies }),
            Some(&[mark]) if Some(mark) == decimal => {
                Err(PlanError::new("`thousands` and `decimal` are the same").hint("change one").at("thousands"))
            }
            Some(&[mark @ (b'.' | b',' | b'\'' | b' ')]) => {
                let implied = if mark == b'.' { b',' } else { b'.' };
                Ok(Notation { decimal: decimal.or(Some(implied)), thousands: Some(mark), currencies })
            }
            Some(_) => Err(PlanError::new("this cannot group thousands")
                .hint("write `.`, `,`, `'` or a space")
                .at("thousands")),
        }
    }
}

/// The marks that a format's options name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notation {
    /// What stands before a fraction. If no option names it, it is `.`, but `2.000` may mean two thousand.
    pub decimal: Option<u8>,
    pub thousands: Option<u8>,
    /// The longest first.
    currencies: Arc<[String]>,
}

impl Notation {
    /// Whether `,` stands before a fraction.
    #[inline]
    pub fn has_comma(&self) -> bool {
        self.decimal == Some(b',')
    }

    /// Whether `text` is a number, with nothing around it.
    pub fn is_number(&self, text: &[u8]) -> bool {
        let is_number = |comma| Digits::split(text, comma).is_some();
        text.trim_ascii().len() == text.len() && (is_number(false) || is_number(self.has_comma()))
    }

    /// Whether [`plain`](Self::plain) changes nothing.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.thousands.is_none() && self.currencies.is_empty()
    }

    /// `text` without its thousands marks and currency sign. Marks that do not stand between groups are left, so that
    /// the number fails.
    #[inline]
    pub(super) fn plain<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.is_plain() {
            return text.into();
        }
        let amount = self.amount(text).map_or(Cow::Borrowed(text), Cow::Owned);
        self.thousands.and_then(|mark| ungroup(amount.trim_ascii(), mark)).map_or(amount, Cow::Owned)
    }

    /// The number in `$5`, `5 €`, `-$5`, `$-5`, `($5)` or `$(5)`.
    fn amount(&self, text: &[u8]) -> Option<Vec<u8>> {
        if self.currencies.is_empty() {
            return None;
        }
        let (outer, text) = negation(str::from_utf8(text).ok()?);
        let unsigned = |sign: &String| text.strip_prefix(sign.as_str()).or_else(|| text.strip_suffix(sign.as_str()));
        let (inner, text) = negation(self.currencies.iter().find_map(unsigned).unwrap_or(text));
        Some([outer, inner, text].concat().into_bytes())
    }
}

/// The minus that a text's sign or parentheses stand for, if any, and the rest of the text.
fn negation(text: &str) -> (&str, &str) {
    let text = text.trim();
    match text.strip_prefix('-').or_else(|| text.strip_prefix('(')?.strip_suffix(')')) {
        Some(rest) => ("-", rest.trim()),
        None => ("", text),
    }
}

fn ungroup(text: &[u8], mark: u8) -> Option<Vec<u8>> {
    // Spreadsheets write the typographic forms.
    let forms: &[&[u8]] = match mark {
        b' ' => &[b" ", "\u{a0}".as_bytes(), "\u{202f}".as_bytes()],
        b'\'' => &[b"'", "\u{2019}".as_bytes()],
        _ => &[&[mark]],
    };
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let sign = usize::from(matches!(text.first(), Some(b'-' | b'+')));
    let mut group = digits(&text[sign..]);
    if !(1..=3).contains(&group) || text[sign] == b'0' {
        return None;
    }
    let (first, mut rest) = text.split_at(sign + group);
    let mut plain = first.to_vec();
    while let Some(after) = forms.iter().find_map(|form| rest.strip_prefix(*form)) {
        // In India, the groups before the last have two digits.
        group = Some(digits(after)).filter(|digits| matches!(digits, 2 | 3))?;
        plain.extend_from_slice(&after[..group]);
        rest = &after[group..];
    }
    plain.extend_from_slice(rest);
    (group == 3).then_some(plain)
}
