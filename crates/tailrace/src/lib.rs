//! A stream processor that accounts for every record.
//!
//! A binary with operators of its own adds them to the standard [`registry`], and gets every command:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     tailrace::main(tailrace::registry()) // .with::<MySink>()
//! }
//! ```

mod cli;
mod file;
mod plan;

pub use cli::main;
pub use tailrace_core::Registry;

/// The built-in sources, formats, processors and sinks.
pub fn registry() -> Registry {
    tailrace_connectors::register(tailrace_sql::register(tailrace_formats::register(Registry::default())))
}
