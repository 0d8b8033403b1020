//! The narrowest type that holds every value of a sample without loss.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use tailrace_core::schema;
use tailrace_core::schema::INFERRED;

use super::calendar::DateOrder;
use super::fits::*;
use super::number::{self, Digits};
use super::number_reader::Token;
use super::sampled::{self, Sampled};
use super::{Spelling, excerpt, is_long};

/// A column with this many more words than numbers and times is plainly text, and is looked at no further.
const PLAINLY_TEXT: usize = 20;

/// The types that every value so far fits. Text fits all, and is also the type of a column with no value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Guess {
    fits: Option<u16>,
    whole_digits: i64,
    fraction_digits: i64,
    decimal_point: Option<bool>,
    /// Whether some value is no version number: it is negative, or its fraction begins with a zero, for example.
    is_quantity: bool,
    shortest_fraction: Option<usize>,
    /// The most digits in a fraction that ends in a zero.
    padded_places: usize,
    /// How many values are numbers, times or booleans, and how many are words.
    typed: usize,
    words: usize,
    first_word: String,
}

impl Guess {
    /// Takes in a value that its format marks as a number or a boolean.
    pub fn see(&mut self, text: &[u8], spelling: &Spelling) {
        self.see_token(text, Token::Number, spelling);
    }

    /// Takes in a value that is not null and could be of any type.
    pub fn see_cell(&mut self, text: &[u8], spelling: &Spelling) {
        self.see_token(text, Token::Text, spelling);
    }

    /// Takes in a value that its format marks as a string, so that it is no number and no boolean.
    pub fn see_string(&mut self, text: &[u8], spelling: &Spelling) {
        if spelling.has_only_strings {
            self.see_cell(text, spelling);
        } else if self.fits != Some(0) {
            self.narrow(as_time(text, spelling));
        }
    }

    /// Says that other columns have decimal commas, so that a `.` in this one may group thousands.
    pub fn expect_decimal_commas(&mut self) {
        self.decimal_point.get_or_insert(false);
    }

    /// Makes text of dates that can be read in two orders. No query compares a column that appears while the pipeline
    /// runs, so that is better than failing every record that has it.
    pub fn keep_ambiguous_dates_as_text(&mut self) {
        if self.fits(LIKE_A_DATE) && self.fits(DAY_FIRST) && self.fits(MONTH_FIRST) {
            self.narrow(LIKE_A_DATE);
        }
    }

