//! The engine's promises, checked with operators that live in memory.

mod acks;
mod behaviour;
mod event_time;
mod operators;
mod simulator;
mod stored_state;
