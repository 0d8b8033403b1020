//! A file's bytes: from first to last and unpacked, or by range.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Bytes, BytesMut};
use tailrace_core::format::FileBytes;
use xxhash_rust::xxh3::xxh3_64;

use super::position::{HEAD_BYTES, Prefix, Stamp};

pub(super) const BLOCK_BYTES: usize = 1 << 20;
const PACKED_BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    pub fn of(name: impl AsRef<Path>) -> Option<Self> {
        match name.as_ref().extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            _ => None,
        }
    }
}

pub(super) struct Stream {
    file: File,
    unpacked: Option<Box<dyn Read + Send>>,
    size_bytes: u64,
    /// Where the next byte stands in the unpacked content.
    offset: u64,
    pub stamp: Stamp,
    /// A hash of the first bytes, if there are enough.
    pub head: Option<u64>,
}

impl Stream {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let mut head = Vec::with_capacity(HEAD_BYTES);
        let unpacked = match Packing::of(path).filter(|_| metadata.len() > 0) {
            Some(packing) => {
                let packed = BufReader::with_capacity(PACKED_BLOCK_BYTES, file.try_clone()?);
                let mut content: Box<dyn Read + Send> = match packing {
                    Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
                    Packing::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
                };
                content.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(damaged)?;
                Some(Box::new(Cursor::new(head.clone()).chain(content)) as _)
            }
            None => {
                (&file).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
                file.rewind()?;
                None
            }
        };
        let head = (head.len() == HEAD_BYTES).then(|| xxh3_64(&head));
        Ok(Self { file, unpacked, size_bytes: metadata.len(), offset: 0, stamp: Stamp::of(&metadata), head })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// How much of the file as stored has been read.
    pub fn stored_offset(&self) -> u64 {
        match self.unpacked {
            Some(_) => (&self.file).stream_position().unwrap_or(0),
            None => self.offset,
        }
    }

    /// Goes forward to `offset`.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        match &mut self.unpacked {
            Some(content) => io::copy(&mut content.take(offset - self.offset), &mut io::sink()).map_err(damaged)?,
            None => self.file.seek(SeekFrom::Start(offset))?,
        };
        self.offset = offset;
        Ok(())
    }

    /// Appends up to `most` bytes, and tells how many: none only at the end.
    pub fn append_to(&mut self, buffer: &mut BytesMut, most: usize) -> io::Result<usize> {
        // A chunk holds on to its whole buffer, so a small file gets a small one.
        let expected = match self.unpacked {
            Some(_) => self.size_bytes.saturating_mul(16).max(self.offset),
            None if self.offset > self.size_bytes => u64::MAX,
            None => self.size_bytes - self.offset,
        };
        let (start, room) = (buffer.len(), expected.clamp(1, most as u64) as usize);
        match &mut self.unpacked {
            Some(content) => {
                buffer.resize(start + room, 0);
                let mut end = start;
                while end < buffer.len() {
                    match content.read(&mut buffer[end..]).map_err(damaged)? {
                        0 => break,
                        length => end += length,
                    }
                }
                buffer.truncate(end);
            }
            None => read_into_spare(&self.file, buffer, room)?,
        }
        self.offset += (buffer.len() - start) as u64;
        Ok(buffer.len() - start)
    }

    /// Reads on until `prefix`, which is all that came before, is `length` bytes long or the content ends.
    pub fn sum_to(&mut self, prefix: &mut Prefix, length: u64, stopped: impl Fn() -> bool) -> io::Result<()> {
        let mut block = BytesMut::new();
        while prefix.bytes < length {
            if stopped() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            block.clear();
            if self.append_to(&mut block, (length - prefix.bytes).min(BLOCK_BYTES as u64) as usize)? == 0 {
                break;
            }
            prefix.extend(&block);
        }
        Ok(())
    }

    /// The file as stored, for a format that jumps about in it.
    pub fn into_ranges(self) -> io::Result<Ranges> {
        match self.unpacked {
            Some(_) => Err(io::Error::other("files of this format cannot be read packed: unpack it first")),
            None => Ok(Ranges { file: self.file, size_bytes: self.size_bytes }),
        }
    }
}

fn damaged(error: io::Error) -> io::Error {
    let fault = match error.kind() {
        _ if error.raw_os_error().is_some() => return error,
        io::ErrorKind::UnexpectedEof => "cut short",
        _ => "damaged, or not what its extension says",
    };
    io::Error::other(format!("the archive is {fault} ({error}): replace it, or leave it out with `exclude`"))
}

/// `Read` wants its buffer zeroed, which would be one more pass over every byte of the input.
fn read_into_spare(file: &File, buffer: &mut BytesMut, room: usize) -> io::Result<()> {
    buffer.reserve(room);
    loop {
        let spare = &mut buffer.spare_capacity_mut()[..room];
        // SAFETY: `spare` is valid for writes of its length, and `file` keeps the descriptor open.
        let read = unsafe { libc::read(file.as_raw_fd(), spare.as_mut_ptr().cast(), spare.len()) };
        match usize::try_from(read).map_err(|_| io::Error::last_os_error()) {
            Ok(length) => {
                // SAFETY: the call has written the first `length` bytes of the spare capacity.
                unsafe { buffer.set_len(buffer.len() + length) };
                return Ok(());
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

pub(super) struct Ranges {
    file: File,
    size_bytes: u64,
}

impl FileBytes for Ranges {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        // A damaged file can ask for any length.
        if range.end > self.size_bytes || range.start > range.end {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes.into())
    }
}
