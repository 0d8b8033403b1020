//! Files that grow.
