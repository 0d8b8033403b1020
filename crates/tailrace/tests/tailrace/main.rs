//! The binary, as its users run it.

mod commands;
mod pipeline_file;
mod project;
