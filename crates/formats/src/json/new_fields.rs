//! The fields of some records that their columns lack, at any depth, with the types that inference gives them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use tailrace_core::Frames;
use tailrace_core::evolution::MOST_COLUMNS;
use tailrace_core::schema::loose_name;

use super::cursor::{self, Cursor, Parsed};
use super::infer::Seen;
use crate::values::{Guess, Spelling, grown_schema, is_fixed, takes_new_columns};

/// `known` with the new fields of the `good` records. Of a flood, it has just enough to be past the limit.
pub(super) fn add(known: &SchemaRef, good: &Frames, spelling: &Spelling) -> SchemaRef {
    let (mut root, mut search) = (Members::new(known.fields()), Search { spelling, found: 0 });
    for mut record in cursor::records(good).flatten().flatten() {
        // A string that cannot be read fails its record when the new columns are tried.
        let _ = root.observe(&mut record, &mut search, 0);
        if search.found > MOST_COLUMNS {
            break;
        }
    }
    if search.found == 0 {
        return known.clone();
    }
    let mut guesses = Vec::new();
    let fields = root.fields("", &mut guesses);
    grown_schema(known, fields, guesses, spelling)
}

struct Search<'a> {
    spelling: &'a Spelling,
    /// The new fields so far.
    found: usize,
}

/// Where a known column can gain fields.
enum Known {
    Object(Members),
    List(Box<Known>, FieldRef),
    Closed,
}

/// The fields of a record or of a struct. The new ones are numbered after the known.
struct Members {
    known: Vec<(Known, FieldRef)>,
    new: Vec<NewField>,
    exact: HashMap<String, usize>,
    /// The field of each loose name, unless several have it.
    loose: HashMap<String, Option<usize>>,
    takes_new_fields: bool,
    /// Counts the objects begun.
    visit: u64,
}

struct NewField {
    name: String,
    seen: Seen,
    /// The last object that had it.
    visit: u64,
}

impl Known {
    fn new(field: &Field) -> Self {
        match field.data_type() {
            _ if is_fixed(field) => Self::Closed,
            DataType::Struct(fields) => Self::Object(Members::new(fields)),
            DataType::List(item) => Self::List(Box::new(Self::new(item)), item.clone()),
            _ => Self::Closed,
        }
    }

    fn observe(&mut self, cursor: &mut Cursor<'_>, search: &mut Search<'_>, depth: usize) -> Parsed {
        match (self, cursor.token()) {
            (Self::Object(members), b'{') => members.observe(cursor, search, depth),
            (Self::List(items, _), b'[') => cursor.items(b']', |cursor| items.observe(cursor, search, depth + 1)),
            _ => cursor.skip(),
        }
    }

    /// `field` with what it has gained. The guesses of the new scalars are added to `guesses`.
    fn grown<'a>(&'a mut self, field: &FieldRef, path: &str, guesses: &mut Vec<(String, &'a Guess)>) -> FieldRef {
        let kind = match self {
            Self::Object(members) => DataType::Struct(members.fields(&format!("{path}."), guesses)),
            Self::List(items, item) => DataType::List(items.grown(item, &format!("{path}[]"), guesses)),
            Self::Closed => return field.clone(),
        };
        Arc::new(Field::clone(field).with_data_type(kind))
    }
}

impl Members {
    fn new(fields: &Fields) -> Self {
        let known = fields.iter().map(|field| (Known::new(field), field.clone())).collect();
        let (new, exact, loose) = Default::default();
        let mut members = Self { known, new, exact, loose, takes_new_fields: takes_new_columns(fields), visit: 0 };
        fields.iter().enumerate().for_each(|(number, field)| members.name(field.name(), number));
        members
    }

    fn name(&mut self, name: &str, number: usize) {
        self.exact.insert(name.to_owned(), number);
        self.loose.entry(loose_name(name)).and_modify(|only| *only = None).or_insert(Some(number));
    }

    /// The field that the decoder takes `key` for. Two new spellings in one object are two fields.
    fn find(&self, key: &str) -> Option<usize> {
        let is_free =
            |number: &usize| number.checked_sub(self.known.len()).is_none_or(|nth| self.new[nth].visit != self.visit);
        self.exact.get(key).copied().or_else(|| self.loose.get(&loose_name(key)).copied()?.filter(is_free))
    }

    fn observe(&mut self, cursor: &mut Cursor<'_>, search: &mut Search<'_>, depth: usize) -> Parsed {
        let mut scratch = String::new();
        self.visit += 1;
        cursor.items(b'}', |cursor| {
            let key = cursor.key(&mut scratch)?;
            let nth = match self.find(key) {
                Some(number) if number < self.known.len() => {
                    return self.known[number].0.observe(cursor, search, depth + 1);
                }
                Some(number) => number - self.known.len(),
                None if !self.takes_new_fields || search.found > MOST_COLUMNS || cursor.token() == b'n' => {
                    return cursor.skip();
                }
                None => {
                    search.found += 1;
                    self.name(key, self.known.len() + self.new.len());
                    self.new.push(NewField { name: key.to_owned(), seen: Seen::default(), visit: 0 });
                    self.new.len() - 1
                }
            };
            self.new[nth].visit = self.visit;
            self.new[nth].seen.observe(cursor, search.spelling, depth + 1)
        })
    }

    fn fields<'a>(&'a mut self, prefix: &str, guesses: &mut Vec<(String, &'a Guess)>) -> Fields {
        let mut fields = Vec::new();
        for (known, field) in &mut self.known {
            fields.push(known.grown(field, &format!("{prefix}{}", field.name()), guesses));
        }
        for NewField { name, seen, .. } in &mut self.new {
            seen.settle_as_new();
            fields.push(Arc::new(Field::new(name.as_str(), seen.data_type(), true)));
            guesses.extend(seen.guesses(format!("{prefix}{name}")));
        }
        fields.into()
    }
}
