//! The `onnx` function: a model in a file, which ONNX Runtime scores a batch at a time.
//!
//! Planning reads the model's inputs and outputs from the file, so only a run needs the runtime, and loads it then.

mod arguments;
mod function;
mod graph;
mod proto;
mod runtime;
mod scoring;
mod session;
mod signature;
mod tensor;
mod zip_map;

use tailrace_core::Registry;

/// Adds its operator.
pub fn register(registry: Registry) -> Registry {
    registry.with::<function::Onnx>()
}
