//! VoltDB.
