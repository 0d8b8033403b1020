//! A command on the wire, and the entry that may follow it.
//!
//! ```text
//! size │ size, command │ magic, CRC-32C │ size, metadata │ payload
//! ```

use bytes::{Buf, BufMut, Bytes};
use prost::Message;

use crate::proto::{Command, EntryMetadata, Envelope};

const CHECKSUM_MAGIC: [u8; 2] = [0x0e, 0x01];

pub(crate) fn encode(command: Command) -> Bytes {
    encode_with(command, &[])
}

pub(crate) fn encode_entry(command: Command, metadata: &EntryMetadata, payload: &[u8]) -> Bytes {
    let mut head = Vec::new();
    put_sized(&mut head, metadata);
    let mut checksum = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    checksum.update(&head);
    checksum.update(payload);
    encode_with(command, &[&CHECKSUM_MAGIC, &(checksum.finalize() as u32).to_be_bytes(), &head, payload])
}

fn encode_with(command: Command, parts: &[&[u8]]) -> Bytes {
    let envelope = Envelope::from(command);
    let size_bytes = 4 + envelope.encoded_len() + parts.iter().map(|part| part.len()).sum::<usize>();
    let mut frame = Vec::with_capacity(4 + size_bytes);
    frame.put_u32(size_bytes as u32);
    put_sized(&mut frame, &envelope);
    parts.iter().for_each(|part| frame.put_slice(part));
    frame.into()
}

/// Appends a message after its size.
pub(crate) fn put_sized(bytes: &mut Vec<u8>, message: &impl Message) {
    bytes.put_u32(message.encoded_len() as u32);
    message.encode(bytes).expect("a `Vec` grows as needed");
}

/// Takes a message, and the size before it, from the front of `bytes`.
pub(crate) fn take_sized<M: Message + Default>(bytes: &mut Bytes) -> Option<M> {
    let size_bytes = bytes.try_get_u32().ok()? as usize;
    M::decode(take(bytes, size_bytes)?).ok()
}

pub(crate) fn take(bytes: &mut Bytes, count: usize) -> Option<Bytes> {
    (count <= bytes.len()).then(|| bytes.split_to(count))
}

/// The metadata and the payload of what follows a command, unless that is damaged.
pub(crate) fn decode_entry(mut bytes: Bytes) -> Option<(EntryMetadata, Bytes)> {
    if bytes.starts_with(&CHECKSUM_MAGIC) {
        bytes.advance(CHECKSUM_MAGIC.len());
        bytes.try_get_u32().ok().filter(|checksum| *checksum == crc_fast::crc32_iscsi(&bytes))?;
    }
    Some((take_sized(&mut bytes)?, bytes))
}
