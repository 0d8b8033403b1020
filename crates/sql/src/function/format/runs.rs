//! A stream's times mostly follow each other closely, so a run of rows with one hour, minute or second shares its text.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringBuilder};
use arrow::datatypes::TimestampMicrosecondType;

use super::pattern::{Field, Pattern, Piece};
use crate::function::Operand;
use crate::value::read;

/// A longer format is written row by row, which limits the size of a batch's results.
const MOST_FORMAT_BYTES: usize = 128;
const SECOND_MICROS: i64 = 1_000_000;

/// Timestamps in a constant format. It gives `None` for whatever has to be written row by row.
pub(super) fn write_in_runs(args: &[Operand], parse: impl Fn(&str) -> Option<Pattern>) -> Option<ArrayRef> {
    let [Operand { values, is_scalar: false }, Operand { values: format, is_scalar: true }] = args else { return None };
    let format = format.as_string_opt::<i32>()?.iter().next()??;
    let pattern = Some(format).filter(|format| (1..=MOST_FORMAT_BYTES).contains(&format.len())).and_then(parse)?;
    let (times, step) = (values.as_primitive_opt::<TimestampMicrosecondType>()?, pattern.step_micros()?);
    let (mut texts, mut run, mut text) = (StringBuilder::new(), 0..0, String::new());
    for (row, time) in times.iter().enumerate() {
        if let Some(time) = time.filter(|time| !run.contains(time)) {
            text = pattern.write(&read(values.as_ref(), row).ok()?);
            let start = time - time.rem_euclid(step);
            run = start..start + step;
        }
        texts.append_option(time.map(|_| &text));
    }
    Some(Arc::new(texts.finish()))
}

impl Pattern {
    /// A length of time within which its text stays the same, unless it shows fractions of a second.
    fn step_micros(&self) -> Option<i64> {
        let step = |piece: &Piece| match piece {
            Piece::Field { field: Field::Fraction, .. } => None,
            Piece::Field { field: Field::Second | Field::SecondOfDay, .. } => Some(SECOND_MICROS),
            Piece::Field { field: Field::Minute, .. } => Some(60 * SECOND_MICROS),
            _ => Some(3600 * SECOND_MICROS),
        };
        self.pieces.iter().map(step).min()?
    }
}
