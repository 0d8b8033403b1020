//! What reads a record: one step for each of the writer's types.

use tailrace_core::Error;
use tailrace_core::schema::MAX_DEPTH;

use super::scalar::Scalar;
use super::scalar::Stop;
use crate::avro::binary::{Cursor, Flaw};
use crate::avro::schema::{Extent, Id, Schema};
use crate::node::Node;

pub(super) enum Step {
    Scalar(Scalar),
    Null,
    Skip(Extent),
    /// One for each of the writer's branches.
    Union(Vec<Step>),
    /// In the writer's order, and then those that take no bytes.
    Record(Vec<FieldStep>),
    /// An array's items, or a map's entries.
    Blocks(Box<Step>),
    /// Any value of this type, by way of its text.
    Spelled(Id),
    /// Any value of this type, for a `json` column.
    Json(Id),
    /// Reads these bytes in place of the record's, by the reader's schema.
    Default(Vec<u8>, Box<Step>),
    /// The schemas do not meet here. That fails only the records that come this way.
    Fail(Error),
}

pub(super) struct FieldStep {
    pub step: Step,
    /// The index of its column, unless the step skips.
    pub column: usize,
    pub path: String,
}

/// The schemas that the steps' types are in.
#[derive(Clone, Copy)]
pub(super) struct Schemas<'a> {
    pub writer: &'a Schema,
    pub reader: Option<&'a Schema>,
}

impl Step {
    /// Adds one value to `node`. The common steps are handled here, so that a flat record makes no call.
    #[inline(always)]
    pub fn read(&self, schemas: &Schemas<'_>, cursor: &mut Cursor<'_>, node: &mut Node) -> Result<(), Stop> {
        let step = if let Self::Union(branches) = self { cursor.choice(branches, Flaw::Branch)? } else { self };
        match (step, node) {
            (Self::Scalar(scalar), Node::Scalar(column)) => scalar.read(cursor, column),
            (Self::Null, Node::Scalar(column)) => {
                column.push_masked();
                Ok(())
            }
            (step, node) => step.read_other(schemas, cursor, node),
        }
    }

    fn read_other(&self, schemas: &Schemas<'_>, cursor: &mut Cursor<'_>, node: &mut Node) -> Result<(), Stop> {
        match (self, node) {
            (Self::Record(fields), Node::Struct(members)) => {
                for FieldStep { step, column, path } in fields {
                    match step {
                        Self::Skip(extent) => schemas.writer.skip(extent, cursor, MAX_DEPTH).map_err(Stop::from),
                        step => step.read(schemas, cursor, &mut members.children[*column]),
                    }
                    .map_err(|stop| stop.within(path))?;
                }
                members.rows += 1;
            }
            (Self::Blocks(item), Node::List(list)) => {
                let mut total = 0;
                while let count @ 1.. = cursor.block()? {
                    for _ in 0..count {
                        item.read(schemas, cursor, &mut list.items)?;
                    }
                    total += count;
                }
                list.end_row(total).ok_or(Flaw::Items)?;
            }
            (Self::Spelled(id), Node::Scalar(column)) => {
                column.push_str(&super::spell::spell(schemas.writer, *id, cursor)?)?;
            }
            (Self::Json(id), Node::Scalar(column)) => {
                column.push_str(&super::spell::as_json(schemas.writer, *id, cursor)?.to_string())?;
            }
            (Self::Default(bytes, step), node) => {
                let schemas = Schemas { writer: schemas.reader.unwrap_or(schemas.writer), ..*schemas };
                step.read(&schemas, &mut Cursor::new(bytes), node)?;
            }
            (Self::Null, node) => node.push_null(),
            (Self::Fail(error), _) => return Err(error.clone().into()),
            _ => unreachable!("a step is made for its column"),
        }
        Ok(())
    }
}
