//! How a block is compressed.

use std::io::{self, Read};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The presets above this differ in a dictionary far larger than a block, which takes longer to clear than to use.
const XZ_PRESET: u32 = 1;
const XZ_MEMORY_BYTES: u64 = 128 << 20;

/// A codec for the blocks of a container file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(in crate::avro) enum Compression {
    None,
    Deflate,
    #[default]
    Snappy,
    Zstd,
    Bzip2,
    Xz,
}

impl Compression {
    /// As a file's header has it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::None => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Zstd => "zstandard",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        let all = [Self::None, Self::Deflate, Self::Snappy, Self::Zstd, Self::Bzip2, Self::Xz];
        all.into_iter().find(|codec| codec.name().as_bytes() == name)
    }

    pub(super) fn pack(self, block: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::None => return Ok(block.to_vec()),
            Self::Zstd => return zstd::bulk::compress(block, zstd::DEFAULT_COMPRESSION_LEVEL),
            Self::Snappy => {
                out = snap::raw::Encoder::new().compress_vec(block)?;
                out.extend(crc32fast::hash(block).to_be_bytes());
                return Ok(out);
            }
            Self::Deflate => flate2::bufread::DeflateEncoder::new(block, Default::default()).read_to_end(&mut out)?,
            Self::Bzip2 => bzip2::bufread::BzEncoder::new(block, Default::default()).read_to_end(&mut out)?,
            Self::Xz => liblzma::bufread::XzEncoder::new(block, XZ_PRESET).read_to_end(&mut out)?,
        };
        Ok(out)
    }

    /// Replaces `out` with the block's records, unless they take over `limit_bytes`.
    pub(super) fn unpack(self, block: &[u8], limit_bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let too_large = || io::Error::from(io::ErrorKind::FileTooLarge);
        out.clear();
        let reader: &mut dyn Read = match self {
            Self::None => &mut { block },
            Self::Deflate => &mut flate2::bufread::DeflateDecoder::new(block),
            Self::Zstd => &mut zstd::Decoder::with_buffer(block)?,
            Self::Bzip2 => &mut bzip2::bufread::MultiBzDecoder::new(block),
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(XZ_MEMORY_BYTES, 0)?;
                &mut liblzma::bufread::XzDecoder::new_stream(block, stream)
            }
            Self::Snappy => {
                let (packed, sum) = block.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
                let length = Some(snap::raw::decompress_len(packed)?).filter(|length| *length <= limit_bytes);
                out.resize(length.ok_or_else(too_large)?, 0);
                snap::raw::Decoder::new().decompress(packed, out)?;
                let is_intact = crc32fast::hash(out) == u32::from_be_bytes(*sum);
                return if is_intact { Ok(()) } else { Err(io::Error::other("its checksum is wrong")) };
            }
        };
        if reader.take(limit_bytes as u64 + 1).read_to_end(out)? > limit_bytes { Err(too_large()) } else { Ok(()) }
    }
}
