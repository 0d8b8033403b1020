//! What became of each row of a batch, and what the child made of them. Rows that a bolt holds are carried over to the
//! next batch's ledger.
//!
//! Nothing leaves before its row is answered, since what a failed try emitted must be discarded. A record with several
//! anchors is kept if any of them passes: those that fail are tried again, and a repeat is better than a loss.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use bytes::Bytes;
use tailrace_core::format::Decoder;
use tailrace_core::{Error, Frames, Output, Parents, Result};

/// Keeps the frames of one decoding, and the offsets of its columns, well within 32 bits.
const PIECE_BYTES: usize = 64 << 20;
/// Stands for an anchor whose try was cut short by a restart.
const VOID: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Open,
    Passed,
    Failed,
}

/// The rows that a record came from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Anchored(&'a [u32]),
    /// None is named, so the record is kept whatever happens. If it is bad, this row is charged.
    Loose(Option<u32>),
}

#[derive(Clone)]
struct Anchors {
    /// Within the ledger's `anchors`.
    rows: Range<usize>,
    loose: bool,
}

#[derive(Clone)]
struct Made {
    stream: usize,
    span: Range<usize>,
    anchors: Anchors,
}

#[derive(Default)]
pub struct Ledger {
    /// Each row's name, which no other has. They ascend.
    ids: Vec<u64>,
    /// How many rows, at the start, are from earlier calls.
    earlier: usize,
    fates: Vec<Fate>,
    failed: Vec<(u32, Error)>,
    /// A child broke down, so rows may have failed through no fault of their own.
    troubled: bool,
    bytes: Vec<u8>,
    made: Vec<Made>,
    flaws: Vec<(Anchors, Error)>,
    anchors: Vec<u32>,
    strays: Vec<(String, Error)>,
}

impl Ledger {
    pub fn has_begun(&self) -> bool {
        self.fates.len() > self.earlier
    }

    pub fn extend(&mut self, first_id: u64, rows: usize) {
        self.ids.extend(first_id..first_id + rows as u64);
        self.fates.resize(self.ids.len(), Fate::Open);
    }

    pub fn id(&self, row: u32) -> u64 {
        self.ids[row as usize]
    }

    pub fn is_earlier(&self, row: u32) -> bool {
        (row as usize) < self.earlier
    }

    pub fn row(&self, id: u64) -> Option<u32> {
        self.ids.binary_search(&id).ok().map(|row| row as u32)
    }

    pub fn is_open(&self, row: u32) -> bool {
        self.is(row, Fate::Open)
    }

    pub fn pass(&mut self, row: u32) {
        self.fates[row as usize] = Fate::Passed;
    }

    pub fn fail(&mut self, row: u32, error: Error) {
        self.fates[row as usize] = Fate::Failed;
        self.failed.push((row, error));
    }

    pub fn add(&mut self, stream: usize, record: &[u8], origin: Origin<'_>) {
        let (start, anchors) = (self.bytes.len(), self.note(origin));
        self.bytes.extend_from_slice(record);
        self.made.push(Made { stream, span: start..self.bytes.len(), anchors });
    }

    /// Notes output that is no record. The rows behind it fail, even if the child passes them.
    pub fn add_flaw(&mut self, error: Error, origin: Origin<'_>) {
        let anchors = self.note(origin);
        self.flaws.push((anchors, error));
    }

    /// Notes a line that holds no records and answers no row. It is a dead letter by itself.
    pub fn add_stray(&mut self, line: &[u8], error: Error) {
        self.strays.push((String::from_utf8_lossy(line).into_owned(), error));
    }

    pub fn note_trouble(&mut self) {
        self.troubled = true;
    }

    pub fn is_troubled(&self) -> bool {
        self.troubled
    }

    pub fn failures(&self) -> impl Iterator<Item = &(u32, Error)> {
        self.failed.iter()
    }

    pub fn take_failures(&mut self) -> Vec<(u32, Error)> {
        std::mem::take(&mut self.failed)
    }

    /// Opens failed rows for another try. No row may be open.
    pub fn reopen(&mut self, rows: &[u32]) {
        rows.iter().for_each(|row| self.fates[*row as usize] = Fate::Open);
        self.failed.retain(|(row, _)| self.fates[*row as usize] != Fate::Open);
        self.void_open_anchors();
    }

    /// Keeps only the open rows, and what waits for their answers.
    pub fn carry(&mut self) {
        let (mut rows, mut next) = (Vec::new(), Self::default());
        for (id, fate) in self.ids.iter().zip(&self.fates) {
            rows.push(if *fate == Fate::Open { next.ids.len() as u32 } else { VOID });
            next.extend(*id, usize::from(*fate == Fate::Open));
        }
        let open = |anchors: &Anchors| {
            let carried = self.anchors[anchors.rows.clone()].iter().filter_map(|row| rows.get(*row as usize));
            Some(Vec::from_iter(carried.copied().filter(|row| *row != VOID))).filter(|open| !open.is_empty())
        };
        for Made { stream, span, anchors } in &self.made {
            open(anchors).iter().for_each(|open| next.add(*stream, &self.bytes[span.clone()], Origin::Anchored(open)));
        }
        for (anchors, error) in &self.flaws {
            open(anchors).iter().for_each(|open| next.add_flaw(error.clone(), Origin::Anchored(open)));
        }
        *self = Self { earlier: next.ids.len(), ..next };
    }

