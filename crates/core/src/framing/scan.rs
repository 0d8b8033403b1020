//! One pass of a scanner over a stream's buffer: the bytes on offer, and the records made of them.
//!
//! The size limit is kept here, so that every scanner treats a long record alike.

use std::ops::Range;

use bytes::Bytes;

use super::transcoder::MALFORMED;
use crate::options::Size;
use crate::{Error, Places, Rejected};

/// Bounds a chunk however much was buffered, and so keeps its spans within 32 bits.
const CHUNK_BYTES: usize = 4 << 20;
const UNPACKED_CHUNK_BYTES: usize = 1 << 20;

/// The beginning of a record that is too long to hold.
pub(super) struct Spill {
    pub place: u64,
    pub offset: u64,
    pub kept: Vec<u8>,
}

/// What lasts from one scan of a stream to the next.
pub(super) struct ScanProgress {
    pub place: u64,
    /// Where the scanner's input stands, in bytes from its beginning.
    pub offset: u64,
    pub spill: Option<Spill>,
    /// The offset up to which an earlier run gave records, because the stream then ended there.
    pub given: Option<u64>,
    pub max_record_bytes: usize,
    /// The stream's encoding, once something in it was malformed.
    pub malformed: Option<&'static str>,
    pub is_quiet: bool,
    pub modified_micros: Option<i64>,
}

/// What a scan took.
pub(super) struct Found {
    pub taken_bytes: usize,
    /// What the spans lie in, if that is not the bytes that were taken.
    pub unpacked: Option<Vec<u8>>,
    pub spans: Vec<Range<u32>>,
    pub places: Places,
    pub rejected: Vec<Rejected>,
}

/// A [`Scanner`](super::Scanner)'s cursor. Each method that takes bytes takes them from the front of
/// [`rest`](Self::rest).
pub struct Scan<'a> {
    bytes: &'a [u8],
    ended: bool,
    room: usize,
    /// How many of `bytes` an earlier run gave.
    given_bytes: usize,
    progress: &'a mut ScanProgress,
    found: Found,
}

impl<'a> Scan<'a> {
    pub(super) fn new(bytes: &'a [u8], ended: bool, limit: usize, progress: &'a mut ScanProgress) -> Self {
        let spans = Vec::with_capacity(limit.min(bytes.len().min(CHUNK_BYTES) / 32));
        let places = Places::From(progress.place);
        let found = Found { taken_bytes: 0, unpacked: None, spans, places, rejected: Vec::new() };
        let given_bytes = progress.given.map_or(0, |given| given.saturating_sub(progress.offset)) as usize;
        Self { bytes, ended, room: limit, given_bytes, progress, found }
    }

    pub(super) fn finish(self) -> Found {
        self.progress.offset += self.found.taken_bytes as u64;
        self.found
    }

