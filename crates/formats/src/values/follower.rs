//! The columns that a chunk of text needs, for a decoder that follows its input.
//!
//! The decoder reads the chunk as ever, and only notes that it met an unknown field. Other columns are worked out
//! afterwards, and tried on the same frames. Only a record that then passes has a say in them, so a bad record changes
//! nothing and the next plan does not ask for the same again.

use std::collections::BTreeMap;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Fields, SchemaRef};
use tailrace_core::database::ColumnInfo;
use tailrace_core::format::Decoded;
use tailrace_core::schema::INFERRED;
use tailrace_core::{Error, Frames, PlanError, Result, evolution};

use super::integers::Integers;
use super::{Spelling, Token};

/// New columns are mostly null, so they are tried on a few frames at a time.
const TRIAL_FRAMES: usize = 256;

/// Whether the type of a column, and of all within it, must stay as it is.
pub(crate) fn is_fixed(field: &Field) -> bool {
    ColumnInfo::of(field).is_fixed
}

/// Whether anything would read a column that is added to these.
pub(crate) fn takes_new_columns(fields: &Fields) -> bool {
    fields.iter().all(|field| !field.data_type().is_null())
}

/// What a [`Follower`] needs of a decoder.
pub(crate) trait Follow: Sized {
    /// What the format says about its numbers.
    const NUMBERS: Token;

    /// A decoder into other `columns`, which gives no warnings.
    fn trial(&self, columns: &SchemaRef) -> Result<Self, PlanError>;

    /// Decodes, without following.
    fn rows(&mut self, frames: &Frames) -> Result<Decoded>;

    /// `columns` with those that only the `good` records have.
    fn with_new_columns(&self, columns: &SchemaRef, good: &Frames) -> Result<SchemaRef>;
}

/// Finds the columns that one decoder's chunks need.
pub(crate) struct Follower {
    integers: Integers,
    spelling: Spelling,
}

impl Follower {
    /// `None` if the columns were declared.
    pub fn new(schema: &SchemaRef, spelling: &Spelling) -> Option<Self> {
        let follower = || Self { integers: Integers::of(schema.clone()), spelling: spelling.reading(schema) };
        schema.metadata().contains_key(INFERRED).then(follower)
    }

    /// Completes what `decoder` made of `frames`. `has_new_fields` says whether any of its rows left a value out.
    pub fn review(
        &self,
        decoder: &impl Follow,
        frames: &Frames,
        mut decoded: Decoded,
        has_new_fields: bool,
    ) -> Result<Decoded> {
        let noted = self.integers.noting(&decoded.rows);
        if noted.is_none() && !has_new_fields && decoded.failed.is_empty() {
            return Ok(decoded);
        }
        let integers = noted.as_ref().unwrap_or(&self.integers);
        // The records that would fail in their own new columns, as one does that has a new key twice.
        let mut unfit = BTreeMap::new();
        let columns = loop {
            let failed = decoded.failed.iter().map(|(index, _)| *index).filter(|index| !unfit.contains_key(index));
            let (wider, mut good) = self.widen(decoder, integers, frames, failed.collect())?;
            if good.is_empty() && !has_new_fields {
                break wider;
            }
            good.extend(decoded.frames.iter().map(|index| *index as usize).filter(|it| !unfit.contains_key(it)));
            good.sort_unstable();
            let grown = decoder.with_new_columns(&wider, &frames.select(good.iter().copied()))?;
            // The run stops at the limit on columns, so more than that need no trial.
            if grown == wider || evolution::grow(&wider, &grown).is_err() {
                break grown;
            }
            match failures(decoder, &grown, frames, &good)? {
                failures if failures.is_empty() => break grown,
                failures => unfit.extend(failures),
            }
        };
        if columns == self.integers.schema {
            return without(decoded, unfit);
        }
        decoded.columns = Some(columns);
        Ok(decoded)
    }

    /// The columns with which some of the `failed` frames pass, and those frames.
    fn widen<D: Follow>(
        &self,
        decoder: &D,
        integers: &Integers,
        frames: &Frames,
        mut failed: Vec<usize>,
    ) -> Result<(SchemaRef, Vec<usize>)> {
        while !failed.is_empty() && !integers.is_empty() {
            let mut as_text = decoder.trial(&integers.as_text()).map_err(Error::fatal)?;
            let texts = as_text.rows(&frames.select(failed.iter().copied()))?.rows;
            let Some(wider) = integers.widened(&texts, &self.spelling, D::NUMBERS) else { break };
            let still = failures(decoder, &wider, frames, &failed)?;
            if still.is_empty() {
                return Ok((wider, failed));
            }
            failed.retain(|index| !still.contains_key(index));
        }
        Ok((integers.schema.clone(), Vec::new()))
    }
}

/// Those of the frames at `indexes` that `columns` cannot hold, with the reasons.
fn failures(
    decoder: &impl Follow,
    columns: &SchemaRef,
    frames: &Frames,
    indexes: &[usize],
) -> Result<BTreeMap<usize, Error>> {
    let (mut trial, mut failures) = (decoder.trial(columns).map_err(Error::fatal)?, BTreeMap::new());
    for indexes in indexes.chunks(TRIAL_FRAMES) {
        let failed = trial.rows(&frames.select(indexes.iter().copied()))?.failed;
        failures.extend(failed.into_iter().map(|(nth, error)| (indexes[nth], error)));
    }
    Ok(failures)
}

/// `decoded`, in which the `unfit` frames fail too.
fn without(decoded: Decoded, mut unfit: BTreeMap<usize, Error>) -> Result<Decoded> {
    if unfit.is_empty() {
        return Ok(decoded);
    }
    let stays = |index: &u32| !unfit.contains_key(&(*index as usize));
    let rows =
        filter_record_batch(&decoded.rows, &BooleanArray::from(Vec::from_iter(decoded.frames.iter().map(stays))))?;
    let frames = decoded.frames.into_iter().filter(stays).collect();
    for (index, error) in decoded.failed {
        unfit.entry(index).or_insert(error);
    }
    Ok(Decoded::new(rows, frames, unfit.into_iter().collect()))
}
