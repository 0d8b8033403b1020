//! Programs in any language as sources, processors and sinks, spoken to over their standard streams.
//!
//! A [`Child`](child::Child) is written to and read from at once, so records are pipelined and neither side can block
//! the other. Whatever goes wrong with one is a [`Fault`](fault::Fault), after which it is killed and replaced.

mod alarm;
mod child;
mod fault;
mod inbox;
mod multilang;
mod processor;
mod program;
mod sink;
mod source;
mod tether;

use tailrace_core::Registry;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry.with::<source::ExecSource>().with::<processor::ExecProcessor>().with::<sink::ExecSink>()
}
