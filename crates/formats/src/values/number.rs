//! Numbers from text: exact, or refused. Only a float takes the nearest value.

use super::flaw::Flaw;

/// An integer as programs write it: a minus or none, and up to 18 digits, which cannot overflow.
#[inline]
pub(super) fn plain_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'-', digits @ ..] => (true, digits),
        _ => (false, text),
    };
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let mut value = 0;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        value = value * 10 + i64::from(digit);
    }
    Some(if negative { -value } else { value })
}

/// Any spelling of a whole number, such as `+7`, `7.0` or `7e3`.
#[inline]
pub(super) fn integer<T: TryFrom<i64> + TryFrom<i128>>(text: &[u8], decimal_comma: bool) -> Result<T, Flaw> {
    match plain_integer(text) {
        Some(value) => T::try_from(value).map_err(|_| Flaw::OutOfRange),
        None => T::try_from(scaled(text, 0, decimal_comma)?).map_err(|_| Flaw::OutOfRange),
    }
}

/// The number times ten to the `scale`, which must be whole.
pub(super) fn scaled(text: &[u8], scale: i8, decimal_comma: bool) -> Result<i128, Flaw> {
    match Digits::split(text, decimal_comma).ok_or(Flaw::Malformed)?.scaled(scale)? {
        (value, true) => Ok(value),
        (_, false) => Err(Flaw::TooPrecise),
    }
}

/// A number, taken apart.
pub(super) struct Digits<'a> {
    negative: bool,
    pub whole: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent: i64,
}

impl<'a> Digits<'a> {
    pub fn split(text: &'a [u8], decimal_comma: bool) -> Option<Self> {
        let leading = |text: &'a [u8]| text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (negative, rest) = sign(text.trim_ascii());
        let (whole, rest) = leading(rest);
        let (fraction, rest) = match rest {
            [point, rest @ ..] if *point == if decimal_comma { b',' } else { b'.' } => leading(rest),
            _ => (&[][..], rest),
        };
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = sign(rest);
                let (digits @ [_, ..], []) = leading(rest) else { return None };
                let size = digits.iter().fold(0, |size: i64, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 40));
                if negative { -size } else { size }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    /// The number times ten to the `scale`, rounded down, and whether that is exact.
    pub fn scaled(&self, scale: i8) -> Result<(i128, bool), Flaw> {
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let (mut value, mut exact, mut count) = (0i128, true, 0);
        for digit in self.whole.iter().chain(self.fraction).map(|digit| i128::from(digit - b'0')) {
            if count >= kept {
                exact &= digit == 0;
            } else if value >= i128::MAX / 10 {
                return Err(Flaw::OutOfRange);
            } else {
                value = value * 10 + digit;
            }
            count += 1;
        }
        if value != 0 && kept > count {
            let factor = u32::try_from(kept - count).ok().and_then(|zeros| 10i128.checked_pow(zeros));
            value = factor.and_then(|factor| value.checked_mul(factor)).ok_or(Flaw::OutOfRange)?;
        }
        Ok((if self.negative { -value - i128::from(!exact) } else { value }, exact))
    }

    /// The digits, less the zeros at both ends.
    pub fn significant(&self) -> Vec<u8> {
        let mut digits: Vec<u8> = self.whole.iter().chain(self.fraction).copied().skip_while(|d| *d == b'0').collect();
        while digits.pop_if(|digit| *digit == b'0').is_some() {}
        digits
    }
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// The nearest float. `NaN` and `Infinity` pass when they are spelled out, but no number becomes one.
#[inline]
pub(super) fn float<T: fast_float2::FastFloat + Into<f64>>(text: &[u8], decimal_comma: bool) -> Result<T, Flaw> {
    match fast_float2::parse::<T, _>(text) {
        Ok(value) if !decimal_comma && value.into().is_finite() => Ok(value),
        _ => unusual_float(text.trim_ascii(), decimal_comma),
    }
}

fn unusual_float<T: fast_float2::FastFloat + Into<f64>>(text: &[u8], decimal_comma: bool) -> Result<T, Flaw> {
    let swap = |byte: &u8| match byte {
        b',' => b'.',
        b'.' => b',',
        other => *other,
    };
    let parsed = match decimal_comma {
        true => fast_float2::parse::<T, _>(text.iter().map(swap).collect::<Vec<u8>>()),
        false => fast_float2::parse::<T, _>(text),
    };
    match parsed {
        Ok(value) if value.into().is_finite() || !text.iter().any(u8::is_ascii_digit) => Ok(value),
        Ok(_) => Err(Flaw::OutOfRange),
        Err(_) => Err(Flaw::Malformed),
    }
}

#[inline]
pub(super) fn boolean(text: &[u8]) -> Result<bool, Flaw> {
    let among = |words: [&str; 5]| words.iter().any(|word| text.trim_ascii().eq_ignore_ascii_case(word.as_bytes()));
    match text {
        b"true" => Ok(true),
        b"false" => Ok(false),
        _ if among(["true", "t", "yes", "y", "1"]) => Ok(true),
        _ if among(["false", "f", "no", "n", "0"]) => Ok(false),
        _ => Err(Flaw::Malformed),
    }
}
