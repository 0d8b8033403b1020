//! Which key of an object comes next.
//!
//! Records from one writer repeat their keys in one order and one spacing. So each key remembers the bytes that last
//! stood between its value and the next, such as `, "price": `, and one vector comparison takes them all. Only when
//! that fails, and so do a few that stood there before, is the key parsed and looked up. Keys outside the schema are
//! learned too.

use std::collections::HashMap;

use arrow::datatypes::Fields;
use tailrace_core::schema::{is_misspelling, loose_name};
use tailrace_core::{Error, nearest};
use wide::u8x32;

use super::cursor::{Cursor, Parsed};
use super::warnings::Warnings;
use crate::values::excerpt;

/// Bounds what data can make a decoder remember, where keys are really values.
const MAX_LEARNED: usize = 1024;
const MAX_LEARNED_BYTES: usize = 256;
/// Optional fields give a key several that may follow it.
const FOLLOWERS: usize = 4;

/// What a key that is no field's exact name has to do with the field of some index.
pub(super) enum Likeness {
    /// It is the same but for case, spaces and `_`.
    Spelling(usize),
    /// One of the two is misspelt. The key's path is for the message.
    Misspelling(usize, String),
    /// It is only near, and nobody has been warned yet.
    Near(usize, String),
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

    #[inline(always)]
    fn matches(&self, window: &[u8; 32]) -> bool {
        u8x32::from_array(*window).simd_eq(self.bytes).to_bitmask().trailing_ones() >= self.length
    }
}

/// Numbers the keys of one object of the schema. A field's number is its index; higher ones are not in the schema.
pub(super) struct Keys {
    numbers: HashMap<Box<str>, u32, ahash::RandomState>,
    /// The field of each loose name, unless several have it.
    loose: HashMap<String, Option<usize>, ahash::RandomState>,
    /// The one number that all other spellings of a field share.
    spellings: HashMap<usize, u32>,
    /// For each number past the fields'.
    likenesses: Vec<Option<Likeness>>,
    /// What has followed each key, the latest first.
    predictions: Vec<[Prediction; FOLLOWERS]>,
    fields: Fields,
    /// What stands before a field's name in a message.
    prefix: String,
    inferred: bool,
    /// Whether a key that is no field's becomes a column.
    pub takes_new_fields: bool,
    warnings: Warnings,
}

impl Keys {
    pub fn new(fields: &Fields, prefix: String, inferred: bool, warnings: Warnings) -> Self {
        let numbers = fields.iter().zip(0..).map(|(field, number)| (field.name().as_str().into(), number)).collect();
        let predictions = vec![[Prediction::NONE; FOLLOWERS]; fields.len() + 2];
        let mut loose = HashMap::default();
        for (index, field) in fields.iter().enumerate() {
            loose.entry(loose_name(field.name())).and_modify(|only| *only = None).or_insert(Some(index));
        }
        let (spellings, likenesses, fields) = (HashMap::new(), vec![None, None], fields.clone());
        let takes_new_fields = false;
        Self {
            numbers,
            loose,
            spellings,
            likenesses,
            predictions,
            fields,
            prefix,
            inferred,
            takes_new_fields,
            warnings,
        }
    }

    /// Stands for the key before an object's first.
    #[inline(always)]
    pub fn start(&self) -> usize {
        self.fields.len()
    }

    /// Takes all from the end of the `previous` key's value to the next value and gives its key, or takes the `}`.
    #[inline(always)]
    pub fn next(&mut self, previous: usize, cursor: &mut Cursor<'_>, scratch: &mut String) -> Parsed<Option<usize>> {
        let (start, predicted) = (cursor.position(), &self.predictions[previous][0]);
        if let Some(window) = cursor.window(start)
            && predicted.matches(window)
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
        let followers = &mut self.predictions[previous];
        if let Some(window) = cursor.window(start)
            && let Some(found) = followers.iter().position(|follower| follower.matches(window))
            && let Some(rest) = (start + followers[found].length as usize).checked_sub(cursor.position())
            && cursor.pass(rest)
        {
            followers.swap(0, found);
            return Ok(followers[0].key as usize);
        }
        let name = cursor.key(scratch)?;
        let key = self.numbers.get(name).copied().unwrap_or_else(|| self.learn(name));
        cursor.token();
        if let (Some(window), length @ ..=32) = (cursor.window(start), cursor.position() - start) {
            self.predictions[previous].copy_within(..FOLLOWERS - 1, 1);
            self.predictions[previous][0] =
                Prediction { bytes: u8x32::from_array(*window), length: length as u32, key };
        }
        Ok(key as usize)
    }

    /// For a key whose number is no field's.
    #[inline(always)]
    pub fn likeness(&self, key: usize) -> Option<&Likeness> {
        self.likenesses[key - self.start()].as_ref()
    }

    /// Judges an object that has this key, and lacks the field that the key resembles.
    #[cold]
    pub fn suspect(&mut self, key: usize) -> Parsed {
        let column = |field: &usize| format!("{}{}", self.prefix, self.fields[*field].name());
        match self.likeness(key) {
            Some(Likeness::Misspelling(field, path)) => Err(Error::invalid(format_args!(
                "the record has `{path}` and no `{}`: correct the `schema`, or name both in it if both are meant",
                column(field)
            ))
            .into()),
            Some(Likeness::Near(field, path)) => {
                self.warnings.once(path, &format!("is ignored, in a record whose `{}` is null", column(field)));
                self.likenesses[key - self.fields.len()] = None;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn learn(&mut self, name: &str) -> u32 {
        let has_room = self.numbers.len() < self.fields.len() + MAX_LEARNED && name.len() <= MAX_LEARNED_BYTES;
        let key = match self.loose.get(&loose_name(name)).copied() {
            Some(Some(field)) if let Some(key) = self.spellings.get(&field) => *key,
            Some(Some(field)) => {
                if self.inferred {
                    let column = self.fields[field].name();
                    self.warnings.once(&self.path(name), &format!("is read as `{column}` where a record lacks that"));
                }
                let key = self.add(Some(Likeness::Spelling(field)));
                *self.spellings.entry(field).or_insert(key)
            }
            _ if !has_room => self.start() as u32 + 1,
            _ if self.takes_new_fields => self.add(None),
            Some(None) => {
                self.warnings.once(&self.path(name), "is ignored: it could be any of several columns");
                self.add(None)
            }
            None if self.inferred => {
                let why =
                    "is ignored: it was not among the records that the columns were inferred from; add a `schema`";
                self.warnings.once(&self.path(name), why);
                self.add(None)
            }
            None => self.add(self.resemblance(name)),
        };
        if has_room {
            self.numbers.insert(name.into(), key);
        }
        key
    }

    fn resemblance(&self, name: &str) -> Option<Likeness> {
        let names = || self.fields.iter().map(|field| field.name().as_str());
        match names().position(|field| is_misspelling(field, name)) {
            Some(field) => Some(Likeness::Misspelling(field, self.path(name))),
            None => Some(Likeness::Near(self.fields.find(nearest(name, names())?)?.0, self.path(name))),
        }
    }

    fn add(&mut self, likeness: Option<Likeness>) -> u32 {
        self.likenesses.push(likeness);
        self.predictions.push([Prediction::NONE; FOLLOWERS]);
        self.predictions.len() as u32 - 1
    }

    fn path(&self, name: &str) -> String {
        format!("{}{}", self.prefix, excerpt(name.as_bytes()))
    }
}
