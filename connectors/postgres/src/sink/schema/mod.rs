//! Creates the sink's tables, and alters them to follow their inputs.
//!
//! Each statement commits by itself, before the first epoch. So a thousand tables take few locks at a time, and a new
//! label of an enum can be used. What is to be done follows from the catalog alone, so a kill in between does no harm.

pub(super) mod alter;
pub(super) mod create;
mod renames;
pub(super) mod survey;
pub(super) mod types;
mod widening;
