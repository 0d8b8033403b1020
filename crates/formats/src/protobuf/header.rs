//! What a registry's message begins with: its schema's id, and which of that schema's messages it is.

use tailrace_core::{Error, Result};

use super::wire::{Cursor, MAX_DEPTH, put_varint, unzigzag, zigzag};
use crate::registry;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Header {
    pub id: u32,
    /// The index of a message in the file, and then of each within the one before.
    pub indexes: Vec<usize>,
}

impl Header {
    /// A message's header, and the rest.
    pub fn split(message: &[u8]) -> Result<(Self, &[u8])> {
        let (id, rest) = registry::split_id(message).ok_or_else(registry::without_header)?;
        let mut cursor = Cursor { rest };
        let mut number = || usize::try_from(unzigzag(cursor.varint().ok()?)).ok();
        let indexes = match number() {
            Some(0) => Some(vec![0]),
            Some(count @ ..=MAX_DEPTH) => (0..count).map(|_| number()).collect(),
            _ => None,
        };
        let indexes = indexes.ok_or_else(|| Error::invalid("no Protobuf message indexes follow the schema's id"))?;
        Ok((Self { id, indexes }, cursor.rest))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = registry::header(self.id);
        // The first message has the short form of no indexes.
        let indexes = if self.indexes == [0] { &[][..] } else { &self.indexes[..] };
        for number in [indexes.len()].iter().chain(indexes) {
            put_varint(&mut bytes, zigzag(*number as i64));
        }
        bytes
    }
}
