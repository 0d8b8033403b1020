//! Two streams joined. A row meets those that the other side holds, and is then held until the watermark says that no
//! more can match it. So a pair leaves as soon as both rows are there, and a row with no match when it expires.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::{TimestampMicrosecondType, UInt64Type};
use datafusion_expr::Join;
use tailrace_core::row::EncodedRows;
use tailrace_core::{
    Error, InputOrder, Output, Parents, PlanError, Processor, ProcessorPlan, Result, StateEntries, Stateful,
    async_trait,
};

use super::bounds::{Bounds, Interval};
use super::buffer::{JoinBuffer, Row};
use super::fingerprint;
use super::interval_buffer::IntervalBuffer;
use super::late::OnTime;
use super::layout::JoinLayout;
use super::pairing::{BATCH_ROWS, Half, Pairing, Pairs, in_batches};
use super::sides::{LEFT, RIGHT, preserved};
use super::stored::StoredRows;
use super::window_buffer::WindowBuffer;
use crate::codec::Codec;
use crate::keys::Keys;
use crate::lower::{Lowering, Needed};
use crate::message::refusal;
use crate::migration::HeldRows;
use crate::step::formula::Failures;
use crate::step::{Rows, Step};
use crate::timing::in_micros;

/// A batch that version 1 saved has one side's columns, then each row's id and whether it has had a match. Under this
/// key its metadata has the version of that form, and the side.
const FORM: &str = "tailrace.join";
const FORMS: [&str; 2] = ["1 left", "1 right"];

pub(super) fn lower(
    lowering: &mut Lowering,
    join: &Join,
    Bounds { interval, further, .. }: Bounds,
    needed: &Needed,
) -> datafusion_common::Result<Step> {
    let mut layout = JoinLayout::new(join, further, needed)?;
    let [left, right] = interval.times.clone().map(|time| in_micros(time, &join.schema));
    let times = [layout.add(LEFT, left?), layout.add(RIGHT, right?)];
    let on_time = [LEFT, RIGHT].map(|side| OnTime::new(&interval, side, times[side], preserved(join)[side]));
    let [(left, left_codec), (right, right_codec)] = layout.bring(lowering, on_time)?;

    let (schemas, key_columns) = ([&left_codec.schema, &right_codec.schema], layout.keys.len());
    let (pairing, fingerprint) = (layout.pairing(schemas)?, fingerprint::of(join, schemas, key_columns, &interval));
    let migration = HeldRows::new(
        &fingerprint,
        FORM,
        [(FORMS[LEFT], schemas[LEFT].clone()), (FORMS[RIGHT], schemas[RIGHT].clone())],
    );
    let codecs = [left_codec, right_codec];
    let shared = Arc::new(Shared { pairing, interval, key_columns, times, codecs });
    let reach = shared.interval.reach;
    let plan = match reach[LEFT] + reach[RIGHT] == 0 && shared.interval.timed.iter().all(|timed| timed.bound.is_some())
    {
        true => stateful::<WindowBuffer>(shared, fingerprint),
        false => stateful::<IntervalBuffer>(shared, fingerprint),
    };
    let plan = plan.map_err(refusal)?.key(LEFT, 0..key_columns).key(RIGHT, 0..key_columns);
    Ok(lowering.stage(plan.detaches().input_order(InputOrder::Ignored).migrates(migration), vec![left, right]))
}

fn stateful<B: JoinBuffer>(shared: Arc<Shared>, fingerprint: String) -> Result<ProcessorPlan, PlanError> {
    let (schema, [left, right]) =
        (shared.pairing.output.clone(), [LEFT, RIGHT].map(|side| shared.codecs[side].schema.clone()));
    let make = move |state| StreamJoin {
        shared: shared.clone(),
        buffers: shared.buffers::<B>(),
        stored: StoredRows::new(state, shared.pairing.is_preserved),
    };
    ProcessorPlan::stateful(schema, fingerprint, make).stores(left.fields())?.stores(right.fields())
}

struct Shared {
    pairing: Pairing,
    interval: Interval,
    key_columns: usize,
    /// Where each side's time is among its columns.
    times: [usize; 2],
    codecs: [Codec; 2],
}

struct StreamJoin<B> {
    shared: Arc<Shared>,
    buffers: [B; 2],
    stored: StoredRows,
}

/// A row that has just come, by its index, with what is known of one that is held, and that one's bytes.
type Pair<'a, Held> = (u32, Held, &'a [u8]);

/// A row that has just come: its key, the first and the last time that it can match, and its index.
type Seeker<'a> = (&'a [u8], i64, i64, u32);

impl Shared {
    fn buffers<B: JoinBuffer>(&self) -> [B; 2] {
        [LEFT, RIGHT].map(|_| B::new(self.interval.reach))
    }

