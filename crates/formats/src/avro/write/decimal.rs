//! A decimal's bytes: its digits with no point, in big-endian two's complement.

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, i256};

use crate::avro::binary::{put_long, put_sized};

/// Writes the fewest bytes that keep the sign, or fills a `fixed`. That is long enough, since its precision was checked
/// against its size, and the value against the precision.
pub(super) fn put(out: &mut Vec<u8>, unscaled: &[u8], size: Option<usize>) {
    let sign = if unscaled[0] < 0x80 { 0 } else { 0xff };
    let digits = &unscaled[unscaled.windows(2).take_while(|pair| pair[0] == sign && (pair[1] ^ sign) < 0x80).count()..];
    match size {
        None => put_sized(out, digits),
        Some(size) => {
            out.resize(out.len() + size.saturating_sub(digits.len()), sign);
            out.extend_from_slice(digits);
        }
    }
}

/// A `big-decimal`, which carries its own scale.
pub(super) fn put_big(out: &mut Vec<u8>, unscaled: &[u8], scale: i64) {
    let mut parts = Vec::new();
    put(&mut parts, unscaled, None);
    put_long(&mut parts, scale);
    put_sized(out, &parts);
}

/// The digits and the scale of text such as `-12.50`, if a decimal of this precision and scale holds it exactly.
pub(super) fn parse(text: &str, bounds: Option<(u32, u32)>) -> Option<(i256, usize)> {
    let (sign, unsigned) = text.split_at(text.starts_with('-').into());
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (precision, scale) = bounds.map_or((u32::MAX, fraction.len()), |(digits, scale)| (digits, scale as usize));
    let fraction = fraction.trim_end_matches('0');
    let is_plain = !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let zeros = scale.checked_sub(fraction.len()).filter(|_| is_plain)?;
    let digits = [whole, fraction].concat();
    let unscaled = match digits.trim_start_matches('0') {
        "" => i256::ZERO,
        digits if digits.len() + zeros > precision.min(DECIMAL256_MAX_PRECISION.into()) as usize => return None,
        digits => i256::from_string(&[sign, digits, &"0".repeat(zeros)].concat())?,
    };
    Some((unscaled, scale))
}
