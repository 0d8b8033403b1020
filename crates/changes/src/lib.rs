//! Incremental operators over rows that change.
//!
//! The model is DBSP's (Budiu et al., VLDB 2023): rows have weights, and an operator takes one step for each epoch. It
//! only collects its input while the epoch lasts. At the barrier it sorts those changes by key, reads the state of just
//! those keys, and emits the difference between their old and their new results.
//!
//! ```text
//! rows ──take──▶ pending changes ──barrier, key by key──▶ apply ──▶ old result × -1, new result × +1
//!                    │ spill                                │ ▲
//!                    ▼                                      ▼ │
//!                state store                         a value for each key, and the pages of its multisets
//! ```
//!
//! So nothing downstream ever sees a result that held only in the middle of an epoch. An [`Incremental`] operator
//! says what one key's changes do, and [`Stage`] does the rest.

mod adapters;
mod emitter;
mod expiry;
pub mod items;
mod join;
mod keyed_rows;
mod mirror;
mod multiset;
mod pages;
mod pending;
mod range_join;
mod result;
mod stage;
mod upsert;

pub use adapters::{Upstream, by_key, changelog, changelog_of_inserts, result};
pub use emitter::Emitter;
pub use expiry::{Expiry, WindowEnd};
pub use join::{JoinKind, JoinSide, join};
pub use keyed_rows::{last_by_key, materialize};
pub use mirror::{Keeps, Mirrored, mirror};
pub use multiset::{Direction, Leaves, Multiset};
pub use pages::Pages;
pub use pending::Pending;
pub use range_join::{Comparison, range_join};
pub use stage::{Incremental, KeyStep, Stage};
use tailrace_core::Registry;

/// Adds the `upsert` processor.
pub fn register(registry: Registry) -> Registry {
    registry.with::<upsert::Upsert>()
}
