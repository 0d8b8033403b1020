//! One column's numbers: read in the format's notation, and refused where reading would be a guess.

use std::borrow::Cow;

use fast_float2::FastFloat;

use super::flaw::Flaw;
use super::number::{self, Digits};
use super::sampled::Sampled;
use super::{Notation, Spelling};

/// What a format says about a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Token {
    /// Nothing: it may be a code that only looks like a number.
    Text,
    /// That it is a number, as JSON does by leaving out the quotes.
    Number,
}

pub(super) struct NumberReader {
    notation: Notation,
    /// Set if the column's type is inferred.
    sampled: Option<Sampled>,
    /// Whether `2.000` is refused as a whole number.
    doubts_integers: bool,
    /// Whether `1.200` is refused as a fraction.
    doubts_fractions: bool,
}

impl NumberReader {
    pub fn new(spelling: &Spelling, sampled: Option<Sampled>) -> Self {
        let notation = spelling.notation.clone();
        let doubts_integers = spelling.is_text_input && notation.decimal.is_none();
        let mut reader = Self { notation, sampled, doubts_integers, doubts_fractions: false };
        reader.expect_decimal_commas(false);
        reader
    }

    /// Says whether the input is of a kind that mostly has decimal commas. An option or the sample counts for more.
    pub fn expect_decimal_commas(&mut self, expected: bool) {
        let by_sample = self.sampled.and_then(|sampled| sampled.decimal_point);
        self.doubts_fractions = self.notation.decimal.is_none() && by_sample.map_or(expected, |point| !point);
    }

    pub fn notation(&self) -> &Notation {
        &self.notation
    }

    #[inline]
    pub fn integer<T: TryFrom<i64> + TryFrom<i128>>(&self, text: &[u8], token: Token) -> Result<T, Flaw> {
        match number::plain_integer(text) {
            Some(value) if self.sampled.is_none() || !matches!(text, [b'0', _, ..] | [b'-', b'0', ..]) => {
                T::try_from(value).map_err(|_| Flaw::OutOfRange)
            }
            _ => number::integer(&self.screen(text, token, self.doubts_integers)?, self.notation.has_comma()),
        }
    }

    #[inline]
    pub fn float<T: FastFloat + Into<f64> + Copy>(&self, text: &[u8], token: Token) -> Result<T, Flaw> {
        let comma = self.notation.has_comma();
        if self.sampled.is_none() && !self.doubts_fractions && self.notation.is_plain() {
            return number::float(text, comma);
        }
        let text = self.screen(text, token, self.doubts_fractions)?;
        let value: T = number::float(&text, comma)?;
        match self.sampled.is_none() || number::double_keeps(value.into(), &text, comma) {
            true => Ok(value),
            false => Err(Flaw::Altered),
        }
    }

    pub fn scaled(&self, text: &[u8], scale: i8, token: Token) -> Result<i128, Flaw> {
        number::scaled(&self.screen(text, token, self.doubts_fractions)?, scale, self.notation.has_comma())
    }

    /// `text` without its thousands marks and currency sign, unless it may mean something other than the number that it spells.
    #[inline]
    fn screen<'a>(&self, text: &'a [u8], token: Token, doubts_point: bool) -> Result<Cow<'a, [u8]>, Flaw> {
        let text = self.notation.plain(text);
        if token == Token::Text
            && (doubts_point || self.sampled.is_some())
            && let Some(digits) = Digits::split(&text, self.notation.has_comma())
        {
            if doubts_point && digits.may_be_grouped() {
                return Err(Flaw::MayBeGrouped);
            }
            if let Some(Sampled { shortest_fraction, .. }) = self.sampled
                && (digits.is_code() || shortest_fraction.is_some_and(|shortest| digits.padded_places() > shortest))
            {
                return Err(Flaw::Altered);
            }
        }
        Ok(text)
    }
}
