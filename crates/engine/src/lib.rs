//! Workers, epochs, snapshots and recovery.
