//! The binary, as its users run it.

mod commands;
mod operators;
mod pipeline_file;
mod project;
mod rust;