    /// The first and the last time of the other side's rows that a row can match.
    fn reach(&self, side: usize, time: i64) -> (i64, i64) {
        (time.saturating_sub(self.interval.reach[1 - side]), time.saturating_add(self.interval.reach[side]))
    }

    /// Emits a side's rows that have had no match.
    fn emit_unmatched(
        &self,
        side: usize,
        rows: impl Iterator<Item = impl AsRef<[u8]>>,
        out: &mut Output,
    ) -> Result<()> {
        for lot in in_batches(rows, |bytes| bytes.as_ref().len()) {
            let rows = self.codecs[side].decode(lot.iter().map(AsRef::as_ref))?;
            let pairs = Pairs::new(lot.len(), side, Half::All(&rows), Half::Nulls);
            out.emit(self.pairing.gather(&self.pairing.output, &pairs)?, Parents::None);
        }
        Ok(())
    }

    /// The keys, times and bytes of a side's rows.
    fn read<'a>(&self, side: usize, columns: &'a [ArrayRef]) -> Result<(Keys, &'a [i64], EncodedRows)> {
        let bytes = self.codecs[side].encode(columns, columns[self.times[side]].len())?;
        let times = columns[self.times[side]].as_primitive::<TimestampMicrosecondType>().values();
        Ok((Keys::encoded(&columns[..self.key_columns])?, times, bytes))
    }

    /// Emits the pairs that meet the whole condition, and says of each whether it counts as a match.
    ///
    /// One for which the condition fails is a dead letter, and counts. To blame the row that came second would make the
    /// result depend on timing.
    fn emit<P>(&self, side: usize, rows: &RecordBatch, lot: &[Pair<'_, P>], out: &mut Output) -> Result<Vec<bool>> {
        let Self { pairing, codecs, .. } = self;
        let other = codecs[1 - side].decode(lot.iter().map(|(.., bytes)| *bytes))?;
        let own = Half::Picked(rows, UInt32Array::from_iter_values(lot.iter().map(|(row, ..)| *row)));
        let (pairs, mut failures) = (Pairs::new(lot.len(), side, own, Half::All(&other)), Failures::default());
        let mut made = Rows { batch: pairing.gather(&pairing.output, &pairs)?, parents: None };
        let mut counts = vec![true; lot.len()];
        if let Some(meets) = pairing.test(&pairs, &mut failures)? {
            made = made.filter(&meets, &pairing.output)?;
            counts = meets.iter().map(|meets| meets == Some(true)).collect();
        }
        out.emit(made.batch, Parents::None);
        if !failures.is_empty() {
            let brought = (0..pairing.sources.len()).filter(|index| pairing.sources[*index].is_some());
            let whole = pairing.gather(&pairing.whole, &pairs)?.project(&Vec::from_iter(brought))?;
            for (pair, error) in failures {
                counts[pair as usize] = true;
                out.fail_results(whole.slice(pair as usize, 1), error);
            }
        }
        Ok(counts)
    }
}

