//! The inside of a JSON string: runs of bytes that stand for themselves, and the escapes between them.

use wide::u8x16;

/// The first quote, backslash or control character in `bytes[at..end]`, or else `end`. It is fastest when `bytes`
/// goes on after `end`.
#[inline(always)]
pub(super) fn plain_run(bytes: &[u8], mut at: usize, end: usize) -> usize {
    while at < end {
        let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) else { return last_bytes(bytes, at, end) };
        let block = u8x16::from_array(*block);
        let control = block.min(u8x16::splat(0x1F)).simd_eq(block);
        let found = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | control).to_bitmask();
        if found != 0 {
            return end.min(at + found.trailing_zeros() as usize);
        }
        at += 16;
    }
    end
}

#[cold]
fn last_bytes(bytes: &[u8], at: usize, end: usize) -> usize {
    (at..end).find(|&at| matches!(bytes[at], b'"' | b'\\' | ..0x20)).unwrap_or(end)
}

/// The UTF-16 unit that the escape at the front of `text` stands for, and the escape's length.
#[inline]
pub(crate) fn escaped_unit(text: &[u8]) -> Option<(u16, usize)> {
    let byte = match text.strip_prefix(b"\\")? {
        [byte @ (b'"' | b'\\' | b'/'), ..] => *byte,
        [b'b', ..] => 0x08,
        [b'f', ..] => 0x0C,
        [b'n', ..] => b'\n',
        [b'r', ..] => b'\r',
        [b't', ..] => b'\t',
        [b'u', digits @ ..] => {
            let digit = |unit: u16, digit: &u8| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16);
            return Some((digits.first_chunk::<4>()?.iter().try_fold(0, digit)?, 6));
        }
        _ => return None,
    };
    Some((byte.into(), 2))
}

/// Appends `bytes[at..end]` as a JSON string.
#[inline]
pub(crate) fn write(bytes: &[u8], mut at: usize, end: usize, out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let stop = plain_run(bytes, at, end);
        out.extend_from_slice(&bytes[at..stop]);
        if stop == end {
            return out.push(b'"');
        }
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
        match bytes[stop] {
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            byte => out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
        }
        at = stop + 1;
    }
}
