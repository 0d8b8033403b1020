//! The members of JSON objects, each into its field's column.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::Fields;
use tailrace_core::{Error, PlanError, Result};

use super::cursor::{Cursor, Parsed};
use super::keys::{Keys, Likeness};
use super::node::{Node, Settings};

/// The columns of a record or of a struct.
pub(super) struct Object {
    keys: Keys,
    /// `None` for a pruned field.
    members: Vec<Option<Member>>,
    wanted: usize,
    /// Counts the objects begun, so that nothing has to be cleared between two.
    visit: u64,
    rows: usize,
    /// The current object's keys that only resemble a field, each with the position of its value.
    alike: Vec<(usize, usize)>,
    /// The first row that has a value under an unknown key.
    first_unknown: Option<usize>,
}

struct Member {
    node: Node,
    /// The last object that had it.
    visit: u64,
    /// The last object that had it in another spelling only.
    loose_visit: u64,
}

impl Object {
    /// `prefix` stands before its fields' names in messages.
    pub fn new(fields: &Fields, prefix: String, settings: &Settings<'_>) -> Result<Self, PlanError> {
        let mut members = Vec::new();
        for field in fields {
            let node = || Node::new(field, format!("{prefix}{}", field.name()), settings);
            members.push(if field.data_type().is_null() {
                None
            } else {
                Some(Member { node: node()?, visit: 0, loose_visit: 0 })
            });
        }
        let keys = Keys::new(fields, prefix, settings.inferred, settings.warnings.clone());
        let wanted = members.iter().flatten().count();
        Ok(Self { keys, wanted, members, visit: 0, rows: 0, alike: Vec::new(), first_unknown: None })
    }

    /// Has unknown keys become columns, here and within, where anything would read those.
    pub fn follow(&mut self) {
        self.keys.takes_new_fields = self.wanted == self.members.len();
        let nodes = self.members.iter_mut().flatten().map(|member| &mut member.node);
        nodes.for_each(Node::follow);
    }

    /// Whether a row so far has a value for such a column.
    pub fn has_new_fields(&self) -> bool {
        (self.keys.takes_new_fields && self.first_unknown.is_some())
            || self.members.iter().flatten().any(|member| member.node.has_new_fields())
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    /// Adds the object whose `{` the cursor is at. After an error the columns must be [cut back](Self::truncate).
    pub fn read(&mut self, cursor: &mut Cursor<'_>, scratch: &mut String) -> Parsed {
        cursor.open()?;
        self.visit += 1;
        self.alike.clear();
        let (mut previous, mut filled) = (self.keys.start(), 0);
        while let Some(key) = self.keys.next(previous, cursor, scratch)? {
            previous = key;
            match self.members.get_mut(key) {
                Some(Some(member)) if member.visit == self.visit => return Err(repeated(member.node.name())),
                Some(Some(member)) => {
                    member.visit = self.visit;
                    member.node.read(cursor, scratch)?;
                    filled += 1;
                }
                Some(None) => cursor.skip()?,
                None => {
                    if self.keys.likeness(key).is_some() {
                        self.alike.push((key, cursor.position()));
                    } else if self.first_unknown.is_none() && cursor.token() != b'n' {
                        self.first_unknown = Some(self.rows);
                    }
                    cursor.skip()?;
                }
            }
        }
        if filled < self.wanted {
            if !self.alike.is_empty() {
                self.read_alike(cursor, scratch)?;
            }
            for member in self.members.iter_mut().flatten().filter(|member| member.visit != self.visit) {
                member.node.push_null()?;
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// Fills the fields that the object has only in another spelling. That has to wait for the object's end, because an
    /// exact key wins wherever it stands.
    #[inline(never)]
    fn read_alike(&mut self, cursor: &Cursor<'_>, scratch: &mut String) -> Parsed {
        for &(key, position) in &self.alike {
            let Some(&Likeness::Spelling(field)) = self.keys.likeness(key) else { continue };
            match &mut self.members[field] {
                Some(member) if member.loose_visit == self.visit => {
                    let name = member.node.name();
                    return Err(Error::invalid(format_args!("two keys could be `{name}`: spell one exactly")).into());
                }
                Some(member) if member.visit != self.visit => {
                    (member.visit, member.loose_visit) = (self.visit, self.visit);
                    member.node.read(&mut cursor.back_at(position), scratch)?;
                }
                _ => {}
            }
        }
        for &(key, _) in &self.alike {
            if let Some(&(Likeness::Misspelling(field, _) | Likeness::Near(field, _))) = self.keys.likeness(key)
                && self.members[field].as_ref().is_some_and(|member| member.visit != self.visit)
            {
                self.keys.suspect(key)?;
            }
        }
        Ok(())
    }

    /// Adds a row under a null parent.
    pub fn push_masked(&mut self) {
        self.members.iter_mut().flatten().for_each(|member| member.node.push_masked());
        self.rows += 1;
    }

    pub fn truncate(&mut self, rows: usize) {
        self.members.iter_mut().flatten().for_each(|member| member.node.truncate(rows));
        self.rows = self.rows.min(rows);
        self.first_unknown.take_if(|row| *row >= rows);
    }

    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        let rows = std::mem::take(&mut self.rows);
        self.first_unknown = None;
        let finish = |member: &mut Option<Member>| match member {
            Some(member) => member.node.finish(),
            None => Ok(Arc::new(NullArray::new(rows)) as ArrayRef),
        };
        self.members.iter_mut().map(finish).collect()
    }
}

#[cold]
pub(super) fn repeated(name: &str) -> Box<Error> {
    Error::invalid(format_args!("the key `{name}` appears twice in one object")).into()
}