impl<B: JoinBuffer> StreamJoin<B> {
    /// Pairs rows with those of the other side's evicted rows that are within their reach.
    fn pair_evicted(
        &self,
        side: usize,
        rows: &RecordBatch,
        found: &[(&[Seeker<'_>], StateEntries)],
        is_matched: &mut [bool],
        out: &mut Output,
    ) -> Result<()> {
        let pairs = found.iter().flat_map(|(seekers, held)| {
            let times = Vec::from_iter(held.iter().map(|held| held.time));
            seekers.iter().flat_map(move |&(_, from, to, row)| {
                let within = times.partition_point(|time| *time < from)..times.partition_point(|time| *time <= to);
                within.map(move |index| (row, held.get(index), held.get(index).bytes()))
            })
        });
        let (row_bytes, mut matched) = (rows.get_array_memory_size() / rows.num_rows(), Vec::new());
        for lot in in_batches(pairs, |(.., held)| row_bytes + held.len()) {
            let counts = self.shared.emit(side, rows, &lot, out)?;
            for ((row, held, _), _) in lot.into_iter().zip(counts).filter(|(_, counts)| *counts) {
                is_matched[row as usize] = true;
                matched.extend(self.shared.pairing.is_preserved[1 - side].then_some(held));
            }
        }
        self.stored.mark_matched(1 - side, matched.into_iter())
    }
}

#[async_trait]
impl<B: JoinBuffer> Processor for StreamJoin<B> {
    async fn process(&mut self, side: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (shared, other, mut is_matched) = (&*self.shared, 1 - side, vec![false; rows.num_rows()]);
        let (keys, times, bytes) = shared.read(side, rows.columns())?;
        let keyed =
            || (0..rows.num_rows()).filter_map(|row| Some((row, keys.get(row)?, shared.reach(side, times[row]))));

        if self.stored.has_evicted(other, i64::MIN) {
            let seekers = keyed().map(|(row, key, (from, to))| (key, from, to, row as u32));
            let mut seekers = Vec::from_iter(seekers.filter(|(_, from, ..)| self.stored.has_evicted(other, *from)));
            seekers.sort_unstable();
            // Rows with one key share a read where their reaches overlap.
            let groups =
                Vec::from_iter(seekers.chunk_by(|(key, _, to, _), (next, from, ..)| key == next && from <= to));
            let (mut found, mut count) = (Vec::new(), 0);
            for group in groups {
                let ((key, from, ..), (_, _, to, _)) = (group[0], group[group.len() - 1]);
                let held = self.stored.matches(other, key, from, to).await?;
                count += held.len();
                found.push((group, held));
                if count >= BATCH_ROWS {
                    self.pair_evicted(side, rows, &std::mem::take(&mut found), &mut is_matched, out)?;
                    count = 0;
                }
            }
            self.pair_evicted(side, rows, &found, &mut is_matched, out)?;
        }

        self.buffers[other].expect(times);
        let pairs = keyed().flat_map(|(row, key, (from, to))| {
            let held = self.buffers[other].matches(key, from, to);
            held.map(move |(place, held)| (row as u32, (place, held.is_matched), held.bytes))
        });
        let mut newly_matched = Vec::new();
        for lot in in_batches(pairs, |(row, _, held)| bytes.row(*row as usize).len() + held.len()) {
            let counts = shared.emit(side, rows, &lot, out)?;
            for ((row, (place, was_matched), _), _) in lot.into_iter().zip(counts).filter(|(_, counts)| *counts) {
                is_matched[row as usize] = true;
                newly_matched.extend((shared.pairing.is_preserved[other] && !was_matched).then_some(place));
            }
        }
        newly_matched.into_iter().for_each(|place| self.buffers[other].mark_matched(place));

        let (leaves_anyway, first_id) =
            (shared.pairing.is_preserved[side], self.stored.state.new_ids(rows.num_rows() as u64));
        for row in (0..rows.num_rows()).filter(|row| leaves_anyway || keys.get(*row).is_some()) {
            let held =
                Row { bytes: bytes.row(row), time: times[row], id: first_id + row as u64, is_matched: is_matched[row] };
            self.buffers[side].add(keys.bytes(row), held);
        }
        Ok(())
    }
}

#[async_trait]
impl<B: JoinBuffer> Stateful for StreamJoin<B> {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        let shared = &*self.shared;
        let horizons = [LEFT, RIGHT].map(|side| shared.interval.horizon(side).read(out.time()).watermark);
        for side in [LEFT, RIGHT] {
            let (unmatched, has_more) = self.stored.take_unmatched(side, horizons[side]).await?;
            shared.emit_unmatched(side, unmatched.iter().map(|row| row.bytes()), out)?;
            if has_more {
                out.go_on();
                return Ok(());
            }
        }
        for (side, buffer) in self.buffers.iter_mut().enumerate() {
            shared.emit_unmatched(side, buffer.expire(horizons[side], shared.pairing.is_preserved[side]), out)?;
            self.stored.expire(side, horizons[side]);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let key = &self.shared.codecs[LEFT].schema.fields()[..self.shared.key_columns];
        self.stored.save(key, self.buffers.each_mut().map(B::take_unsaved))
    }

    fn evict(&mut self) {
        self.buffers = self.shared.buffers();
        self.stored.evict();
    }

    fn size_bytes(&self) -> usize {
        self.buffers.iter().map(B::size_bytes).sum()
    }

    fn restore(&mut self, rows: &RecordBatch) -> Result<()> {
        let read = || {
            let form = rows.schema_ref().metadata().get(FORM)?;
            let [columns @ .., ids, matched] = rows.columns() else { return None };
            let side = FORMS.iter().position(|known| known == form)?;
            Some((side, columns, ids.as_primitive_opt::<UInt64Type>()?, matched.as_boolean_opt()?))
        };
        let unknown = || Error::fatal("its join's state is in a form that no release wrote");
        let (side, columns, ids, matched) = read().ok_or_else(unknown)?;
        let (keys, times, bytes) = self.shared.read(side, columns)?;
        let horizon = self.shared.interval.horizon(side).read(&self.stored.state.resumed_at().unwrap_or_default());
        let held = (0..rows.num_rows()).filter(|row| times[*row] >= horizon.watermark).map(|row| {
            (
                keys.bytes(row),
                Row { bytes: bytes.row(row), time: times[row], id: ids.value(row), is_matched: matched.value(row) },
            )
        });
        self.stored.restore(side, held)
    }
}
