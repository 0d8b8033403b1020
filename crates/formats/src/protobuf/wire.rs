//! The wire format: a message is a run of fields, each a tag and then a value.

use std::fmt::Display;

pub(super) use prost_reflect::prost::encoding::WireType;
use prost_reflect::prost::encoding::{decode_varint, encode_varint};
use tailrace_core::Error;

/// How deep messages may nest, which is the limit of Google's libraries too.
pub(super) const MAX_DEPTH: usize = 100;

/// Why a record fails. It is boxed to keep results small.
pub(super) struct Flaw(Box<Reason>);

enum Reason {
    /// It does not yet name a field.
    Bare(String),
    Whole(Error),
}

impl Flaw {
    #[cold]
    pub fn new(reason: impl Display) -> Self {
        Self(Reason::Bare(reason.to_string()).into())
    }

    #[cold]
    pub fn too_deep() -> Self {
        Self::new(format_args!("messages nest over {MAX_DEPTH} deep"))
    }

    /// The library's error, with its limit on depth in our words.
    #[cold]
    pub fn of_library(error: impl Display) -> Self {
        if error.to_string().contains("recursion limit") { Self::too_deep() } else { Self::new(error) }
    }

    /// Names the field, unless one within it is named already.
    #[cold]
    pub fn at(self, path: &str) -> Self {
        match &*self.0 {
            Reason::Bare(reason) => Error::invalid(format_args!("the field `{path}`: {reason}")).into(),
            Reason::Whole(_) => self,
        }
    }

    pub fn into_error(self) -> Error {
        match *self.0 {
            Reason::Bare(reason) => Error::invalid(reason),
            Reason::Whole(error) => error,
        }
    }
}

impl From<Error> for Flaw {
    #[cold]
    fn from(error: Error) -> Self {
        Self(Reason::Whole(error).into())
    }
}

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub number: u32,
    /// What a reader sorts by: the number, or in a `oneof` that of the first member.
    pub slot: u32,
    pub wire: WireType,
    /// The value, if it is a number.
    pub bits: u64,
    /// The value, if it has a length or is a group.
    pub bytes: &'a [u8],
}

impl<'a> Field<'a> {
    /// A field that holds zero, or no bytes.
    pub const fn empty(number: u32, wire: WireType) -> Self {
        Self { number, slot: number, wire, bits: 0, bytes: &[] }
    }

    /// The fields of the message that it holds.
    #[inline]
    pub fn message(&self) -> Result<Cursor<'a>, Flaw> {
        match self.wire {
            WireType::LengthDelimited | WireType::StartGroup => Ok(Cursor { rest: self.bytes }),
            _ => Err(self.mismatch()),
        }
    }

    #[cold]
    pub fn mismatch(&self) -> Flaw {
        let wire = self.wire as u8;
        Flaw::new(format_args!("its wire type is {wire}, which does not fit its type: the message has another schema"))
    }

    /// Writes it again.
    pub fn put(&self, out: &mut Vec<u8>) {
        put_tag(out, self.number, self.wire);
        match self.wire {
            WireType::Varint => put_varint(out, self.bits),
            WireType::SixtyFourBit => out.extend(self.bits.to_le_bytes()),
            WireType::ThirtyTwoBit => out.extend((self.bits as u32).to_le_bytes()),
            WireType::LengthDelimited => {
                put_varint(out, self.bytes.len() as u64);
                out.extend_from_slice(self.bytes);
            }
            WireType::StartGroup | WireType::EndGroup => {
                out.extend_from_slice(self.bytes);
                put_tag(out, self.number, WireType::EndGroup);
            }
        }
    }
}

pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Flaw> {
        if let [byte @ 0..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(u64::from(*byte));
        }
        decode_varint(&mut self.rest).map_err(|_| not_protobuf("a varint is cut short or too long"))
    }

    /// The next field, if there is one.
    #[inline(always)]
    pub fn field(&mut self) -> Result<Option<Field<'a>>, Flaw> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let (number, wire) = self.tag()?;
        self.value(number, wire).map(Some)
    }

    /// A value that has no tag before it.
    #[inline(always)]
    pub fn value(&mut self, number: u32, wire: WireType) -> Result<Field<'a>, Flaw> {
        let mut field = Field::empty(number, wire);
        match wire {
            WireType::Varint => field.bits = self.varint()?,
            WireType::SixtyFourBit => field.bits = u64::from_le_bytes(self.array()?),
            WireType::ThirtyTwoBit => field.bits = u32::from_le_bytes(self.array()?).into(),
            WireType::LengthDelimited => {
                let length = usize::try_from(self.varint()?).unwrap_or(usize::MAX);
                (field.bytes, self.rest) = self.rest.split_at_checked(length).ok_or_else(cut_short)?;
            }
            WireType::StartGroup => field.bytes = self.group(number)?,
            WireType::EndGroup => return Err(not_protobuf("a group ends that has not begun")),
        }
        Ok(field)
    }

    #[inline(always)]
    fn tag(&mut self) -> Result<(u32, WireType), Flaw> {
        let tag = self.varint()?;
        match (u32::try_from(tag), WireType::try_from(tag & 7)) {
            (Ok(tag @ 8..), Ok(wire)) => Ok((tag >> 3, wire)),
            (Ok(0), _) => Err(not_protobuf("a tag is 0. If the messages come from a `registry`, name it")),
            _ => Err(not_protobuf("a tag is malformed")),
        }
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// What lies before the end of the group that has just begun.
    #[inline(never)]
    fn group(&mut self, number: u32) -> Result<&'a [u8], Flaw> {
        let (start, mut open, mut length) = (self.rest, vec![number], 0);
        while let Some(&innermost) = open.last() {
            length = start.len() - self.rest.len();
            match self.tag()? {
                (_, WireType::StartGroup) if open.len() == MAX_DEPTH => return Err(Flaw::too_deep()),
                (number, WireType::StartGroup) => open.push(number),
                (number, WireType::EndGroup) if number == innermost => open.truncate(open.len() - 1),
                (number, wire) => _ = self.value(number, wire)?,
            }
        }
        Ok(&start[..length])
    }
}

#[cold]
fn not_protobuf(why: &str) -> Flaw {
    Flaw::new(format_args!("this is not valid Protobuf: {why}"))
}

#[cold]
fn cut_short() -> Flaw {
    not_protobuf("a field is cut short")
}

pub(super) fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

pub(super) fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, bits: u64) {
    if bits < 0x80 { out.push(bits as u8) } else { encode_varint(bits, out) }
}

#[inline]
pub(super) fn put_tag(out: &mut Vec<u8>, number: u32, wire: WireType) {
    put_varint(out, u64::from(number) << 3 | wire as u64);
}

/// Puts its length before what `write` appends.
#[inline]
pub(super) fn put_sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let start = out.len();
    out.push(0);
    write(out)?;
    match out.len() - start - 1 {
        length @ ..0x80 => out[start] = length as u8,
        length => {
            let mut prefix = Vec::new();
            put_varint(&mut prefix, length as u64);
            out.splice(start..=start, prefix);
        }
    }
    Ok(())
}
