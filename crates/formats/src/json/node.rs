//! JSON values into one column of any type.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use tailrace_core::schema::type_name;
use tailrace_core::{Error, PlanError, Result};

use super::cursor::{Cursor, Parsed};
use super::document::with_quoted_floats;
use super::object::{Object, repeated};
use super::warnings::Warnings;
use crate::values::{Column, Nulls, Spelling, excerpt, is_fixed};

/// What all the columns of a decoder share.
pub(super) struct Settings<'a> {
    pub spelling: &'a Spelling,
    pub inferred: bool,
    pub warnings: &'a Warnings,
}

pub(super) struct Node {
    builder: Builder,
    /// Its name is the whole path, for messages.
    field: Field,
}

enum Builder {
    Scalar(Column),
    /// Of the type `json`.
    Document(Column),
    Nested(Box<Nested>),
}

struct Nested {
    children: Children,
    /// Where the items of each list or map end, after a first 0.
    offsets: Vec<i32>,
    nulls: Nulls,
}

enum Children {
    Struct { members: Object, fields: Fields },
    List { items: Node, item: FieldRef },
    Map { keys: Box<Column>, values: Node, entry: FieldRef, pair: Fields },
}

impl Node {
    pub fn new(field: &Field, path: String, settings: &Settings<'_>) -> Result<Self, PlanError> {
        let field = field.clone().with_name(&path);
        let children = match field.data_type() {
            DataType::Struct(fields) => {
                Children::Struct { members: Object::new(fields, format!("{path}."), settings)?, fields: fields.clone() }
            }
            DataType::List(item) => {
                Children::List { items: Self::new(item, format!("{path}[]"), settings)?, item: item.clone() }
            }
            DataType::Map(entry, false)
                if let DataType::Struct(pair) = entry.data_type()
                    && let [key, value] = &pair[..] =>
            {
                let keys = Box::new(Column::new(&Field::clone(key).with_name(&path), settings.spelling)?);
                let values = Self::new(value, format!("{path}[]"), settings)?;
                Children::Map { keys, values, entry: entry.clone(), pair: pair.clone() }
            }
            DataType::LargeUtf8 => {
                return Ok(Self { builder: Builder::Document(Column::new(&field, settings.spelling)?), field });
            }
            _ => return Ok(Self { builder: Builder::Scalar(Column::new(&field, settings.spelling)?), field }),
        };
        let nested = Nested { children, offsets: vec![0], nulls: Nulls::default() };
        Ok(Self { builder: Builder::Nested(Box::new(nested)), field })
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    /// See [`Object::follow`].
    pub fn follow(&mut self) {
        let Builder::Nested(nested) = &mut self.builder else { return };
        match &mut nested.children {
            _ if is_fixed(&self.field) => {}
            Children::Struct { members, .. } => members.follow(),
            Children::List { items, .. } => items.follow(),
            Children::Map { .. } => {}
        }
    }

    /// See [`Object::has_new_fields`].
    pub fn has_new_fields(&self) -> bool {
        let Builder::Nested(nested) = &self.builder else { return false };
        match &nested.children {
            Children::Struct { members, .. } => members.has_new_fields(),
            Children::List { items, .. } => items.has_new_fields(),
            Children::Map { .. } => false,
        }
    }

    /// Adds the next value. After an error the column must be [cut back](Self::truncate).
    #[inline(always)]
    pub fn read(&mut self, cursor: &mut Cursor<'_>, scratch: &mut String) -> Parsed {
        match (&mut self.builder, cursor.token()) {
            (Builder::Scalar(column), b'"') => Ok(column.push_str(cursor.string(scratch)?)?),
            // Some digits are also base64.
            (Builder::Scalar(column), b'-' | b'0'..=b'9') if !matches!(self.field.data_type(), DataType::Binary) => {
                Ok(column.push_number(cursor.raw()?)?)
            }
            _ => self.read_other(cursor, scratch),
        }
    }

    fn read_other(&mut self, cursor: &mut Cursor<'_>, scratch: &mut String) -> Parsed {
        match (&mut self.builder, cursor.token(), self.field.data_type()) {
            (_, b'n', _) => cursor.skip().and_then(|()| self.push_null()),
            (Builder::Document(column), ..) => {
                let json = cursor.raw()?;
                Ok(column.push_str(json).or_else(|_| column.push_str(&with_quoted_floats(json)))?)
            }
            (Builder::Scalar(column), _, DataType::Utf8 | DataType::Null)
            | (Builder::Scalar(column), b'N' | b'I', DataType::Float32 | DataType::Float64)
            | (Builder::Scalar(column), b't' | b'f', DataType::Boolean) => Ok(column.push_str(cursor.raw()?)?),
            (Builder::Nested(nested), b'{', DataType::Struct(_) | DataType::Map(..))
            | (Builder::Nested(nested), b'[', DataType::List(_)) => nested.read(cursor, scratch),
            (_, _, kind) => {
                let (name, value, kind) = (self.field.name(), excerpt(cursor.raw()?.as_bytes()), type_name(kind));
                Err(Error::invalid(format_args!("the column `{name}`: `{value}` is not of the type {kind}")).into())
            }
        }
    }

    #[inline]
    pub fn push_null(&mut self) -> Parsed {
        if !self.field.is_nullable() {
            return Err(Column::required(self.name()).into());
        }
        self.push_masked();
        Ok(())
    }

    /// Adds a null even to a `not null` column, for a row whose parent is null.
    pub fn push_masked(&mut self) {
        match &mut self.builder {
            Builder::Scalar(column) | Builder::Document(column) => column.push_masked(),
            Builder::Nested(nested) => nested.push_null(),
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        match &mut self.builder {
            Builder::Scalar(column) | Builder::Document(column) => column.truncate(rows),
            Builder::Nested(nested) => nested.truncate(rows),
        }
    }

    pub fn finish(&mut self) -> Result<ArrayRef> {
        match &mut self.builder {
            Builder::Scalar(column) | Builder::Document(column) => Ok(column.finish()),
            Builder::Nested(nested) => nested.finish(),
        }
    }
}

impl Nested {
    fn len(&self) -> usize {
        match &self.children {
            Children::Struct { members, .. } => members.len(),
            _ => self.offsets.len() - 1,
        }
    }

    fn item_count(&self) -> i32 {
        self.offsets.last().copied().unwrap_or(0)
    }

    fn read(&mut self, cursor: &mut Cursor<'_>, scratch: &mut String) -> Parsed {
        // An item takes two bytes or more of a buffer that 32 bits can index, so this cannot overflow.
        let mut end = self.item_count();
        match &mut self.children {
            Children::Struct { members, .. } => return members.read(cursor, scratch),
            Children::List { items, .. } => cursor.items(b']', |cursor| {
                end += 1;
                items.read(cursor, scratch)
            })?,
            Children::Map { keys, values, .. } => {
                let mut seen = HashSet::new();
                cursor.items(b'}', |cursor| {
                    let key = cursor.key(scratch)?;
                    if !seen.insert(key.to_owned()) {
                        return Err(repeated(&excerpt(key.as_bytes())));
                    }
                    end += 1;
                    keys.push_str(key)?;
                    values.read(cursor, scratch)
                })?;
            }
        }
        self.offsets.push(end);
        Ok(())
    }

    fn push_null(&mut self) {
        self.nulls.push(self.len());
        match &mut self.children {
            Children::Struct { members, .. } => members.push_masked(),
            _ => self.offsets.push(self.item_count()),
        }
    }

    fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        self.offsets.truncate(rows + 1);
        let item_count = self.item_count() as usize;
        match &mut self.children {
            Children::Struct { members, .. } => members.truncate(rows),
            Children::List { items, .. } => items.truncate(item_count),
            Children::Map { keys, values, .. } => {
                keys.truncate(item_count);
                values.truncate(item_count);
            }
        }
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let rows = self.len();
        let nulls = self.nulls.finish(rows);
        let offsets = OffsetBuffer::new(std::mem::replace(&mut self.offsets, vec![0]).into());
        Ok(match &mut self.children {
            Children::Struct { members, fields } => {
                Arc::new(StructArray::try_new_with_length(fields.clone(), members.finish()?, nulls, rows)?)
            }
            Children::List { items, item } => {
                Arc::new(ListArray::try_new(item.clone(), offsets, items.finish()?, nulls)?)
            }
            Children::Map { keys, values, entry, pair } => {
                let entries = StructArray::try_new(pair.clone(), vec![keys.finish(), values.finish()?], None)?;
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
            }
        })
    }
}
