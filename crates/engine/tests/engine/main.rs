//! The engine's promises, checked with operators that live in memory.

mod acks;
mod backlog;
mod behaviour;
mod cluster;
mod ending;
mod event_time;
mod idleness;
mod letters;
mod operators;
mod overwrites;
mod rereading;
mod simulator;
mod stored_state;
