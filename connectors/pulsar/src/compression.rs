//! The codecs of an entry's payload.

use std::io::{self, Read, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The numbers are the protocol's.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Compression {
    #[default]
    None = 0,
    Lz4 = 1,
    Zlib = 2,
    Zstd = 3,
    Snappy = 4,
}

impl Compression {
    pub fn from_number(number: i32) -> Option<Self> {
        [Self::None, Self::Lz4, Self::Zlib, Self::Zstd, Self::Snappy].into_iter().find(|codec| *codec as i32 == number)
    }

    pub fn compress(self, plain: Vec<u8>) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(plain),
            Self::Lz4 => Ok(lz4_flex::block::compress(&plain)),
            Self::Zlib => {
                let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&plain)?;
                encoder.finish()
            }
            Self::Zstd => zstd::bulk::compress(&plain, zstd::DEFAULT_COMPRESSION_LEVEL),
            Self::Snappy => Ok(snap::raw::Encoder::new().compress_vec(&plain)?),
        }
    }

    /// Gives `None` unless `packed` holds `size_bytes`.
    pub fn decompress(self, mut packed: &[u8], size_bytes: usize) -> Option<Vec<u8>> {
        let mut plain = vec![0; size_bytes];
        let filled_bytes = match self {
            Self::None => packed.read(&mut plain).ok(),
            Self::Lz4 => lz4_flex::block::decompress_into(packed, &mut plain).ok(),
            // Java's client flushes its stream and never ends it.
            Self::Zlib => flate2::bufread::ZlibDecoder::new(packed).read_exact(&mut plain).ok().map(|()| size_bytes),
            Self::Zstd => zstd::bulk::decompress_to_buffer(packed, &mut plain[..]).ok(),
            Self::Snappy => snap::raw::Decoder::new().decompress(packed, &mut plain).ok(),
        };
        (filled_bytes == Some(size_bytes)).then_some(plain)
    }
}
