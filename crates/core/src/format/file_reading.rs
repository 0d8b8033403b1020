//! Reading a format whose rows only exist inside a file.

/// How a format's files are read.
pub trait FileReading: Send + Sync {}