    /// The child is gone, and the open rows start anew with the next.
    pub fn void_open_tries(&mut self) {
        self.note_trouble();
        self.void_open_anchors();
    }

    fn void_open_anchors(&mut self) {
        let is_open = |row: u32| self.fates.get(row as usize) == Some(&Fate::Open);
        self.anchors.iter_mut().filter(|row| is_open(**row)).for_each(|row| *row = VOID);
    }

    /// How many of the failed rows may owe that to a neighbour.
    pub fn suspects(&self) -> usize {
        if self.troubled { self.failed.len() } else { 0 }
    }

    /// Decodes what was made, with a decoder for each stream, and hands over all that came from rows that passed. The
    /// failures of earlier rows stay.
    pub async fn deliver(&mut self, decoders: &mut [Box<dyn Decoder>], out: &mut Output) -> Result<()> {
        let is_due = |made: &Made| made.anchors.loose || self.passed(&made.anchors).next().is_some();
        let (made, waiting): (Vec<_>, Vec<_>) = self.made.iter().cloned().partition(is_due);
        let waits = |made: &Made| self.anchors[made.anchors.rows.clone()].iter().any(|row| self.is_open(*row));
        self.made = waiting.into_iter().filter(waits).collect();
        let bytes = match self.made.is_empty() {
            true => Bytes::from(std::mem::take(&mut self.bytes)),
            false => Bytes::copy_from_slice(&self.bytes),
        };
        let mut pieces = Vec::new();
        for (stream, decoder) in decoders.iter_mut().enumerate() {
            let made: Vec<&Made> = made.iter().filter(|made| made.stream == stream).collect();
            for piece in made.chunk_by(|a, b| a.span.start / PIECE_BYTES == b.span.start / PIECE_BYTES) {
                let start = piece[0].span.start;
                let spans = piece.iter().map(|made| (made.span.start - start) as u32..(made.span.end - start) as u32);
                let decoded = decoder.decode(&Frames::new(bytes.slice(start..), spans.collect(), Bytes::new())).await?;
                let flaws = decoded.failed.into_iter().map(|(frame, error)| (piece[frame].anchors.clone(), error));
                self.flaws.extend(flaws);
                let anchors: Vec<_> = decoded.frames.iter().map(|frame| &piece[*frame as usize].anchors).collect();
                pieces.push((stream, decoded.rows, anchors));
            }
        }
        self.charge_flaws()?;
        for (stream, rows, anchors) in pieces {
            let parents: Vec<_> = anchors.iter().map(|anchors| self.parent(anchors)).collect();
            let anchored = keep(&rows, parents.iter().map(Option::is_some))?;
            out.emit_to(stream, anchored, Parents::Rows(parents.into_iter().flatten().collect()));
            out.emit_to(stream, keep(&rows, anchors.iter().map(|anchors| self.is_orphan(anchors)))?, Parents::None);
        }
        for (line, error) in self.strays.drain(..) {
            let line: ArrayRef = Arc::new(StringArray::from(vec![line]));
            out.fail_results(RecordBatch::try_from_iter([("line", line)])?, error);
        }
        let earlier = self.earlier;
        let own = self.failed.extract_if(.., |(row, _)| *row as usize >= earlier);
        own.for_each(|(row, error)| out.fail(row as usize - earlier, error));
        Ok(())
    }

    fn charge_flaws(&mut self) -> Result<()> {
        for (anchors, error) in self.flaws.clone() {
            if anchors.rows.is_empty() {
                let why = format!("the child emitted a bad tuple with no anchor, so no record can be charged: {error}");
                return Err(Error::fatal(why));
            }
            for index in anchors.rows {
                if self.is(self.anchors[index], Fate::Passed) {
                    self.fail(self.anchors[index], error.clone().context("the child's output"));
                }
            }
        }
        Ok(())
    }

    fn passed(&self, anchors: &Anchors) -> impl Iterator<Item = u32> {
        self.anchors[anchors.rows.clone()].iter().copied().filter(|row| self.is(*row, Fate::Passed))
    }

    /// The row of this call's batch that a record came from.
    fn parent(&self, anchors: &Anchors) -> Option<u32> {
        self.passed(anchors).filter(|_| !anchors.loose).find_map(|row| row.checked_sub(self.earlier as u32))
    }

    /// Whether a record is kept though it has no parent.
    fn is_orphan(&self, anchors: &Anchors) -> bool {
        anchors.loose || self.parent(anchors).is_none() && self.passed(anchors).next().is_some()
    }

    fn is(&self, row: u32, fate: Fate) -> bool {
        self.fates.get(row as usize) == Some(&fate)
    }

    fn note(&mut self, origin: Origin<'_>) -> Anchors {
        let start = self.anchors.len();
        match origin {
            Origin::Anchored(rows) => self.anchors.extend_from_slice(rows),
            Origin::Loose(suspect) => self.anchors.extend(suspect),
        }
        Anchors { rows: start..self.anchors.len(), loose: matches!(origin, Origin::Loose(_)) }
    }
}

/// Keeping all of `rows`, or none, copies nothing.
fn keep(rows: &RecordBatch, wanted: impl Iterator<Item = bool>) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::new(wanted.collect(), None))?)
}
