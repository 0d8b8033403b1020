//! Windows: the table functions, and the stages that close a group of rows when its time has passed.

mod assign;
mod function;
mod shape;

pub(crate) use self::function::Windowed;
pub(crate) use self::shape::{Edge, Hop, Window};
