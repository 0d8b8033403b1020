//! The `tailrace` command, with the built-in operators.

use std::process::ExitCode;

fn main() -> ExitCode {
    tailrace::main(tailrace::Registry::standard())
}
