//! What reads a message: one step for each column.
//!
//! Fields may come in any order and more than once. So a message's fields are first listed and put in order, and each
//! step then gets all the occurrences of its own. A scalar takes the last, a message merges them, and a list joins them.

use std::collections::HashSet;
use std::slice::from_ref;

use tailrace_core::Error;

use super::json::Json;
use super::leaf::Leaf;
use crate::node::{Members, Node};
use crate::protobuf::wire::{Cursor, Field, Flaw, WireType};

/// Room to list the fields of a message, for each depth that is left.
type Levels<'a> = [Vec<Field<'a>>];

pub(super) enum Step {
    Leaf(Leaf),
    Message(Message),
    List {
        item: Box<Step>,
        /// The wire type of its items, if they may be packed.
        packed: Option<WireType>,
    },
    /// With the step for an entry.
    Map(Box<Step>),
    Json(Json),
    /// The column cannot hold the field. That fails only the records that need it to.
    Fail(Error),
}

pub(super) struct Message {
    /// The number and the [slot](Field::slot) of each field that matters, ascending.
    pub slots: Vec<(u32, u32)>,
    /// By slot.
    pub fields: Vec<FieldStep>,
}

pub(super) struct FieldStep {
    pub number: u32,
    pub slot: u32,
    /// The index of its column.
    pub column: usize,
    pub absent: Absent,
    pub step: Step,
    pub path: String,
}

/// What a field is when a message does not have it.
pub(super) enum Absent {
    Null,
    /// What its step makes of no occurrence.
    Default,
    Fail(Error),
}

impl Step {
    /// Adds one value to `node`, from all the occurrences of a field.
    #[inline(always)]
    pub fn read<'a>(&self, parts: &[Field<'a>], levels: &mut Levels<'a>, node: &mut Node) -> Result<(), Flaw> {
        match (self, node) {
            (Self::Leaf(leaf), Node::Scalar(column)) => leaf.read(parts, column),
            (step, node) => step.read_other(parts, levels, node),
        }
    }

    fn read_other<'a>(&self, parts: &[Field<'a>], levels: &mut Levels<'a>, node: &mut Node) -> Result<(), Flaw> {
        let too_many = || Flaw::new("it has more items than a batch can hold");
        match (self, node) {
            (Self::Message(message), Node::Struct(members)) => message.read(parts, levels, members),
            (Self::List { item, packed }, Node::List(list)) => {
                let mut count = 0;
                for part in parts {
                    let Some(wire) = packed.filter(|_| part.wire == WireType::LengthDelimited) else {
                        item.read(from_ref(part), levels, &mut list.items)?;
                        count += 1;
                        continue;
                    };
                    let mut cursor = Cursor { rest: part.bytes };
                    while !cursor.rest.is_empty() {
                        item.read(&[cursor.value(part.number, wire)?], levels, &mut list.items)?;
                        count += 1;
                    }
                }
                list.end_row(count).ok_or_else(too_many)
            }
            (Self::Map(entry), Node::List(list)) => {
                let kept = last_of_each_key(parts)?;
                kept.iter().rev().try_for_each(|part| entry.read(from_ref(*part), levels, &mut list.items))?;
                list.end_row(kept.len()).ok_or_else(too_many)
            }
            (Self::Json(json), Node::Scalar(column)) => Ok(column.push_str(&json.text(parts)?)?),
            (Self::Fail(error), _) => Err(error.clone().into()),
            _ => unreachable!("a step is planned for its column's type"),
        }
    }
}

impl Message {
    fn read<'a>(&self, parts: &[Field<'a>], levels: &mut Levels<'a>, members: &mut Members) -> Result<(), Flaw> {
        let (found, levels) = levels.split_first_mut().ok_or_else(Flaw::too_deep)?;
        found.clear();
        for part in parts {
            let mut cursor = part.message()?;
            while let Some(field) = cursor.field()? {
                if let Ok(at) = self.slots.binary_search_by_key(&field.number, |(number, _)| *number) {
                    found.push(Field { slot: self.slots[at].1, ..field });
                }
            }
        }
        if !found.is_sorted_by_key(|field| field.slot) {
            found.sort_by_key(|field| field.slot);
        }
        let mut rest = &found[..];
        for FieldStep { number, slot, column, absent, step, path } in &self.fields {
            rest = &rest[rest.iter().take_while(|field| field.slot < *slot).count()..];
            let in_slot = &rest[..rest.iter().take_while(|field| field.slot == *slot).count()];
            let own = &in_slot[in_slot.iter().rposition(|field| field.number != *number).map_or(0, |at| at + 1)..];
            match (own, absent, &mut members.children[*column]) {
                ([], Absent::Null, node) => node.push_null(),
                ([], Absent::Fail(error), _) => return Err(error.clone().into()),
                (_, _, node) => step.read(own, levels, node).map_err(|flaw| flaw.at(path))?,
            }
        }
        members.rows += 1;
        Ok(())
    }
}

/// The entries of a map that no later one replaces, last first.
fn last_of_each_key<'a, 'b>(entries: &'b [Field<'a>]) -> Result<Vec<&'b Field<'a>>, Flaw> {
    let mut seen = HashSet::with_capacity_and_hasher(entries.len(), ahash::RandomState::default());
    let mut kept = Vec::with_capacity(entries.len());
    for entry in entries.iter().rev() {
        let (mut cursor, mut key) = (entry.message()?, (0, &[][..]));
        while let Some(field) = cursor.field()? {
            if field.number == 1 {
                key = (field.bits, field.bytes);
            }
        }
        if seen.insert(key) {
            kept.push(entry);
        }
    }
    Ok(kept)
}
