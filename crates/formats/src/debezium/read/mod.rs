//! Events to rows.
//!
//! Each schema that events come with is resolved against the columns once, into a tree of steps. Events with no schema
//! share one more, which goes by the columns and the options.

mod decoder;
mod events;
mod infer;
mod kind;
mod metadata;
mod placeholder;
mod scalar;
mod step;
mod tokens;

pub(super) use decoder::{EventDecoder, Refusing};
pub(super) use infer::infer;
pub(super) use metadata::fields as metadata_fields;
pub(super) use placeholder::Placeholder;
