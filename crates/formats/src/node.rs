//! The columns that are being built, nested as their types are.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, MapArray, NullArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use tailrace_core::{PlanError, Result};

use crate::values::{Column, Nulls, Spelling};

pub(crate) enum Node {
    Scalar(Column),
    Struct(Members),
    /// Also a map, whose items are its entries.
    List(Box<Items>),
}

pub(crate) struct Members {
    fields: Fields,
    pub children: Vec<Node>,
    pub rows: usize,
    nulls: Nulls,
}

pub(crate) struct Items {
    field: FieldRef,
    is_map: bool,
    pub items: Node,
    offsets: Vec<i32>,
    nulls: Nulls,
}

/// What messages call the field `name` of the column at `path`.
pub(crate) fn child_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

impl Node {
    pub fn new(kind: &DataType, path: &str, spelling: &Spelling) -> Result<Self, PlanError> {
        Ok(match kind {
            DataType::Struct(fields) => {
                let child = |field: &FieldRef| Self::new(field.data_type(), &child_path(path, field.name()), spelling);
                let children = fields.iter().map(child).collect::<Result<_, _>>()?;
                Self::Struct(Members { fields: fields.clone(), children, rows: 0, nulls: Nulls::default() })
            }
            DataType::List(field) | DataType::Map(field, _) => Self::List(Box::new(Items {
                field: field.clone(),
                is_map: matches!(kind, DataType::Map(..)),
                items: Self::new(field.data_type(), &format!("{path}[]"), spelling)?,
                offsets: vec![0],
                nulls: Nulls::default(),
            })),
            _ => Self::Scalar(Column::new(&Field::new(path, kind.clone(), true), spelling)?),
        })
    }

    /// Adds a null, here and in all that is nested.
    pub fn push_null(&mut self) {
        match self {
            Self::Scalar(column) => column.push_masked(),
            Self::Struct(members) => {
                members.nulls.push(members.rows);
                members.rows += 1;
                members.children.iter_mut().for_each(Self::push_null);
            }
            Self::List(list) => {
                list.nulls.push(list.offsets.len() - 1);
                list.offsets.push(list.end());
            }
        }
    }

    /// Drops what a failed record has left after the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        match self {
            Self::Scalar(column) => column.truncate(rows),
            Self::Struct(members) => {
                members.nulls.truncate(rows);
                members.rows = members.rows.min(rows);
                members.children.iter_mut().for_each(|child| child.truncate(rows));
            }
            Self::List(list) => {
                list.nulls.truncate(rows);
                list.offsets.truncate(rows + 1);
                list.items.truncate(list.end() as usize);
            }
        }
    }

    /// Takes the rows out.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Scalar(column) => column.finish(),
            Self::Struct(Members { fields, children, rows, nulls }) => {
                let rows = std::mem::take(rows);
                let mut arrays = children.iter_mut().map(Self::finish).collect::<Result<Vec<_>>>()?;
                // No step counts the rows of a pruned column.
                for array in arrays.iter_mut().filter(|array| array.data_type().is_null()) {
                    *array = Arc::new(NullArray::new(rows));
                }
                Arc::new(StructArray::try_new_with_length(fields.clone(), arrays, nulls.finish(rows), rows)?)
            }
            Self::List(list) => {
                let nulls = list.nulls.finish(list.offsets.len() - 1);
                let offsets = OffsetBuffer::new(std::mem::replace(&mut list.offsets, vec![0]).into());
                let (field, items) = (list.field.clone(), list.items.finish()?);
                match list.is_map {
                    true => Arc::new(MapArray::try_new(field, offsets, items.as_struct().clone(), nulls, false)?),
                    false => Arc::new(ListArray::try_new(field, offsets, items, nulls)?),
                }
            }
        })
    }
}

impl Items {
    fn end(&self) -> i32 {
        self.offsets.last().copied().unwrap_or(0)
    }

    /// Ends a row with the last `count` items, or gives `None` if the batch cannot hold them.
    pub fn end_row(&mut self, count: usize) -> Option<()> {
        self.offsets.push(self.end().checked_add(count.try_into().ok()?)?);
        Some(())
    }
}
