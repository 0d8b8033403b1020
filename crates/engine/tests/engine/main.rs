//! The engine's promises, checked with operators that live in memory.

mod acks;
mod behaviour;
mod operators;
mod simulator;
mod stored_state;
