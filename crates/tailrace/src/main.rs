//! The `tailrace` command, with the built-in operators.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    tailrace::main(tailrace::registry())
}
