//! The `tailrace` command with a sink that writes a file for each worker, and a format for it.
//!
//! ```sh
//! cargo run --example file-sink -- run examples/file-sink/pipeline.yaml
//! cargo test --example file-sink
//! ```

mod pairs;
mod sink;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use tailrace::Registry;

fn registry() -> Registry {
    Registry::standard().with::<sink::WorkerFiles>().with::<pairs::Pairs>()
}

fn main() -> ExitCode {
    tailrace::main(registry())
}
