//! Writing a format whose rows only exist inside a file.

/// How a format's files are written.
pub trait FileWriting: Send + Sync {}
