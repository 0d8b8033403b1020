//! Which key of an object comes next.
//!
//! Records from one writer repeat their keys in one order and one spacing. So each key remembers the bytes that last
//! stood between its value and the next, such as `, "price": `, and one vector comparison takes them all. Only when
//! that fails is the key parsed and looked up. Keys outside the schema are learned too.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::Fields;
use tailrace_core::schema::loose_name;
use wide::u8x32;

use super::cursor::{Cursor, Parsed};
use crate::values::excerpt;

/// Bounds what data can make a decoder remember, where keys are really values.
const MAX_LEARNED: usize = 1024;
const MAX_LEARNED_BYTES: usize = 256;
const MAX_WARNINGS: usize = 100;

/// The fields that any worker has warned about.
#[derive(Clone, Default)]
pub(super) struct Warnings(Arc<Mutex<HashSet<String>>>);

impl Warnings {
    fn once(&self, field: String, reason: &str) {
        let mut warned = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.len() < MAX_WARNINGS && warned.insert(field.clone()) {
            let last = if warned.len() == MAX_WARNINGS { " (no more such fields will be named)" } else { "" };
            tracing::warn!("the JSON field `{field}` is ignored: {reason}{last}");
        }
    }
}

#[derive(Clone, Copy)]
struct Prediction {
    bytes: u8x32,
    length: u32,
    key: u32,
}

impl Prediction {
    /// Longer than anything that can match.
    const NONE: Self = Self { bytes: u8x32::from_array([0; 32]), length: u32::MAX, key: 0 };
}

/// Numbers the keys of one object of the schema. A field's number is its index; higher ones are not in the schema.
pub(super) struct Keys {
    numbers: std::collections::HashMap<Box<str>, u32, ahash::RandomState>,
    /// What follows each key.
    predictions: Vec<Prediction>,
    fields: Fields,
    /// What stands before a field's name in a message.
    prefix: String,
    inferred: bool,
    warnings: Warnings,
}

impl Keys {
    pub fn new(fields: &Fields, prefix: String, inferred: bool, warnings: Warnings) -> Self {
        let numbers = fields.iter().zip(0..).map(|(field, number)| (field.name().as_str().into(), number)).collect();
        let predictions = vec![Prediction::NONE; fields.len() + 2];
        Self { numbers, predictions, fields: fields.clone(), prefix, inferred, warnings }
    }

    /// Stands for the key before an object's first.
    #[inline(always)]
    pub fn start(&self) -> usize {
        self.fields.len()
    }

    /// Takes all from the end of the `previous` key's value to the next value and gives its key, or takes the `}`.
    #[inline(always)]
    pub fn next(&mut self, previous: usize, cursor: &mut Cursor<'_>, scratch: &mut String) -> Parsed<Option<usize>> {
        let (start, predicted) = (cursor.position(), &self.predictions[previous]);
        if let Some(window) = cursor.window(start)
            && u8x32::from_array(*window).simd_eq(predicted.bytes).to_bitmask().trailing_ones() >= predicted.length
            && cursor.pass(predicted.length as usize)
        {
            return Ok(Some(predicted.key as usize));
        }
        if !cursor.has_item(b'}', previous == self.start())? {
            return Ok(None);
        }
        self.look_up(previous, start, cursor, scratch).map(Some)
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        previous: usize,
        start: usize,
        cursor: &mut Cursor<'_>,
        scratch: &mut String,
    ) -> Parsed<usize> {
        let name = cursor.key(scratch)?;
        let key = self.numbers.get(name).copied().unwrap_or_else(|| self.learn(name));
        cursor.token();
        if let (Some(window), length @ ..=32) = (cursor.window(start), cursor.position() - start) {
            self.predictions[previous] = Prediction { bytes: u8x32::from_array(*window), length: length as u32, key };
        }
        Ok(key as usize)
    }

    #[cold]
    fn learn(&mut self, name: &str) -> u32 {
        let any_other = self.start() as u32 + 1;
        if self.numbers.len() >= self.fields.len() + MAX_LEARNED {
            return any_other;
        }
        let (path, loose) = (format!("{}{}", self.prefix, excerpt(name.as_bytes())), loose_name(name));
        if self.inferred {
            self.warnings
                .once(path, "it was not among the records that the columns were inferred from; add a `schema`");
        } else if let Some(field) = self.fields.iter().find(|field| loose_name(field.name()) == loose) {
            self.warnings.once(path, &format!("keys must match exactly, and the schema has `{}`", field.name()));
        }
        if name.len() > MAX_LEARNED_BYTES {
            return any_other;
        }
        let key = self.predictions.len() as u32;
        self.predictions.push(Prediction::NONE);
        self.numbers.insert(name.into(), key);
        key
    }
}