    /// The type for what it has seen. Dates that can be read in two orders are dates too, so that reading them fails
    /// with the option to set, rather than comparing them as text.
    pub fn data_type(&self) -> DataType {
        let is_time = |kind| self.fits(kind) && self.fits(EITHER_ORDER);
        let digits = self.whole_digits + self.fraction_digits;
        match () {
            () if self.fits(BOOLEAN) => DataType::Boolean,
            () if is_time(DATE) => DataType::Date32,
            () if is_time(TIMESTAMP) => schema::timestamp(),
            () if is_time(TIMESTAMP_NS) => schema::timestamp_nanos(),
            () if self.fits(BIGINT) => DataType::Int64,
            () if self.has_versions() || self.typed == 0 => DataType::Utf8,
            () if self.fits(DOUBLE) => DataType::Float64,
            () if self.fits(DECIMAL) && digits <= DECIMAL128_MAX_PRECISION.into() => {
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.fraction_digits as i8)
            }
            () => DataType::Utf8,
        }
    }

    /// Why the type is text, where a user may expect another.
    pub(super) fn why_text(&self) -> Option<String> {
        match self.data_type() {
            DataType::Utf8 if self.has_versions() => {
                Some("`1.10` beside `1.9` may be a version or a code: if it holds numbers, say so in a `schema`".into())
            }
            DataType::Utf8 if self.fits(LIKE_A_DATE) => {
                Some("its values do not tell day, month and year apart: if it holds dates, set `date_format`".into())
            }
            DataType::Utf8 if (1..self.typed).contains(&self.words) => Some(format!(
                "`{}` is unlike most of its values: if that means no value, set `null`, and otherwise add a `schema`",
                self.first_word
            )),
            _ => None,
        }
    }

    pub(super) fn sampled(&self) -> Sampled {
        let kind = self.data_type();
        let date_order = match self.fits.unwrap_or(0) & EITHER_ORDER {
            DAY_FIRST => Some(DateOrder::DayFirst),
            MONTH_FIRST => Some(DateOrder::MonthFirst),
            _ => None,
        };
        Sampled {
            date_order: date_order.filter(|_| kind.is_temporal()),
            decimal_point: self.decimal_point.filter(|_| kind.is_numeric()),
            shortest_fraction: self.shortest_fraction.filter(|_| kind.is_numeric() && !self.is_quantity),
            has_long_integers: kind == DataType::Int64 && !self.fits(DOUBLE),
        }
    }

    fn fits(&self, any_of: u16) -> bool {
        self.fits.unwrap_or(0) & any_of != 0
    }

    /// A program prints numbers either with no zero at the end, or all with the same number of places. So `1.10`
    /// beside `1.9` is more likely a version, and as a number it would become `1.1`.
    fn has_versions(&self) -> bool {
        let is_mixed = self.shortest_fraction.is_some_and(|shortest| self.padded_places > shortest);
        self.fits(DECIMAL) && !self.is_quantity && is_mixed
    }

    fn see_token(&mut self, text: &[u8], token: Token, spelling: &Spelling) {
        if self.words > self.typed + PLAINLY_TEXT {
            return;
        }
        let text = text.trim_ascii();
        // These are doubles among numbers, and words among others.
        if matches!(text.strip_prefix(b"-").unwrap_or(text), b"NaN" | b"nan" | b"Infinity" | b"Inf" | b"inf") {
            self.is_quantity = true;
            return self.narrow(DOUBLE);
        }
        let fits = match number::true_or_false(text) {
            Some(_) => BOOLEAN,
            None => self.as_number(text, token, spelling) | as_time(text, spelling),
        };
        self.narrow(fits);
        if fits != 0 {
            self.typed += 1;
        } else if token == Token::Text && !spelling.notation.is_number(text) {
            self.words += 1;
            if self.words == 1 {
                self.first_word = excerpt(text);
            }
        }
    }

    fn narrow(&mut self, fits: u16) {
        self.fits = Some(self.fits.unwrap_or(u16::MAX) & fits);
    }

    fn as_number(&mut self, text: &[u8], token: Token, spelling: &Spelling) -> u16 {
        let (text, comma) = (spelling.notation.plain(text), spelling.notation.has_comma());
        let Some(digits) = Digits::split(&text, comma).filter(|digits| token == Token::Number || !digits.is_code())
        else {
            return 0;
        };
        self.whole_digits = self.whole_digits.max(digits.whole.len() as i64 + digits.exponent);
        self.fraction_digits = self.fraction_digits.max(digits.fraction.len() as i64 - digits.exponent);
        self.is_quantity |= token == Token::Number || comma || !digits.may_be_version();
        if let places @ 1.. = digits.fraction.len() {
            self.shortest_fraction = Some(self.shortest_fraction.map_or(places, |shortest| shortest.min(places)));
            self.padded_places = self.padded_places.max(digits.padded_places());
            if token == Token::Text && !digits.may_be_grouped() {
                self.decimal_point = Some(true);
            }
        }
        if text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') {
            return match number::integer::<i64>(&text, comma) {
                Ok(value) if !is_long(value) => BIGINT | DOUBLE | DECIMAL,
                Ok(_) => BIGINT | DECIMAL,
                Err(_) => DECIMAL,
            };
        }
        match number::float::<f64>(&text, comma) {
            Ok(value) if number::double_keeps(value, &text, comma) => DOUBLE | DECIMAL,
            _ => DECIMAL,
        }
    }
}

/// The schema of inferred `fields`. `guesses` are those of its scalars, each with the name that its
/// [`Column`](super::Column) will have.
pub(crate) fn inferred_schema<'a>(
    fields: Fields,
    guesses: impl IntoIterator<Item = (String, &'a Guess)>,
    spelling: &Spelling,
) -> SchemaRef {
    for name in spelling.columns.keys().filter(|name| fields.find(name).is_none()) {
        tracing::warn!("`column_formats` names the column `{name}`, which no sampled record has");
    }
    grown_schema(&Schema::empty().with_metadata([(INFERRED, "true")]), fields, guesses, spelling)
}

/// The same for `fields` that are those of `known` and more. `guesses` are those of the new scalars.
pub(crate) fn grown_schema<'a>(
    known: &Schema,
    fields: Fields,
    guesses: impl IntoIterator<Item = (String, &'a Guess)>,
    spelling: &Spelling,
) -> SchemaRef {
    // A column that has a time format of its own holds times, whatever its values look like.
    let typed = fields.iter().enumerate().map(|(index, field)| match spelling.columns.get(field.name()) {
        Some(own) if index >= known.fields().len() => {
            Arc::new(Field::new(field.name(), own.timestamp.data_type(), true))
        }
        _ => field.clone(),
    });
    let mut schema = Schema::new_with_metadata(typed.collect::<Fields>(), known.metadata().clone());
    sampled::amend(&mut schema, |columns| {
        for (path, guess) in guesses.into_iter().filter(|(path, _)| !spelling.columns.contains_key(path)) {
            if let Some(why) = guess.why_text() {
                tracing::warn!("the column `{path}` is read as text, since {why}");
            }
            columns.entry(path).or_insert(guess.sampled());
        }
    });
    Arc::new(schema)
}