    /// The bytes not yet taken.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.found.taken_bytes..]
    }

    /// Whether nothing will follow [`rest`](Self::rest).
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether no bytes have come for the scanner's [timeout](super::Scanner::timeout).
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.progress.is_quiet
    }

    /// When the stream was last written, in microseconds since 1970, if it is a file.
    pub fn modified_micros(&self) -> Option<i64> {
        self.progress.modified_micros
    }

    /// The place that the next record would have.
    #[inline]
    pub fn place(&self) -> u64 {
        self.progress.place
    }

    /// Whether the scanner must return before another record.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.room == 0 || self.found.taken_bytes >= CHUNK_BYTES
    }

    /// The longest record that passes.
    #[inline]
    pub fn max_record_bytes(&self) -> usize {
        self.progress.max_record_bytes
    }

    /// Whether the beginning of the current record has been [spilled](Self::spill).
    #[inline]
    pub fn is_spilling(&self) -> bool {
        self.progress.spill.is_some()
    }

    /// Counts line ends, or whatever else the stream's places are. The first place is 1, a record has the place at
    /// which it is taken or first spilled, and nothing but this moves it.
    #[inline]
    pub fn advance(&mut self, places: u64) {
        self.progress.place += places;
    }

    /// Takes bytes that belong to no record.
    #[inline]
    pub fn skip(&mut self, length: usize) {
        self.found.taken_bytes += length;
    }

    /// Takes a record, or the end of a spilled one. One that is over the size limit is rejected.
    #[inline]
    pub fn record(&mut self, length: usize) {
        if length > self.max_record_bytes() || self.is_spilling() {
            return self.reject(length, self.too_long());
        }
        if self.found.taken_bytes < self.given_bytes {
            return self.reject(length, grown());
        }
        if let Some(encoding) = self.progress.malformed
            && memchr::memchr(MALFORMED, &self.rest()[..length]).is_some()
        {
            return self.reject(length, Error::invalid(format_args!("the record is not valid {encoding}")));
        }
        self.add(self.progress.place, self.found.taken_bytes, length);
        self.found.taken_bytes += length;
    }

    /// Gives a record that is not in the stream as it stands, such as one out of a compressed block, and takes no
    /// bytes. A scanner that calls this never calls [`record`](Self::record). It leaves a block in
    /// [`rest`](Self::rest) until all its records are out, and counts those in its [state](super::Scanner::state).
    #[inline]
    pub fn unpacked(&mut self, record: &[u8]) {
        self.unpacked_at(self.progress.place, record);
    }

    /// As [`unpacked`](Self::unpacked), for a record that began at an earlier place.
    #[inline]
    pub fn unpacked_at(&mut self, place: u64, record: &[u8]) {
        let unpacked = self.found.unpacked.get_or_insert_default();
        if record.len() > self.progress.max_record_bytes {
            self.found.rejected.push(Rejected::truncated(place, record, self.too_long()));
            self.room = 0;
            return;
        }
        let start = unpacked.len();
        unpacked.extend_from_slice(record);
        self.add(place, start, record.len());
        if start + record.len() >= UNPACKED_CHUNK_BYTES {
            self.room = 0;
        }
    }

    #[inline]
    fn add(&mut self, place: u64, start: usize, length: usize) {
        let found = &mut self.found;
        match &mut found.places {
            Places::From(first) if *first + found.spans.len() as u64 == place => {}
            Places::From(first) if found.spans.is_empty() => *first = place,
            Places::From(first) => {
                found.places = Places::Listed((*first..).take(found.spans.len()).chain([place]).collect());
            }
            Places::Listed(places) => places.push(place),
        }
        found.spans.push(start as u32..(start + length) as u32);
        self.room = self.room.saturating_sub(1);
    }

    /// Takes a bad record, or the end of a spilled one. If it is over the size limit, that is the reason given.
    #[cold]
    pub fn reject(&mut self, length: usize, error: Error) {
        let end = self.progress.offset + (self.found.taken_bytes + length) as u64;
        if self.progress.given.is_some_and(|given| end <= given) {
            // An earlier run has accounted for all of it.
            self.progress.spill = None;
            return self.skip(length);
        }
        if length > self.max_record_bytes() || self.is_spilling() {
            self.spill(length);
        }
        let rejected = match self.progress.spill.take() {
            Some(spill) => Rejected::truncated(spill.place, &spill.kept, self.too_long()),
            None => {
                let payload = Bytes::copy_from_slice(&self.rest()[..length]);
                self.skip(length);
                Rejected::new(self.progress.place, payload, error)
            }
        };
        self.found.rejected.push(rejected);
        self.room = self.room.saturating_sub(1);
    }

    /// Takes part of an unfinished record that is sure to be over the size limit, so that it need not be buffered.
    /// [`record`](Self::record) ends it. Until then the stream's mark stays where the first part began; to keep a
    /// prefix after the mark but out of the dead letter, spill no bytes and then [skip](Self::skip) it.
    #[cold]
    pub fn spill(&mut self, length: usize) {
        let (part, place) = (&self.rest()[..length], self.progress.place);
        let offset = self.progress.offset + self.found.taken_bytes as u64;
        let spill = self.progress.spill.get_or_insert(Spill { place, offset, kept: Vec::new() });
        spill.kept.extend_from_slice(&part[..length.min(Rejected::KEPT_BYTES - spill.kept.len())]);
        self.found.taken_bytes += length;
    }

    #[cold]
    fn too_long(&self) -> Error {
        let limit = Size(self.max_record_bytes() as u64);
        Error::invalid(format_args!("the record is longer than `max_record_size` ({limit})"))
    }
}

/// The error for a record that was half written when an earlier run reached it.
#[cold]
pub(super) fn grown() -> Error {
    Error::invalid("the record was half written when an earlier run read its beginning as a whole record")
}
