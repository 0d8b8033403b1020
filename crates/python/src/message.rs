//! What tailrace and a child send each other: a number of parts, and then each part after its length. The numbers take 8
//! bytes, little-endian. The first part is JSON.

use std::io::{self, Read};

use serde::Deserialize;
use serde_json::Value;
use tailrace_core::{Error, Result};

const NUMBER_BYTES: usize = 8;

pub(crate) struct Message {
    bytes: Vec<u8>,
    parts: u64,
}

impl Message {
    pub fn new(head: &Value) -> Self {
        let mut message = Self { bytes: vec![0; NUMBER_BYTES], parts: 0 };
        message.add(head.to_string().as_bytes());
        message
    }

    pub fn add(&mut self, part: &[u8]) {
        self.add_with(|bytes| bytes.extend_from_slice(part));
    }

    /// Adds the part that `write` appends.
    pub fn add_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.bytes.extend([0; NUMBER_BYTES]);
        let start = self.bytes.len();
        let outcome = write(&mut self.bytes);
        let length = (self.bytes.len() - start) as u64;
        self.bytes[start - NUMBER_BYTES..start].copy_from_slice(&length.to_le_bytes());
        self.parts += 1;
        self.bytes[..NUMBER_BYTES].copy_from_slice(&self.parts.to_le_bytes());
        outcome
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// A child's answer.
#[derive(Deserialize)]
pub(crate) struct Reply {
    /// Why it could not do what was asked at all.
    pub error: Option<Reason>,
    /// The rows that failed.
    #[serde(default)]
    pub failed: Vec<(usize, Reason)>,
    #[serde(skip)]
    parts: std::vec::IntoIter<Vec<u8>>,
}

#[derive(Deserialize)]
pub(crate) struct Reason {
    pub message: String,
    /// Whether the same values would fail again.
    is_final: bool,
}

impl From<Reason> for Error {
    fn from(Reason { message, is_final }: Reason) -> Self {
        if is_final { Self::invalid(message) } else { Self::record(message) }
    }
}

impl Reply {
    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut parts = Vec::new();
        for _ in 0..number(from)? {
            let length = number(from)?;
            let mut part = Vec::with_capacity(length.min(64 << 20) as usize);
            if from.by_ref().take(length).read_to_end(&mut part)? as u64 != length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            parts.push(part);
        }
        let mut parts = parts.into_iter();
        let head: Self = serde_json::from_slice(&parts.next().unwrap_or_default())?;
        Ok(Self { parts, ..head })
    }

    pub fn part(&mut self) -> Result<Vec<u8>> {
        self.parts.next().ok_or_else(|| Error::fatal("Python's answer is cut short"))
    }
}

fn number(from: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; NUMBER_BYTES];
    from.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}
