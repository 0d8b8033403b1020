//! Rows as bytes, for keys and values in [state](crate::KeyedState).
//!
//! Equal values of equal types have equal bytes, and a row's bytes begin with those of its first columns. State stores
//! these bytes, so the encoding never changes. Arrow's own row format makes no such promise.
//!
//! | Type | A value is | A null is |
//! |---|---|---|
//! | Boolean | 1 for false and 2 for true | 0 |
//! | Any type of fixed width | 1, and its little-endian bytes | 0 |
//! | Text and bytes | Its length plus one as a varint, and its bytes | 0 |
//! | List and map | Its number of items plus one as a varint, and each item | 0 |
//! | Struct | 1, and each field | 0 |
//! | Null | | No byte |

mod decode;
mod encode;
mod form;
pub mod varint;

pub use decode::{decode, first_columns};
pub use encode::{EncodedRows, encode};
pub use form::layout;

/// The hash of a key, by which [state](crate::KeyedState) is sorted. Stored files depend on it, so it never changes.
#[inline]
pub fn hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

#[cfg(test)]
mod tests;
